"""What is given up to fit the budget, and in what order. docs/contexts.md has the same list.

Each step yields ever smaller plans, and the first plan that fits is taken.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile

from memsvc.context.prompt.media import find_media, how_many_fit
from memsvc.context.prompt.server_edits import find_compaction
from memsvc.context.session.state import Cut, Window
from memsvc.context.window import triggers
from memsvc.context.window.budget import Budget, Keep, Plan
from memsvc.context.window.resizing import SMALLEST_CAP_TOKENS

_GIANT_SHARE = 0.8
"""A message above this share of the room cannot stand beside anything else."""


def choose_plan(budget: Budget) -> Plan | None:
    """None if not even the user's newest words fit."""
    # A step that has a trigger is also taken when the window fits, if that trigger fires.
    steps = (
        (skip_unloaded_messages, triggers.has_unloaded_messages),
        (drop_old_media, triggers.has_too_much_media),
        (cut_unread_results, None),
        (use_compaction, triggers.compaction_is_due),
        (clear_old_results, triggers.clearing_is_due),
        (cut_giant_messages, None),
        (drop_older_messages, triggers.summary_is_due),
        (cut_large_messages, None),
        (drop_recent_messages, None),
        (drop_memory, None),
        (drop_all_but_the_task, None),
    )
    plan = Plan(budget.state.window)
    # A window that could not be loaded whole is not worth measuring.
    fits = not budget.history.unloaded_seq and budget.fits(plan)
    for step, is_due in steps:
        if not fits or (is_due and is_due(budget, plan.window)):
            for smaller in step(budget, plan.window):
                plan, fits = smaller, budget.fits(smaller)
                if fits:
                    break
    return budget.share_out(plan) if fits else None


def skip_unloaded_messages(budget: Budget, window: Window) -> Iterator[Plan]:
    history = budget.history
    if history.unloaded_seq:
        start = next(entry.seq for entry in history.entries if entry.seq > history.unloaded_seq)
        window = budget.resizer.advance(window, start)
        left = (window.left[0] + history.unloaded[0], window.left[1] + history.unloaded[1])
        yield Plan(replace(window, left=left))


def drop_old_media(budget: Budget, window: Window) -> Iterator[Plan]:
    """Down to half of what would fit, so that the next image does not cost another rewrite."""
    if not triggers.has_too_much_media(budget, window):
        return
    newest_first = [
        ((entry.seq, number), media)
        for entry in budget.resizer.held(window)
        for number, media in enumerate(find_media(entry.message.blocks))
    ][::-1]
    fitting = how_many_fit([media for _, media in newest_first], budget.options.budget_tokens)
    in_this_turn = sum(seq >= budget.history.turn_seq for (seq, _), _ in newest_first)
    kept = fitting // 2 if budget.history.in_loop else max(fitting // 2, min(in_this_turn, fitting))
    for (seq, number), _ in newest_first[kept or fitting :][:1]:
        yield Plan(replace(window, media_from=(seq, number + 1)))


