"""What an operator looks up: users, sessions, profiles, facts, receipts and an app's policy."""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Annotated, Any

import typer
from pydantic import BaseModel

from memsvc import limits
from memsvc.cli.common import AppOption, JsonOption, UserOption, print_json, print_table, show
from memsvc.cli.stores import open_memory
from memsvc.conversations.listing import SessionPaging, UserQuery
from memsvc.conversations.users import UserSettings
from memsvc.erasure.receipts import ReceiptQuery
from memsvc.errors import InvalidInput
from memsvc.facts.models import FactQuery
from memsvc.policy import Policy
from memsvc.profile.classifiers import Kind
from memsvc.profile.models import ProfileQuery
from memsvc.schema import read_id
from memsvc.store.database import DEFAULT_APP
from memsvc.store.scope import UserRef

commands = typer.Typer()

LimitOption = Annotated[
    int | None, typer.Option(min=1, help="The most to list.", show_default="all")
]


@commands.command()
def users(
    query: Annotated[str | None, typer.Option(help="Only those with this in their id.")] = None,
    app: AppOption = DEFAULT_APP,
    limit: LimitOption = None,
    as_json: JsonOption = False,
) -> None:
    """List an app's users, with the time of their last activity."""
    with open_memory(app=app) as memory:
        fetch = partial(memory.listing.users, app)
        _list("users", fetch, UserQuery(query=query), ("id", "active_at"), limit, as_json)


@commands.command()
def timezone(
    user: UserOption,
    name: Annotated[
        str | None, typer.Argument(help="Such as Asia/Tokyo, or `default` for the app's.")
    ] = None,
    app: AppOption = DEFAULT_APP,
    as_json: JsonOption = False,
) -> None:
    """Show or set the time zone in which a user's dates are told to the model."""
    with open_memory(app=app) as memory:
        if name is not None:
            chosen = UserSettings(timezone=None if name == "default" else name)
            memory.users.put(UserRef(app, user), chosen)
        settings = memory.users.get(UserRef(app, user))
    show(settings, as_json, settings.timezone or "default")


@commands.command()
def sessions(
    user: UserOption,
    private: Annotated[
        str | None, typer.Option(metavar="SESSION", help="First make this one private.")
    ] = None,
    public: Annotated[
        str | None, typer.Option(metavar="SESSION", help="First make this one ordinary again.")
    ] = None,
    app: AppOption = DEFAULT_APP,
    limit: LimitOption = None,
    as_json: JsonOption = False,
) -> None:
    """List a user's sessions, the last active first."""
    columns = ("id", "messages", "tokens", "last_message_at", "private")
    with open_memory(app=app) as memory:
        for name, is_private in ((private, True), (public, False)):
            if name is not None:
                memory.conversations.set_private(UserRef(app, user), read_id("", name), is_private)
        fetch = partial(memory.listing.sessions, UserRef(app, user))
        query = SessionPaging(by="activity", order="newest")
        _list("sessions", fetch, query, columns, limit, as_json)


@commands.command()
def profile(
    user: UserOption,
    kind: Annotated[Kind | None, typer.Option(help="Only statements of this kind.")] = None,
    remove: Annotated[
        str | None, typer.Option(metavar="ID", help="Remove this statement. Its message stays.")
    ] = None,
    app: AppOption = DEFAULT_APP,
    limit: LimitOption = None,
    as_json: JsonOption = False,
) -> None:
    """List what a user has said about themselves, newest first, or remove a statement."""
    columns = ("id", "said_at", "kind", "text")
    with open_memory(app=app) as memory:
        if remove is None:
            fetch = partial(memory.profiles.list, UserRef(app, user))
            _list("statements", fetch, ProfileQuery(kind=kind), columns, limit, as_json)
        else:
            receipt = memory.profiles.remove(UserRef(app, user), remove, wait=True)
            show(receipt, as_json, receipt.description)


@commands.command()
def facts(
    user: UserOption,
    session: Annotated[str | None, typer.Option(help="Only what holds in this session.")] = None,
    app: AppOption = DEFAULT_APP,
    limit: LimitOption = None,
    as_json: JsonOption = False,
) -> None:
    """List a user's facts, both pinned and extracted."""
    columns = ("key", "value", "kind", "origin", "session")
    with open_memory(app=app) as memory:
        fetch = partial(memory.facts.list, UserRef(app, user))
        _list("facts", fetch, FactQuery(session=session), columns, limit, as_json)


@commands.command()
def receipts(
    user: Annotated[str | None, typer.Option(help="Only this user's, even if long gone.")] = None,
    kind: Annotated[str | None, typer.Option(help="Such as user, session or redaction.")] = None,
    state: Annotated[str | None, typer.Option(help="deleted or scrubbed.")] = None,
    app: AppOption = DEFAULT_APP,
    limit: LimitOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the receipts of an app's erasures, newest first."""
    query = ReceiptQuery(user=user, kind=kind, state=state)
    with open_memory(app=app) as memory:
        fetch = partial(memory.erasures.receipts.list, app)
        _list("erasures", fetch, query, ("id", "state", "description"), limit, as_json)


@commands.command()
def policy(
    changes: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="NAME=VALUE",
            help="Change a field first, such as retention.message_days=90. Repeatable.",
        ),
    ] = None,
    app: AppOption = DEFAULT_APP,
    as_json: JsonOption = False,
) -> None:
    """Show an app's policy, or change it."""
    changed = Policy.model_validate(_nested(changes or []))
    with open_memory(app=app) as memory:
        current = memory.policies.put(app, changed) if changes else memory.policies.get(app)
    if as_json:
        print_json(current)
        return
    rows = [
        (f"{section}.{name}", json.dumps(value, ensure_ascii=False))
        for section, fields in current.model_dump(mode="json").items()
        for name, value in fields.items()
    ]
    print_table(("Name", "Value"), rows)


def _list(
    name: str,
    fetch: Callable[[Any], Any],
    query: BaseModel,
    columns: tuple[str, ...],
    limit: int | None,
    as_json: bool,
) -> None:
    """Fetches page after page. The JSON is that of the route, as one page."""
    found: list[Any] = []
    cursor, fields = None, query.model_dump(exclude_unset=True)
    while len(found) != limit:
        size = min(limit - len(found), limits.PAGE_ITEMS) if limit else limits.PAGE_ITEMS
        page = fetch(query.model_validate(fields | {"limit": size}))
        found += getattr(page, name)
        if (cursor := page.next) is None:
            break
        fields["cursor"] = cursor
    if as_json:
        print_json({name: found, "next": cursor})
    elif found:
        headings = [column.replace("_", " ").capitalize() for column in columns]
        print_table(headings, ([getattr(each, column) for column in columns] for each in found))
    else:
        print(f"No {name}.")


def _nested(changes: list[str]) -> dict[str, Any]:
    sections: dict[str, Any] = {}
    for change in changes:
        name, equals, value = change.partition("=")
        section, dot, field = name.strip().partition(".")
        if not (equals and dot):
            raise InvalidInput("--set", f"{change!r} is not like retention.message_days=90")
        with suppress(ValueError):
            value = json.loads(value)
        sections.setdefault(section, {})[field] = value
    return sections
