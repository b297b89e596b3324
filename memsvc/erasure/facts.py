"""Erases facts, which can exist and be erased without any message."""

from collections import Counter
from collections.abc import Sequence

from sqlalchemy import func

from memsvc import limits
from memsvc.access.authority import check_removal
from memsvc.erasure.derived import FACTS, SUMMARIES, Condition, contexts_since
from memsvc.erasure.transaction import Erasure
from memsvc.store.expressions import among
from memsvc.store.scope import (
    AnyRow,
    Scope,
    delete_own,
    owned,
    select_stored,
    update_own,
)
from memsvc.store.tables.contexts import contexts
from memsvc.store.tables.conversations import sessions
from memsvc.store.tables.facts import facts

_ROWS = select_stored(
    facts,
    *facts.c["id", "session_id", "key", "origin", "message_id"],
    sessions.c.name.label("session"),
).outerjoin(sessions, owned(sessions) & (sessions.c.id == facts.c.session_id))
VERSIONS = _ROWS.where(facts.c.origin != "removed")
_BY_APP = select_stored(facts, facts.c.id, facts.c.key).where(facts.c.origin == "app")
_DELETE = delete_own(facts).where(among(facts.c.id, "ids"))


def erase_fact(erasure: Erasure, key: str, session_id: int | None) -> None:
    """With all of its versions, in its session and wherever it was promoted to."""
    rows = _find(erasure.scope, key, session_id)
    for row in rows:
        check_removal(erasure.scope.user, row.origin)
    sources = [row.message_id for row in rows if row.message_id and row.origin != "removed"]
    # Extracted rows stay without their text, so that the same words are not extracted again.
    kept = [row.id for row in rows if row.message_id and row.origin not in ("app", "edit")]
    _note(erasure, rows)
    erasure.scope.run(_DELETE, ids=[row.id for row in rows if row.id not in kept])
    blank = update_own(facts).where(among(facts.c.id, kept))
    erasure.scope.run(blank, origin="removed", value="", expires_at=None)
    erasure.delete(SUMMARIES, SUMMARIES.made_from(sources))


def erase_versions(erasure: Erasure, which: Condition) -> None:
    """Unlike `erase_fact`, this leaves nothing to keep them from being extracted again."""
    if versions := erasure.scope.run(VERSIONS.where(which)).all():
        _note(erasure, versions)
        erasure.scope.run(_DELETE, ids=[row.id for row in versions])


def erase_session(erasure: Erasure, session_id: int, name: str) -> None:
    """Its messages, and the facts that were pinned for it."""
    erasure.contexts(contexts.c.session_id == session_id)
    erasure.after(session_id, -1)
    erase_versions(erasure, facts.c.session_id == session_id)
    erasure.empty_sessions({session_id: name})


def note_shown(erasure: Erasure, versions: Sequence[AnyRow]) -> None:
    """A fact counts as shown in each context that it could have been in."""
    lengths = Counter((row.session_id, row.key) for row in versions)
    first_ids: dict[int | None, int] = {}
    for row in versions:
        # A full history has lost its oldest versions, which earlier contexts showed.
        since = row.id if lengths[row.session_id, row.key] < limits.FACT_VERSIONS else 0
        first_ids[row.session_id] = min(since, first_ids.get(row.session_id, since))
    for session_id, since in first_ids.items():
        shown = contexts_since(since)
        if session_id:
            shown = shown.where(contexts.c.session_id == session_id)
        erasure.note_seen(erasure.scope.run(shown))


def mark_searched_histories(erasure: Erasure, where: Condition) -> None:
    """A full history has lost its oldest values, so no search can tell if they held a phrase.

    A backup may still have them. These tombstones name the values that a restore may keep.
    """
    full = _BY_APP.with_only_columns(facts.c.key).where(where).correlate(None)
    full = full.group_by(facts.c.session_id, facts.c.key).having(
        func.count() >= limits.FACT_VERSIONS
    )
    for id, key in erasure.scope.run(_BY_APP.where(facts.c.key.in_(full))):
        erasure.tombstones.update((erasure.marks.searched(key), erasure.marks.searched(key, id)))


def drop_unsearched_versions(erasure: Erasure, each_erasure: Sequence[set[int]]) -> None:
    """In a restore, given the marks of each later erasure."""
    for id, key in erasure.scope.run(_BY_APP).all():
        fact, version = erasure.marks.searched(key), erasure.marks.searched(key, id)
        if any(fact in marks and version not in marks for marks in each_erasure):
            erasure.delete(FACTS, facts.c.id == id)


def _find(scope: Scope, key: str, session_id: int | None) -> Sequence[AnyRow]:
    """The fact's versions, and the `removed` rows that belong to it."""
    rows = scope.run(_ROWS.where(facts.c.key == key)).all()
    here = [row for row in rows if row.session_id == session_id]
    if any(row.message_id for row in rows):
        # An extracted fact's key is unique among the user's, so the key alone finds it too.
        return rows if here or session_id is None else []
    # Promoting leaves a `removed` row in the session that the fact came from.
    pinned_here = [row for row in here if row.origin != "removed"]
    if session_id and (pinned_here or not here):
        return pinned_here
    return [row for row in rows if row.session_id is None or row.origin == "removed"]


def _note(erasure: Erasure, rows: Sequence[AnyRow]) -> None:
    erasure.tombstones.update(erasure.marks.fact(row.session, row.key) for row in rows)
    versions = [row for row in rows if row.origin != "removed"]
    erasure.counts["facts"] += len(versions)
    note_shown(erasure, versions)
