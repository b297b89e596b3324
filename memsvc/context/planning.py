"""Decides whether the window is rewritten, and how.

A rewrite costs the provider's cache and the model's thinking, so it waits until it is worth that
or the budget forces it, and then does all that is due at once.
"""

from collections import Counter
from dataclasses import dataclass, replace

from memsvc.context import server_edits
from memsvc.context.calibration import correct, estimate_limit
from memsvc.context.draft import Draft
from memsvc.context.fitting import Sparing, retreats
from memsvc.context.history import Entry
from memsvc.context.layout import Layout
from memsvc.context.moves import Moves
from memsvc.context.recollection import Head, Recalled, Sources, read_head, write_facts
from memsvc.context.state import Calibration, State, Window
from memsvc.summaries.triggers import Trigger, due

_FACTS_SHARE, _MOST_FACTS_TOKENS = 0.15, 4_000
_SUMMARY_SHARE, _MOST_SUMMARY_TOKENS = 0.2, 2_000
LEAST_SHARE = 0.1
"""Of the room, what the summary and the snippets each get before recent messages are cut."""


@dataclass(frozen=True, slots=True)
class Plan:
    window: Window
    layout: Layout
    cause: str | None = None
    unchanged: tuple[Head, Draft] | None = None
    sparing: Sparing = Sparing.SNIPPETS


