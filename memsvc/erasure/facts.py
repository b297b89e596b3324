"""Erases facts, which can exist and be erased without any message."""

from collections import Counter
from collections.abc import Iterable, Sequence

from sqlalchemy import bindparam, not_

from memsvc import limits
from memsvc.access.authority import check_removal
from memsvc.erasure.derived import SUMMARIES, contexts_since
from memsvc.erasure.transaction import Erasure
from memsvc.store.scope import (
    AnyRow,
    Scope,
    delete_own,
    owned,
    select_stored,
    slices,
    unexpired,
    update_own,
)
from memsvc.store.tables.contexts import contexts
from memsvc.store.tables.conversations import sessions
from memsvc.store.tables.facts import facts
from memsvc.store.tables.summaries import summaries

_ROWS = select_stored(
    facts,
    *facts.c["id", "session_id", "key", "origin", "message_id"],
    sessions.c.name.label("session"),
).outerjoin(sessions, owned(sessions) & (sessions.c.id == facts.c.session_id))
VERSIONS = _ROWS.where(facts.c.origin != "removed")
"""Narrow it, and pass its rows to `erase_versions`."""
EXPIRED_VERSIONS = VERSIONS.where(not_(unexpired(facts)))


def erase_fact(erasure: Erasure, key: str, session_id: int | None) -> None:
    """With all of its versions, in its session and wherever it was promoted to."""
    rows = _find(erasure.scope, key, session_id)
    for row in rows:
        check_removal(erasure.scope.user, row.origin)
    sources = [row.message_id for row in rows if row.message_id and row.origin != "removed"]
    # These stay without their text, so that neither an echo nor a model pins the fact again.
    kept = [row.id for row in rows if row.message_id and row.origin not in ("app", "edit")]
    _note(erasure, rows)
    _delete(erasure.scope, [row.id for row in rows if row.id not in kept])
    blank = update_own(facts).where(facts.c.id.in_(kept))
    erasure.scope.run(blank, origin="removed", value="", expires_at=None)
    erasure.delete(SUMMARIES, SUMMARIES.made_from(sources))


def erase_versions(erasure: Erasure, versions: Sequence[AnyRow]) -> None:
    """Unlike `erase_fact`, this leaves nothing to keep them from being extracted again."""
    _note(erasure, versions)
    _delete(erasure.scope, [row.id for row in versions])


def erase_session(erasure: Erasure, session_id: int, name: str) -> None:
    """Its messages, and the facts that were pinned for it."""
    erasure.contexts(contexts.c.session_id == session_id)
    erasure.after(session_id, -1)
    erase_versions(
        erasure, erasure.scope.run(VERSIONS.where(facts.c.session_id == session_id)).all()
    )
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


def drop_summaries(scope: Scope, session_id: int | None, seqs: Iterable[int | None]) -> None:
    """Those that cover these messages are written anew when the session is next used."""
    covering = delete_own(summaries).where(
        summaries.c.session_id == session_id,
        bindparam("seq").between(summaries.c.first_seq, summaries.c.last_seq),
    )
    scope.run_many(covering, [{"seq": seq} for seq in set(seqs)])


def _find(scope: Scope, key: str, session_id: int | None) -> Sequence[AnyRow]:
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


def _delete(scope: Scope, ids: Sequence[int]) -> None:
    for part in slices(ids):
        scope.run(delete_own(facts).where(facts.c.id.in_(part)))
