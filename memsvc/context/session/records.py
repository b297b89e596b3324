"""What contexts keep in the store: each session's state, shown snippets, and a log of figures."""

from collections.abc import Sequence

from pydantic import TypeAdapter
from pydantic_core import to_json
from sqlalchemy import BigInteger, and_, bindparam, exists, func, select

from memsvc.context.models import Context
from memsvc.context.options import Options
from memsvc.context.session.state import Saved
from memsvc.recall.models import Snippet
from memsvc.store.expressions import number_columns
from memsvc.store.scope import Scope, owned, select_live, select_stored, unexpired, update_own
from memsvc.store.tables.contexts import contexts, shown_snippets, windows
from memsvc.store.tables.conversations import messages, sessions
from memsvc.store.tables.statements import statements
from memsvc.store.tables.summaries import summaries

_SAVED = TypeAdapter(Saved)
_SESSION = bindparam("session", type_=sessions.c.id.type)
_m, _s, _p = messages.c, shown_snippets.c, statements.c
_LOAD = select(
    select_live(windows, windows.c.state).where(windows.c.session_id == _SESSION).scalar_subquery(),
    select_live(summaries, func.max(summaries.c.last_seq))
    .where(summaries.c.session_id == _SESSION, summaries.c.trigger == "manual")
    .scalar_subquery(),
)
_ANY_NEWER = select(exists().where(owned(messages), _m.id > bindparam("version")))
_IDS_AFTER = select_stored(messages, _m.id).where(
    _m.session_id == _SESSION, _m.seq > bindparam("seq")
)
_UPDATE = update_own(windows).where(windows.c.session_id == _SESSION)
_SHOWN = (
    select_live(shown_snippets, _m.id, _m.public_id, _s.start, _s.stop, sessions.c.name)
    .add_columns(_m.seq, _m.role, _m.name, _m.created_at, _m.text, _s.score)
    .add_columns(func.coalesce(_p.id, 0), _p.kind)
    .join(messages, and_(_m.user_id == _s.user_id, _m.id == _s.message_id, unexpired(messages)))
    .join(sessions, and_(sessions.c.user_id == _m.user_id, sessions.c.id == _m.session_id))
    .outerjoin(statements, and_(owned(statements), _p.id == _s.statement_id))
    .where(_s.session_id == _SESSION, _s.context_id == bindparam("context"))
    .where(_s.position >= 0, _s.statement_id.is_(None) | _p.id.is_not(None))
    .order_by(_s.position)
)
_QUOTED = _s["position", "message_id", "start", "stop", "score", "statement_id"]
_ADD_SHOWN = shown_snippets.insert().from_select(
    ["user_id", "session_id", "context_id", "seq", *_QUOTED],
    select(
        *(bindparam(name, type_=BigInteger) for name in ("scope_user", "session", "context", "at")),
        *number_columns("quoted", _QUOTED),
    ),
)
_TEXT_FREE_OPTIONS = {
    *("format", "budget_tokens", "strategy", "k", "snippet_tokens", "clearing", "cache_ttl"),
    "early_rewrites",
}


def has_messages_after(scope: Scope, version: int) -> bool:
    return bool(scope.run(_ANY_NEWER, version=version).scalar())


def ids_after(scope: Scope, session_id: int, seq: int) -> set[int]:
    return set(scope.run(_IDS_AFTER, session=session_id, seq=seq).scalars())


def load_saved(scope: Scope, session_id: int) -> tuple[Saved, int]:
    """The session's state, and the last seq that the app has asked to have summarised."""
    stored, requested_seq = scope.run(_LOAD, session=session_id).one()
    return _SAVED.validate_python(stored) if stored else Saved(), requested_seq or 0


def save(scope: Scope, session_id: int, saved: Saved, *, needs_count: bool) -> None:
    values = {"state": saved} | ({"uncounted_at": scope.now} if needs_count else {})
    if not scope.run(_UPDATE, session=session_id, **values).rowcount:
        scope.insert(windows, [{"session_id": session_id} | values])


def mark_counted(scope: Scope, session_id: int) -> None:
    scope.run(_UPDATE, session=session_id, uncounted_at=None)


def load_snippets(scope: Scope, session_id: int, context_id: int) -> list[Snippet]:
    found = map(Snippet._make, scope.run(_SHOWN, session=session_id, context=context_id))
    return [each._replace(text=each.text[each.start : each.stop]) for each in found]


def add_context(
    scope: Scope, session_id: int, seq: int, context: Context, options: Options, snippets_id: int
) -> int:
    """`snippets_id` is the earlier context whose snippets it shows again, or 0."""
    parts = context.parts
    figures = {
        "strategy": options.strategy,
        "budget_tokens": options.budget_tokens,
        "options": options.given.model_dump(include=_TEXT_FREE_OPTIONS, exclude_defaults=True),
        "tokens": context.tokens,
        "rewrite": context.rewrite,
        "shown": {
            # The key of an app's fact is the caller's text, which may not be kept here.
            "app_facts": any(fact.origin == "app" for fact in parts.facts),
            "facts": [fact.key for fact in parts.facts if fact.origin != "app"],
            "profile": [int(statement.id) for statement in parts.profile],
            "summary": parts.summary and parts.summary.id,
            "snippets": snippets_id,
        },
    }
    row = {"id": scope.next_id(), "public_id": context.context_id, "session_id": session_id}
    scope.insert(contexts, [row | {"seq": seq, "created_at": scope.now, "figures": figures}])
    return scope.version


def add_snippets(
    scope: Scope,
    session_id: int,
    seq: int,
    context_id: int,
    core: Sequence[Snippet],
    snippets: Sequence[Snippet],
) -> None:
    """A new core is recorded too, at negative positions, so that thinking leaves with it."""
    quoted = [
        (position, each.message_id, each.start, each.stop, each.score, each.statement_id or None)
        for position, each in enumerate([*core, *snippets], -len(core))
    ]
    if quoted:
        where = {"session": session_id, "context": context_id, "at": seq}
        scope.run(_ADD_SHOWN, quoted=to_json(quoted).decode(), **where)
