"""Keyed hashes of erased names. They turn late writes away, and tell a restore what to erase."""

import struct
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, Executable, Table, bindparam, select, text

from memsvc.store.database import Database
from memsvc.store.expressions import among
from memsvc.store.scope import UserRef
from memsvc.store.tables.erasures import erasures, tombstones

_FIND = select(tombstones.c.mark).where(
    tombstones.c.subject == bindparam("subject"), among(tombstones.c.mark, "marks")
)
_WHOLE_ERASURES = select(erasures.c.deleted_at, erasures.c.marks).where(
    erasures.c.subject == bindparam("subject"),
    erasures.c.kind.in_(["user", "session", "retention"]),
)
_ADD = {
    "sqlite": text(
        "INSERT OR IGNORE INTO tombstones SELECT :subject, value FROM json_each(:marks)"
    ),
    "postgresql": text("""
        INSERT INTO tombstones (subject, mark)
        SELECT :subject, CAST(json_array_elements_text(CAST(:marks AS json)) AS bigint)
        ON CONFLICT DO NOTHING
    """),
}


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

    def searched(self, key: str, version_id: int = 0) -> int:
        """For a fact, or one of its versions, that was searched for a phrase."""
        return self._mark("searched", key, str(version_id))

    def private(self, session: str) -> int:
        return self._mark("private", session)

    def is_session_erased(self, connection: Connection, name: str) -> bool:
        """Whether a session of that name, or the whole user, was ever erased."""
        return bool(find_tombstones(connection, self.subject, [self.subject, self.session(name)]))

    def session_erased_at(self, connection: Connection, name: str) -> datetime | None:
        """When that last happened, by the receipts."""
        of_user, of_session = pack([self.subject]), pack([self.session(name)])
        rows = connection.execute(_WHOLE_ERASURES, {"subject": self.subject})
        dates = (at for at, marks in rows if of_user in marks or of_session in marks)
        return max(dates, default=None)

    def _mark(self, *parts: str) -> int:
        digest = self.database.keyed_hash(self.user.app, self.user.name, *parts)
        return int.from_bytes(digest[:8], signed=True)


def adding_tombstones(connection: Connection, subject: int, marks: Iterable[int]) -> Executable:
    # In key order, the index is filled page by page.
    return _ADD[connection.dialect.name].bindparams(subject=subject, marks=str(sorted(marks)))


def find_tombstones(connection: Connection, subject: int, marks: Collection[int]) -> set[int]:
    return set(connection.scalars(_FIND, {"subject": subject, "marks": marks}) if marks else ())


def all_tombstones(connection: Connection, subject: int) -> Sequence[int]:
    marks = select(tombstones.c.mark).where(tombstones.c.subject == subject)
    return connection.scalars(marks).all()


def pack(numbers: Collection[int]) -> bytes:
    return struct.pack(f">{len(numbers)}q", *numbers)


def unpack(packed: bytes) -> tuple[int, ...]:
    return struct.unpack(f">{len(packed) // 8}q", packed)
