"""A session as it will be once a planned write is committed."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import accumulate
from typing import Any

from sqlalchemy import String, bindparam, cast, func, select

from memsvc.facts.pinned import as_pinned, ranked
from memsvc.facts.versions import VERSIONS, FactVersion, group_versions
from memsvc.store.expressions import among
from memsvc.store.messages import MESSAGES, StoredMessage, load_messages
from memsvc.store.scope import Scope, select_live
from memsvc.store.tables.conversations import messages
from memsvc.store.tables.facts import facts

_SESSION = bindparam("session", type_=messages.c.session_id.type)
_IN_SESSION = messages.c.session_id == _SESSION
_IN_RANGE = _IN_SESSION & messages.c.seq.between(bindparam("first_seq"), bindparam("last_seq"))
MESSAGES_IN_RANGE = MESSAGES.where(_IN_RANGE).order_by(messages.c.seq)
_CHOSEN = MESSAGES.where(_IN_SESSION, among(messages.c.seq, "seqs")).order_by(messages.c.seq)
_IN_ORDER = (
    select_live(messages, *messages.c["seq", "tokens", "created_at", "public_id", "role"])
    .where(_IN_RANGE)
    .order_by(messages.c.seq)
    .subquery()
)
# Each column comes as the lines of one string, which is several times quicker than row by row.
_OUTLINE = select(*(func.aggregate_strings(cast(each, String), "\n") for each in _IN_ORDER.c))
_FACTS = (
    VERSIONS.where(
        facts.c.session_id == _SESSION,
        facts.c.seq.between(bindparam("first_seq"), bindparam("last_seq")),
    )
    .order_by(facts.c.score.desc(), facts.c.seq, facts.c.id)
    .limit(bindparam("limit"))
)


@dataclass(frozen=True, slots=True)
class Outline:
    """The messages from `first_seq` to `last_seq`, column by column and without their content."""

    first_seq: int
    last_seq: int
    seqs: list[int]
    tokens: list[int]
    times: list[str]
    """In UTC, as text that sorts by time."""
    ids: list[str]
    roles: list[str]

    @property
    def began_at(self) -> datetime:
        return datetime.fromisoformat(f"{min(self.times)}Z")

    @property
    def ended_at(self) -> datetime | None:
        return datetime.fromisoformat(f"{self.times[-1]}Z") if self.times else None

    def split(self, most_tokens: int, most_messages: int) -> Iterator["Outline"]:
        """Into parts that leave no seq out, unless there are no messages at all."""
        columns = (self.seqs, self.tokens, self.times, self.ids, self.roles)
        totals, start, first_seq = [0, *accumulate(self.tokens)], 0, self.first_seq
        while start < len(self.seqs):
            fitting = bisect_right(totals, totals[start] + most_tokens) - 1
            stop = min(max(fitting, start + 1), start + most_messages)
            last_seq = self.seqs[stop] - 1 if stop < len(self.seqs) else self.last_seq
            parts: list[Any] = [column[start:stop] for column in columns]
            yield Outline(first_seq, last_seq, *parts)
            start, first_seq = stop, last_seq + 1


@dataclass(frozen=True, slots=True)
class Transcript:
    scope: Scope
    session_id: int
    stored_seq: int
    """The stored messages up to here stay, and the new ones follow them."""
    new_messages: Sequence[StoredMessage] = ()
    new_facts: Sequence[FactVersion] = ()

    def holds(self, seq: int) -> bool:
        return seq <= self.stored_seq or any(seq >= each.seq for each in self.new_messages[:1])

    def outline(self, first_seq: int, last_seq: int) -> Outline:
        stored = self.scope.run(_OUTLINE, **self._bounds(first_seq, last_seq)).one()
        columns: list[list[Any]] = [each.split("\n") if each else [] for each in stored]
        columns[:2] = ([*map(int, column)] for column in columns[:2])
        for each in self.new_messages:
            if first_seq <= each.seq <= last_seq:
                time = f"{each.created_at.astimezone(UTC):%F %T.%f}"
                row = (each.seq, each.tokens, time, each.public_id, each.role)
                for column, value in zip(columns, row, strict=True):
                    column.append(value)
        return Outline(first_seq, last_seq, *columns)

    def messages(self, seqs: Sequence[int]) -> list[StoredMessage]:
        wanted, kept = set(seqs), [seq for seq in seqs if seq <= self.stored_seq]
        stored = load_messages(self.scope, _CHOSEN, session=self.session_id, seqs=kept)
        return stored + [each for each in self.new_messages if each.seq in wanted]

    def facts(self, first_seq: int, last_seq: int, most: int) -> list[FactVersion]:
        """Those taken from these messages, the best first."""
        rows = self.scope.run(_FACTS, limit=most, **self._bounds(first_seq, last_seq))
        new = [each for each in self.new_facts if first_seq <= (each.seq or 0) <= last_seq]
        found = group_versions([*(FactVersion(*row) for row in rows), *new])
        return list(map(as_pinned, ranked(found)))

    def _bounds(self, first_seq: int, last_seq: int) -> dict[str, int]:
        last_seq = min(last_seq, self.stored_seq)
        return {"session": self.session_id, "first_seq": first_seq, "last_seq": last_seq}
