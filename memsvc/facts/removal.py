"""Takes a fact away for good."""

from collections.abc import Iterable

from sqlalchemy import bindparam

from memsvc.store.scope import Scope, delete_own, select_stored, update_own
from memsvc.store.tables.facts import facts
from memsvc.store.tables.summaries import summaries

_BY_KEY = select_stored(facts, *facts.c["id", "session_id", "origin", "seq"]).where(
    facts.c.key == bindparam("key"), facts.c.origin != "removed"
)
_THESE = facts.c.id.in_(bindparam("ids", expanding=True))
_DELETE = delete_own(facts).where(_THESE)
_BLANK = update_own(facts).where(_THESE).values(origin="removed", value="", expires_at=None)
_DROP_SUMMARIES = delete_own(summaries).where(
    summaries.c.session_id == bindparam("session"),
    summaries.c.first_seq <= bindparam("seq"),
    summaries.c.last_seq >= bindparam("seq"),
)


def remove_fact(scope: Scope, key: str, session_id: int | None) -> int:
    """Returns how many versions there were. An extracted fact is found by its key alone.

    Its rows stay as markers without text, so that neither an echo nor a model pins it again.
    """
    rows = scope.run(_BY_KEY, key=key).all()
    pinned = [row for row in rows if row.origin == "app" and row.session_id == session_id]
    extracted = [
        row for row in rows if row.origin != "app" and session_id in (None, row.session_id)
    ]
    if pinned:
        scope.run(_DELETE, ids=[row.id for row in pinned])
    if extracted:
        scope.run(_DELETE, ids=[row.id for row in extracted if row.origin == "edit"])
        scope.run(_BLANK, ids=[row.id for row in extracted])
        drop_summaries(scope, extracted[0].session_id, (row.seq for row in extracted))
    return len(pinned) + len(extracted)


def drop_summaries(scope: Scope, session_id: int | None, seqs: Iterable[int | None]) -> None:
    """Those that cover these messages are written anew when the session is next used."""
    scope.run_many(_DROP_SUMMARIES, [{"session": session_id, "seq": seq} for seq in set(seqs)])
