"""Keyed hashes of erased names. They turn late writes away, and tell a restore what to erase."""

import struct
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, Table, bindparam, select, text

from memsvc.store.database import Database
from memsvc.store.expressions import among
from memsvc.store.scope import UserRef
from memsvc.store.tables.erasures import tombstones

_FIND = select(tombstones.c.mark).where(
    tombstones.c.subject == bindparam("subject"),
    among(tombstones.c.mark, "marks"),
)
# The fastest way that each database has. An erased user may leave 100,000 tombstones.
_ADD_ROW = "INSERT OR IGNORE INTO tombstones (subject, mark) VALUES (?, ?)"
_ADD_ARRAY = text("""
    INSERT INTO tombstones (subject, mark)
    SELECT :subject, unnest(CAST(:marks AS bigint[])) ON CONFLICT DO NOTHING
""")


@dataclass(frozen=True, slots=True)
class Marks:
    """Turns the names of one user's data into marks, the hashes that tombstones hold."""

    database: Database
    user: UserRef

    @property
    def subject(self) -> int:
        """Stands for the user. It is the same for one who is erased and comes back."""
        return self._mark("user")

    def session(self, name: str) -> int:
        return self._mark("session", name)

    def message(self, session: str, public_id: str) -> int:
        return self._mark("message", session, public_id)

    def content(self, fingerprint: int) -> int:
        """For a message that comes again without its id, in a resent history."""
        return self._mark("content", str(fingerprint))

    def context(self, public_id: str) -> int:
        return self._mark("context", public_id)

    def fact(self, session: str | None, key: str) -> int:
        return self._mark("fact", session or "", key)

    def row(self, table: Table, name: Iterable[object]) -> int:
        """For a derived row that is erased without its message."""
        return self._mark(table.name, *map(str, name))

    def redacted(self, *name: str) -> int:
        """For something that stays, but has lost a phrase."""
        return self._mark("redacted", *name)

    def string(self, owner: int, text: str) -> int:
        # A string within a tool's JSON may have half of a surrogate pair, which is not UTF-8.
        return self._mark("string", str(owner), text.encode(errors="replace").decode())

    def is_session_erased(self, connection: Connection, name: str) -> bool:
        """Whether a session of that name, or the whole user, was ever erased."""
        return bool(find_tombstones(connection, self.subject, [self.subject, self.session(name)]))

    def _mark(self, *parts: str) -> int:
        digest = self.database.keyed_hash(self.user.app, self.user.name, *parts)
        return int.from_bytes(digest[:8], signed=True)


def add_tombstones(connection: Connection, subject: int, marks: Iterable[int]) -> None:
    # In key order, the index is filled page by page.
    ordered = sorted(marks)
    if connection.dialect.name == "postgresql":
        connection.execute(_ADD_ARRAY, {"subject": subject, "marks": ordered})
    elif ordered:
        connection.exec_driver_sql(_ADD_ROW, [(subject, mark) for mark in ordered])


def find_tombstones(connection: Connection, subject: int, marks: Collection[int]) -> set[int]:
    return set(connection.scalars(_FIND, {"subject": subject, "marks": marks})) if marks else set()


def all_tombstones(connection: Connection, subject: int) -> Sequence[int]:
    marks = select(tombstones.c.mark).where(tombstones.c.subject == subject)
    return connection.scalars(marks).all()


def pack(numbers: Collection[int]) -> bytes:
    return struct.pack(f">{len(numbers)}q", *numbers)


def unpack(packed: bytes) -> tuple[int, ...]:
    return struct.unpack(f">{len(packed) // 8}q", packed)
