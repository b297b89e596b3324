import gc
import sys
from collections.abc import Iterable
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Annotated, Literal

import typer

from memsvc.cli.common import (
    AppOption,
    JsonOption,
    UserOption,
    note,
    print_json,
    print_table,
    progress_bars,
)
from memsvc.cli.reading_options import (
    AssistantOption,
    ColumnOption,
    DateOrderOption,
    EncodingOption,
    TimezoneOption,
)
from memsvc.conversations.service import Conversations
from memsvc.errors import InvalidInput
from memsvc.export.lines import export
from memsvc.importing.importer import Import
from memsvc.importing.reading import ReadOptions, read_conversations
from memsvc.importing.report import ImportReport
from memsvc.logs import configure_logging
from memsvc.settings import Settings
from memsvc.store.database import DEFAULT_APP, Database
from memsvc.store.scope import UserRef

commands = typer.Typer()

_DATA_LEFT_OUT = 3


@commands.command("import")
def import_file(
    file: Annotated[
        Path,
        typer.Argument(
            help="A file, zip or folder from ChatGPT, Claude.ai, Claude Code, Open WebUI, "
            "LibreChat or memsvc, or a log in JSON, JSON Lines or CSV."
        ),
    ],
    user: UserOption,
    app: AppOption = DEFAULT_APP,
    encoding: EncodingOption = "utf-8",
    timezone: TimezoneOption = None,
    date_order: DateOrderOption = None,
    column: ColumnOption = None,
    assistant: AssistantOption = None,
    owner: Annotated[
        str | None,
        typer.Option(
            metavar="ID",
            help="In a log of many users, whose messages to take; '*' takes all.",
            show_default="--user",
        ),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Report on the messages, and store nothing.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Store a file's conversations, with their dates. Running it again doubles nothing.

    Exit codes: 0 done, 1 failed, 2 the file is refused, 3 stored but for some faulty records.
    """
    options = ReadOptions(timezone, date_order, dict(column or ()), assistant or (), owner, user)
    # Thousands of messages are alive at a time, and at its usual pace Python keeps scanning them.
    gc.set_threshold(50_000)
    with _open_database() as database, progress_bars() as add_bar:
        reading = read_conversations(file, encoding, options, add_bar("Reading"))
        into = UserRef(app, user)
        run = Import(database, Conversations(database), into, reading, dry_run=dry_run)
        report = run.run(add_bar("Storing"))
    if as_json:
        print_json(report)
    else:
        _print_report(
            report, "Would import" if dry_run else "Imported", zone_given=timezone is not None
        )
    if not report.understood:
        raise InvalidInput(file.name, "holds no message that can be imported")
    if report.lost:
        note(f"Left out by a fault: {_count(report.lost, 'record')}.")
        raise typer.Exit(_DATA_LEFT_OUT)


@commands.command("export")
def export_user(
    user: UserOption,
    app: AppOption = DEFAULT_APP,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", dir_okay=False, help="A file, in place of standard output."),
    ] = None,
    only: Annotated[Literal["messages"] | None, typer.Option(help="Leave out all else.")] = None,
) -> None:
    """Write a user's messages, facts and summaries as JSON Lines, which `import` reads back."""
    with _open_database() as database:
        pages = export(database, UserRef(app, user), only_messages=only is not None)
        if not (first := next(filter(None, pages), b"")):
            note(f"Note: nothing is stored for {user!r} in the app {app!r}.")
        lines = chain([first], pages)
        if output is None:
            sys.stdout.buffer.writelines(lines)
        else:
            _write_whole(output, lines)


def _open_database() -> closing[Database]:
    """Without the other services, which would take longer to load than a small file to import."""
    configure_logging("warning")
    return closing(Database(Settings()))


def _write_whole(path: Path, lines: Iterable[bytes]) -> None:
    """An export that fails leaves the last one in place."""
    if path.exists() and not path.is_file():
        with path.open("wb") as pipe:
            pipe.writelines(lines)
        return
    path = path.resolve()
    partial = path.with_name(f"{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.writelines(lines)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _print_report(report: ImportReport, verb: str, *, zone_given: bool) -> None:
    print(f"{verb} {_count(report.messages, 'message')} into {_count(report.sessions, 'session')}.")
    zoneless = report.dates_without_zone if report.messages and not zone_given else 0
    for label, count in (
        ("Facts, earlier values included", report.facts),
        ("Summaries", report.summaries),
        ("Statements kept out of the profile", report.removed_statements),
        ("Messages that were already stored", report.already_stored),
        ("Dates without a zone, read as UTC (see --timezone)", zoneless),
        ("Messages without a date, dated now", report.undated),
    ):
        if count:
            print(f"{label}: {count:,}")
    for lost, heading in ((False, "Skipped"), (True, "Faulty")):
        skips = sorted((s for s in report.skipped if s.lost == lost), key=lambda s: -s.count)
        if rows := [(skip.count, skip.reason, "\n".join(skip.examples)) for skip in skips]:
            print_table((heading, "Why", "Where, at first"), rows)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
