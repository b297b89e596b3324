"""Pages of users, sessions and messages."""

from collections.abc import Callable, Sequence
from datetime import datetime
from itertools import islice
from typing import Any, Literal, TypeVar

from pydantic import ConfigDict, Field
from sqlalchemy import Column, func, select

from memsvc import limits
from memsvc.erasure.retention.expiry_filter import ExpiryFilter
from memsvc.llm.formats import Format
from memsvc.schema import Id, Model
from memsvc.store.database import Database
from memsvc.store.expressions import among
from memsvc.store.messages import MESSAGES, StoredMessage, find_session, load_messages
from memsvc.store.scope import AnySelect, Scope, UserRef, select_live, select_stored
from memsvc.store.tables.conversations import messages, sessions
from memsvc.store.tables.tenants import users
from memsvc.text.normalising import fold

Item = TypeVar("Item")


class Paging(Model):
    limit: int = Field(default=100, ge=1, le=limits.PAGE_ITEMS)
    cursor: int | None = Field(
        default=None, ge=0, lt=2**31, description="The `next` of the page before."
    )
    order: Literal["oldest", "newest"] = "oldest"

    def narrow(self, statement: AnySelect, key: Column[int]) -> AnySelect:
        """One row more than the page, to tell whether another follows."""
        oldest_first = self.order == "oldest"
        if self.cursor is not None:
            statement = statement.where(key > self.cursor if oldest_first else key < self.cursor)
        return statement.order_by(key if oldest_first else key.desc()).limit(self.limit + 1)


class SessionPaging(Paging):
    by: Literal["start", "activity"] = Field(
        default="start", description="Order by when a session began, or by its last message."
    )


class UserQuery(Model):
    query: Id | None = Field(default=None, description="Part of the id, in any case or width.")
    limit: int = Field(default=100, ge=1, le=limits.PAGE_ITEMS)
    cursor: Id | None = Field(default=None, description="The `next` of the page before.")


class ListedMessage(Model):
    """The provider's object as it was sent, with these fields added."""

    model_config = ConfigDict(extra="allow")

    id: str
    created_at: Any = Field(json_schema_extra={"type": "string"})
    seq: int
    format: Format


class MessagePage(Model):
    messages: list[ListedMessage]
    next: str | None


class Session(Model):
    id: str
    private: bool
    messages: int = 0
    tokens: int = 0
    started_at: datetime | None = None
    last_message_at: datetime | None = None


class SessionPage(Model):
    sessions: list[Session]
    next: str | None


class User(Model):
    id: str
    active_at: datetime


class UserPage(Model):
    users: list[User]
    next: str | None


class Listing:
    def __init__(self, database: Database) -> None:
        self._database = database

    def messages(self, user: UserRef, session_name: str, paging: Paging) -> MessagePage:
        found: list[StoredMessage] = []
        with self._database.reading(user) as scope:
            if session := find_session(scope, session_name):
                statement = MESSAGES.where(messages.c.session_id == session.id)
                found = load_messages(scope, paging.narrow(statement, messages.c.seq))
            page, cursor = cut_page(found, paging.limit, lambda message: message.seq)
            servable = ExpiryFilter(scope).servable
            listed = [
                _as_sent(each, body)
                for each in page
                if (body := servable(each.session_id, each.seq, each.format, each.body))
            ]
        return MessagePage(messages=listed, next=cursor)

    def sessions(self, user: UserRef, paging: SessionPaging) -> SessionPage:
        dates = select_live(messages, messages.c.created_at).where(
            messages.c.session_id == sessions.c.id
        )
        # A session whose messages have all expired is not served. Its name may tell too much.
        statement = select_stored(sessions, *sessions.c["id", "name", "private"]).where(
            dates.exists() | sessions.c.private
        )
        skipped = paging.cursor or 0
        if paging.by == "activity":
            keys = (dates.order_by(messages.c.seq.desc()).limit(1).scalar_subquery(), sessions.c.id)
            order = keys if paging.order == "oldest" else [key.desc() for key in keys]
            statement = statement.order_by(*order).offset(skipped).limit(paging.limit + 1)
        else:
            statement = paging.narrow(statement, sessions.c.id)
        with self._database.reading(user) as scope:
            found = list(scope.run(statement))
            page, cursor = cut_page(found, paging.limit, lambda row: row.id)
            if cursor and paging.by == "activity":
                cursor = str(skipped + paging.limit)
            listed = describe_sessions(scope, page)
        return SessionPage(sessions=listed, next=cursor)

    def users(self, app: str, query: UserQuery) -> UserPage:
        statement = select(users.c.name, users.c.active_at).where(
            users.c.app == app, users.c.erasing.is_(None)
        )
        if query.cursor:
            statement = statement.where(users.c.name > query.cursor)
        statement = statement.order_by(users.c.name).execution_options(yield_per=limits.PAGE_ITEMS)
        wanted = fold(query.query or "")
        # Neither database folds case and width in every script.
        with self._database.backend.snapshot() as connection, connection.execute(statement) as rows:
            matching = (User(id=id, active_at=at) for id, at in rows if wanted in fold(id))
            found = list(islice(matching, query.limit + 1))
        page, cursor = cut_page(found, query.limit, lambda user: user.id)
        return UserPage(users=page, next=cursor)


_TOTALS = (
    select_live(
        messages,
        messages.c.session_id.label("id"),
        func.count().label("messages"),
        func.sum(messages.c.tokens).label("tokens"),
        func.min(messages.c.created_at).label("started_at"),
        func.max(messages.c.created_at).label("last_message_at"),
    )
    .where(among(messages.c.session_id, "ids"))
    .group_by(messages.c.session_id)
)


def describe_sessions(scope: Scope, rows: Sequence[Sequence[Any]]) -> list[Session]:
    """`rows` hold each session's id, name and whether it is private."""
    totals = scope.run(_TOTALS, ids=[row[0] for row in rows])
    by_id = {row.id: row._asdict() for row in totals}
    return [
        Session(**by_id.get(row_id, {}) | {"id": name, "private": private})
        for row_id, name, private in rows
    ]


def cut_page(
    found: list[Item], limit: int, key: Callable[[Item], object]
) -> tuple[list[Item], str | None]:
    return found[:limit], str(key(found[limit - 1])) if len(found) > limit else None


def _as_sent(message: StoredMessage, body: dict[str, Any]) -> dict[str, Any]:
    return body | {
        "id": message.public_id,
        "created_at": body.get("created_at") or message.created_at,
        "seq": message.seq,
        "format": message.format,
    }
