"""`history: "append"`: what to store of an agent's own list of messages.

That list may be the whole conversation, only its end, or examples followed by the newest turn.
"""

from collections import Counter
from dataclasses import replace

from sqlalchemy import bindparam

from memsvc.conversations.batches import Incoming
from memsvc.conversations.history.erased import ErasedTurns
from memsvc.conversations.history.matching import HistoryMatch
from memsvc.conversations.history.merging import Merger, Presence
from memsvc.conversations.history.sent import SentHistory, SentTurn
from memsvc.store.database import Database
from memsvc.store.fingerprints import fingerprint
from memsvc.store.messages import StoredSession
from memsvc.store.scope import Scope, select_live
from memsvc.store.tables.conversations import messages

_LAST_SAID = (
    select_live(messages, messages.c.role, messages.c.text)
    .where(messages.c.session_id == bindparam("session"))
    .order_by(messages.c.seq.desc())
    .limit(1)
)


class Appending:
    """One list against one session, as a snapshot shows it."""

    def __init__(
        self, database: Database, scope: Scope, session: StoredSession, history: SentHistory
    ) -> None:
        self._database, self._scope = database, scope
        self._session, self._history = session, history
        self._merger = Merger(database, scope)
        self._copy, self._presences = self._identify()
        self._replies = [at for at, m in enumerate(self._copy) if m.message.role == "assistant"]
        # Where the last reply ends whose id the session knows.
        known = (at + 1 for at in self._replies if self._presences[at] is not Presence.NEW)
        self._known = max(known, default=0)
        # Where the newest turn begins. If the list ends with its reply, that is part of it.
        ends = (turn.stop for turn in history.turns(0) if turn.role == "assistant")
        self._newest = max((stop for stop in ends if stop < len(history)), default=0)

    def find_new(self) -> tuple[list[Incoming], set[int]]:
        """The messages to store at the session's end, and the indexes of the erased ones."""
        copy, presences, newest = self._copy, self._presences, self._newest
        start = self._known
        if not start and self._session.last_seq:
            # Earlier turns that a session under way does not know are the app's copy, or examples.
            start = max(newest, len(self._history.prompts))
        elif 0 < start < newest:
            # These are another agent's turns, or the app's own copies of stored ones.
            presences[start:newest] = self._merger.compare_contents(
                self._session.name, copy[start:newest], copy[start - 1].envelope.id
            )
        for turn in self._erased_turns(start):
            for index in range(turn.start, turn.stop):
                if presences[index] is Presence.NEW:
                    presences[index] = Presence.ERASED
        asked_again = range(newest, len(copy)) if self._is_replay() else ()
        new = [
            copy[index]
            for index in range(start, len(copy))
            if presences[index] is Presence.NEW
            or (presences[index] is Presence.STORED and index in asked_again)
        ]
        return new, {index for index, each in enumerate(presences) if each is Presence.ERASED}

    def _identify(self) -> tuple[list[Incoming], list[Presence]]:
        """Gives a message another id if the list, or the session, uses its own for another."""
        copy = [self._history.at(index) for index in range(len(self._history))]
        uses: Counter[str | None] = Counter()
        for index, each in enumerate(copy):
            uses[id := each.envelope.id] += 1
            if id and uses[id] > 1:
                copy[index] = self._renamed(each, str(uses[id]), copy[index - 1].message.text)
        presences = self._merger.compare_ids(self._session.name, copy)
        if Presence.ID_TAKEN not in presences:
            return copy, presences
        copy = [
            self._renamed(each) if presence is Presence.ID_TAKEN else each
            for each, presence in zip(copy, presences, strict=True)
        ]
        return copy, self._merger.compare_ids(self._session.name, copy)

    def _renamed(self, incoming: Incoming, *place: str) -> Incoming:
        """The new id is the same each time, so that a retry is known, and so is an erasure."""
        content = str(fingerprint(self._database, incoming.message))
        digest = self._database.keyed_hash("id", str(incoming.envelope.id), content, *place)
        envelope = incoming.envelope.model_copy(update={"id": digest[:16].hex()})
        return replace(incoming, envelope=envelope)

    def _erased_turns(self, start: int) -> list[SentTurn]:
        """By their content. An id tells only of what was erased in this session."""
        turns = list(self._history.spoken_turns(start))
        erased = ErasedTurns(self._database, self._scope, self._session, self._history, start)
        unstored = [turn for turn in turns if self._presences[turn.start] is not Presence.STORED]
        found = erased.among(turns) if start < self._newest or erased.has_exchange(unstored) else []
        if self._has_lasting_ids():
            return found
        # A new id does not make a turn new, unless the list has those words earlier too.
        earlier = {turn.fingerprint for turn in self._history.turns(0) if turn.stop <= self._known}
        if self._replies and any(t in erased and t.fingerprint not in earlier for t in unstored):
            match = HistoryMatch(self._database, self._scope, self._session, self._history)
            found += match.find_new()[1]
        return found

    def _has_lasting_ids(self) -> bool:
        """Some apps keep the ids of replies, but give the user's turns new ones on every call."""
        return bool(self._copy[-1].envelope.id) and any(
            self._copy[at].message.role == "user" and self._presences[at] is not Presence.NEW
            for at in range(self._known)
        )

    def _is_replay(self) -> bool:
        """An agent that goes back to a turn that has been answered asks it again."""
        if not (self._history.batch.ASKS_MODEL and self._presences[-1] is Presence.STORED):
            return False
        asked = self._copy[-1].message
        last = self._scope.run(_LAST_SAID, session=self._session.id).first()
        return tuple(last or ()) != (asked.role, asked.text)
