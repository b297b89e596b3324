"""The one way in which data leaves SQL: with all that was made from it, in one transaction."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from sqlalchemy import bindparam, func, not_

from memsvc.erasure.derived import DERIVED, Condition, Derived
from memsvc.erasure.receipts import ErasureKind, add_receipt
from memsvc.erasure.thinking import later_thinkers, strip_thinking
from memsvc.erasure.tombstones import Marks, add_tombstones, all_tombstones, pack
from memsvc.llm.formats import read_message
from memsvc.recall.chunks import NewChunk, add_chunks, cut_message
from memsvc.store.database import Database
from memsvc.store.fingerprints import FINGERPRINT_COLUMNS, stored_fingerprint
from memsvc.store.messages import MESSAGES, StoredMessage
from memsvc.store.scope import (
    AnyRow,
    AnySelect,
    Scope,
    delete_own,
    owned,
    select_stored,
    slices,
    update_own,
)
from memsvc.store.tables.contexts import contexts
from memsvc.store.tables.conversations import messages, sessions

TARGETS = select_stored(
    messages,
    *messages.c["id", "session_id", "seq", "public_id", "role"],
    sessions.c.name.label("session"),
).join(sessions)
"""Narrow it, and pass its rows to `Erasure.messages`."""
STORED_MESSAGES = select_stored(messages, sessions.c.name, *MESSAGES.selected_columns).join(
    sessions
)
"""The session's name, and then the fields of a `StoredMessage`."""
SESSIONS = select_stored(sessions, sessions.c.id, sessions.c.name)

_REWRITE = update_own(messages).where(messages.c.id == bindparam("message"))


@dataclass(frozen=True, slots=True)
class Rewrite:
    """A stored message with another body, and the chunks of that."""

    message: StoredMessage
    chunks: Sequence[NewChunk]
    thinking_blocks: int
    """How many it lost."""

    @classmethod
    def of(cls, old: StoredMessage, body: dict[str, Any], thinking_blocks: int) -> Self:
        """Raises InvalidInput if the body is not a valid message."""
        parsed = read_message(old.format, body)
        name, metadata = old.name and body.get("name"), old.metadata and body.get("metadata")
        new = replace(old, body=body, name=name, metadata=metadata)
        new.text, new.tokens = parsed.text, parsed.tokens
        return cls(new, cut_message(new.text, new.role, body), thinking_blocks)


