"""When a window that fits is rewritten all the same.

A rewrite costs the provider's cache and the model's thinking, so it waits until it is worth that.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import takewhile

from memsvc.context.prompt.media import find_media, how_many_fit
from memsvc.context.prompt.server_edits import find_compaction
from memsvc.context.session.history import Entry
from memsvc.context.session.state import Window
from memsvc.context.window.budget import Budget, Keep, Plan
from memsvc.facts.extract.patterns import Wording
from memsvc.llm.messages import Media, Result
from memsvc.policy import SummaryPolicy
from memsvc.summaries.rows import Trigger
from memsvc.text.normalising import plain
from memsvc.text.terms import keywords

# Shares of the budget: what the older turns must hold, and what counts as sudden growth.
_SMALL_BATCH = 0.1
_LARGE_BATCH = 0.25
_GROWTH = 0.2
# A topic is new when the last turns have this many keywords, and so few were seen before.
_NEW_KEYWORDS = 6
_SEEN_SHARE = 0.15
_CHARACTERS_READ = 600

_NEW_TOPIC = Wording(
    [
        r"(?:chang|switch)\w* (?:of |the )?(?:topic|subject|gears)|unrelated(?: question|[,:])",
        r"(?:different|new|another|separate|unrelated) (?:topic|subject|note|matter)\b",
        r"moving on[,.:]|(?:talk about|on to|now for) something (?:else|(?:\w+ly )?different)",
    ],
    ["話[はがを]?変[わえ]|話題を?変|別の(?:話|件|相談)|別件|それはさておき|次の(?:話題|議題)"],
)


def is_thinking(budget: Budget, window: Window) -> bool:
    """Whether the model is in a tool loop, with thinking that a rewrite would invalidate."""
    return (
        budget.history.in_loop
        # Cutting results that the model has yet to read changes no prefix.
        and replace(window, cuts=budget.state.window.cuts) == budget.state.window
        and budget.draft(window).thinking_tokens > 0
    )


def has_unloaded_messages(budget: Budget, window: Window) -> bool:
    return budget.history.unloaded_seq > 0


def has_too_much_media(budget: Budget, window: Window) -> bool:
    if not budget.history.block_types & {Media, Result}:
        return False
    sent = [each for slot in budget.draft(window).slots for each in find_media(slot.message.blocks)]
    return how_many_fit(sent[::-1], budget.input_tokens(window)) < len(sent)


def compaction_is_due(budget: Budget, window: Window) -> bool:
    compacted = find_compaction(budget.history, window, budget.options)
    return compacted is not None and not (compacted.can_stay and is_thinking(budget, window))


def clearing_is_due(budget: Budget, window: Window) -> bool:
    clearing, least = budget.options.clearing, 0
    if clearing.mode != "client" or (cleared := budget.resizer.clear(window)) is window:
        return False
    if clearing.trigger is None:
        over_half = budget.input_tokens(window) > budget.options.budget_tokens // 2
        triggered = over_half and budget.options.early_rewrites and not is_thinking(budget, window)
        least = budget.room_tokens // 4
    elif clearing.trigger.type == "tool_uses":
        triggered = len(budget.resizer.uncleared_calls(window)) > clearing.trigger.value
    else:
        triggered = budget.input_tokens(window) > clearing.trigger.value
    if not triggered:
        return False
    least = clearing.clear_at_least.value if clearing.clear_at_least else least
    saved_before = budget.draft(window).saved_by("cleared")
    return budget.draft(cleared).saved_by("cleared") - saved_before >= max(least, 1)


def summary_is_due(budget: Budget, window: Window) -> bool:
    if is_thinking(budget, window) or (trigger := summary_trigger(budget, window)) is None:
        return False
    sizes, tokens = budget.sizes(window), budget.draft(window).tokens
    moved = budget.resizer.advance(window, budget.resizer.start_by_strategy(window, sizes))
    freed = sum(size for seq, size in sizes.items() if not moved.holds(seq))
    # Below half, writing the rest to the cache again costs more than the move saves.
    if not freed or (trigger == "budget" and 2 * freed < tokens):
        return False
    # It must not cost any of the last few messages.
    return budget.fits(Plan(moved, Keep.SNIPPETS if budget.history.in_loop else Keep.SUMMARY))


def summary_trigger(budget: Budget, window: Window) -> Trigger | None:
    history, options = budget.history, budget.options
    if history.requested_seq > budget.state.requested_seq and not history.in_loop:
        return "manual"
    if options.server_edits or not (options.summarises and options.early_rewrites):
        return None
    snippet_tokens = sum(slot.message.tokens for slot in budget.snippets or ())
    trigger = chat_trigger(
        budget.resizer.from_start(window),
        budget.sizes(window),
        input_tokens=budget.input_tokens(window) - snippet_tokens,
        budget_tokens=options.budget_tokens,
        now=options.now,
        policy=options.summaries,
    )
    return None if history.in_loop and trigger in ("topic", "pause") else trigger


def chat_trigger(
    entries: Sequence[Entry],
    sizes: Mapping[int, int],
    *,
    input_tokens: int,
    budget_tokens: int,
    now: datetime,
    policy: SummaryPolicy,
) -> Trigger | None:
    """What in the course of a chat calls for a summary. `sizes` has the tokens sent, by seq."""
    older, kept = entries[: -policy.keep_messages], entries[-policy.keep_messages :]
    batch = sum(sizes[entry.seq] for entry in older) / budget_tokens
    if batch < _SMALL_BATCH * 2 * min(policy.trigger_share, 0.5):
        return None
    unanswered = takewhile(lambda entry: entry.role != "assistant", reversed(kept))
    if sum(sizes[entry.seq] for entry in unanswered) >= _GROWTH * budget_tokens:
        return "growth"
    # When the fixed parts alone fill the share, it takes a larger batch to be worth a rewrite.
    if input_tokens >= policy.trigger_share * budget_tokens and batch >= policy.trigger_share / 3:
        return "budget"
    newest = entries[-1]
    silence = newest.created_at - entries[-2].created_at
    if newest.role == "assistant":
        silence = now - newest.created_at
    if newest.role != "tool" and silence >= timedelta(minutes=policy.pause_minutes):
        return "pause"
    if newest.role == "user" and (
        _NEW_TOPIC.search(_first_words(newest)) or (batch >= _LARGE_BATCH and _has_drifted(entries))
    ):
        return "topic"
    return None


def _has_drifted(entries: Sequence[Entry]) -> bool:
    """Judged on the last three turns, since one stray question is no change of topic."""
    new = {
        word for entry in entries[-3:] for word in keywords(_first_words(entry)) if len(word) > 1
    }
    if len(new) < _NEW_KEYWORDS:
        return False
    unseen = new
    for text in map(_first_words, reversed(entries[:-3])):
        unseen = {word for word in unseen if word not in text}
        if len(unseen) < (1 - _SEEN_SHARE) * len(new):
            return False
    return True


def _first_words(entry: Entry) -> str:
    return plain(entry.message.text[:_CHARACTERS_READ]).lower()
