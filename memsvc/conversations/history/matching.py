"""Finds how far a history is stored already, by following it down its session's tree."""

from dataclasses import dataclass, field
from itertools import islice

from memsvc.conversations.history.erased import ErasedTurns
from memsvc.conversations.history.sent import SentHistory, SentTurn
from memsvc.conversations.history.stored import StoredTurns
from memsvc.store.database import Database
from memsvc.store.messages import StoredSession
from memsvc.store.scope import Scope

_MOST_LEADING_TURNS = 3
# Clients alter their newest messages, as when they move a cache marker.
_CHECKPOINT_MARGIN = 4
_CHECKPOINT_INTERVAL = 8


@dataclass(slots=True)
class _Walk:
    stop: int
    """The sent messages before this index are stored, or need not be."""
    seqs: set[int]
    """Where they may end in the session. There are several while repeated words leave it open."""
    last: SentTurn | None = None
    turns: int = 0
    has_stored_turn: bool = False
    """Whether any of them is known by more than its gap."""
    has_model_reply: bool = False
    trail: list[tuple[int, int]] = field(default_factory=list)
    """Each earlier `stop` that had a single seq, with that seq."""


class HistoryMatch:
    """One history against one session, as a snapshot shows it.

    If the history begins exactly as the last one did, that part is passed over unread.
    """

    def __init__(
        self, database: Database, scope: Scope, session: StoredSession, history: SentHistory
    ) -> None:
        self._session, self._history = session, history
        self._stored = stored = StoredTurns(scope, session)
        count, digest, seq = session.checkpoint or (0, 0, 0)
        # The newest exchange is always read, since its question may have been erased.
        is_passed = 0 < count <= len(history) - len(history.prompts) - 2
        count = count if is_passed and history.hash_of_first(count) == digest else 0
        self._start = len(history.prompts) + count
        self._erased = ErasedTurns(database, scope, session, history, self._start)
        if count:
            stored.load(after_seq=seq)
            self._walk = self._follow(
                _Walk(self._start, {seq}, has_stored_turn=True, has_model_reply=True)
            )
        else:
            self._walk = self._walk_from_start()

        self.stop = self._walk.stop
        """The index of the first sent message that may be new."""
        self.has_model_reply = self._walk.has_model_reply
        """Whether it shares a reply that a model gave here, unlike an app's standard opening."""
        self.is_found = self._walk.has_stored_turn
        onward = [seq for seq in self._walk.seqs if stored.is_last_said(seq)]
        self.continues = bool(onward)
        self._end = max(onward or self._walk.seqs, key=lambda seq: (seq in stored.rows, seq))
        self.parent_seq = stored.head if onward else self._end
        """What the new messages follow."""

    @property
    def is_active(self) -> bool:
        """Whether all that it matched is on the active branch."""
        return self._stored.route_to(self._end)[0] == self._end

    def find_new(self) -> tuple[list[int], list[SentTurn]]:
        """The indexes that the session has no place for yet, and the turns that were erased."""
        last = self._walk.last
        in_gap = [last] if last and self._end in self._stored.gaps else []
        rest = list(self._history.spoken_turns(self.stop))
        # What goes on from a session's end is seldom old, unless a copy catches up with its chat.
        if self.is_found:
            has_several = sum(turn.role == "user" for turn in rest) > 1
            may_be_old = not self.continues or (has_several and self._erased.is_copy())
        else:
            # Nor is a new session's first exchange.
            may_be_old = len(rest) > 2 or self._erased.has_session()
        erased = in_gap + self._erased.with_erased_ids(rest)
        if may_be_old or self._erased.has_exchange(in_gap + rest):
            erased += self._erased.among(rest)
        # A session's first write also stores the system messages that open it.
        return list(range(self.stop if self._session.last_seq else 0, len(self._history))), erased

    def checkpoint(self, new: list[int]) -> list[int] | None:
        """What lets the next match begin near the end, once `new` is stored."""
        added = [(index + 1, seq) for seq, index in enumerate(new, self._session.last_seq + 1)]
        for stop, seq in reversed(self._walk.trail + added):
            if (
                self._start + _CHECKPOINT_INTERVAL
                <= stop
                <= len(self._history) - _CHECKPOINT_MARGIN
            ):
                count = stop - len(self._history.prompts)
                return [count, self._history.hash_of_first(count), seq]
        return self._session.checkpoint

    def _walk_from_start(self) -> _Walk:
        stored = self._stored
        opening = list(islice(self._history.spoken_turns(self._start), _MOST_LEADING_TURNS + 1))
        if not opening:
            return _Walk(self._start, {stored.head})
        # With no reply among them, these are a conversation's first words.
        may_be_trimmed = any(turn.role != "user" for turn in opening)
        # If its first turn was erased, the stored one with those words may be a later one.
        is_anchored = may_be_trimmed and opening[0] not in self._erased
        first = self._history.first_fingerprints(opening[0])
        first_seq = stored.first_seq_of(first) if is_anchored else 0
        stored.load(after_seq=max(first_seq - 1, 0))
        root = stored.last_prompt_seq()
        starts = self._starts(opening[0]) if may_be_trimmed else set()
        walk = self._follow(_Walk(self._start, starts))
        if not first_seq:
            walk = max(walk, self._follow(_Walk(self._start, {root})), key=lambda each: each.stop)
        if not walk.turns:
            walk.seqs = {root}
        # A client may keep its first messages, or a summary, ahead of the newest ones.
        for skipped, turn in enumerate(opening[1:] if walk.turns < _MOST_LEADING_TURNS else (), 1):
            starts = {seq for seq in self._starts(turn) if seq > root + skipped}
            tail = self._follow(_Walk(turn.start, starts))
            fits_better = tail.turns > max(1, walk.turns - skipped)
            if fits_better and any(map(stored.is_last_said, tail.seqs)):
                return tail
        return walk

    def _starts(self, turn: SentTurn) -> set[int]:
        """The seqs that it may follow. An erased turn may open any run of gaps."""
        stored, public_id = self._stored, self._history.at(turn.start).envelope.id
        starts = stored.parents_of(self._history.first_fingerprints(turn), public_id)
        if stored.gaps and turn in self._erased:
            starts |= set(map(stored.parent, stored.gaps)) - stored.gaps.keys()
        return starts

    def _follow(self, walk: _Walk) -> _Walk:
        """Advances until the history ends or departs from the session."""
        for turn in self._history.turns(walk.stop) if walk.seqs and self._session.last_seq else ():
            if onward := self._repeated_after(walk, turn):
                walk.seqs = onward
                # A client that has dropped an erased "yes" and all after it may say the same again.
                if turn.role == "user":
                    return walk
            is_done = self._advance(walk, turn) or turn.is_optional
            for single in () if is_done else self._history.singles(turn):
                # An erased turn may have no gap, as in a session that was imported.
                if not (self._advance(walk, single) or single.is_optional or turn in self._erased):
                    return walk
            if walk.stop == turn.stop and len(walk.seqs) == 1:
                walk.trail.append((turn.stop, max(walk.seqs)))
        return walk

    def _repeated_after(self, walk: _Walk, turn: SentTurn) -> set[int]:
        """The session's end, if an erased reply or "yes" comes once more right there.

        Matching it with an earlier exchange instead would hide all that was said since.
        """
        if (walk.stop, turn.stop) != (turn.start, len(self._history)):
            return set()
        onward = set(filter(self._stored.is_last_said, walk.seqs - self._stored.gaps.keys()))
        recurs = turn.role == "assistant" or self._erased.is_commonplace(turn)
        return onward if onward and recurs and turn in self._erased else set()

    def _advance(self, walk: _Walk, turn: SentTurn) -> bool:
        """Words that were erased and then said again fit both a gap and a stored message."""
        seqs, gaps = set(self._stored.follow(walk.seqs, turn)), self._stored.gaps_after(walk.seqs)
        if gaps and (turn.is_optional or not self._erased.has_whole(turn)):
            gaps = set()
        if not (seqs or gaps):
            return False
        walk.stop, walk.seqs = turn.stop, seqs | gaps
        if not turn.is_optional:
            walk.last, walk.turns = turn, walk.turns + 1
            walk.has_stored_turn |= bool(seqs)
        walk.has_model_reply |= any(self._stored.rows[seq].answers_a_context for seq in seqs)
        return True
