"""Has Anthropic count a window's tokens, off the request path, to correct the estimate."""

from datetime import UTC, timedelta
from functools import cached_property
from typing import TYPE_CHECKING

import structlog
from sqlalchemy import bindparam, select

from memsvc import clock
from memsvc.context.options import ContextRequest, resolve
from memsvc.context.prompt.dates import Calendar
from memsvc.context.prompt.instructions import Instructions
from memsvc.context.prompt.layout import Layout
from memsvc.context.prompt.rendering import render
from memsvc.context.session import records
from memsvc.context.session.loading import load_history
from memsvc.context.session.state import State
from memsvc.context.window.calibration import measure
from memsvc.jobs import Job
from memsvc.llm.messages import Json
from memsvc.settings import Settings
from memsvc.store.database import Database
from memsvc.store.scope import Scope
from memsvc.store.tables.contexts import windows
from memsvc.summaries.transcript import Transcript

if TYPE_CHECKING:
    from anthropic import Anthropic

log = structlog.get_logger()

_TIMEOUT_SECONDS = 10
_STILL_ACTIVE = timedelta(hours=1)
_SMALLEST_TOKENS = 200
_DUE = (
    select(windows.c.user_id, windows.c.session_id)
    .where(windows.c.uncounted_at > bindparam("since"))
    .order_by(windows.c.uncounted_at)
    .limit(1)
)


def counting_jobs(database: Database, settings: Settings) -> list[Job]:
    return [Counting(database, settings.count_model)] if settings.count_model else []


class Counting:
    idle_seconds = 1.0

    def __init__(self, database: Database, model: str) -> None:
        self._database = database
        self._model = model

    @cached_property
    def _client(self) -> "Anthropic":
        from anthropic import Anthropic

        return Anthropic(timeout=_TIMEOUT_SECONDS, max_retries=0)

    def step(self) -> bool:
        with self._database.backend.snapshot() as connection:
            due = connection.execute(_DUE, {"since": clock.now() - _STILL_ACTIVE}).first()
        if due is None or not self._database.leases.hold("counting", 3 * _TIMEOUT_SECONDS):
            return False
        with self._database.background_read(due.user_id) as scope:
            state = records.load_saved(scope, due.session_id)[0].state
            request, estimate = _messages_alone(scope, due.session_id, state)
        counted = self._count(request) if estimate >= _SMALLEST_TOKENS else None

        with self._database.background_write(due.user_id) as scope:
            saved, _ = records.load_saved(scope, due.session_id)
            if saved.state.window == state.window:
                records.mark_counted(scope, due.session_id)
                if counted and saved.state.plan:
                    saved.state.calibration = measure(counted, estimate)
                    records.save(scope, due.session_id, saved, needs_count=False)
        return True

    def _count(self, request: Json) -> int | None:
        """None if this request is refused. Other failures are retried, as for every job."""
        from anthropic import BadRequestError, ContentTooLargeError

        try:
            return self._client.beta.messages.count_tokens(
                model=self._model, **request
            ).input_tokens
        except (BadRequestError, ContentTooLargeError) as error:
            log.warning("tokens not counted", status=error.status_code)
            return None


def _messages_alone(scope: Scope, session_id: int, state: State) -> tuple[Json, int]:
    """The system prompt and the tools are not stored, so the messages stand for the whole."""
    asked = ContextRequest(budget_tokens=state.budget_tokens or None, cache_ttl="off")
    options = resolve(asked, scope)
    history = load_history(Transcript(scope, session_id, state.seq), state.window, options)
    instructions = Instructions(options, (), ())
    layout = Layout(history, options, instructions, Calendar(UTC), 0, b"")
    draft = layout.draft(state.window)
    return render(draft, layout), 0 if scope.lapsed else draft.tokens
