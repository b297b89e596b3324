"""Which of a user's messages may be recalled, by the session that asks."""

from dataclasses import dataclass

from sqlalchemy import literal_column, true, union_all

from memsvc.store.scope import Scope, select_stored
from memsvc.store.tables.conversations import inactive_messages, sessions

_HIDDEN = union_all(
    select_stored(sessions, literal_column("1"), sessions.c.id).where(sessions.c.private == true()),
    select_stored(inactive_messages, literal_column("0"), inactive_messages.c.message_id),
)


@dataclass(frozen=True, slots=True)
class Visibility:
    only_session: int | None = None
    """The session that asks, if it is private. It then recalls from itself alone."""
    hidden_sessions: frozenset[int] = frozenset()
    """The other private sessions."""
    hidden_messages: frozenset[int] = frozenset()
    """Those on branches that a client has left."""


def find_visibility(scope: Scope, session_id: int | None) -> Visibility:
    """Ask on each request: the answer changes without a new version or epoch."""
    rows = scope.read_once(_HIDDEN)
    private = frozenset(row_id for is_session, row_id in rows if is_session)
    return Visibility(
        only_session=session_id if session_id in private else None,
        hidden_sessions=private - {session_id},
        hidden_messages=frozenset(row_id for is_session, row_id in rows if not is_session),
    )
