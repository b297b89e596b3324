"""Tells the caller what went into a context, and what was done to the history."""

from collections.abc import Iterator

from memsvc.context.models import (
    Edit,
    EditType,
    FactPart,
    Parts,
    SummaryPart,
    TokenCounts,
    quoted_parts,
)
from memsvc.context.options import Options
from memsvc.context.prompt import server_edits
from memsvc.context.prompt.draft import Change, Draft
from memsvc.context.prompt.instructions import Instructions
from memsvc.context.session.history import History
from memsvc.context.session.state import Calibration, Window
from memsvc.context.window.budget import Plan
from memsvc.context.window.calibration import correct
from memsvc.llm.formats import FORMATS
from memsvc.summaries.service import failure_warning


def rewrite_cause(before: Window, plan: Plan) -> str | None:
    after = plan.window
    if plan == Plan(before):
        return None
    if after.compaction > before.compaction:
        return "compaction"
    if after.start != before.start:
        return after.trigger
    return "clearing" if after.cleared != before.cleared else "cut"


def parts(instructions: Instructions, draft: Draft) -> Parts:
    summaries = (
        SummaryPart(id=s.id, text=s.text, first_seq=1, last_seq=s.last_seq, model=s.model)
        for s in draft.shown("summary")
    )
    return Parts(
        facts=[
            *(FactPart.of(fact, "app") for fact in instructions.facts),
            *(FactPart.of(fact, "conversation") for fact in draft.shown("facts")),
        ],
        summary=next(summaries, None),
        recent=list({slot.entry.public_id: None for slot in draft.slots if slot.entry}),
        **quoted_parts([*draft.shown("snippets"), *draft.shown("profile")]),
    )


def tokens(instructions: Instructions, draft: Draft, calibration: Calibration) -> TokenCounts:
    counts = dict.fromkeys(("profile", "summary", "snippets"), 0) | {
        "system": instructions.prompt_tokens,
        "tools": instructions.tools_tokens,
        "facts": instructions.pinned_tokens,
        "thinking": draft.thinking_tokens,
    }
    for slot in draft.slots:
        if slot.part != "recent":
            counts[slot.part] += slot.message.tokens
    estimate = instructions.tokens + draft.tokens
    total = correct(estimate, calibration)
    scaled = {part: count * total // estimate for part, count in counts.items()}
    return TokenCounts(**scaled, recent=total - sum(scaled.values()), total=total)


def edits(history: History, window: Window, draft: Draft) -> list[Edit]:
    by_type: dict[EditType, list[Change]] = {}
    left_out = _left_out(history, window, draft)
    for change in (*left_out, *draft.changes, *server_edits.applied_edits(history)):
        by_type.setdefault(change.type, []).append(change)
    return [
        Edit(
            type=type,
            count=sum(change.items for change in changes),
            tokens_before=sum(change.tokens_before for change in changes),
            tokens_after=sum(change.tokens_after for change in changes),
            messages=list({change.entry.public_id: None for change in changes if change.entry}),
        )
        for type, changes in by_type.items()
    ]


def _left_out(history: History, window: Window, draft: Draft) -> Iterator[Change]:
    yield from (Change("reply_discarded", each, each.tokens, 0) for each in history.discarded)
    carried = [entry for entry in history.entries if entry.seq in window.carried]
    if (count := window.left[0] - len(carried)) > 0:
        before = window.left[1] - sum(entry.tokens for entry in carried)
        after = sum(s.message.tokens for s in draft.slots if s.part in ("facts", "summary"))
        type: EditType = "compacted" if window.compaction else "dropped"
        yield Change("summarised" if draft.shown("summary") else type, None, before, after, count)


def warnings(history: History, options: Options, window: Window, draft: Draft) -> list[str]:
    summaries = draft.shown("summary")
    found = [failure_warning(each.failure) for each in summaries if each.failure]
    if options.strategy == "full" and window.start:
        found.append("The whole session does not fit the budget: its oldest messages are left out.")
    if window.summary_through and not summaries:
        found.append("Older messages are left out, and no summary of them fits the budget.")
    if (newest := history.newest) and (
        newest.seq <= window.media_from[0]
        or any(change.type == "cut" and change.entry is newest for change in draft.changes)
    ):
        found.append("Part of what came with the user's newest message did not fit, and was cut.")
    if history.answered and not options.compacts_now:
        found.append("The session ends with a reply. Send the user's next turn in `messages`.")
    if draft.stale_thinking and FORMATS[options.format].signs_thinking and history.in_loop:
        reply = history.find(draft.stale_thinking[-1])
        if reply and reply.context_id is None and reply.seq > history.turn_seq:
            found.append("Thinking was left out because its reply was stored without `context_id`.")
    by_threshold = options.compaction and not options.compacts_now
    if by_threshold and server_edits.compaction_trigger(options) >= options.budget_tokens:
        found.append("Anthropic will never compact: `budget_tokens` is not above its trigger.")
    if by_threshold and any(block.signed for block in server_edits.compactions(draft.slots)):
        found.append("Anthropic cannot compact by threshold after a compaction on demand.")
    return found
