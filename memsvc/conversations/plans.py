"""What a write changes: worked out by reading alone, and then stored by writing alone."""

from dataclasses import asdict, dataclass, field, fields, replace
from typing import NamedTuple

from sqlalchemy import bindparam

from memsvc.conversations.batches import Position
from memsvc.conversations.branches import Switch, plan_switch
from memsvc.conversations.preparing import Prepared, Write
from memsvc.erasure.write_guards import WriteGuards
from memsvc.errors import Conflict, InvalidInput
from memsvc.facts.adding import choose_facts
from memsvc.facts.versions import KEY_PREFIX, Version, add_versions
from memsvc.recall.chunks import add_chunks
from memsvc.store.expressions import among
from memsvc.store.messages import StoredMessage, StoredSession
from memsvc.store.scope import Scope, active, select_stored, update_own
from memsvc.store.tables.conversations import messages, sessions

_KNOWN = select_stored(messages, *messages.c["public_id", "seq", "digest"], active(messages)).where(
    messages.c.session_id == bindparam("session"),
    among(messages.c.public_id, "ids"),
)
_ADVANCE = update_own(sessions).where(sessions.c.id == bindparam("session"))
_COLUMNS = [each.name for each in fields(StoredMessage)]


@dataclass(slots=True)
class WritePlan:
    """It holds for as long as its session stays as it was."""

    write: Write
    before: StoredSession | None
    session: StoredSession
    """As it will be. The ids of all that is new are provisional until `commit_plan`."""
    positions: list[Position] = field(default_factory=list)
    fresh: list[StoredMessage] = field(default_factory=list)
    """The messages that it adds."""
    facts: list[Version] = field(default_factory=list)
    kept_seq: int | None = None
    """If set, the stored messages after this one are erased, or left behind by `switch`."""
    switch: Switch | None = None

    @property
    def returning(self) -> list[StoredMessage]:
        """The messages of a branch that was left, which come back before `fresh`."""
        return self.switch.returning if self.switch else []

    @property
    def retried_seq(self) -> int:
        """Where the write ends, if it is a retry and adds nothing. Otherwise 0."""
        if self.fresh:
            return 0
        if resent := self.write.resent:
            return resent.parent_seq or 0
        return self.positions[-1].seq if self.positions else 0


class _Known(NamedTuple):
    seq: int
    digest: bytes
    is_active: bool = True


def make_plan(
    guards: WriteGuards, scope: Scope, name: str, before: StoredSession | None, write: Write
) -> WritePlan:
    scope = replace(scope)
    session = replace(before) if before else StoredSession(scope.next_id(), name)
    plan = WritePlan(write, before, session)
    named = [each.id for each in write.messages if each.envelope.id]
    if isinstance(write.after, str):
        named.append(write.after)
    known = _find_known(scope, session, named)
    unknown = [public_id for public_id in named if public_id not in known]
    if unknown or any(each.envelope.id is None for each in write.messages):
        guards.refuse_erased(scope, name, unknown, write.context_id)
    if isinstance(write.after, str) and (
        write.after in unknown or not known[write.after].is_active
    ):
        raise InvalidInput("after", f"this session has no message {write.after!r}")
    # Messages that are sent again stay, even where they follow `after`.
    last_kept_seq = max((entry.seq for entry in known.values()), default=0)

    if resent := write.resent:
        session.checkpoint, parent_seq = resent.checkpoint, resent.parent_seq
        if parent_seq is not None and (switch := plan_switch(scope, session, parent_seq)):
            plan.switch, plan.kept_seq = switch, switch.kept_seq

    _place_messages(scope, plan, known)
    # A retry brings nothing fresh, and must not drop what was written since the first try.
    only_erases = write.after and all(each.id == write.after for each in write.messages)
    if write.after is not None and (plan.fresh or only_erases):
        plan.kept_seq = last_kept_seq
    if plan.fresh and write.context_id:
        plan.fresh = guards.strip_if_tainted(scope, write.context_id, plan.fresh)
    plan.facts = choose_facts(scope, [(m, write.by_id[m.public_id].facts) for m in plan.fresh])
    return plan


def commit_plan(guards: WriteGuards, scope: Scope, plan: WritePlan) -> None:
    """Also gives the plan's session, messages and facts their final ids."""
    session = plan.session
    if plan.before is None:
        session.id = scope.next_id()
        scope.insert(sessions, [asdict(session)])
    elif session != plan.before:
        tree = {"last_seq": session.last_seq, "forks": session.forks}
        scope.run(_ADVANCE, session=session.id, checkpoint=session.checkpoint, **tree)
        if not plan.fresh:
            scope.next_id()  # Readers tell by the user's version that something has changed.
    if plan.switch:
        plan.switch.apply(scope, session.id)
    elif plan.kept_seq is not None:
        guards.erase_after(scope, session.id, plan.kept_seq)
    _renumber(scope, plan)
    new = [(each, plan.write.by_id[each.public_id]) for each in plan.fresh]
    scope.insert(messages, [_row(each, prepared) for each, prepared in new])
    add_chunks(scope, [(each, prepared.chunks) for each, prepared in new])
    add_versions(scope, plan.facts)


def _find_known(scope: Scope, session: StoredSession, ids: list[str]) -> dict[str, _Known]:
    rows = scope.run(_KNOWN, session=session.id, ids=ids) if ids and session.last_seq else ()
    return {public_id: _Known(*rest) for public_id, *rest in rows}


def _place_messages(scope: Scope, plan: WritePlan, known: dict[str, _Known]) -> None:
    for index, each in enumerate(plan.write.messages):
        if each.id not in known:
            plan.session.last_seq += 1
            known[each.id] = _Known(plan.session.last_seq, each.digest)
            plan.fresh.append(_to_stored(scope, plan.session, each, plan.write.context_id))
        elif known[each.id].digest != each.digest:
            raise Conflict(
                f"messages.{index}.id: {each.id!r} is already stored with other content. "
                "Give the new message an id of its own, or send a whole history with `history`."
            )
        plan.positions.append(Position(id=each.id, seq=known[each.id].seq))


def _to_stored(
    scope: Scope, session: StoredSession, prepared: Prepared, context_id: str | None
) -> StoredMessage:
    role, envelope = prepared.message.role, prepared.envelope
    return StoredMessage(
        id=scope.next_id(),
        session_id=session.id,
        seq=session.last_seq,
        public_id=prepared.id,
        created_at=envelope.created_at or scope.now,
        role=role,
        name=envelope.name,
        format=prepared.format,
        tokens=prepared.tokens,
        digest=prepared.digest,
        context_id=context_id if role == "assistant" else None,
        usage=prepared.usage,
        metadata=envelope.metadata,
        text=prepared.text,
        body=prepared.body,
    )


def _row(message: StoredMessage, prepared: Prepared) -> dict[str, object]:
    row = {name: getattr(message, name) for name in _COLUMNS}
    return row | {"fingerprint": prepared.fingerprint}


def _renumber(scope: Scope, plan: WritePlan) -> None:
    """Other writes of this user may have taken the ids that the plan counted on."""
    message_ids: dict[int | None, int] = {}
    for message in plan.fresh:
        message_ids[message.id] = scope.next_id()
        message.id, message.session_id = scope.version, plan.session.id
    keys = {}
    for fact in plan.facts:
        keys[f"{KEY_PREFIX}{fact.id}"] = f"{KEY_PREFIX}{scope.next_id()}"
        fact.id, fact.key = scope.version, keys.get(fact.key, fact.key)
        fact.session_id, fact.message_id = plan.session.id, message_ids[fact.message_id]
