"""What a write changes: worked out by reading alone, and then stored by writing alone."""

from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from typing import NamedTuple

from sqlalchemy import bindparam, func, select

from memsvc.conversations.batches import Added, Position
from memsvc.conversations.branches import Switch, plan_switch
from memsvc.conversations.preparing import Prepared, Write
from memsvc.erasure.tombstones import Marks
from memsvc.erasure.write_guards import WriteGuards
from memsvc.errors import Conflict, InvalidInput
from memsvc.facts.adding import choose_facts
from memsvc.facts.versions import KEY_PREFIX, add_versions
from memsvc.recall.chunks import add_chunks
from memsvc.store.database import Database
from memsvc.store.expressions import among
from memsvc.store.messages import StoredMessage, StoredSession
from memsvc.store.scope import Scope, active, owned, select_stored, update_own
from memsvc.store.tables.conversations import messages, sessions
from memsvc.store.tables.erasures import tombstones

_SESSION_FIELDS = tuple(each.name for each in fields(StoredSession))
_MESSAGE_FIELDS = tuple(each.name for each in fields(StoredMessage))
_IN_SESSION = owned(messages) & (messages.c.session_id == sessions.c.id)
_ANY_TOMBSTONE = select(func.min(tombstones.c.mark)).where(
    tombstones.c.subject == bindparam("subject")
)
_LOOK_UP = (
    select_stored(sessions, *messages.c["public_id", "seq", "digest"], active(messages))
    .add_columns(_ANY_TOMBSTONE.scalar_subquery(), *sessions.c[_SESSION_FIELDS])
    .outerjoin(messages, _IN_SESSION & among(messages.c.public_id, "ids"))
    .where(sessions.c.name == bindparam("name"))
)
_ADVANCE = update_own(sessions).where(sessions.c.id == bindparam("session"))


class _Known(NamedTuple):
    seq: int
    digest: bytes
    is_active: bool = True


class Lookup(NamedTuple):
    """What the store holds that bears on a write. Most writes need to read nothing else."""

    session: StoredSession | None = None
    known: Mapping[str, _Known] = {}
    """The session's messages that the write names, by their ids."""
    may_have_tombstones: bool = True


def look_up(database: Database, scope: Scope, name: str, write: Write) -> Lookup:
    subject = Marks(database, scope.user).subject
    if not (rows := scope.run(_LOOK_UP, name=name, ids=write.named_ids, subject=subject).all()):
        return Lookup()
    tombstone, *session = rows[0][4:]
    known = {row[0]: _Known(*row[1:4]) for row in rows if row[0]}
    return Lookup(StoredSession(*session), known, tombstone is not None)


