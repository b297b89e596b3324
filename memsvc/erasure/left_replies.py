"""Replies that were regenerated away. They often repeat their question, and no app shows them."""

from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import bindparam

from memsvc.llm.messages import Call
from memsvc.llm.reading import read_message
from memsvc.store.expressions import among
from memsvc.store.messages import find_session
from memsvc.store.scope import AnyRow, Scope, active, select_stored
from memsvc.store.tables.conversations import messages, sessions

_ANSWERED = (
    select_stored(messages, sessions.c.name, messages.c.seq)
    .join(sessions)
    .where(among(messages.c.id, "ids"), messages.c.role.in_(["user", "tool"]))
)
_LATER = select_stored(
    messages, *messages.c["seq", "id", "role"], active(messages).label("is_active")
).where(messages.c.session_id == bindparam("session"), messages.c.seq > bindparam("after"))
_BODY = select_stored(messages, *messages.c["format", "body"]).where(
    messages.c.id == bindparam("id")
)


def find_left_replies(scope: Scope, ids: Sequence[int]) -> list[int]:
    """What answers these messages on branches that were left, up to the user's next turn."""
    by_session = defaultdict(set)
    for name, seq in scope.run(_ANSWERED, ids=ids):
        by_session[name].add(seq)
    found = []
    for name, reached in by_session.items():
        session = find_session(scope, name)
        if not (session and session.forks):
            continue
        parents, first = dict(session.forks), min(reached)
        rows = {row.seq: row for row in scope.run(_LATER, session=session.id, after=first)}
        for seq in range(first + 1, session.last_seq + 1):
            row, parent = rows.get(seq), parents.get(seq, seq - 1)
            if parent in reached and not _is_users(scope, row, rows.get(parent)):
                reached.add(seq)
                if row and row.role != "system" and not row.is_active:
                    found.append(row.id)
    return found


def _is_users(scope: Scope, row: AnyRow | None, parent: AnyRow | None) -> bool:
    """An erased message is taken for the user's if it follows a reply that called no tool."""
    if row or not (parent and parent.role == "assistant"):
        return bool(row and row.role == "user")
    reply = read_message(*scope.run(_BODY, id=parent.id).one())
    return not any(isinstance(block, Call) for block in reply.blocks)
