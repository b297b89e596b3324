"""Turns a resent history into a write of what is new, and finds the session that it continues."""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, islice

from sqlalchemy import bindparam, func, literal_column

from memsvc.access.authority import check_message
from memsvc.conversations.batches import Incoming
from memsvc.conversations.history.appending import Appending
from memsvc.conversations.history.matching import HistoryMatch
from memsvc.conversations.history.sent import SentHistory
from memsvc.conversations.preparing import (
    Prepared,
    Resent,
    SessionState,
    Write,
    prepare_batch,
)
from memsvc.erasure.write_guards import WriteGuards
from memsvc.llm.reading import read_message, strip_body
from memsvc.store.database import Database
from memsvc.store.expressions import among
from memsvc.store.messages import StoredSession, find_session
from memsvc.store.scope import Scope, UserRef, select_stored
from memsvc.store.tables.conversations import messages, sessions

_TURNS_AT_EACH_END = 4
_MOST_CANDIDATES = 8
# Leaving a branch hides it, so a session that loses nothing wins over one that matches a bit more.
_CONTINUATION_BONUS = 2

# Adding 0 keeps the planner on the index of fingerprints.
_SESSION_ID = (messages.c.session_id + literal_column("0")).label("session_id")
_SHARED = func.count(messages.c.fingerprint.distinct()).label("shared")
_ALIKE = (
    select_stored(messages, _SESSION_ID, _SHARED, func.max(messages.c.id).label("newest"))
    .where(among(messages.c.fingerprint, "fingerprints"))
    .group_by(_SESSION_ID)
    .subquery()
)
_CANDIDATES = (
    select_stored(sessions, sessions.c.name)
    .join(_ALIKE, _ALIKE.c.session_id == sessions.c.id)
    .order_by(_ALIKE.c.shared.desc(), _ALIKE.c.newest.desc())
    .limit(_MOST_CANDIDATES)
)
_TAKEN = select_stored(messages, messages.c.public_id).where(
    messages.c.session_id == bindparam("session"),
    among(messages.c.public_id, "ids"),
)


@dataclass(slots=True)
class _New:
    """What a session lacks of a history. The last four fields are those of `Resent`."""

    incoming: list[Incoming]
    left_out: set[int]
    """The indexes of the sent messages that were erased."""
    checkpoint: list[int] | None
    parent_seq: int | None = None
    gaps: set[int] = field(default_factory=set)
    refused: set[int] = field(default_factory=set)


def match_history(
    database: Database, scope: Scope, user: UserRef, name: str, history: SentHistory
) -> Write:
    """Only the new messages are read in full, and prepared."""
    stored = find_session(scope, name)
    session, batch = stored or StoredSession(0, name), history.batch
    for each in history.prompts:
        check_message(user, each.message)
    find_new = _new_at_end if batch.history == "append" else _new_on_branch
    new = find_new(database, scope, session, history)
    last = len(history) - 1
    ends_erased = last in new.left_out and history.at(last).message.role != "assistant"
    matched = SessionState(scope.epoch, stored)
    resent = Resent(
        history, user, matched, new.parent_seq, new.checkpoint, new.gaps, new.refused, ends_erased
    )
    prepared = prepare_batch(database, user, new.incoming, batch.usage)
    prepared = list(_with_free_ids(WriteGuards(database), scope, session, prepared))
    return Write(prepared, context_id=batch.context_id, resent=resent)


def _new_at_end(
    database: Database, scope: Scope, session: StoredSession, history: SentHistory
) -> _New:
    """For an agent's own list, which never begins a branch."""
    incoming, left_out = Appending(database, scope, session, history).find_new()
    # A context's id tells at the commit whether the model thought about what was erased.
    if not history.batch.context_id and (left_out or WriteGuards(database).has_erasures(scope)):
        incoming = list(filter(None, map(_without_thinking, incoming)))
    return _New(incoming, left_out, session.checkpoint)


def _new_on_branch(
    database: Database, scope: Scope, session: StoredSession, history: SentHistory
) -> _New:
    """For a whole conversation, which goes on from wherever it departs from the session."""
    context_id, guards = history.batch.context_id, WriteGuards(database)
    match = HistoryMatch(database, scope, session, history)
    new, erased = match.find_new()
    left_out = {index for turn in erased for index in range(turn.start, turn.stop)}
    kept = [index for index in new if index not in left_out]
    roles = [history.at(index).message.role for index in kept]

    # A reply that was on its way when its question was erased is likely to repeat it.
    refused: set[int] = set()
    is_reply = context_id and set(roles) == {"assistant"}
    if is_reply and any(turn.role != "assistant" and turn.stop == kept[0] for turn in erased):
        refused, kept = {turn.fingerprint for turn in history.spoken_turns(kept[0])}, []
    new = new if kept else []

    if erased or (not match.is_found and roles.count("user") > 1):
        is_tainted = bool(erased) or guards.has_erasures(scope)
    else:
        is_unvetted = "assistant" in roles and not context_id
        is_tainted = is_unvetted and guards.last_showed_erased(scope, session.id)
    places = [None if index in left_out else history.at(index) for index in new]
    if is_tainted:
        places = [each and _without_thinking(each) for each in places]
    gaps = {seq for seq, each in enumerate(places, session.last_seq + 1) if each is None}

    # A reply that comes late, when the client has already sent it back, moves nothing.
    is_late_reply = context_id and not kept and match.is_active
    parent_seq = None if is_late_reply else match.parent_seq
    incoming = list(filter(None, places))
    return _New(incoming, left_out, match.checkpoint(new), parent_seq, gaps, refused)


def find_continued(database: Database, scope: Scope, history: SentHistory) -> str | None:
    """The session that `history` goes on with, or goes back in. None if it is a new one."""
    first = len(history.prompts)
    opening = islice(history.turns(first), _TURNS_AT_EACH_END)
    ending = list(history.turns(max(first, len(history) - _TURNS_AT_EACH_END)))
    fingerprints = {turn.fingerprint for turn in chain(opening, ending)} - {0}
    found = []
    for name in scope.run(_CANDIDATES, fingerprints=list(fingerprints)).scalars().all():
        session = find_session(scope, name)
        assert session is not None
        match = HistoryMatch(database, scope, session, history)
        is_copy = match.stop == len(history) and ending[-1].role == "assistant"
        # A private conversation must not be copied into a new session, which would be recalled.
        goes_back = match.has_model_reply or (session.private and match.stop > first + 1)
        if match.is_found and (match.continues or goes_back or is_copy):
            worth = match.stop + _CONTINUATION_BONUS * match.continues
            found.append((worth, session.private, name))
            if worth > len(history):
                break
    return max(found, key=lambda each: each[:2])[2] if found else None


def _without_thinking(incoming: Incoming) -> Incoming | None:
    body, _ = strip_body(incoming.format, incoming.body)
    if body is None:
        return None
    return replace(incoming, body=body, message=read_message(incoming.format, body))


def _with_free_ids(
    guards: WriteGuards, scope: Scope, session: StoredSession, prepared: list[Prepared]
) -> Iterator[Prepared]:
    """An edit may come under the id of the message that it replaces. It then gets a new one."""
    taken: set[str] = set()
    if ids := [each.id for each in prepared if each.envelope.id]:
        taken.update(scope.run(_TAKEN, session=session.id, ids=ids).scalars())
        taken.update(guards.erased_ids(scope, session.name, ids))
    for each in prepared:
        yield replace(each, id=uuid.uuid4().hex) if each.id in taken else each
        taken.add(each.id)