def cut_unread_results(budget: Budget, window: Window) -> Iterator[Plan]:
    """Cutting only what follows the last reply keeps the thinking valid, if that is enough."""
    room, entries = budget.room_tokens, budget.history.entries
    unread = list(takewhile(lambda entry: entry.role != "assistant", reversed(entries)))
    if triggers.is_thinking(budget, window) and sum(each.tokens for each in unread) >= room // 2:
        cuts = (Plan(budget.resizer.cut(window, unread, room // share)) for share in (2, 4))
        yield from (plan for plan in cuts if budget.keeps_opening(plan) and budget.fits(plan))


def use_compaction(budget: Budget, window: Window) -> Iterator[Plan]:
    """A compaction block stands for the messages that it covers, in place of a summary."""
    history = budget.history
    if compacted := find_compaction(history, window, budget.options):
        start = next(entry.seq for entry in history.entries if entry.seq >= compacted.first_seq)
        window = budget.resizer.advance(window, start, keep_excluded=False)
        if history.answered and history.last and history.last.seq < start:
            window = replace(window, carried=())
        yield Plan(replace(window, compaction=compacted.entry.seq, summary_through=0))


def clear_old_results(budget: Budget, window: Window) -> Iterator[Plan]:
    yield Plan(budget.resizer.clear(window))


def cut_giant_messages(budget: Budget, window: Window) -> Iterator[Plan]:
    room, resizer = budget.room_tokens, budget.resizer
    giants = (entry for entry in resizer.cuttable(window) if entry.tokens > room * _GIANT_SHARE)
    yield Plan(resizer.cut(window, giants, room // 2))


def drop_older_messages(budget: Budget, window: Window) -> Iterator[Plan]:
    """As far as the strategy says, and then all but the last few."""
    resizer, clearing, sizes = budget.resizer, budget.options.clearing, budget.sizes(window)
    trigger = triggers.summary_trigger(budget, window) or "budget"
    window = resizer.advance(window, resizer.start_by_strategy(window, sizes), trigger)
    if clearing.mode == "client" and clearing.trigger is None:
        # The cache is lost anyway, so this saves a rewrite later.
        window = resizer.clear(window)
    yield Plan(window)
    window = resizer.advance(window, resizer.start_of_last_few(window, sizes), trigger)
    yield Plan(window)
    if not budget.history.in_loop:
        yield Plan(window, Keep.SUMMARY)


def cut_large_messages(budget: Budget, window: Window) -> Iterator[Plan]:
    """What the model has read is cut twice as hard as what it has yet to read."""
    resizer = budget.resizer
    replies = [entry for entry in resizer.later_starts(window) if entry.role == "assistant"]
    newest_seq = replies[-1].seq if replies else window.start
    excluded = resizer.excluded(window, newest_seq)
    older = [e for e in resizer.cuttable(window) if e.seq < newest_seq and e.seq not in excluded]
    newest = [entry for entry in resizer.cuttable(window) if entry.seq >= newest_seq]
    for entries, share in ((older, 4), (newest, 2), (older, 8), (newest, 4), (older, 16)):
        window = resizer.cut(window, entries, budget.room_tokens // share)
        yield Plan(window)


def drop_recent_messages(budget: Budget, window: Window) -> Iterator[Plan]:
    while starts := budget.resizer.later_starts(window):
        window = budget.resizer.advance(window, starts[len(starts) // 8].seq)
        yield Plan(window)


def drop_memory(budget: Budget, window: Window) -> Iterator[Plan]:
    """Snippets, results of excluded tools, the summary, exact values, thinking and compaction."""
    resizer = budget.resizer
    yield Plan(window, Keep.SUMMARY)
    window = resizer.advance(window, window.start, keep_excluded=False)
    for keep, share in ((Keep.SUMMARY, 8), (Keep.FACTS, 16), (Keep.THINKING, 32)):
        yield Plan(window, keep)
        window = resizer.cut(window, resizer.cuttable(window), budget.room_tokens // share)
        yield Plan(window, keep)
    window = resizer.cut(window, resizer.cuttable(window), SMALLEST_CAP_TOKENS)
    yield Plan(window, Keep.THINKING)
    yield Plan(window, Keep.NOTHING)
    yield Plan(replace(window, compaction=0), Keep.NOTHING)


def drop_all_but_the_task(budget: Budget, window: Window) -> Iterator[Plan]:
    """In the end only the user's newest words are left, without their attachments."""
    window = budget.resizer.advance(window, budget.history.last_seq + 1, keep_excluded=False)
    yield Plan(window, Keep.NOTHING)
    if newest := budget.history.newest:
        window = replace(window, carried=(newest.seq,))
        yield Plan(window, Keep.NOTHING)
        if newest.message.words.strip():
            yield Plan(replace(window, cuts={newest.seq: Cut(0, spare_words=True)}), Keep.NOTHING)
