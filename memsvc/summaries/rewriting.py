"""The background work in which the summary model rewrites extractive drafts."""

import random
import threading
from dataclasses import dataclass, replace
from datetime import UTC, timedelta
from typing import Any

import structlog
from prometheus_client import Counter
from sqlalchemy import bindparam, select

from memsvc import clock
from memsvc.facts.adding import pin_quotes
from memsvc.facts.withdrawn import find_withdrawn
from memsvc.llm.summary_model import TIMEOUT_SECONDS, Claude, ModelFailed, SummaryModel, Usage
from memsvc.store.database import Database
from memsvc.store.messages import StoredMessage, load_messages
from memsvc.store.scope import Scope
from memsvc.store.tables.summaries import summaries
from memsvc.summaries import checks, prompts, rows
from memsvc.summaries.drafts import without_withdrawn
from memsvc.summaries.prompts import Notes
from memsvc.summaries.rows import StoredSummary
from memsvc.summaries.sections import fit, merge
from memsvc.summaries.transcript import MESSAGES_IN_RANGE

log = structlog.get_logger()

FAILURES = Counter("memsvc_summary_failures", "Failed calls for a summary.", ["reason"])

_LEASE_SECONDS = 3 * TIMEOUT_SECONDS
_FIRST_WAIT_SECONDS = 2
_LONGEST_WAIT_SECONDS = 24 * 60 * 60
_LONGEST_OUTAGE_WAIT_SECONDS = 300
_SUMMARY_TOKENS = 1_500

_DUE = (
    select(summaries.c.user_id, summaries.c.session_id)
    .where(summaries.c.due_at <= bindparam("now"))
    .order_by(summaries.c.due_at)
    .limit(500)
)
_NEXT = (
    select(summaries.c.id)
    .where(summaries.c.user_id == bindparam("scope_user"), rows.IN_SESSION)
    .where(summaries.c.due_at <= bindparam("now"))
    .order_by(summaries.c.level, summaries.c.last_seq.desc())
    .limit(1)
)
_ONE = rows.SUMMARIES.where(summaries.c.id == bindparam("summary"), ~summaries.c.replaced)


@dataclass(frozen=True, slots=True)
class _Task:
    draft: StoredSummary
    prompt: str
    records: list[dict[str, Any]]
    """What the model reads: messages for a range, and the ranges for a roll-up."""
    messages: dict[int, StoredMessage]


