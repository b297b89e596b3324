"""Decides whether the window is rewritten, and how.

A rewrite costs the provider's cache and the model's thinking, so it waits until it is worth that
or the budget forces it, and then does all that is due at once.
"""

from collections import Counter
from dataclasses import dataclass, replace

from memsvc.context import server_edits
from memsvc.context.draft import Draft
from memsvc.context.fitting import Fitter
from memsvc.context.history import Entry
from memsvc.context.layout import Layout
from memsvc.context.retreats import Sparing
from memsvc.context.state import Window
from memsvc.summaries.triggers import Trigger, due

_GIANT_SHARE = 0.8
"""A message above this share of the room cannot stand beside anything else."""
_FILLER_TOKENS = 32


@dataclass(frozen=True, slots=True)
class Plan:
    window: Window
    layout: Layout
    cause: str | None = None
    """None if the window stays as it was."""
    sparing: Sparing = Sparing.SNIPPETS
    draft: Draft | None = None
    """Set if the head stays as it was too."""


def plan(fitter: Fitter) -> Plan | None:
    """None if not even the user's newest words fit."""
    layout, moves, window = fitter.layout, fitter.moves, fitter.state.window
    history, options = layout.history, layout.options
    compacted = server_edits.find_compaction(history, window, options)
    if compacted and compacted.can_stay:
        fitter = replace(fitter, layout=replace(layout, in_place=compacted.entry.seq))
    draft = fitter.draft(window)
    over = history.unread_seq > 0 or fitter.input_tokens(draft) > options.budget_tokens
    thinking = history.in_loop and draft.thinking_tokens > 0
    if over and thinking and not history.unread_seq and (cut := fitter.cut_unread(window)):
        return Plan(cut, fitter.layout, "cut")

    # While the model's thinking is of use to it, only what must be done is done.
    patient = thinking and not over
    cause = None
    if history.unread_seq:
        window = moves.skip_unread(window)
    if compacted and not (patient and compacted.can_stay):
        fitter = replace(fitter, layout=layout)
        window, cause = moves.adopt(window, compacted), "compaction"
    adopted = cause is not None
    if window is not fitter.state.window:
        draft = fitter.draft(window)
    if cleared := _clear(fitter, window, draft, over=over, patient=patient):
        (window, draft), cause = cleared, cause or "clearing"
        # What reported usage had shown to be spare was measured on the old prefix.
        over = over or draft.tokens > moves.room_tokens
    if over:
        room = moves.room_tokens
        giants = [entry for entry in moves.cuttable(window) if entry.tokens > room * _GIANT_SHARE]
        window = moves.cut(window, giants, room // 2)
        draft = fitter.draft(window)

    sizes = _sizes(draft)
    tight = over and (draft.tokens > moves.room_tokens or history.unread_seq > 0)
    moved = None if patient else _move(fitter, window, draft, sizes, tight=tight)
    forced = over or adopted
    if moved or forced:
        first = moved or window
        fitted = fitter.fit(first, sizes)
        # A move that is merely due must not cost any of the last few messages.
        if fitted and (forced or (fitted[0].start, fitted[0].cuts) == (first.start, first.cuts)):
            window, sparing = fitted
            if moved:
                cause = moved.trigger
            elif window.start != first.start or history.unread_seq:
                window, cause = replace(window, trigger="budget"), "budget"
            return Plan(window, fitter.layout, cause or "cut", sparing)
    return None if forced else Plan(window, fitter.layout, cause, draft=draft)


def _clear(
    fitter: Fitter, window: Window, draft: Draft, *, over: bool, patient: bool
) -> tuple[Window, Draft] | None:
    options, moves = fitter.layout.options, fitter.moves
    trigger, least = options.clearing.trigger, 0
    if over:
        triggered = True
    elif options.clearing.mode != "client":
        triggered = False
    elif trigger is None:
        triggered = not patient and fitter.input_tokens(draft) > options.budget_tokens // 2
        least = moves.room_tokens // 4
    elif trigger.type == "tool_uses":
        triggered = len(moves.uncleared_calls(window)) > trigger.value
    else:
        triggered = fitter.input_tokens(draft) > trigger.value
    if not triggered or (cleared := moves.clear(window)) is window:
        return None
    if options.clearing.clear_at_least and not over:
        least = options.clearing.clear_at_least.value
    after = fitter.draft(cleared)
    saved = after.edits.saved("cleared") - draft.edits.saved("cleared")
    return (cleared, after) if saved > 0 and saved >= least else None


def _move(
    fitter: Fitter, window: Window, draft: Draft, sizes: Counter[int], *, tight: bool
) -> Window | None:
    history, options, moves = fitter.layout.history, fitter.layout.options, fitter.moves
    trigger = _trigger(fitter, window, draft, sizes) or ("budget" if tight else None)
    if trigger is None:
        return None
    if options.summarises:
        start = moves.start_keeping_recent(window, sizes)
    elif options.strategy == "full":
        task_tokens = history.task.tokens if history.task and history.in_loop else 0
        start = moves.start_within(window, sizes, moves.room_tokens - task_tokens - _FILLER_TOKENS)
    else:
        start = moves.start_within(window, sizes, moves.room_tokens // 2)
    moved = moves.advance(window, start)
    freed = sum(size for seq, size in sizes.items() if not moved.holds(seq))
    # Below this, writing the rest to the cache again costs more than the move saves.
    worthwhile = freed >= draft.tokens - freed or trigger != "budget" or tight
    if not (freed and worthwhile):
        return None
    if options.clearing.mode == "client" and options.clearing.trigger is None:
        moved = moves.clear(moved)
    return replace(moved, trigger=trigger)


def _trigger(fitter: Fitter, window: Window, draft: Draft, sizes: Counter[int]) -> Trigger | None:
    history, options = fitter.layout.history, fitter.layout.options
    if history.requested_seq > fitter.state.requested_seq and not history.in_loop:
        return "manual"
    if options.server_edits or not options.summarises:
        return None
    trigger = due(
        [_resized(entry, sizes[entry.seq]) for entry in fitter.moves.raw(window)],
        input_tokens=fitter.input_tokens(draft) - (fitter.held.tokens if fitter.held else 0),
        budget_tokens=options.budget_tokens,
        now=options.now,
        policy=options.summaries,
    )
    return None if history.in_loop and trigger in ("topic", "pause") else trigger


def _sizes(draft: Draft) -> Counter[int]:
    """The tokens that each message takes as it is sent."""
    sizes: Counter[int] = Counter()
    for slot in draft.slots:
        if slot.entry:
            sizes[slot.entry.seq] += slot.message.tokens
    return sizes


def _resized(entry: Entry, tokens: int) -> Entry:
    if tokens == entry.tokens:
        return entry
    return replace(entry, message=replace(entry.message, known_tokens=tokens))
