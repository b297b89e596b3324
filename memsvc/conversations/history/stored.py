"""A session's messages as matching sees them: fingerprints on a tree, with gaps where erased."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from sqlalchemy import bindparam, func

from memsvc.conversations.branches import AFTER, Tree
from memsvc.conversations.history.sent import SentTurn
from memsvc.store.expressions import among
from memsvc.store.fingerprints import combine
from memsvc.store.messages import StoredSession
from memsvc.store.scope import Scope, select_stored
from memsvc.store.tables.conversations import messages

_MOST_STARTS = 64
# By the role of a turn, the stored roles that a client may have left out before it.
_MAY_SKIP = {"assistant": ("assistant", "tool"), "tool": ("tool",)}

_ROWS = select_stored(
    messages, *messages.c["seq", "role", "public_id", "context_id", "fingerprint"]
).where(*AFTER)
# Adding 0 keeps the planner on the index of fingerprints.
_FIRST_ALIKE = select_stored(messages, func.min(messages.c.seq + 0)).where(
    messages.c.session_id + 0 == bindparam("session"),
    among(messages.c.fingerprint, "fingerprints"),
)


class Row(NamedTuple):
    role: str
    public_id: str
    fingerprint: int
    answers_a_context: bool

    @property
    def is_optional(self) -> bool:
        return self.role == "system" or not self.fingerprint


class StoredTurns(Tree):
    def __init__(self, scope: Scope, session: StoredSession) -> None:
        super().__init__(session)
        self._scope, self._session_id = scope, session.id
        self.rows: dict[int, Row] = {}
        self._seqs: defaultdict[int, list[int]] = defaultdict(list)
        self.gaps: dict[int, list[int]] = {}
        """For the seq of each erased message, the stored ones that come next."""

    def load(self, after_seq: int) -> None:
        rows = self._scope.run(_ROWS, session=self._session_id, after=after_seq)
        for seq, role, public_id, context_id, fingerprint in rows:
            self.rows[seq] = Row(role, public_id, fingerprint, context_id is not None)
            self._seqs[fingerprint].append(seq)
        for seq in range(self._last_seq, after_seq, -1):
            if seq not in self.rows:
                self.gaps[seq] = self._rows_after(seq)

    def first_seq_of(self, fingerprints: Collection[int]) -> int:
        """0 if there is none. This needs nothing loaded."""
        values = {"session": self._session_id, "fingerprints": list(fingerprints)}
        return self._scope.run(_FIRST_ALIKE, **values).scalar() or 0

    def last_prompt_seq(self) -> int:
        """What the first spoken message follows."""
        seq = 0
        while (row := self.rows.get(seq + 1)) and row.role == "system":
            seq += 1
        return seq

    def parents_of(self, fingerprints: Iterable[int], public_id: str | None) -> set[int]:
        """The seqs that such a message follows. An id tells equal messages apart."""
        alike = sorted(seq for each in fingerprints for seq in self._seqs[each])
        named = [seq for seq in alike if self.rows[seq].public_id == public_id]
        return set(map(self.parent, named or alike[:1] + alike[-_MOST_STARTS:]))

    def follow(self, seqs: Iterable[int], turn: SentTurn) -> Iterator[int]:
        """Where `turn` ends, if it comes next after one of `seqs`."""
        may_skip = () if turn.is_optional else _MAY_SKIP.get(turn.role, ())
        pending = [(child, 0) for seq in seqs for child in self._rows_after(seq)]
        while pending:
            seq, total = pending.pop()
            if not (row := self.rows.get(seq)):
                continue
            total = combine((total, row.fingerprint)) if row.role == turn.role else 0
            if row.role == turn.role and turn.is_reference:
                yield seq
            elif row.role == turn.role and turn.fingerprint in (row.fingerprint, total):
                yield seq
                continue
            if row.is_optional or row.role in may_skip:
                pending += ((child, total) for child in self._rows_after(seq))

    def is_last_said(self, seq: int) -> bool:
        """Whether `seq` is on the active branch, with nothing that was said after it."""
        head = self.head
        while head > seq and (head not in self.rows or self.rows[head].is_optional):
            head = self.parent(head)
        return head == seq

    def gaps_after(self, seqs: Iterable[int]) -> set[int]:
        """The seqs of the erased messages that were said next after these."""
        found, pending = set(), [child for seq in seqs for child in self.children(seq)]
        while pending:
            if (seq := pending.pop()) in self.gaps:
                found.add(seq)
            elif seq in self.rows and self.rows[seq].is_optional:
                pending += self.children(seq)
        return found

    def _rows_after(self, seq: int) -> list[int]:
        return [row for child in self.children(seq) for row in self.gaps.get(child, [child])]
