"""A session as it will be once a planned write is committed."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from sqlalchemy import DateTime, bindparam, exists, func, or_, select, type_coerce

from memsvc.facts.pinned import PinnedFact, as_pinned, ranked
from memsvc.facts.versions import VERSIONS, Version, group_versions
from memsvc.store.messages import (
    MESSAGES,
    StoredMessage,
    StoredSession,
    find_session,
    load_messages,
)
from memsvc.store.scope import NOBODY, Scope, owned, select_live
from memsvc.store.tables.contexts import contexts
from memsvc.store.tables.conversations import messages
from memsvc.store.tables.facts import facts
from memsvc.store.tables.summaries import summaries

_SESSION = bindparam("session", type_=messages.c.session_id.type)
_IN_RANGE = (
    messages.c.session_id == _SESSION,
    messages.c.seq.between(bindparam("first_seq"), bindparam("last_seq")),
)
MESSAGES_IN_RANGE = MESSAGES.where(*_IN_RANGE).order_by(messages.c.seq)
_CHOSEN = MESSAGES_IN_RANGE.where(messages.c.seq.in_(bindparam("seqs", expanding=True)))
_OUTLINE = (
    select_live(messages, *messages.c["seq", "tokens"])
    .add_columns(type_coerce(messages.c.created_at, DateTime), *messages.c["public_id", "role"])
    .where(*_IN_RANGE)
    .order_by(messages.c.seq)
)
_FACTS = (
    VERSIONS.where(
        facts.c.session_id == _SESSION,
        facts.c.seq.between(bindparam("first_seq"), bindparam("last_seq")),
    )
    .order_by(facts.c.score.desc(), facts.c.seq, facts.c.id)
    .limit(bindparam("limit"))
)
_ADDED = select(
    or_(
        *(
            exists().where(
                owned(table),
                table.c.id > bindparam("version"),
                func.coalesce(table.c.session_id, _SESSION) == _SESSION,
            )
            for table in (facts, summaries, contexts)
        )
    )
)


class Outline(NamedTuple):
    """Messages without their content, column by column. That is quick for very many."""

    seqs: Sequence[int] = ()
    tokens: Sequence[int] = ()
    times: Sequence[datetime] = ()
    """In UTC, without a zone."""
    ids: Sequence[str] = ()
    roles: Sequence[str] = ()


@dataclass(frozen=True, slots=True)
class Transcript:
    scope: Scope
    session_id: int
    stored_seq: int
    """The stored messages up to here stay, and the new ones follow them."""
    new_messages: Sequence[StoredMessage] = ()
    new_facts: Sequence[Version] = ()

    def holds(self, seq: int) -> bool:
        return seq <= self.stored_seq or any(seq >= each.seq for each in self.new_messages[:1])

    def outline(self, first_seq: int, last_seq: int) -> Outline:
        stored = self.scope.run(_OUTLINE, **self._bounds(first_seq, last_seq)).all()
        new = (
            (
                m.seq,
                m.tokens,
                m.created_at.astimezone(UTC).replace(tzinfo=None),
                m.public_id,
                m.role,
            )
            for m in self.new_messages
            if first_seq <= m.seq <= last_seq
        )
        return Outline(*zip(*stored, *new, strict=True))

    def messages(self, seqs: Sequence[int]) -> list[StoredMessage]:
        wanted, bounds = set(seqs), self._bounds(min(seqs, default=0), max(seqs, default=0))
        stored = load_messages(self.scope, _CHOSEN, seqs=seqs, **bounds)
        return stored + [each for each in self.new_messages if each.seq in wanted]

    def facts(self, first_seq: int, last_seq: int, most: int) -> list[PinnedFact]:
        """Those taken from these messages, the best first."""
        rows = self.scope.run(_FACTS, limit=most, **self._bounds(first_seq, last_seq))
        new = [each for each in self.new_facts if first_seq <= (each.seq or 0) <= last_seq]
        found = group_versions([*(Version(*row) for row in rows), *new])
        return list(map(as_pinned, ranked(found)))

    def _bounds(self, first_seq: int, last_seq: int) -> dict[str, int]:
        last_seq = min(last_seq, self.stored_seq)
        return {"session": self.session_id, "first_seq": first_seq, "last_seq": last_seq}


def is_unchanged(scope: Scope, snapshot: Scope, name: str, session: StoredSession | None) -> bool:
    """Whether what was planned from the snapshot, which showed `session`, still holds.

    Embedding, and writes to the user's other sessions, move the version but change no plan.
    """
    if snapshot.user_id == NOBODY:
        return scope.version == 0
    if (scope.user_id, scope.epoch) != (snapshot.user_id, snapshot.epoch):
        return False
    if scope.version == snapshot.version:
        return True
    added = scope.run(_ADDED, session=session.id if session else 0, version=snapshot.version)
    return not added.scalar() and find_session(scope, name) == session
