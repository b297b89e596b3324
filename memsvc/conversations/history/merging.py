"""Finds what a session lacks of another copy of its conversation: a file's, or a framework's.

Unlike a resent history, such a copy only adds to the session, and never begins a branch.
"""

from collections import Counter
from collections.abc import Sequence
from enum import Enum, auto
from functools import cached_property

from sqlalchemy import bindparam, exists, select

from memsvc.conversations.batches import Incoming
from memsvc.conversations.history.erased import find_erased_contents, is_commonplace
from memsvc.erasure.tombstones import Marks, find_tombstones
from memsvc.llm.messages import Message, Text
from memsvc.store.database import Database
from memsvc.store.expressions import among
from memsvc.store.fingerprints import fingerprint
from memsvc.store.scope import Scope, select_stored, unexpired
from memsvc.store.tables.conversations import messages, sessions
from memsvc.store.tables.erasures import tombstones

_IDS = (
    select_stored(messages, messages.c.public_id)
    .join(sessions)
    .where(sessions.c.name == bindparam("name"))
)
_TEXTS = _IDS.add_columns(messages.c.text, unexpired(messages).label("is_live")).where(
    among(messages.c.public_id, "ids")
)
_CONTENTS = _IDS.add_columns(messages.c.seq, messages.c.fingerprint)
_LAST_SEQ = select_stored(sessions, sessions.c.last_seq).where(sessions.c.name == bindparam("name"))
_HAS_TOMBSTONES = select(exists().where(tombstones.c.subject == bindparam("subject")))


class Presence(Enum):
    NEW = auto()
    STORED = auto()
    ERASED = auto()
    """Or redacted, or expired."""
    ID_TAKEN = auto()
    """The session has other text under its id."""


class Merger:
    """Compares copies with one user's sessions, as one transaction shows them."""

    def __init__(self, database: Database, scope: Scope) -> None:
        self._database, self._scope = database, scope
        self._marks = Marks(database, scope.user)

    def compare_ids(self, session: str, copy: Sequence[Incoming]) -> list[Presence]:
        sent = [(each.envelope.id, each.message.text) for each in copy]
        rows = self._scope.run(_TEXTS, name=session, ids=[id for id, _ in sent if id]).all()
        texts = {row.public_id: row.text for row in rows if row.is_live}
        erased = self.erased([(session, id) for id, text in sent if id and texts.get(id) != text])
        erased.update((session, row.public_id) for row in rows if not row.is_live)
        presences = []
        for id, text in sent:
            if id in texts and texts[id] == text:
                presences.append(Presence.STORED)
            elif (session, id) in erased:
                presences.append(Presence.ERASED)
            elif id in texts:
                presences.append(Presence.ID_TAKEN)
            else:
                presences.append(Presence.NEW)
                # A copy may list one message twice.
                texts |= {id: text} if id else {}
        return presences

    def compare_contents(
        self, session: str, copy: Sequence[Incoming], since_id: str | None = None
    ) -> list[Presence]:
        """Like `compare_ids`, but it also knows what reached the session under other ids.

        The copy must have all of the conversation, or all since the message `since_id`.
        Otherwise a repeated "yes" would be taken for an earlier one.
        """
        presences = self.compare_ids(session, copy)
        if Presence.NEW not in presences:
            return presences
        rows = self._scope.run(_CONTENTS, name=session).all()
        since_seq = next((row.seq for row in rows if row.public_id == since_id), 0)
        ids = {each.envelope.id for each in copy}
        unclaimed = Counter(
            content for id, seq, content in rows if seq > since_seq and id not in ids
        )
        lacking = {}
        for place, each in enumerate(copy) if unclaimed or self._has_tombstones else ():
            if presences[place] is not Presence.NEW:
                continue
            if stored := next(filter(unclaimed.get, self._fingerprints(each.message)), None):
                unclaimed[stored] -= 1
                presences[place] = Presence.STORED
            else:
                lacking[place] = each
        for place in self._erased_by_content(session, lacking, len(rows)):
            presences[place] = Presence.ERASED
        return presences

    def stored_ids(self, session: str) -> set[str]:
        return set(self._scope.run(_IDS, name=session).scalars())

    def erased(self, names: Sequence[tuple[str, str]]) -> set[tuple[str, str]]:
        """Of pairs of a session and a message's id, those that were erased or redacted."""
        if not (names and self._has_tombstones):
            return set()
        marks = self._marks
        by_mark = {marks.message(*name): name for name in names}
        by_mark |= {marks.redacted("message", *name): name for name in names}
        found = find_tombstones(self._scope.connection, marks.subject, by_mark)
        return {by_mark[mark] for mark in found}

    @cached_property
    def _has_tombstones(self) -> bool:
        return bool(self._scope.run(_HAS_TOMBSTONES, subject=self._marks.subject).scalar())

    def _erased_by_content(
        self, session: str, lacking: dict[int, Incoming], stored_count: int
    ) -> set[int]:
        """Tombstones of content name no session, so they count only in one that lost something."""
        scope, marks = self._scope, self._marks
        if not (lacking and self._has_tombstones):
            return set()
        was_erased = marks.is_session_erased(scope.connection, session)
        if not was_erased and stored_count == (scope.run(_LAST_SEQ, name=session).scalar() or 0):
            return set()
        telling = {
            place: self._fingerprints(each.message)
            for place, each in lacking.items()
            if not is_commonplace(each.message)
        }
        contents = find_erased_contents(scope, marks, set().union(*telling.values()))
        erased = {place for place in telling if contents.intersection(telling[place])}
        if erased and was_erased:
            # The copy may hold more of that session than was ever stored, such as tool steps.
            erased_at = marks.session_erased_at(scope.connection, session) or scope.now
            said_at = {place: each.envelope.created_at for place, each in lacking.items()}
            last = max(erased)
            erased |= {p for p, at in said_at.items() if (at <= erased_at if at else p < last)}
        return erased

    def _fingerprints(self, message: Message) -> list[int]:
        """A user's words may have been stored without their attachments."""
        forms = [message]
        if message.role == "user" and len(message.blocks) > 1:
            forms.append(message.holding([b for b in message.blocks if isinstance(b, Text)]))
        return list(filter(None, (fingerprint(self._database, each) for each in forms)))
