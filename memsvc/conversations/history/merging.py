"""Finds what a session lacks of another copy of its conversation: a file's, or a framework's.

Unlike a resent history, such a copy only adds to the session, and never begins a branch.
"""

from collections import Counter
from collections.abc import Sequence
from enum import Enum, auto
from functools import cached_property

from sqlalchemy import bindparam, exists, func, select

from memsvc.conversations.batches import Incoming
from memsvc.conversations.history.erased import find_erased_contents, is_commonplace
from memsvc.erasure.tombstones import Marks, find_tombstones
from memsvc.llm.messages import Message, Text
from memsvc.store.database import Database
from memsvc.store.expressions import among
from memsvc.store.fingerprints import FINGERPRINT_COLUMNS, fingerprint, stored_fingerprint
from memsvc.store.scope import Scope, select_stored
from memsvc.store.tables.conversations import messages, sessions
from memsvc.store.tables.erasures import erasures, tombstones

_IDS = (
    select_stored(messages, messages.c.public_id)
    .join(sessions)
    .where(sessions.c.name == bindparam("name"))
)
_TEXTS = _IDS.add_columns(messages.c.text).where(among(messages.c.public_id, "ids"))
_CONTENTS = _IDS.add_columns(*FINGERPRINT_COLUMNS)
_LAST_SEQ = select_stored(sessions, sessions.c.last_seq).where(sessions.c.name == bindparam("name"))
_HAS_TOMBSTONES = select(exists().where(tombstones.c.subject == bindparam("subject")))
LAST_WHOLE_ERASURE = select(func.max(erasures.c.deleted_at)).where(
    erasures.c.subject == bindparam("subject"),
    erasures.c.kind.in_(["user", "session", "retention"]),
)
"""When the user, or one of their sessions, was last erased."""


class Presence(Enum):
    NEW = auto()
    STORED = auto()
    ERASED = auto()
    ID_TAKEN = auto()
    """The session has other text under its id."""


class Merger:
    """Compares copies with one user's sessions, as one transaction shows them."""

    def __init__(self, database: Database, scope: Scope) -> None:
        self._database, self._scope = database, scope
        self._marks = Marks(database, scope.user)

    def compare(
        self, session: str, copy: Sequence[Incoming], *, by_content: bool = False
    ) -> list[Presence]:
        """Messages are known by their ids.

        `by_content` also knows those that reached the session under other ids. It would take a
        repeated "yes" for an earlier one, so it is for copies that have the earlier one too.
        """
        presences = self._compare_ids(session, copy)
        if by_content and Presence.NEW in presences:
            self._compare_contents(session, copy, presences)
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

    def _compare_ids(self, session: str, copy: Sequence[Incoming]) -> list[Presence]:
        sent = [(each.envelope.id, each.message.text) for each in copy]
        rows = self._scope.run(_TEXTS, name=session, ids=[id for id, _ in sent if id])
        texts = {row.public_id: row.text for row in rows}
        erased = self.erased([(session, id) for id, text in sent if id and texts.get(id) != text])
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

    def _compare_contents(
        self, session: str, copy: Sequence[Incoming], presences: list[Presence]
    ) -> None:
        """Corrects the presence of messages whose ids are new."""
        scope, ids = self._scope, {each.envelope.id for each in copy}
        rows = scope.run(_CONTENTS, name=session).all()
        unclaimed = Counter(
            stored_fingerprint(self._database, *content) for id, *content in rows if id not in ids
        )
        if not (unclaimed or self._has_tombstones):
            return
        lacking = {}
        for place in (at for at, presence in enumerate(presences) if presence is Presence.NEW):
            forms = self._fingerprints(copy[place].message)
            if stored := next((each for each in forms if unclaimed[each]), None):
                unclaimed[stored] -= 1
                presences[place] = Presence.STORED
            else:
                lacking[place] = forms

        # Tombstones of content name no session, so this one must show that it lost something.
        erased_contents = find_erased_contents(scope, self._marks, set().union(*lacking.values()))
        erased = [place for place in lacking if erased_contents.intersection(lacking[place])]
        gaps = (scope.run(_LAST_SEQ, name=session).scalar() or 0) - len(rows)
        if gaps > presences.count(Presence.ERASED):
            for place in erased:
                presences[place] = Presence.ERASED
        is_recognised = any(not is_commonplace(copy[place].message) for place in erased)
        if is_recognised and self._marks.is_session_erased(scope.connection, session):
            # The copy may hold more of the erased session than was ever stored, such as tool steps.
            erased_at = scope.run(LAST_WHOLE_ERASURE, subject=self._marks.subject).scalar()
            for place in lacking:
                said_at = copy[place].envelope.created_at
                if said_at <= (erased_at or scope.now) if said_at else place <= erased[-1]:
                    presences[place] = Presence.ERASED

    def _fingerprints(self, message: Message) -> list[int]:
        """A user's words may have been stored without their attachments."""
        forms = [message]
        if message.role == "user" and len(message.blocks) > 1:
            forms.append(message.holding([b for b in message.blocks if isinstance(b, Text)]))
        return list(filter(None, (fingerprint(self._database, each) for each in forms)))
