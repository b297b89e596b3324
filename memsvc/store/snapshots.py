"""Work is planned from a snapshot, outside the write lock. This checks the plan at the commit."""

from sqlalchemy import bindparam, exists, func, or_, select

from memsvc.store.messages import StoredSession, find_session
from memsvc.store.scope import NOBODY, Scope, owned
from memsvc.store.tables.contexts import contexts
from memsvc.store.tables.facts import facts
from memsvc.store.tables.summaries import summaries

_SESSION = bindparam("session", type_=facts.c.session_id.type)
_ADDED = select(
    or_(
        *(
            exists().where(
                owned(table),
                table.c.id > bindparam("version"),
                func.coalesce(table.c.session_id, _SESSION) == _SESSION,
            )
            for table in (facts, summaries, contexts)
        )
    )
)


def is_unchanged(scope: Scope, snapshot: Scope, name: str, session: StoredSession | None) -> bool:
    """Whether what was planned from the snapshot, which showed `session`, still holds.

    Embedding, and writes to the user's other sessions, move the version but change no plan.
    """
    if snapshot.user_id == NOBODY:
        return scope.version == 0
    if (scope.user_id, scope.epoch) != (snapshot.user_id, snapshot.epoch):
        return False
    if scope.version == snapshot.version:
        return True
    added = scope.run(_ADDED, session=session.id if session else 0, version=snapshot.version)
    return not added.scalar() and find_session(scope, name) == session
