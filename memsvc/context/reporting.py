"""Tells the caller what went into a context, and what was done to the history."""

from collections import Counter

from memsvc.context import server_edits
from memsvc.context.calibration import correct
from memsvc.context.draft import Draft, Edits
from memsvc.context.history import History
from memsvc.context.models import (
    Edit,
    EditType,
    FactPart,
    Parts,
    SnippetPart,
    SummaryPart,
    TokenCounts,
)
from memsvc.context.options import Options
from memsvc.context.preamble import Preamble
from memsvc.context.recollection import Head, Recalled
from memsvc.context.state import Calibration, Window


def parts(preamble: Preamble, head: Head, draft: Draft, recalled: Recalled) -> Parts:
    summary = head.summary
    return Parts(
        facts=[
            FactPart(
                key=fact.key,
                kind=fact.kind,
                value=fact.value,
                origin="app" if index < len(preamble.facts) else "conversation",
                source=fact.source,
            )
            for index, fact in enumerate([*preamble.facts, *head.facts])
        ],
        summary=SummaryPart.model_validate(summary, from_attributes=True) if summary else None,
        recent=list({slot.entry.public_id: None for slot in draft.slots if slot.entry}),
        snippets=[
            SnippetPart(
                id=snippet.public_id,
                session=snippet.session,
                role=snippet.role,
                text=snippet.text,
                created_at=snippet.created_at,
                score=snippet.score,
            )
            for snippet in recalled.snippets
        ],
    )


def tokens(preamble: Preamble, draft: Draft, calibration: Calibration) -> TokenCounts:
    counts = Counter(
        system=preamble.prompt_tokens,
        tools=preamble.tools_tokens,
        facts=preamble.pinned_tokens,
        summary=0,
        snippets=0,
        thinking=draft.thinking_tokens,
    )
    for slot in draft.slots:
        if slot.part != "recent":
            counts[slot.part] += slot.message.tokens
    estimate = preamble.tokens + draft.tokens
    total = correct(estimate, calibration)
    scaled = {part: count * total // estimate for part, count in counts.items()}
    return TokenCounts(**scaled, recent=total - sum(scaled.values()), total=total)


def edits(history: History, window: Window, head: Head, draft: Draft) -> list[Edit]:
    listed = Edits()
    carried = [entry for entry in history.entries if entry.seq in window.carried]
    if (count := window.left[0] - len(carried)) > 0:
        before = window.left[1] - sum(entry.tokens for entry in carried)
        after = sum(s.message.tokens for s in draft.slots if s.part in ("facts", "summary"))
        if head.summary:
            listed.note("summarised", None, before, after, count)
        else:
            listed.note("compacted" if window.compaction else "dropped", None, before, after, count)
    listed.update(draft.edits)
    server_edits.note_applied_edits(history, listed)
    return list(listed.values())


def warnings(
    history: History, options: Options, window: Window, head: Head, draft: Draft
) -> list[str]:
    found = list(head.summary.warnings) if head.summary else []
    if options.strategy == "full" and window.start:
        found.append("The whole session does not fit the budget: its oldest messages are left out.")
    if window.summary_through and not head.summary:
        found.append("Older messages are left out, and no summary of them fits the budget.")
    if history.newest and history.newest.public_id in _concerned(draft, "cut"):
        found.append("Part of what came with the user's newest message did not fit, and was cut.")
    if history.answered and not options.compacts_now:
        found.append("The session ends with a reply. Send the user's next turn in `messages`.")
    if draft.stale_thinking and options.format == "anthropic":
        newest = next(each for each in history.entries if each.seq == draft.stale_thinking[-1])
        if newest.context_id is None and history.in_loop and newest.seq > history.turn_seq:
            found.append("Thinking was left out because its reply was stored without `context_id`.")
    by_threshold = options.compaction and not options.compacts_now
    if by_threshold and server_edits.compaction_trigger(options) >= options.budget_tokens:
        found.append("Anthropic will never compact: `budget_tokens` is not above its trigger.")
    return found


def _concerned(draft: Draft, type: EditType) -> list[str]:
    return draft.edits[type].messages if type in draft.edits else []
