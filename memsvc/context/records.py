"""What contexts keep in the store: each session's state, shown snippets, and a log of figures."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from pydantic import TypeAdapter
from sqlalchemy import and_, bindparam

from memsvc.context.history import read_report
from memsvc.context.models import Context, ContextPage, PastContext
from memsvc.context.options import Options
from memsvc.context.state import State
from memsvc.conversations.listing import Paging, cut_page
from memsvc.recall.models import Snippet
from memsvc.store.messages import StoredSession
from memsvc.store.scope import Scope, select_own, unexpired, update_own
from memsvc.store.tables.contexts import contexts, shown_snippets, windows
from memsvc.store.tables.conversations import messages, sessions


@dataclass(frozen=True, slots=True)
class Turn:
    """What the turn under way was shown, so that each of its steps is shown the same."""

    as_of: int = 0
    """The user's version when it began."""
    summary_id: int | None = None
    snippets_id: int = 0
    """The `contexts` row that first showed its snippets."""
    search: str = ""
    """A keyed hash of what was searched for. Empty if nothing was."""


@dataclass(frozen=True, slots=True)
class Saved:
    state: State = field(default_factory=State)
    turn: Turn = field(default_factory=Turn)


_SAVED = TypeAdapter(Saved)
_m, _s = messages.c, shown_snippets.c
_LOAD = select_own(windows, windows.c.state).where(windows.c.session_id == bindparam("session"))
_UPDATE = update_own(windows).where(windows.c.session_id == bindparam("session"))
_SHOWN = (
    select_own(shown_snippets, _m.id, _m.public_id, _s.start, _s.stop, sessions.c.name)
    .add_columns(_m.role, _m.name, _m.created_at, _m.text, _s.score)
    .join(messages, and_(_m.user_id == _s.user_id, _m.id == _s.message_id, unexpired(messages)))
    .join(sessions, and_(sessions.c.user_id == _m.user_id, sessions.c.id == _m.session_id))
    .where(_s.session_id == bindparam("session"), _s.context_id == bindparam("context"))
    .order_by(_s.position)
)
_PAST = select_own(contexts).where(contexts.c.session_id == bindparam("session"))
_REPLIES = select_own(messages, _m.context_id, _m.usage, _m.body).where(
    _m.session_id == bindparam("session"),
    _m.seq.between(bindparam("first"), bindparam("last")),
    _m.context_id.is_not(None),
)
_REPLY_REACH = 100
"""How many messages after a context its reply is looked for."""


def load_saved(scope: Scope, session_id: int) -> Saved:
    stored = scope.run(_LOAD, session=session_id).scalar()
    return _SAVED.validate_python(stored) if stored else Saved()


def save(scope: Scope, session_id: int, saved: Saved, *, recount: bool) -> None:
    values = {"state": saved} | ({"uncounted_at": scope.now} if recount else {})
    if not scope.run(_UPDATE, session=session_id, **values).rowcount:
        scope.insert(windows, [{"session_id": session_id} | values])


def mark_counted(scope: Scope, session_id: int) -> None:
    scope.run(_UPDATE, session=session_id, uncounted_at=None)


def load_shown(scope: Scope, session_id: int, context_id: int) -> list[Snippet]:
    rows = scope.run(_SHOWN, session=session_id, context=context_id)
    return [
        Snippet(id, public_id, start, stop, session, role, name, at, text[start:stop], score)
        for id, public_id, start, stop, session, role, name, at, text, score in rows
    ]


def record_context(scope: Scope, session: StoredSession, context: Context, options: Options) -> int:
    figures = {
        "strategy": options.strategy,
        "budget_tokens": options.budget_tokens,
        "tokens": context.tokens,
        "rewrite": context.rewrite,
    }
    row = {"public_id": context.context_id, "session_id": session.id, "seq": session.last_seq}
    row_id = scope.next_id()
    scope.insert(contexts, [row | {"id": row_id, "created_at": scope.now, "figures": figures}])
    return row_id


def record_shown(
    scope: Scope, session: StoredSession, context_id: int, snippets: Sequence[Snippet]
) -> None:
    where = {"session_id": session.id, "context_id": context_id, "seq": session.last_seq}
    rows = [
        where
        | {"position": position, "message_id": each.message_id, "score": each.score}
        | {"start": each.start, "stop": each.stop}
        for position, each in enumerate(snippets)
    ]
    scope.insert(shown_snippets, rows)


def list_past(scope: Scope, session_id: int, paging: Paging) -> ContextPage:
    found = scope.run(paging.narrow(_PAST, contexts.c.id), session=session_id).all()
    page, cursor = cut_page(list(found), paging.limit, lambda row: row.id)
    seqs = [row.seq for row in page] or [0]
    reports = {}
    between = {"first": min(seqs), "last": max(seqs) + _REPLY_REACH}
    for reply in scope.run(_REPLIES, session=session_id, **between):
        usage, applied_edits = read_report(reply.usage, reply.body)
        if usage or applied_edits:
            reports[reply.context_id] = {"usage": usage, "applied_edits": applied_edits}
    listed = [
        PastContext(
            context_id=row.public_id,
            seq=row.seq,
            created_at=row.created_at,
            **row.figures,
            **reports.get(row.public_id, {"usage": None, "applied_edits": []}),
        )
        for row in page
    ]
    return ContextPage(contexts=listed, next=cursor)
