"""Between expiry and the retention run, hides the thinking that the run will strip."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import ScalarSelect, bindparam, func, select

from memsvc.erasure.derived import DERIVED, contexts_since, first_id
from memsvc.llm.reading import strip_body
from memsvc.store.scope import AnySelect, Scope, select_stored
from memsvc.store.tables.conversations import messages
from memsvc.store.tables.facts import facts


def _first_seqs() -> Iterator[ScalarSelect[int]]:
    expired = select_stored(messages, messages.c.session_id, messages.c.seq).where(
        messages.c.created_at < bindparam("scope_cutoff")
    )
    ids = expired.with_only_columns(messages.c.id)
    in_view = facts.c.session_id.is_(None) | (facts.c.session_id == bindparam("session"))
    old_fact = first_id(facts, in_view & (facts.c.expires_at < bindparam("scope_deadline")))
    places: list[AnySelect] = [expired, contexts_since(old_fact)]
    places += [kind.shown_in(kind.made_from(ids)) for kind in DERIVED if kind.shown_in]
    for each in places:
        found = each.where(each.selected_columns.session_id == bindparam("session")).subquery()
        yield select(func.min(found.c.seq)).scalar_subquery()


_FIRST_SEQS = select(*_first_seqs())


def first_expired_seq(scope: Scope, session_id: int) -> int | None:
    """What the model wrote after this seq, it wrote with something in view that has expired."""
    seqs = scope.run(_FIRST_SEQS, session=session_id).one()
    return min((seq for seq in seqs if seq is not None), default=None)


class ExpiryFilter:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._first_seqs: dict[int, int | None] = {}

    def servable(
        self, session_id: int, seq: int, format: str, body: dict[str, Any]
    ) -> dict[str, Any] | None:
        """The body as it will be after the run. None if nothing will be left."""
        stripped, removed = strip_body(format, body)
        if not removed:
            return body
        if session_id not in self._first_seqs:
            self._first_seqs[session_id] = first_expired_seq(self._scope, session_id)
        first_seq = self._first_seqs[session_id]
        return body if first_seq is None or seq <= first_seq else stripped
