"""What a write must do about erased and expired data, within its own transaction.

A write that was on its way during an erasure ends as if it had come just before it.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from sqlalchemy import bindparam, exists, select

from memsvc.access.authority import check_removal
from memsvc.erasure.derived import Derived
from memsvc.erasure.facts import erase_versions
from memsvc.erasure.thinking import strip_thinking
from memsvc.erasure.tombstones import Marks, adding_tombstones, find_tombstones
from memsvc.erasure.transaction import MESSAGE_NAMES, Erasure
from memsvc.erasure.users import finish_erasing, hide_user
from memsvc.errors import Erased
from memsvc.store.database import Database
from memsvc.store.expressions import among
from memsvc.store.messages import StoredMessage
from memsvc.store.scope import Scope, UserRef, select_stored, unexpired
from memsvc.store.tables.contexts import contexts
from memsvc.store.tables.conversations import messages
from memsvc.store.tables.erasures import erasures
from memsvc.store.tables.facts import facts

Row = TypeVar("Row", bound=Mapping[str, Any])

# A reply nearly always answers the newest context, so the search starts there.
_LAST_TAINTED = (
    select_stored(contexts, contexts.c.tainted)
    .where(contexts.c.session_id == bindparam("session"))
    .order_by(contexts.c.seq.desc())
    .limit(1)
)
_TAINTED = _LAST_TAINTED.where(contexts.c.public_id == bindparam("id"))
_SOURCES = MESSAGE_NAMES.where(among(messages.c.id, "ids"))
_EVER_ERASED = select(exists().where(erasures.c.subject == bindparam("subject")))


class WriteGuards:
    def __init__(self, database: Database) -> None:
        self._database = database

    @contextmanager
    def writing(self, user: UserRef) -> Iterator[Scope]:
        """A write for the app: it creates the user, and counts as the user's activity.

        A user who has expired is erased first, so that the write does not bring their data back.
        """
        while True:
            with self._database.locking(user) as scope:
                if not scope.lapsed:
                    scope.active_at = scope.now
                    yield scope
                    return
                hide_user(Erasure(self._database, scope), "retention")
            finish_erasing(self._database, scope.user_id)

    def erase_after(self, scope: Scope, session_id: int, seq: int) -> None:
        erasure = Erasure(self._database, scope)
        for role in erasure.after(session_id, seq):
            check_removal(scope.user, role)
        if erasure.counts.total():
            erasure.record("after")

    def erase_expired_fact(self, scope: Scope, key: str) -> None:
        """Before its key is used again, or the old values would become the new fact's history."""
        erasure = Erasure(self._database, scope)
        erase_versions(erasure, (facts.c.key == key) & ~unexpired(facts))
        if erasure.counts.total():
            erasure.record("retention")

    def erased_ids(self, scope: Scope, session: str, public_ids: Sequence[str]) -> set[str]:
        marks = Marks(self._database, scope.user)
        by_mark = {marks.message(session, public_id): public_id for public_id in public_ids}
        return {by_mark[mark] for mark in find_tombstones(scope.connection, marks.subject, by_mark)}

    def refuse_erased(
        self, scope: Scope, session: str, public_ids: Sequence[str], context_id: str | None
    ) -> None:
        marks = Marks(self._database, scope.user)
        by_mark = {marks.message(session, public_id): public_id for public_id in public_ids}
        context = [marks.context(context_id)] if context_id else []
        erased = find_tombstones(scope.connection, marks.subject, [*by_mark, *context])
        if ids := [by_mark[mark] for mark in erased.difference(context)]:
            raise Erased(f"id: the message {min(ids)!r} has been erased. A new one needs a new id.")
        if erased:
            raise Erased("context_id: the conversation that this reply belongs to has been erased.")

    def keep_out(self, user: UserRef, fingerprints: Iterable[int]) -> None:
        """Messages that were never stored then count as erased, when a history brings them."""
        marks = Marks(self._database, user)
        with self._database.backend.transaction() as connection:
            contents = map(marks.content, fingerprints)
            connection.execute(adding_tombstones(connection, marks.subject, contents))

    def strip_if_tainted(
        self, scope: Scope, context_id: str, reply: list[StoredMessage]
    ) -> list[StoredMessage]:
        """The reply, without its thinking if its context showed anything that is erased by now."""
        stripped = [strip_thinking(message) for message in reply]
        if not any(removed for _, removed in stripped):
            return reply
        tainted = scope.run(_TAINTED, session=reply[0].session_id, id=context_id).scalar()
        if tainted is None:  # What the context showed can no longer be told.
            tainted = self.has_erasures(scope)
        return [left for left, _ in stripped if left] if tainted else reply

    def last_showed_erased(self, scope: Scope, session_id: int) -> bool:
        """Whether the session's last context showed anything that is erased by now."""
        return bool(scope.run(_LAST_TAINTED, session=session_id).scalar())

    def has_erasures(self, scope: Scope) -> bool:
        subject = Marks(self._database, scope.user).subject
        return bool(scope.connection.scalar(_EVER_ERASED, {"subject": subject}))

    def storable(self, scope: Scope, kind: Derived, rows: Sequence[Row]) -> list[Row]:
        """Of new derived rows, those whose message is still there and that were never erased."""
        marks = Marks(self._database, scope.user)
        sources = scope.run(_SOURCES, ids=[row["message_id"] for row in rows])
        names = {each.id: (each.session, each.public_id) for each in sources}
        marked = [
            (marks.row(kind.table, [*name, *(row[each.name] for each in kind.named_by)]), row)
            for row in rows
            if (name := names.get(row["message_id"]))
        ]
        erased = find_tombstones(scope.connection, marks.subject, [mark for mark, _ in marked])
        return [row for mark, row in marked if mark not in erased]