class Erasure:
    """Erases within a write scope. `record` ends it."""

    def __init__(self, database: Database, scope: Scope) -> None:
        self.database = database
        self.scope = scope
        self.marks = Marks(database, scope.user)
        self.tombstones: set[int] = set()
        self.counts: Counter[str] = Counter()
        self._first_seen: dict[int, int] = {}
        """For each session, the seq after which its model had erased data in view."""

    def messages(self, targets: Sequence[AnyRow]) -> None:
        self.counts["messages"] += len(targets)
        self.tombstones.update(self.marks.message(each.session, each.public_id) for each in targets)
        self.note_seen((each.session_id, each.seq) for each in targets)
        self.delete_messages([each.id for each in targets])

    def delete_messages(self, ids: Sequence[int]) -> None:
        """The rows and all that was derived from them."""
        for part in slices(ids):
            self._note_contents(part)
            for kind in DERIVED:
                self.delete(kind, kind.made_from(part))
            self.scope.run(delete_own(messages).where(messages.c.id.in_(part)))

    def rewrite(self, rewrites: Sequence[Rewrite]) -> None:
        """What was derived from the old bodies goes, and is made anew: chunks now, the rest later.

        Digests and fingerprints stay, so the original is known if it is sent again.
        """
        changed = [each.message for each in rewrites]
        self.note_seen((message.session_id, message.seq) for message in changed)
        for part in slices(changed):
            ids = [message.id for message in part]
            self.scope.run_many(_REWRITE, self._note_contents(ids))
            self._update(part, "name", "metadata", "text")
            for kind in DERIVED:
                self.delete(kind, (kind.outdated_in or kind.made_from)(ids))
        add_chunks(self.scope, [(each.message, each.chunks) for each in rewrites])
        self.counts["thinking_blocks"] += sum(each.thinking_blocks for each in rewrites)

    def after(self, session_id: int, seq: int) -> set[str]:
        """All that follows `seq`, and any reply still on its way. Returns the messages' roles."""
        tail = TARGETS.where(messages.c.session_id == session_id, messages.c.seq > seq)
        if targets := self.scope.run(tail.order_by(messages.c.seq)).all():
            self.contexts((contexts.c.session_id == session_id) & (contexts.c.seq > seq))
            self.messages(targets)
        return {target.role for target in targets}

    def contexts(self, which: Condition) -> int:
        """A reply to any of them will be refused. Returns how many there were."""
        delete = delete_own(contexts).where(which).returning(contexts.c.public_id)
        public_ids = self.scope.run(delete).scalars().all()
        self.tombstones.update(map(self.marks.context, public_ids))
        return len(public_ids)

    def empty_sessions(self, names: Mapping[int, str]) -> None:
        """A reply that is on its way is not refused: it opens its session anew."""
        for part in slices(list(names)):
            self.scope.run(delete_own(sessions).where(sessions.c.id.in_(part)))
        self.counts["sessions"] += len(names)
        self.tombstones.update(map(self.marks.session, names.values()))

    def rows(self, kind: Derived, which: Condition) -> None:
        """Derived rows without their messages. Their tombstones keep them from being made again."""
        named = self.scope.run(select_names(kind).where(which))
        self.tombstones.update(self.marks.row(kind.table, name) for _, *name in named)
        self.delete(kind, which)

    def delete(self, kind: Derived, which: Condition) -> None:
        counting = (func.count().filter(counted) for counted in kind.counts.values())
        totals = select_stored(kind.table, func.count(), *counting).where(which)
        total, *counts = self.scope.run(totals).one()
        if total:
            self.counts.update(dict(zip(kind.counts, counts, strict=True)))
            if kind.shown_in and not self.scope.erasing:
                self.note_seen(self.scope.run(kind.shown_in(which)))
            self.scope.run(delete_own(kind.table).where(which))

    def note_seen(self, places: Iterable[Sequence[int]]) -> None:
        """Each is a session's id and a seq, after which the model had erased data in view."""
        for session_id, seq in places:
            self._first_seen[session_id] = min(seq, self._first_seen.get(session_id, seq))

    def finish(self) -> None:
        """Strip the thinking that saw the data, leave the tombstones, and outdate the caches."""
        while self._first_seen and not self.scope.erasing:
            self._strip_thinking(*self._first_seen.popitem())
        add_tombstones(self.scope.connection, self.marks.subject, self.tombstones)
        self.scope.epoch += bool(self.counts.total())

    def record(self, kind: ErasureKind) -> str:
        """Finish, and return the id of the receipt."""
        self.finish()
        # A whole user's tombstones were left by several transactions.
        whole = self.scope.erasing and all_tombstones(self.scope.connection, self.marks.subject)
        return add_receipt(
            self.database,
            self.scope.connection,
            app=self.scope.user.app,
            kind=kind,
            counts=+self.counts,
            subject=self.marks.subject,
            erased_user_id=self.scope.user_id if self.counts.total() else None,
            marks=pack(whole or self.tombstones),
        )

    def _strip_thinking(self, session_id: int, seq: int) -> None:
        later = (contexts.c.session_id == session_id) & (contexts.c.seq >= seq)
        self.scope.run(update_own(contexts).where(later, not_(contexts.c.tainted)), tainted=True)
        for page in later_thinkers(self.scope, session_id, seq):
            stripped, emptied = [], []
            for message in page:
                left, removed = strip_thinking(message)
                self.counts["thinking_blocks"] += removed
                if left is None:
                    emptied.append(message.id)
                elif left.text != message.text:
                    # Version 0.1 took thinking in tags for text, and derived data from it.
                    self.rewrite([Rewrite.of(message, left.body, 0)])
                elif removed:
                    stripped.append(left)
            self._update(stripped)
            if emptied:
                for each in self.scope.run(TARGETS.where(messages.c.id.in_(emptied))):
                    self.tombstones.add(self.marks.message(each.session, each.public_id))
                self.delete_messages(emptied)

    def _note_contents(self, ids: Sequence[int]) -> list[dict[str, int]]:
        """Returns each message's fingerprint."""
        statement = select_stored(messages, messages.c.id, *FINGERPRINT_COLUMNS)
        rows = self.scope.run(statement.where(messages.c.id.in_(ids)))
        found = {id: stored_fingerprint(self.database, *rest) for id, *rest in rows}
        self.tombstones.update(map(self.marks.content, filter(None, found.values())))
        return [{"message": id, "fingerprint": each} for id, each in found.items()]

    def _update(self, changed: Sequence[StoredMessage], *columns: str) -> None:
        rows = [
            {"message": each.id}
            | {name: getattr(each, name) for name in ("body", "tokens", *columns)}
            for each in changed
        ]
        self.scope.run_many(_REWRITE, rows)


def select_names(kind: Derived) -> AnySelect:
    """Each row's id, and then what names it in any copy of the store."""
    table = kind.table
    return (
        select_stored(table, table.c.id, sessions.c.name, messages.c.public_id, *kind.named_by)
        .join(messages, owned(messages) & (messages.c.id == table.c.message_id))
        .join(sessions, owned(sessions) & (sessions.c.id == messages.c.session_id))
    )
