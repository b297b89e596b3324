"""How part of a user's data leaves SQL: with all that was made from it, in one transaction."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from sqlalchemy import bindparam, func

from memsvc.erasure.derived import DERIVED, Condition, Derived
from memsvc.erasure.receipts import ErasureKind, add_user_receipt
from memsvc.erasure.thinking import later_thinkers, strip_thinking
from memsvc.erasure.tombstones import Marks, adding_tombstones, pack
from memsvc.llm.reading import read_message
from memsvc.recall.chunks import NewChunk, add_chunks, cut_message
from memsvc.store.database import Database
from memsvc.store.expressions import among
from memsvc.store.messages import StoredMessage
from memsvc.store.scope import (
    AnySelect,
    Scope,
    delete_own,
    owned,
    select_stored,
    update_own,
)
from memsvc.store.tables.contexts import contexts
from memsvc.store.tables.conversations import messages, sessions

MESSAGE_NAMES = select_stored(
    messages, *messages.c["id", "public_id"], sessions.c.name.label("session")
).join(sessions)
SESSIONS = select_stored(sessions, sessions.c.id, sessions.c.name)

_IDS = select_stored(messages, messages.c.id)
_FIRST_SEQS = select_stored(
    messages, messages.c.role, messages.c.session_id, func.min(messages.c.seq)
).group_by(messages.c.role, messages.c.session_id)
_MARKED = MESSAGE_NAMES.add_columns(messages.c.fingerprint)
_FINGERPRINTS = select_stored(messages, messages.c.fingerprint).where(among(messages.c.id, "ids"))
_REWRITE = update_own(messages).where(messages.c.id == bindparam("message"))
_TAINT = (
    update_own(contexts)
    .values(tainted=True)
    .where(
        contexts.c.session_id == bindparam("session"),
        contexts.c.seq >= bindparam("since"),
        ~contexts.c.tainted,
    )
)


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
        self.marked: set[int] = set()
        """The ids of the messages whose tombstones are among them."""
        self.counts: Counter[str] = Counter()
        self._first_seen: dict[int, int] = {}
        """For each session, the seq after which its model had erased data in view."""

    def messages(self, which: Condition) -> set[str]:
        """With all that was derived from them. Returns their roles."""
        firsts = self.scope.run(_FIRST_SEQS.where(which)).all()
        self.note_seen(place for _, *place in firsts)
        ids = self.scope.run(_IDS.where(which)).scalars().all()
        self.counts["messages"] += len(ids)
        self._delete_messages(ids)
        return {each.role for each in firsts}

    def mark_messages(self, which: Condition) -> None:
        """Adds the tombstones of their ids and contents. It writes nothing."""
        # Fetching each row lets other threads run, which a loop over a list would not.
        for id, public_id, session, fingerprint in self.scope.run(_MARKED.where(which)):
            self.marked.add(id)
            self.tombstones.add(self.marks.message(session, public_id))
            if fingerprint:
                self.tombstones.add(self.marks.content(fingerprint))

    def rewrite(self, rewrites: Sequence[Rewrite]) -> None:
        """What was derived from the old bodies goes, and is made anew: chunks now, the rest later.

        Digests and fingerprints stay, so the original is known if it is sent again.
        """
        changed = [each.message for each in rewrites]
        ids = [message.id for message in changed]
        self.note_seen((message.session_id, message.seq) for message in changed)
        fingerprints = self.scope.run(_FINGERPRINTS, ids=ids).scalars()
        self.tombstones.update(map(self.marks.content, filter(None, fingerprints)))
        columns = ("body", "tokens", "name", "metadata", "text")
        self.scope.run_many(_REWRITE, [_row(each, *columns) for each in changed])
        for kind in DERIVED:
            self.delete(kind, (kind.outdated_in or kind.made_from)(ids))
        add_chunks(self.scope, [(each.message, each.chunks) for each in rewrites])
        self.counts["thinking_blocks"] += sum(each.thinking_blocks for each in rewrites)

    def after(self, session_id: int, seq: int) -> set[str]:
        """All that follows `seq`, and any reply still on its way. Returns the messages' roles."""
        if roles := self.messages((messages.c.session_id == session_id) & (messages.c.seq > seq)):
            self.contexts((contexts.c.session_id == session_id) & (contexts.c.seq > seq))
        return roles

    def contexts(self, which: Condition) -> None:
        """A reply to any of them will be refused."""
        delete = delete_own(contexts).where(which).returning(contexts.c.public_id)
        self.tombstones.update(map(self.marks.context, self.scope.run(delete).scalars()))

    def empty_sessions(self, names: Mapping[int, str]) -> None:
        """A reply that is on its way is not refused: it opens its session anew."""
        self.scope.run(delete_own(sessions).where(among(sessions.c.id, names)))
        self.counts["sessions"] += len(names)
        self.tombstones.update(map(self.marks.session, names.values()))

    def rows(self, kind: Derived, which: Condition) -> None:
        """Derived rows without their messages. Their tombstones keep them from being made again."""
        named = self.scope.run(select_names(kind).where(which))
        self.tombstones.update(self.marks.row(kind.table, name) for _, *name in named)
        self.delete(kind, which)

    def count(self, kind: Derived, which: Condition) -> int:
        """Adds the rows to the receipt, and returns how many there are."""
        counting = (func.count().filter(counted) for counted in kind.counts.values())
        totals = select_stored(kind.table, func.count(), *counting).where(which)
        total, *counts = self.scope.run(totals).one()
        self.counts.update(dict(zip(kind.counts, counts, strict=True)))
        return int(total)

    def delete(self, kind: Derived, which: Condition) -> None:
        if self.count(kind, which):
            if kind.shown_in:
                self.note_seen(self.scope.run(kind.shown_in(which)))
            self.scope.run(delete_own(kind.table).where(which))

    def note_seen(self, places: Iterable[Sequence[int]]) -> None:
        """Each is a session's id and a seq, after which the model had erased data in view."""
        for session_id, seq in places:
            self._first_seen[session_id] = min(seq, self._first_seen.get(session_id, seq))

    def finish(self) -> None:
        """Strip the thinking that saw the data, leave the tombstones, and outdate the caches."""
        while self._first_seen:
            self._strip_thinking(*self._first_seen.popitem())
        self.scope.run(
            adding_tombstones(self.scope.connection, self.marks.subject, self.tombstones)
        )
        self.scope.epoch += bool(self.counts.total())

    def record(self, kind: ErasureKind) -> str:
        """Finish, and return the id of the receipt."""
        self.finish()
        return add_user_receipt(self.database, self.scope, kind, self.counts, pack(self.tombstones))

    def _delete_messages(self, ids: Sequence[int]) -> None:
        if ids:
            self.mark_messages(among(messages.c.id, set(ids) - self.marked))
            for kind in DERIVED:
                self.delete(kind, kind.made_from(ids))
            self.scope.run(delete_own(messages).where(among(messages.c.id, ids)))

    def _strip_thinking(self, session_id: int, seq: int) -> None:
        self.scope.run(_TAINT, session=session_id, since=seq)
        for page in later_thinkers(self.scope, session_id, seq):
            stripped, emptied, tagged = [], [], []
            for message in page:
                left, removed = strip_thinking(message)
                self.counts["thinking_blocks"] += removed
                if left is None:
                    emptied.append(message.id)
                elif removed:
                    stripped.append(_row(left, "body", "tokens"))
                    tagged += [message.id] if "think>" in str(message.body) else []
            self.scope.run_many(_REWRITE, stripped)
            for kind in DERIVED:
                if tagged and kind.thought_in:
                    self.delete(kind, kind.thought_in(tagged))
            self._delete_messages(emptied)


def _row(message: StoredMessage, *columns: str) -> dict[str, Any]:
    return {"message": message.id} | {name: getattr(message, name) for name in columns}


def select_names(kind: Derived) -> AnySelect:
    """Each row's id, and then what names it in any copy of the store."""
    table = kind.table
    return (
        select_stored(table, table.c.id, sessions.c.name, messages.c.public_id, *kind.named_by)
        .join(messages, owned(messages) & (messages.c.id == table.c.message_id))
        .join(sessions, owned(sessions) & (sessions.c.id == messages.c.session_id))
    )
