"""Measures windows against the budget, and shares out the room that they leave."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import takewhile

from memsvc.context.calibration import correct
from memsvc.context.draft import Draft
from memsvc.context.layout import Layout
from memsvc.context.moves import Moves
from memsvc.context.recollection import Head, Recalled, Sources, write_facts
from memsvc.context.retreats import Sparing, retreats
from memsvc.context.state import Calibration, State, Window

_FACTS_SHARE, _MOST_FACTS_TOKENS = 0.15, 4_000
_SUMMARY_SHARE, _MOST_SUMMARY_TOKENS = 0.2, 2_000


def least_tokens(room_tokens: int) -> int:
    """What the summary and the snippets each get before more of the recent messages goes."""
    return min(room_tokens // 10, 1_000)


@dataclass(frozen=True, slots=True)
class Fitter:
    layout: Layout
    moves: Moves
    sources: Sources
    state: State
    calibration: Calibration
    head: Head
    """Of the state's window."""
    held: Recalled | None
    """The snippets of the turn under way."""

    def draft(self, window: Window, sparing: Sparing = Sparing.SNIPPETS) -> Draft:
        """Without a head, if it would take a new one: a summary is made only when it is sure."""
        head = self.head if self._keeps_head(window, sparing) else Head()
        recalled = self.held if self.held and sparing >= Sparing.SNIPPETS else Recalled()
        stale = self.state.stale_thinking if sparing >= Sparing.THINKING else None
        return self.layout.draft(window, head, recalled, stale)

    def input_tokens(self, draft: Draft) -> int:
        return correct(self.layout.preamble.tokens + draft.tokens, self.calibration)

    def cut_unread(self, window: Window) -> Window | None:
        """Cutting only what follows the last reply leaves all thinking valid."""
        room, entries = self.moves.room_tokens, self.layout.history.entries
        unread = list(takewhile(lambda entry: entry.role != "assistant", reversed(entries)))
        if sum(entry.tokens for entry in unread) >= room // 2:
            for share in (2, 4):
                cut = self.moves.cut(window, unread, room // share)
                if self._keeps_head(cut, Sparing.SNIPPETS) and self.draft(cut).tokens <= room:
                    return cut
        return None

    def fit(self, first: Window, sizes: Mapping[int, int]) -> tuple[Window, Sparing] | None:
        """The first retreat from `first` that fits. None if not even the last does."""
        room = self.moves.room_tokens
        least = least_tokens(room)
        will_recall = self.held is None and self.layout.options.recalls
        for window, sparing in retreats(self.moves, first, sizes):
            if (spare := room - self.draft(window, sparing).tokens) < 0:
                continue
            new_head = not self._keeps_head(window, sparing)
            needs = {
                Sparing.FACTS: self._facts_tokens(window, room) if new_head else 0,
                Sparing.SUMMARY: least if new_head and window.summary_through else 0,
                Sparing.SNIPPETS: least if will_recall else 0,
            }
            if sum(tokens for level, tokens in needs.items() if level <= sparing) <= spare:
                if new_head:
                    window = self._share_out(window, spare, needs[Sparing.SNIPPETS])
                return window, sparing
        return None

    def _keeps_head(self, window: Window, sparing: Sparing) -> bool:
        was = self.state.window
        same = (window.start, window.facts_before) == (was.start, was.facts_before)
        return same and window.compaction == was.compaction and sparing >= Sparing.SNIPPETS

    def _facts_limit(self, spare: int) -> int:
        return min(int(self.moves.room_tokens * _FACTS_SHARE), _MOST_FACTS_TOKENS, spare)

    def _facts_tokens(self, window: Window, spare: int) -> int:
        ranked = self.sources.facts(window.facts_before) if window.facts_before else ()
        message = write_facts(ranked, self._facts_limit(spare))[1]
        return message.tokens if message else 0

    def _share_out(self, window: Window, spare: int, snippet_tokens: int) -> Window:
        """Gives the facts, and then the summary, what they may have of the tokens that are left."""
        room, facts_tokens = self.moves.room_tokens, self._facts_limit(spare)
        spare -= self._facts_tokens(window, spare)
        offered = max(spare - snippet_tokens, min(spare, least_tokens(room)))
        summary_tokens = min(int(room * _SUMMARY_SHARE), _MOST_SUMMARY_TOKENS, offered)
        return replace(window, facts_tokens=facts_tokens, summary_tokens=summary_tokens)
