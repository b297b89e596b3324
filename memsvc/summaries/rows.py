"""Summaries as they are stored."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any, Literal

import structlog
from prometheus_client import Counter
from sqlalchemy import Executable, bindparam

from memsvc.llm.tokens import estimate_text
from memsvc.store.scope import Scope, select_live, update_own
from memsvc.store.tables.summaries import summaries
from memsvc.summaries.sections import Sections, render

log = structlog.get_logger()

Trigger = Literal["budget", "growth", "topic", "pause", "manual", "rebuild"]
EXTRACTIVE = "extractive"

WRITTEN = Counter("memsvc_summaries", "Summaries written.", ["trigger", "model"])


@dataclass(slots=True, kw_only=True)
class StoredSummary:
    id: int = 0
    session_id: int
    level: Literal["range", "rollup"]
    first_seq: int
    last_seq: int
    dated_at: datetime
    created_at: datetime
    trigger: Trigger
    model: str = EXTRACTIVE
    input_tokens: int = 0
    output_tokens: int = 0
    replaced: bool = False
    due_at: datetime | None = None
    attempts: int = 0
    failure: str | None = None
    language: str
    sections: Sections
    sources: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return render(self.sections, self.language)


_COLUMNS = [each.name for each in fields(StoredSummary)]
SUMMARIES = select_live(summaries, *summaries.c[tuple(_COLUMNS)])
"""Narrow it, and hand it to `load_summaries`."""

IN_SESSION = summaries.c.session_id == bindparam("session")
UPDATE_ONE = update_own(summaries).where(summaries.c.id == bindparam("summary"))
REPLACED = {"replaced": True, "due_at": None, "failure": None}
"""The values that mark a summary as replaced by a newer one."""
_IN_FORCE = SUMMARIES.where(
    IN_SESSION, ~summaries.c.replaced, summaries.c.last_seq <= bindparam("last_seq")
).order_by(summaries.c.level, summaries.c.first_seq)


def load_summaries(scope: Scope, statement: Executable, /, **values: Any) -> list[StoredSummary]:
    return [StoredSummary(**row) for row in scope.run(statement, **values).mappings()]


def in_force(scope: Scope, session_id: int, last_seq: int = 2**31 - 1) -> list[StoredSummary]:
    """Those not replaced: the session's ranges in order, and then its roll-up."""
    return load_summaries(scope, _IN_FORCE, session=session_id, last_seq=last_seq)


def store(scope: Scope, new: Sequence[StoredSummary]) -> None:
    rows = []
    for summary in new:
        summary.id = scope.next_id()
        text = summary.text
        row = {name: getattr(summary, name) for name in _COLUMNS}
        rows.append(row | {"text": text, "tokens": estimate_text(text)})
        WRITTEN.labels(summary.trigger, summary.model).inc()
        log.info(
            "summary written",
            summary=summary.id,
            summary_level=summary.level,
            trigger=summary.trigger,
            model=summary.model,
            input_tokens=summary.input_tokens,
            output_tokens=summary.output_tokens,
        )
    scope.insert(summaries, rows)