class Rewriter:
    """A job. Several threads may step it at once, each on a session of its own."""

    idle_seconds = 0.5

    def __init__(self, database: Database, model: SummaryModel) -> None:
        self._database = database
        self._model = model
        self._busy: set[str] = set()
        self._changed = threading.Condition()
        self._rest_until = clock.now()

    def step(self) -> bool:
        if clock.now() < self._rest_until:
            return False
        with self._database.backend.snapshot() as connection:
            due = connection.execute(_DUE, {"now": clock.now()}).all()
        return any(self.rewrite_next(*session) for session in dict.fromkeys(map(tuple, due)))

    def rewrite_next(self, user_id: int, session_id: int, *, wait: bool = False) -> bool:
        """Attempts the session's next draft: its ranges first, and then the roll-up."""
        lease = f"summary:{user_id}:{session_id}"
        # The lease keeps other processes out, and `_busy` this one's other threads.
        with self._changed:
            if not self._changed.wait_for(lambda: lease not in self._busy, wait * TIMEOUT_SECONDS):
                return False
            self._busy.add(lease)
        try:
            is_held = self._database.leases.hold(lease, _LEASE_SECONDS)
            return is_held and self._attempt(user_id, session_id, lease)
        finally:
            with self._changed:
                self._busy.remove(lease)
                self._changed.notify_all()
                self._database.leases.release(lease)

    def _attempt(self, user_id: int, session_id: int, lease: str) -> bool:
        with self._database.background_read(user_id) as scope:
            summary_id = scope.run(_NEXT, session=session_id, now=scope.now).scalar()
            if summary_id is None:
                return False
            task = None if scope.lapsed else _read_task(scope, summary_id, self._model)
        if task is None:
            # It has expired, and nothing of it may be sent anywhere.
            with self._database.background_write(user_id) as scope:
                scope.run(rows.UPDATE_ONE, summary=summary_id, due_at=None)
            return True
        try:
            written, quotes = self._rewrite(task, lease)
        except ModelFailed as failure:
            self._postpone(user_id, task.draft, failure)
        except Exception as error:  # Such as a missing key. The draft must not block others.
            self._postpone(user_id, task.draft, ModelFailed(type(error).__name__, of_service=True))
        else:
            with self._database.background_write(user_id) as scope:
                _commit(scope, task, written, quotes)
        return True

    def _rewrite(self, task: _Task, lease: str) -> tuple[StoredSummary, list[prompts.Quote]]:
        draft = task.draft
        answers: list[tuple[Notes, Usage]] = []
        for part in prompts.in_parts(task.records, self._model.input_tokens):
            self._database.leases.hold(lease, _LEASE_SECONDS)
            answers.append(self._model.ask(task.prompt, part, Notes, draft.attempts))
        source = "\n".join(str(value) for record in task.records for value in record.values())
        sections = merge([notes.sections for notes, _ in answers] or [draft.sections])
        sections = checks.without_new_values(sections, source)
        if isinstance(self._model, Claude) and any(sections.values()):
            sections = fit(sections, _SUMMARY_TOKENS)
        else:
            sections = checks.added_to_draft(draft.sections, sections, source, _SUMMARY_TOKENS // 2)
        written = replace(
            draft,
            model=self._model.name,
            input_tokens=sum(usage.input_tokens for _, usage in answers),
            output_tokens=sum(usage.output_tokens for _, usage in answers),
            due_at=None,
            failure=None,
            sections=sections,
        )
        return written, [quote for notes, _ in answers for quote in notes.facts]

    def _postpone(self, user_id: int, draft: StoredSummary, failure: ModelFailed) -> None:
        backoff = _FIRST_WAIT_SECONDS * 2 ** min(draft.attempts, 20) * random.uniform(0.75, 1)
        longest = _LONGEST_OUTAGE_WAIT_SECONDS if failure.of_service else _LONGEST_WAIT_SECONDS
        wait_seconds = max(min(backoff, longest), min(failure.wait_seconds, _LONGEST_WAIT_SECONDS))
        due_at = clock.now() + timedelta(seconds=wait_seconds)
        if failure.of_service:
            self._rest_until = due_at
        FAILURES.labels(failure.reason).inc()
        log.warning("summary failed", summary=draft.id, reason=failure.reason)
        with self._database.background_write(user_id) as scope:
            if rows.load_summaries(scope, _ONE, summary=draft.id):
                retry = {
                    "attempts": draft.attempts + 1,
                    "failure": failure.reason,
                    "due_at": due_at,
                }
                scope.run(rows.UPDATE_ONE, summary=draft.id, **retry)


def _read_task(scope: Scope, summary_id: int, model: SummaryModel) -> _Task | None:
    advice = scope.policy.summaries.prompt
    for draft in rows.load_summaries(scope, _ONE, summary=summary_id):
        if draft.level == "range":
            bounds = {"first_seq": draft.first_seq, "last_seq": draft.last_seq}
            read = load_messages(scope, MESSAGES_IN_RANGE, session=draft.session_id, **bounds)
            records = list(prompts.message_records(read, scope.zone or UTC))
            return _Task(draft, prompts.range_prompt(advice), records, {m.seq: m for m in read})
        withdrawn = find_withdrawn(scope, draft.session_id, draft.last_seq)
        in_force = rows.in_force(scope, draft.session_id, draft.last_seq)
        notes = [without_withdrawn(s.sections, withdrawn) for s in in_force if s.level == "range"]
        # The oldest are merged, so that a long session costs no more than a short one.
        whole = max(model.input_tokens // _SUMMARY_TOKENS, 2)
        if len(notes) > whole:
            notes[:-whole] = [fit(merge(notes[:-whole]), model.input_tokens // 2)]
        return _Task(draft, prompts.rollup_prompt(advice), notes, {})
    return None


def _commit(scope: Scope, task: _Task, written: StoredSummary, quotes: list[prompts.Quote]) -> None:
    draft, by_seq = task.draft, task.messages
    # Erasing a source deletes the draft, and expiry hides it. So if it is there, all of them are.
    if not rows.load_summaries(scope, _ONE, summary=draft.id):
        return
    pin_quotes(scope, [(by_seq[q.message], q.kind, q.quote) for q in quotes if q.message in by_seq])
    withdrawn = find_withdrawn(scope, draft.session_id, draft.last_seq, draft.first_seq)
    written.sections = without_withdrawn(written.sections, withdrawn)
    written.created_at = scope.now
    scope.run(rows.UPDATE_ONE, summary=draft.id, **rows.REPLACED)
    rows.store(scope, [written])
    last = rows.in_force(scope, draft.session_id)[-1]
    if draft.level == "range" and last.level == "rollup":
        sources = [str(written.id) if each == str(draft.id) else each for each in last.sources]
        scope.run(
            rows.UPDATE_ONE, summary=last.id, sources=sources, due_at=last.due_at or scope.now
        )
