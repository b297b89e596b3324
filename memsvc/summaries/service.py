"""Keeps a session's older turns summarised. Only `summarise` waits for a model."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from prometheus_client import Gauge
from pydantic import Field
from sqlalchemy import bindparam, func, select

from memsvc.errors import NotFound
from memsvc.jobs import Job
from memsvc.llm.summary_model import open_summary_model
from memsvc.schema import Model
from memsvc.settings import Settings
from memsvc.store.database import Database
from memsvc.store.messages import StoredSession, find_session
from memsvc.store.scope import Scope, UserRef, delete_own, select_live, unexpired, update_own
from memsvc.store.snapshots import is_unchanged
from memsvc.store.tables.conversations import messages
from memsvc.store.tables.summaries import summaries
from memsvc.summaries import rows
from memsvc.summaries.drafts import draft_summaries
from memsvc.summaries.rewriting import Rewriter
from memsvc.summaries.rows import IN_SESSION, StoredSummary, Trigger
from memsvc.summaries.sections import Sections
from memsvc.summaries.transcript import Transcript

PENDING = Gauge(
    "memsvc_summaries_pending", "Drafts that wait for the model.", multiprocess_mode="mostrecent"
)

_REWRITERS = 4
_REWRITES_AWAITED = 3

_DELETE_EXPIRED = delete_own(summaries).where(IN_SESSION, ~unexpired(summaries))
_DELETE_REPLACED = delete_own(summaries).where(IN_SESSION, summaries.c.replaced)
_REPLACE_ROLLUP = update_own(summaries).where(IN_SESSION, summaries.c.level == "rollup")
_NEWEST = (
    select_live(messages, messages.c.seq)
    .where(messages.c.session_id == bindparam("session"))
    .order_by(messages.c.seq.desc())
    .limit(bindparam("limit"))
)
_PENDING = select(func.count()).where(summaries.c.due_at.is_not(None))


class Summary(Model):
    id: str
    level: Literal["range", "rollup"]
    text: str
    sections: Sections
    first_seq: int
    last_seq: int
    sources: list[str] = Field(description="The ids of a range's messages, or a roll-up's ranges.")
    trigger: Trigger
    model: str = Field(description="The model that wrote it, or `extractive`.")
    input_tokens: int
    output_tokens: int
    created_at: datetime
    pending: bool = Field(description="Whether the summary model has yet to rewrite it.")


class SummaryList(Model):
    summaries: list[Summary] = Field(description="The ranges in order, and then the roll-up.")
    warnings: list[str]


class Summaries:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        model = open_summary_model(settings)
        self._rewriter = Rewriter(database, model) if model else None
        self.jobs: list[Job] = [self._rewriter] * _REWRITERS if self._rewriter else []

    def store(self, scope: Scope, session_id: int, drafted: Sequence[StoredSummary]) -> int:
        """Stores what is new in the result of `draft_summaries`, and returns the last one's id."""
        whole = drafted[-1]
        scope.run(_DELETE_EXPIRED, session=session_id)
        # A summary that the app asks for may come in mid-loop, when a replaced one is still shown.
        if whole.trigger != "manual":
            scope.run(_DELETE_REPLACED, session=session_id)
        scope.run(_REPLACE_ROLLUP, session=session_id, **rows.REPLACED)
        new = [each for each in drafted if not each.id]
        for summary in new:
            summary.session_id = session_id
            summary.due_at = scope.now if self._rewriter else None
        rows.store(scope, [each for each in new if each.level == "range"])
        if whole.level == "rollup":
            whole.sources = [str(each.id) for each in drafted[:-1]]
            rows.store(scope, [whole])
        return whole.id

    def summarise(self, user: UserRef, session_name: str) -> SummaryList:
        """Summarises now, all but the last few messages. A session of no more is taken whole."""
        with self._database.reading(user) as snapshot:
            session, drafted = _draft_now(snapshot, session_name)
        with self._database.background_write(user) as scope:
            if not is_unchanged(scope, snapshot, session_name, session):
                session, drafted = _draft_now(scope, session_name)
            if drafted:
                self.store(scope, session.id, drafted)
        for _ in range(_REWRITES_AWAITED):
            if self._rewriter:
                self._rewriter.rewrite_next(scope.user_id, session.id, wait=True)
        return self.list(user, session_name)

    def update_metrics(self) -> None:
        with self._database.backend.snapshot() as connection:
            PENDING.set(connection.execute(_PENDING).scalar_one())

    def list(self, user: UserRef, session_name: str) -> SummaryList:
        with self._database.reading(user) as scope:
            session = find_session(scope, session_name)
            in_force = rows.in_force(scope, session.id) if session else []
        failures = sorted({each.failure for each in in_force if each.failure})
        return SummaryList(
            summaries=list(map(_describe, in_force)), warnings=list(map(failure_warning, failures))
        )


def failure_warning(reason: str) -> str:
    return (
        f"The summary model could not write a summary ({reason}). An extractive one stands in "
        "until a retry succeeds."
    )


def _draft_now(scope: Scope, session_name: str) -> tuple[StoredSession, list[StoredSummary]]:
    if (session := find_session(scope, session_name)) is None:
        raise NotFound(f"There is no session {session_name!r}.")
    keep = scope.policy.summaries.keep_messages
    newest = scope.run(_NEWEST, session=session.id, limit=keep + 1).scalars().all() or [0]
    through_seq = newest[keep if len(newest) > keep else 0]
    transcript = Transcript(scope, session.id, session.last_seq)
    return session, draft_summaries(transcript, through_seq, "manual")


def _describe(summary: StoredSummary) -> Summary:
    shared = Summary.model_fields.keys() - {"id", "pending"}
    return Summary(
        id=str(summary.id),
        pending=summary.due_at is not None,
        **{name: getattr(summary, name) for name in shared},
    )
