import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Annotated

import typer
from sqlalchemy import select

from memsvc import limits
from memsvc.cli.common import AppOption, JsonOption, check_id, note, print_json, print_table, show
from memsvc.cli.stores import open_memory
from memsvc.erasure.phrases.preview import MessageRef, Preview, PreviewRequest
from memsvc.erasure.retention.runs import RetentionReport
from memsvc.erasure.service import Erasures
from memsvc.errors import InvalidInput, MemsvcError
from memsvc.memory import Memory
from memsvc.store.database import DEFAULT_APP
from memsvc.store.engines import OUTAGES
from memsvc.store.scope import UserRef
from memsvc.store.tables.tenants import users

commands = typer.Typer()

_NOT_SCRUBBED = 3
_PROGRESS_SECONDS = 2


@commands.command()
def erase(
    user: Annotated[
        str | None, typer.Option(help="Alone, it erases this whole user.", callback=check_id)
    ] = None,
    session: Annotated[
        str | None, typer.Option(help="Only this session, or within it.", callback=check_id)
    ] = None,
    message: Annotated[
        list[str] | None, typer.Option(help="Only this message of --session. Repeatable.")
    ] = None,
    fact: Annotated[
        str | None, typer.Option(help="Only the fact with this key.", callback=check_id)
    ] = None,
    phrase: Annotated[str | None, typer.Option(help="Only what holds this phrase.")] = None,
    redact: Annotated[
        bool, typer.Option("--redact", help="Erase just the --phrase, and keep the rest.")
    ] = False,
    query: Annotated[str | None, typer.Option(help="Only this search's best -k messages.")] = None,
    k: Annotated[int, typer.Option("-k", min=1, max=limits.RESULTS, help="For --query.")] = 10,
    all_users: Annotated[bool, typer.Option("--all-users", help="Every user of --app.")] = False,
    app: AppOption = DEFAULT_APP,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only list what --phrase or --query finds.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Erase a user, session, message, fact or phrase, and return once no file holds it.

    --phrase, --query and --all-users ask first. Exit code 3 means deleted, but not yet scrubbed.
    """
    finding = phrase is not None or query is not None
    narrowings = sum(option is not None for option in (message, fact, phrase, query))
    if all_users == (user is not None) or (all_users and (narrowings or session)):
        raise InvalidInput("--user", "give either this, or --all-users by itself")
    if narrowings > 1:
        raise InvalidInput("", "give only one of --message, --fact, --phrase and --query")
    if message and session is None:
        raise InvalidInput("--message", "needs --session")
    if redact and phrase is None:
        raise InvalidInput("--redact", "needs --phrase")
    if dry_run and not finding:
        raise InvalidInput("--dry-run", "needs --phrase or --query")

    with _open(app) as memory:
        erasures, whom = memory.erasures, UserRef(app, user or "")
        if all_users:
            _confirm(f"Erase every user of the app {app!r}?", yes)
            receipt = erasures.erase_app(app)
        elif finding:
            request = PreviewRequest(phrase=phrase, query=query, k=k, session=session)
            found = _preview(erasures, whom, request, dry_run=dry_run, as_json=as_json)
            if dry_run:
                return
            verb = "Redact the phrase in" if redact else "Erase"
            _confirm(f"{verb} these {found.matches:,} matches?", yes or not found.matches)
            if phrase is None:
                receipt = erasures.erase_messages(whom, found.messages)
            else:
                receipt = erasures.erase_phrase(whom, phrase, redact=redact, session=session)
        elif message:
            named = [MessageRef(session=session, id=public_id) for public_id in message]
            receipt = erasures.erase_messages(whom, named)
        elif fact:
            receipt = erasures.erase_fact(whom, fact, session)
        elif session:
            receipt = erasures.erase_session(whom, session)
        else:
            receipt = erasures.erase_user(whom)
        scrubbed = _scrub(erasures)
        receipt = erasures.receipts.get(app, receipt.id)
    state = f"Receipt {receipt.id}: {receipt.state}."
    show(
        receipt,
        as_json,
        receipt.description,
        state,
        f"Beyond reach: {'; '.join(receipt.beyond_reach)}.",
    )
    raise typer.Exit(0 if scrubbed else _NOT_SCRUBBED)


@commands.command()
def retention(
    app: Annotated[str | None, typer.Option(help="Only this app.", callback=check_id)] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Count what is due, and change nothing.")
    ] = False,
    quiet: Annotated[bool, typer.Option("--quiet", help="Show no progress.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Erase what has expired, and return once it is scrubbed. Safe beside a running server.

    Exit codes: 0 done, 1 failed in whole or part, 2 bad usage, 3 deleted but not yet scrubbed.
    """
    shown_at = time.monotonic()

    def show_progress(report: RetentionReport) -> None:
        nonlocal shown_at
        if not quiet and (report.finished_at or time.monotonic() > shown_at + _PROGRESS_SECONDS):
            shown_at = time.monotonic()
            note(
                f"{report.users_checked:,} of {report.users_total:,} users checked, "
                f"{report.counts.messages:,} messages expired"
            )

    with _open(app) as memory:
        report = memory.erasures.expire(app, dry_run=dry_run, on_progress=show_progress)
        report.scrubbed = not dry_run and _scrub(memory.erasures)
    show(
        report,
        as_json,
        f"{'Would erase' if dry_run else 'Erased'} {report.counts.in_words() or 'nothing'}.",
        f"Users: {report.users_checked:,} checked, {report.users_affected:,} affected, "
        f"{report.users_held:,} on legal hold, {report.users_failed:,} failed.",
    )
    if report.users_failed:
        raise typer.Exit(1)
    raise typer.Exit(0 if dry_run or report.scrubbed else _NOT_SCRUBBED)


@contextmanager
def _open(app: str | None) -> Iterator[Memory]:
    """With another data folder than the server's, erasing nothing would look like success."""
    with open_memory(app=app) as memory:
        with memory.database.backend.snapshot() as connection:
            if connection.scalar(select(users.c.id).limit(1)) is None:
                note(f"Note: the store {memory.database.backend.engine.url.database} has no users.")
        yield memory


def _preview(
    erasures: Erasures, user: UserRef, request: PreviewRequest, *, dry_run: bool, as_json: bool
) -> Preview:
    found = erasures.preview(user, request.model_copy(update={"limit": sys.maxsize}))
    rows = [(m.session, m.id, f"{m.role}: {', '.join(m.places)}", m.text) for m in found.messages]
    rows += [(f.session or "", f.key, f"fact: {', '.join(f.places)}", f.text) for f in found.facts]
    rows += [(each.session, "", "summary", each.text) for each in found.summaries]
    # With --json, standard output is kept for the receipt.
    with redirect_stdout(sys.stderr if as_json and not dry_run else sys.stdout):
        if as_json and dry_run:
            print_json(found)
        elif rows:
            print_table(["Session", "Id", "Where", "Text"], rows)
        else:
            print("Nothing matches.")
    return found


def _confirm(question: str, confirmed: bool) -> None:
    if not confirmed:
        typer.confirm(question, abort=True, err=True)


def _scrub(erasures: Erasures) -> bool:
    try:
        erasures.scrubber.scrub_now()
    except (MemsvcError, OSError, *OUTAGES) as error:
        note(f"Deleted, but not yet scrubbed: {getattr(error, 'orig', error)}")
        return False
    return True
