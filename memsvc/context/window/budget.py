"""Measures windows against the budget, and shares out the room that they leave."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC
from enum import IntEnum
from typing import NamedTuple

from memsvc.context.prompt.dates import Calendar
from memsvc.context.prompt.draft import Draft, Slot
from memsvc.context.prompt.instructions import Instructions
from memsvc.context.prompt.layout import Layout
from memsvc.context.prompt.memory_blocks import FRAME_TOKENS, write_snippets
from memsvc.context.session.resuming import ResumedSession
from memsvc.context.session.state import Window
from memsvc.context.window.calibration import correct, estimate_limit
from memsvc.context.window.opening import Opening
from memsvc.context.window.resizing import Resizer
from memsvc.profile.view import CORE_TOKENS, ProfileView

_FACTS_SHARE, _MOST_FACTS_TOKENS = 0.15, 4_000
_CORE_SHARE = 0.3
_SUMMARY_SHARE, _MOST_SUMMARY_TOKENS = 0.2, 2_000


class Keep(IntEnum):
    """What still has room set aside beside the messages. Each includes those below it."""

    NOTHING = 0
    THINKING = 1
    FACTS = 2
    SUMMARY = 3
    SNIPPETS = 4


class Plan(NamedTuple):
    window: Window
    keep: Keep = Keep.SNIPPETS


class Budget:
    """All counts here are estimates before correction, except that of `input_tokens`."""

    def __init__(
        self,
        session: ResumedSession,
        instructions: Instructions,
        profile: ProfileView | None,
        hash_key: bytes,
    ) -> None:
        self.history, self.options, self.state = session.history, session.options, session.state
        history, options, state = self.history, self.options, self.state
        limit = estimate_limit(options.budget_tokens, state.calibration)
        self.room_tokens = limit - instructions.tokens
        # What the summary and the snippets each get before more of the recent messages goes.
        self.reserve_tokens = min(self.room_tokens // 10, 1_000)
        self.resizer = Resizer(history, options, self.room_tokens)

        now = state.turn_at or options.now
        calendar = Calendar(options.zone or now.tzinfo or UTC)
        self.layout = Layout(history, options, instructions, calendar, state.turn_seq, hash_key)
        self.opening = Opening(session, profile, calendar)
        has_question = options.query or (history.task and not history.answered)
        is_dated = has_question and options.pins and not options.compacts_now
        self._date = [calendar.current_date(now)] if is_dated else []
        # The snippets that the turn under way has already, or None if it has yet to search.
        shown = session.shown_snippets
        self.snippets = None if shown is None else write_snippets(shown, math.inf, calendar)
        self._last: tuple[object, Draft] | None = None

    def keeps_opening(self, plan: Plan) -> bool:
        """Whether the blocks that go before the messages can stay as the last context had them."""
        was, now = self.state.window, plan.window
        same = (now.start, now.facts_before) == (was.start, was.facts_before)
        return same and now.compaction == was.compaction and plan.keep == Keep.SNIPPETS

    def lay_out(self, plan: Plan, opening: Sequence[Slot], snippets: Sequence[Slot]) -> Draft:
        """Most calls ask for the same draft several times, so the last one is kept."""
        asked = (plan, [*opening], [*snippets])
        if self._last is None or self._last[0] != asked:
            if plan.keep == Keep.NOTHING:
                draft = self.layout.draft(plan.window, opening, snippets)
            else:
                beside, stale = [*self._date, *snippets], self.state.stale_thinking
                draft = self.layout.draft(plan.window, opening, beside, stale)
            self._last = (asked, draft)
        return self._last[1]

    def draft(self, window: Window, keep: Keep = Keep.SNIPPETS) -> Draft:
        """A new opening is left out, so that only the chosen window has its summary written."""
        plan = Plan(window, keep)
        opening = self.opening.last if self.keeps_opening(plan) else ()
        snippets = self.snippets if keep == Keep.SNIPPETS else None
        return self.lay_out(plan, opening, snippets or ())

    def input_tokens(self, window: Window) -> int:
        tokens = self.layout.instructions.tokens + self.draft(window).tokens
        return correct(tokens, self.state.calibration)

    def sizes(self, window: Window) -> Counter[int]:
        """The tokens that each message takes as it is sent, by seq."""
        sizes: Counter[int] = Counter()
        for slot in self.draft(window).slots:
            if slot.entry:
                sizes[slot.entry.seq] += slot.message.tokens
        return sizes

    def fits(self, plan: Plan) -> bool:
        # Reported usage may have shown more room, but only for the prefix that it measured.
        if plan == Plan(self.state.window):
            return self.input_tokens(plan.window) <= self.options.budget_tokens
        spare = self.room_tokens - self.draft(*plan).tokens
        if spare >= 0 and not self.keeps_opening(plan):
            if plan.keep >= Keep.FACTS:
                spare -= self._facts_tokens(plan.window, self.room_tokens)
            if plan.keep >= Keep.SUMMARY and plan.window.summary_through:
                spare -= self.reserve_tokens
        return spare >= (self._snippet_reserve if plan.keep == Keep.SNIPPETS else 0)

    def share_out(self, plan: Plan) -> Plan:
        """Gives the facts, and then the summary, what they may have of the room that is left."""
        if self.keeps_opening(plan):
            return plan
        spare = self.room_tokens - self.draft(*plan).tokens
        facts_tokens = self._facts_limit(spare)
        spare -= self._facts_tokens(plan.window, spare)
        offered = max(spare - self._snippet_reserve, min(spare, self.reserve_tokens))
        tokens = min(int(self.room_tokens * _SUMMARY_SHARE), _MOST_SUMMARY_TOKENS, offered)
        window = replace(plan.window, facts_tokens=facts_tokens, summary_tokens=tokens)
        return Plan(window, plan.keep)

    def core_tokens(self, plan: Plan, opening: Sequence[Slot]) -> int:
        """The core takes a share of the room that the plan leaves, so it causes no rewrite."""
        spare = self.room_tokens - self.lay_out(plan, opening, self.snippets or ()).tokens
        tokens = min(int(spare * _CORE_SHARE) - FRAME_TOKENS, CORE_TOKENS)
        return tokens if plan.keep == Keep.SNIPPETS else 0

    @property
    def _snippet_reserve(self) -> int:
        return self.reserve_tokens if self.snippets is None and self.options.recalls else 0

    def _facts_limit(self, spare: int) -> int:
        return min(int(self.room_tokens * _FACTS_SHARE), _MOST_FACTS_TOKENS, spare)

    def _facts_tokens(self, window: Window, spare: int) -> int:
        blocks = self.opening.write_facts(window, self._facts_limit(spare))
        return sum(slot.message.tokens for slot in blocks)
