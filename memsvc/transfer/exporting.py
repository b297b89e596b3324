"""A user's data as JSON Lines, which an import reads back whole."""

from collections.abc import Iterator
from typing import Any

from pydantic_core import to_json
from sqlalchemy import Row, bindparam, tuple_

from memsvc.store.database import Database
from memsvc.store.scope import Scope, UserRef, owned, select_own
from memsvc.store.tables.conversations import messages, sessions
from memsvc.transfer.sources.drafts import Json

_PAGE_MESSAGES = 1_000
_PAGE_BYTES = 1_000_000

_PAGE = (
    select_own(messages, *messages.c["session_id", "seq", "public_id", "created_at", "format"])
    .add_columns(messages.c.usage, messages.c.body, sessions.c.name.label("session"))
    .join(sessions, owned(sessions) & (sessions.c.id == messages.c.session_id))
    .where(
        tuple_(messages.c.session_id, messages.c.seq) > tuple_(bindparam("at"), bindparam("seq"))
    )
    .order_by(messages.c.session_id, messages.c.seq)
    .limit(_PAGE_MESSAGES)
)


def export(database: Database, user: UserRef, *, only_messages: bool = False) -> Iterator[bytes]:
    """Runs of whole lines. No transaction is open while the caller has one, so a slow reader
    holds up neither writes nor scrubbing, and what is erased meanwhile stays out."""
    after = (0, 0)
    while True:
        with database.reading(user) as scope:
            lines, after = _read_page(scope, after)
        if not lines:
            break
        yield lines


def _read_page(scope: Scope, after: tuple[int, int]) -> tuple[bytes, tuple[int, int]]:
    lines = bytearray()
    with scope.run(_PAGE, at=after[0], seq=after[1]) as rows:
        for row in rows:
            lines += _line(_describe(row))
            after = row.session_id, row.seq
            if len(lines) >= _PAGE_BYTES:
                break
    return bytes(lines), after


def _describe(row: Row[*tuple[Any, ...]]) -> Json:
    return {
        "type": "message",
        "session": row.session,
        "id": row.public_id,
        "created_at": row.created_at,
        "format": row.format,
        "message": row.body,
    } | ({"usage": row.usage} if row.usage else {})


def _line(record: object) -> bytes:
    # Valid in JSON, but line breaks to many a reader of lines.
    line = to_json(record)
    for character in "\x85\u2028\u2029":
        line = line.replace(character.encode(), rb"\u%04x" % ord(character))
    return line + b"\n"
