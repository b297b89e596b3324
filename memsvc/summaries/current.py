"""The summary that a context shows: a stored one, or else one that is drafted for it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from sqlalchemy import bindparam, func, or_

from memsvc.llm.tokens import estimate_text
from memsvc.store.scope import select_live
from memsvc.store.tables.conversations import messages
from memsvc.store.tables.summaries import summaries
from memsvc.summaries.drafts import draft_summaries
from memsvc.summaries.rows import IN_SESSION, StoredSummary, Trigger
from memsvc.summaries.sections import HEADINGS, Sections, fit, render
from memsvc.summaries.transcript import Transcript

_LOOK_BACK_MESSAGES = 100
# A retry that is this late will not come: the summary model has been turned off.
_OVERDUE = timedelta(hours=1)

_s = summaries.c
_LAST_AT = (
    select_live(messages, messages.c.created_at)
    .where(messages.c.session_id == bindparam("session"), messages.c.seq <= _s.last_seq)
    .order_by(messages.c.seq.desc())
    .limit(1)
)
_FAILURE = (
    select_live(summaries, func.min(_s.failure))
    .where(IN_SESSION, _s.due_at > bindparam("retried_since"))
    .correlate(None)
)
_COVERING = (
    select_live(summaries, *_s["id", "sections", "language", "last_seq", "model", "dated_at"])
    .add_columns(_LAST_AT.scalar_subquery(), _FAILURE.scalar_subquery())
    .where(IN_SESSION, _s.first_seq == 1, or_(~_s.replaced, _s.id == bindparam("keep")))
    .where(_s.last_seq.between(bindparam("through_seq"), bindparam("stored_seq")))
    .order_by((_s.id == bindparam("keep")).desc(), _s.last_seq)
    .limit(1)
)


@dataclass(frozen=True, slots=True)
class CurrentSummary:
    id: int | None
    sections: Sections
    language: str
    last_seq: int
    model: str
    first_at: datetime
    last_at: datetime | None
    failure: str | None = None
    """Why the summary model has yet to rewrite it, if it has tried."""
    drafted: Sequence[StoredSummary] = ()
    """What must be stored, if it is new."""

    @property
    def text(self) -> str:
        return render(self.sections, self.language)

    def abridged(self, budget_tokens: int) -> "CurrentSummary":
        frame_tokens = estimate_text(render({name: [] for name in HEADINGS}, self.language))
        kept = fit(self.sections, budget_tokens - frame_tokens)
        # A heading whose lines do not fit must not claim that they are unknown.
        sections = {name: kept[name] or ["…"] * bool(self.sections[name]) for name in kept}
        return replace(self, sections=sections)


def current_summary(
    transcript: Transcript, through_seq: int, trigger: Trigger, keep: int | None = None
) -> CurrentSummary | None:
    """The summary of all up to `through_seq`. `keep` asks for one that was shown before."""
    bounds = {"through_seq": through_seq, "stored_seq": transcript.stored_seq, "keep": keep or 0}
    scope, session_id = transcript.scope, transcript.session_id
    if row := scope.run(
        _COVERING, session=session_id, retried_since=scope.now - _OVERDUE, **bounds
    ).first():
        return CurrentSummary(*row)
    if not (drafted := draft_summaries(transcript, through_seq, trigger)):
        return None
    whole = drafted[-1]
    last_at = transcript.outline(whole.last_seq - _LOOK_BACK_MESSAGES, whole.last_seq).ended_at
    described = (whole.sections, whole.language, whole.last_seq, whole.model, whole.dated_at)
    return CurrentSummary(None, *described, last_at, drafted=drafted)
