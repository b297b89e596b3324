"""Recognises the turns of a history that were erased, by the tombstones of their content.

What has expired counts as erased, or a copy of it would outlive the next retention run.
Outside private sessions, so does what was said only in them, or a copy of it would be recalled.
"""

from collections import Counter
from collections.abc import Collection
from functools import cached_property
from itertools import islice, pairwise

from sqlalchemy import bindparam, func, not_

from memsvc.conversations.history.sent import SentHistory, SentTurn
from memsvc.erasure.tombstones import Marks, find_tombstones
from memsvc.llm.messages import Message, Text
from memsvc.recall.query.turns import is_pleasantry
from memsvc.store.database import Database
from memsvc.store.expressions import among
from memsvc.store.messages import StoredSession
from memsvc.store.scope import BEFORE_ALL, Scope, select_stored, unexpired
from memsvc.store.tables.conversations import messages, sessions

_BARE_ANSWER_BYTES = 2  # "no", or a choice from a menu
_PLEASANTRY_CHARACTERS = 12  # A longer one may say what it thanks for.

_ALIKE = select_stored(messages, messages.c.fingerprint).where(
    among(messages.c.fingerprint, "fingerprints")
)
_EXPIRED = _ALIKE.where(not_(unexpired(messages)))
_ELSEWHERE = _ALIKE.where(messages.c.session_id != bindparam("session")).limit(1)
_PRIVATE_SESSIONS = select_stored(sessions, sessions.c.id).where(sessions.c.private)
_ONLY_PRIVATE = (
    _ALIKE.where(_PRIVATE_SESSIONS.exists())
    .group_by(messages.c.fingerprint)
    .having(func.count().filter(messages.c.session_id.not_in(_PRIVATE_SESSIONS)) == 0)
)


def find_erased_contents(
    scope: Scope, marks: Marks, fingerprints: Collection[int], *, or_private: bool = False
) -> set[int]:
    """Those of `fingerprints` that an erased message had, in any of the user's sessions."""
    by_mark = {marks.content(each): each for each in fingerprints if each}
    erased = {by_mark[mark] for mark in find_tombstones(scope.connection, marks.subject, by_mark)}
    if scope.cutoff > BEFORE_ALL:
        erased.update(scope.run(_EXPIRED, fingerprints=by_mark.values()).scalars())
    if or_private:
        erased.update(scope.run(_ONLY_PRIVATE, fingerprints=by_mark.values()).scalars())
    return erased


def is_commonplace(message: Message) -> bool:
    """Such as "yes" or はい, which is said again and again, and gives nothing away."""
    # In lower case, no name passes for part of a greeting.
    words = message.text.strip().lower()
    if len(words) > _PLEASANTRY_CHARACTERS or not all(isinstance(b, Text) for b in message.blocks):
        return False
    return len(words.encode()) <= _BARE_ANSWER_BYTES or is_pleasantry([words])


class ErasedTurns:
    def __init__(
        self,
        database: Database,
        scope: Scope,
        session: StoredSession,
        history: SentHistory,
        start: int,
    ) -> None:
        """Of the messages from index `start` on. Nothing is looked up until it is asked for."""
        self._scope, self._marks = scope, Marks(database, scope.user)
        self._session, self._history, self._start = session, history, start

    def __contains__(self, turn: SentTurn) -> bool:
        """Whether it was erased, or one of its messages."""
        return any(map(self.has_whole, (turn, *self._history.singles(turn))))

    def has_whole(self, turn: SentTurn) -> bool:
        return turn.fingerprint in self._fingerprints

    def among(self, turns: list[SentTurn]) -> list[SentTurn]:
        """For turns that have no gap to show for them: their session is gone, or this is a copy.

        The same words may also be said anew. So the newest turn, or a commonplace one, counts
        only beside another erased turn. After an app's greeting, the user's first words are new.
        """
        if not any(turn.role == "assistant" for turn in turns):
            return []
        hits = [*(turn in self for turn in turns), False]
        opening = islice(self._history.spoken_turns(0), 3)
        if [turn.role for turn in opening] == ["assistant", "user"]:
            hits[-2] = False

        def counts(place: int) -> bool:
            turn = turns[place]
            if place < len(turns) - 1 or turn.role == "assistant":
                return hits[place - 1] or hits[place + 1] or not self.is_commonplace(turn)
            follows_old = place > 0 and self._is_old(turns[place - 1])
            return follows_old and not (self.is_commonplace(turn) or self._repeats(turn))

        return [turn for place, turn in enumerate(turns) if hits[place] and counts(place)]

    def has_exchange(self, turns: list[SentTurn]) -> bool:
        """Whether an erased turn comes with its old question or reply, and so is not said anew."""
        return any(
            asked.role == "user"
            and answer.role == "assistant"
            and (asked in self or answer in self)
            and self._is_old(asked)
            and self._is_old(answer)
            and (answer in self or not self.is_commonplace(answer))
            and not (self.is_commonplace(asked) and self.is_commonplace(answer))
            for asked, answer in pairwise(turns)
        )

    def is_copy(self) -> bool:
        """Whether another session has one of its turns, of those that do not recur in any chat."""
        turns = list(self._history.spoken_turns(self._start))
        uses = Counter(turn.fingerprint for turn in turns)
        once = (turn for turn in turns if uses[turn.fingerprint] == 1)
        return self._is_elsewhere(*(t for t in once if not (t in self or self.is_commonplace(t))))

    def with_erased_ids(self, turns: list[SentTurn]) -> list[SentTurn]:
        """Those whose id was erased too. An id alone proves nothing: some apps number messages."""
        by_mark = {
            self._marks.message(self._session.name, id): turn
            for turn in turns
            if (id := self._history.at(turn.start).envelope.id)
            and turn in self
            and not self.is_commonplace(turn)
        }
        found = find_tombstones(self._scope.connection, self._marks.subject, by_mark)
        return [by_mark[mark] for mark in found]

    def is_commonplace(self, turn: SentTurn) -> bool:
        return turn.stop == turn.start + 1 and is_commonplace(self._history.at(turn.start).message)

    def has_session(self) -> bool:
        return self._marks.is_session_erased(self._scope.connection, self._session.name)

    def _is_old(self, turn: SentTurn) -> bool:
        """Whether it was erased, or a new session copies it from another."""
        return turn in self or (not self._session.last_seq and self._is_elsewhere(turn))

    def _is_elsewhere(self, *turns: SentTurn) -> bool:
        """Whether another session has any of them."""
        sent = {each for turn in turns for each in self._history.first_fingerprints(turn)}
        return bool(
            self._scope.run(_ELSEWHERE, session=self._session.id, fingerprints=sent).first()
        )

    def _repeats(self, turn: SentTurn) -> bool:
        """Then the tombstone may be that of the earlier turn, and this one is asked anew."""
        return sum(each.fingerprint == turn.fingerprint for each in self._history.turns(0)) > 1

    @cached_property
    def _fingerprints(self) -> set[int]:
        turns = self._history.turns(self._start)
        sent = {each.fingerprint for turn in turns for each in (turn, *self._history.singles(turn))}
        or_private = not self._session.private
        return find_erased_contents(self._scope, self._marks, sent, or_private=or_private)