class WritePlan:
    """Making it refuses what may not be written. It holds while its session stays as it was."""

    def __init__(
        self, guards: WriteGuards, scope: Scope, name: str, write: Write, found: Lookup
    ) -> None:
        before, known = found.session, dict(found.known)
        self._guards, self.write, self.before = guards, write, before
        # What is new takes provisional ids from a copy of the scope, and final ones in `commit`.
        scope = replace(scope)
        self.session = replace(before) if before else StoredSession(scope.next_id(), name)
        unknown = [public_id for public_id in write.named_ids if public_id not in known]
        has_new = unknown or any(each.envelope.id is None for each in write.messages)
        if has_new and found.may_have_tombstones:
            guards.refuse_erased(scope, name, unknown, write.context_id)
        after = write.after
        if isinstance(after, str) and (after in unknown or not known[after].is_active):
            raise InvalidInput("after", f"this session has no message {after!r}")
        # Messages that are sent again stay, even where they follow `after`.
        last_known_seq = max((each.seq for each in known.values()), default=0)

        self.switch: Switch | None = None
        if resent := write.resent:
            self.session.checkpoint = resent.checkpoint
            if resent.parent_seq is not None:
                self.switch = plan_switch(scope, self.session, resent.parent_seq)
        # If set, the stored messages after this one are erased, or left behind by `switch`.
        self.kept_seq = self.switch.kept_seq if self.switch else None
        # The messages of a branch that was left, which come back before the fresh ones.
        self.returning = self.switch.returning if self.switch else []

        self.positions: list[Position] = []
        self.fresh: list[StoredMessage] = []
        self._place_messages(scope, known)
        # A retry brings nothing fresh, and must not drop what was written since the first try.
        only_erases = after and all(each.id == after for each in write.messages)
        if after is not None and (self.fresh or only_erases):
            self.kept_seq = last_known_seq
        if self.fresh and write.context_id:
            self.fresh = guards.strip_if_tainted(scope, write.context_id, self.fresh)
        self.facts = choose_facts(scope, [(m, write.by_id[m.public_id].facts) for m in self.fresh])

    @property
    def retried_seq(self) -> int:
        """Where the write ends, if it is a retry and adds nothing. Otherwise 0."""
        if self.fresh:
            return 0
        if resent := self.write.resent:
            return resent.parent_seq or 0
        return self.positions[-1].seq if self.positions else 0

    def commit(self, scope: Scope) -> Added:
        """Stores the plan within the caller's transaction."""
        session = self.session
        if self.before is None:
            session.id = scope.next_id()
            scope.insert(sessions, [asdict(session)])
        elif session != self.before:
            tree = {"last_seq": session.last_seq, "forks": session.forks}
            scope.run(_ADVANCE, session=session.id, checkpoint=session.checkpoint, **tree)
            if not self.fresh:
                scope.next_id()  # Readers tell by the user's version that something has changed.
        if self.switch:
            self.switch.apply(scope, session.id)
        elif self.kept_seq is not None:
            self._guards.erase_after(scope, session.id, self.kept_seq)
        self._renumber(scope)
        new = [(each, self.write.by_id[each.public_id]) for each in self.fresh]
        scope.insert(messages, [_row(each, prepared) for each, prepared in new])
        add_chunks(scope, [(each, prepared.chunks) for each, prepared in new])
        add_versions(scope, self.facts)
        return Added(messages=self.positions)

    def _place_messages(self, scope: Scope, known: dict[str, _Known]) -> None:
        self._pass_gaps()
        for index, each in enumerate(self.write.messages):
            if each.id not in known:
                self.session.last_seq += 1
                known[each.id] = _Known(self.session.last_seq, each.digest)
                self.fresh.append(self._to_stored(scope, each))
                self._pass_gaps()
            elif known[each.id].digest != each.digest:
                raise Conflict(
                    f"messages.{index}.id: {each.id!r} is already stored with other content. "
                    "Give the new message an id of its own, or send a whole history with `history`."
                )
            self.positions.append(Position(id=each.id, seq=known[each.id].seq))

    def _pass_gaps(self) -> None:
        while self.write.resent and self.session.last_seq + 1 in self.write.resent.gaps:
            self.session.last_seq += 1

    def _to_stored(self, scope: Scope, prepared: Prepared) -> StoredMessage:
        role, envelope = prepared.message.role, prepared.envelope
        return StoredMessage(
            id=scope.next_id(),
            session_id=self.session.id,
            seq=self.session.last_seq,
            public_id=prepared.id,
            created_at=envelope.created_at or scope.now,
            role=role,
            name=envelope.name,
            format=prepared.format,
            tokens=prepared.tokens,
            digest=prepared.digest,
            context_id=self.write.context_id if role == "assistant" else None,
            usage=prepared.usage,
            metadata=envelope.metadata,
            text=prepared.text,
            body=prepared.body,
        )

    def _renumber(self, scope: Scope) -> None:
        """Other writes of this user may have taken the ids that the plan counted on."""
        message_ids: dict[int | None, int] = {}
        for message in self.fresh:
            message_ids[message.id] = scope.next_id()
            message.id, message.session_id = scope.version, self.session.id
        keys = {}
        for fact in self.facts:
            keys[f"{KEY_PREFIX}{fact.id}"] = f"{KEY_PREFIX}{scope.next_id()}"
            fact.id, fact.key = scope.version, keys.get(fact.key, fact.key)
            fact.session_id, fact.message_id = self.session.id, message_ids[fact.message_id]


def _row(message: StoredMessage, prepared: Prepared) -> dict[str, object]:
    row = {name: getattr(message, name) for name in _MESSAGE_FIELDS}
    return row | {"fingerprint": prepared.fingerprint}