class Planner:
    def __init__(
        self,
        layout: Layout,
        state: State,
        calibration: Calibration,
        sources: Sources,
        held: Recalled | None,
    ) -> None:
        self._layout = layout
        self._history, self._options = layout.history, layout.options
        self._state = state
        self._calibration = calibration
        self._sources = sources
        self._held = held
        self._limit = estimate_limit(self._options.budget_tokens, calibration)
        self._room = self._limit - layout.preamble.tokens
        self._moves = Moves(self._history, self._options, self._room)
        self._head = read_head(state.window, sources)

    def plan(self) -> Plan | None:
        """None if not even the user's newest words fit."""
        window = self._state.window
        compacted = self._find_compaction(window)
        if compacted and compacted[1]:
            self._layout = replace(self._layout, in_place=compacted[0].seq)
        draft = self._draft(window)
        over = self._history.unread_seq > 0 or self._input(draft) > self._options.budget_tokens
        thinking = self._history.in_loop and draft.thinking_tokens > 0
        if over and thinking and (spared := self._cut_unread(window)):
            return Plan(spared, self._layout, "cut")

        patient = thinking and not over
        cause = None
        if self._history.unread_seq:
            window = self._skip_unread(window)
        if compacted and not (patient and compacted[1]):
            self._layout = replace(self._layout, in_place=0)
            window, cause = self._adopt(window, compacted[0]), "compaction"
        if window is not self._state.window:
            draft = self._draft(window)
        if cleared := self._clear(window, draft, over=over, patient=patient):
            (window, draft), cause = cleared, cause or "clearing"
        if over:
            giants = [each for each in self._moves.held(window) if each.tokens > self._room * 0.8]
            window = self._moves.cut(window, giants, self._room // 2)
            draft = self._draft(window)
        if not patient and (moved := self._move(window, draft, over=over)):
            window, cause = moved, moved.trigger
        if window == self._state.window and not over:
            return Plan(window, self._layout, unchanged=(self._head, draft))
        return self._fit(window, _sizes(draft), cause)

    def _draft(self, window: Window, sparing: Sparing = Sparing.SNIPPETS) -> Draft:
        head = self._head if self._same_head(window, sparing) else Head()
        recalled = self._held if self._held and sparing >= Sparing.SNIPPETS else Recalled()
        stale = self._state.stale_thinking
        return self._layout.draft(window, head, recalled, stale if sparing else None)

    def _same_head(self, window: Window, sparing: Sparing) -> bool:
        was = self._state.window
        same = (window.start, window.facts_before) == (was.start, was.facts_before)
        return same and sparing >= Sparing.SNIPPETS

    def _input(self, draft: Draft) -> int:
        return correct(self._layout.preamble.tokens + draft.tokens, self._calibration)

    def _cut_unread(self, window: Window) -> Window | None:
        """Cutting only what follows the last reply leaves all thinking valid."""
        unread: list[Entry] = []
        for entry in self._history.entries:
            unread = [] if entry.role == "assistant" else [*unread, entry]
        if self._history.unread_seq or sum(entry.tokens for entry in unread) < self._room // 2:
            return None
        for share in (2, 4):
            cut = self._moves.cut(window, unread, self._room // share)
            if self._same_head(cut, Sparing.SNIPPETS) and self._draft(cut).tokens <= self._room:
                return cut
        return None

    def _skip_unread(self, window: Window) -> Window:
        history = self._history
        first = next(entry for entry in history.entries if entry.seq > history.unread_seq)
        left = (window.left[0] + history.unread[0], window.left[1] + history.unread[1])
        return replace(self._moves.advance(window, first.seq), left=left, trigger="budget")

    def _find_compaction(self, window: Window) -> tuple[Entry, bool] | None:
        """The newest block that is not in use yet, and whether it could stay in its place."""
        for entry in reversed(self._history.entries):
            if entry.seq < window.start or entry.seq <= window.compaction:
                break
            if entry.role == "assistant" and (
                block := server_edits.compaction_of(entry, self._history, self._options)
            ):
                return entry, bool(block.text) and not block.signed
        return None

    def _adopt(self, window: Window, entry: Entry) -> Window:
        history = self._history
        block = server_edits.compaction_of(entry, history, self._options)
        assert block
        first = server_edits.first_uncompacted(entry, block)
        start = next(each.seq for each in history.entries if each.seq >= first)
        window = self._moves.advance(window, start, spare_excluded=False)
        done = history.answered and history.last is not None and history.last.seq < start
        carried = () if done else window.carried
        return replace(window, compaction=entry.seq, summary_through=0, carried=carried)

    def _clear(
        self, window: Window, draft: Draft, *, over: bool, patient: bool
    ) -> tuple[Window, Draft] | None:
        clearing = self._options.clearing
        trigger, least = clearing.trigger, 0
        if over:
            triggered = True
        elif clearing.mode != "client":
            triggered = False
        elif trigger is None:
            triggered = not patient and self._input(draft) > self._options.budget_tokens // 2
            least = self._room // 4
        elif trigger.type == "tool_uses":
            triggered = len(self._moves.uncleared_calls(window)) > trigger.value
        else:
            triggered = self._input(draft) > trigger.value
        if not triggered or (cleared := self._moves.clear(window)) is window:
            return None
        if clearing.clear_at_least and not over:
            least = clearing.clear_at_least.value
        after = self._draft(cleared)
        saved = after.edits.saved("cleared") - draft.edits.saved("cleared")
        return (cleared, after) if saved > 0 and saved >= least else None

    def _move(self, window: Window, draft: Draft, *, over: bool) -> Window | None:
        options, moves = self._options, self._moves
        over = over and (draft.tokens > self._room or self._history.unread_seq > 0)
        if not options.summarises:
            if not over:
                return None
            task_tokens = self._history.task.tokens if self._history.task else 0
            spare = task_tokens * self._history.in_loop + 32
            tokens = self._room - spare if options.strategy == "full" else self._room // 2
            start = moves.start_within(window, _sizes(draft), tokens)
            return replace(moves.advance(window, start), trigger="budget")

        sizes = _sizes(draft)
        trigger = self._trigger(window, draft, sizes) or ("budget" if over else None)
        if trigger is None:
            return None
        start = moves.start_keeping_recent(window, sizes)
        moved = moves.advance(window, start)
        freed = sum(size for seq, size in sizes.items() if not moved.holds(seq))
        # Below this, writing the rest to the cache again costs more than the move saves.
        worthwhile = freed >= draft.tokens - freed or trigger != "budget" or over
        if moved is window or not freed or not worthwhile:
            return None
        if options.clearing.mode == "client" and options.clearing.trigger is None:
            moved = moves.clear(moved)
        return replace(moved, trigger=trigger)

    def _trigger(self, window: Window, draft: Draft, sizes: Counter[int]) -> Trigger | None:
        history, options = self._history, self._options
        if history.requested_seq > self._state.requested_seq and not history.in_loop:
            return "manual"
        if options.server_edits:
            return None
        turns = [_resized(entry, sizes[entry.seq]) for entry in self._moves.raw(window)]
        snippet_tokens = self._held.tokens if self._held else 0
        trigger = due(
            turns,
            input_tokens=self._input(draft) - snippet_tokens,
            budget_tokens=options.budget_tokens,
            now=options.now,
            policy=options.summaries,
        )
        return None if history.in_loop and trigger in ("topic", "pause") else trigger

    def _fit(self, start: Window, sizes: Counter[int], cause: str | None) -> Plan | None:
        for window, sparing in retreats(self._moves, start, sizes):
            spare = self._room - self._draft(window, sparing).tokens
            same = self._same_head(window, sparing)
            facts_tokens = 0 if same or spare < 0 else self._facts_need(window, self._room)
            needs = {
                Sparing.FACTS: facts_tokens,
                Sparing.SUMMARY: self._least(not same and window.summary_through > 0),
                Sparing.SNIPPETS: self._least(self._held is None and self._options.recalls),
            }
            if sum(tokens for level, tokens in needs.items() if level <= sparing) > spare:
                continue
            if window.start != start.start and cause in (None, "clearing", "compaction"):
                window, cause = replace(window, trigger="budget"), "budget"
            if not same:
                window = self._share_out(window, spare, needs[Sparing.SNIPPETS])
            return Plan(window, self._layout, cause or window.trigger or "cut", sparing=sparing)
        return None

    def _least(self, wanted: bool) -> int:
        return min(int(self._room * LEAST_SHARE), _MOST_SUMMARY_TOKENS // 2) if wanted else 0

    def _facts_limit(self, spare: int) -> int:
        return min(int(self._room * _FACTS_SHARE), _MOST_FACTS_TOKENS, spare)

    def _facts_need(self, window: Window, spare: int) -> int:
        ranked = self._sources.facts(window.facts_before) if window.facts_before else ()
        message = write_facts(ranked, self._facts_limit(spare))[1]
        return message.tokens if message else 0

    def _share_out(self, window: Window, spare: int, snippet_tokens: int) -> Window:
        """Gives the facts, then the summary, what they may have of the tokens that are left."""
        facts_tokens = self._facts_limit(spare)
        spare -= self._facts_need(window, spare)
        offered = max(spare - snippet_tokens, min(spare, self._least(True)))
        summary_tokens = min(int(self._room * _SUMMARY_SHARE), _MOST_SUMMARY_TOKENS, offered)
        return replace(window, facts_tokens=facts_tokens, summary_tokens=summary_tokens)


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
