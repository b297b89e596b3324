"""Fills a budget with statements. None is chosen without what may have changed it."""

import math
from collections.abc import Iterable, Iterator

from memsvc.profile.index import LIKELY, MARKED, PLAUSIBLE, POSSIBLE, Columns
from memsvc.profile.ranking import Ranked
from memsvc.recall.index.arrays import Mask

# A context writes each statement on a line, under a heading for its day.
LINE_TOKENS, HEADING_TOKENS = 2, 10
_DAY_SECONDS = 86_400
_GUESSES, _MOST_CHANGED = 2, 3
# A change whose odds are this far below the likeliest one's is about something else.
_MARGIN = 3.0
_MOST_MISSES = 8


class StatementSelection:
    def __init__(self, rows: Columns, visible: Mask, budget_tokens: int, shown: Iterable[int]):
        """`shown` are the places of rows that the request has anyway."""
        self.spare_tokens = budget_tokens
        self.scores: dict[int, float] = {}
        """By place. A change scores above what it changes, so that it is the last to be cut."""
        self._rows = rows
        self._visible = visible
        self._shown = set(shown)
        self._days: set[float] = set()
        self.doubtful_odds: float = LIKELY
        """What a link needs if it leads to a sentence that may be no statement."""

    def fill(self, ranked: Ranked, most_tokens: int) -> None:
        """Adds the best that fit, and spends at most that much."""
        kept = max(self.spare_tokens - most_tokens, 0)
        self.spare_tokens -= kept
        misses = 0
        for place, score in ranked.items():
            misses += not self.add(place, score)
            if misses == _MOST_MISSES:
                break
        self.spare_tokens += kept

    def add(self, place: int, score: float) -> bool:
        """False if it does not fit with its changes."""
        return place in self._shown or self._take(self._chain(place, POSSIBLE), score)

    def add_changed(self, least_odds: float) -> None:
        """Adds the statements that the chosen ones changed, or those could be shown after them."""
        links = (self._rows.changed.get(later, ())[:_MOST_CHANGED] for later in self.scores)
        for odds, place in sorted((link for each in links for link in each), reverse=True):
            if odds <= least_odds:
                break
            if place < len(self._rows) and self._visible[place] and self._rows.is_statement(place):
                self.add(place, 0)

    def add_changes(self, place: int, score: float, least_odds: float = POSSIBLE) -> bool:
        """For a row that is shown in some other way. False if they do not fit."""
        chain = self._chain(place, least_odds)
        del chain[place]
        return self._take(chain, score)

    def _take(self, chain: dict[int, int], score: float) -> bool:
        """All of the rows or none."""
        new = chain.keys() - self._shown - self.scores.keys()
        days = {self._rows["seconds"].item(each) // _DAY_SECONDS for each in new} - self._days
        tokens = sum(self._rows["tokens"].item(each) + LINE_TOKENS for each in new)
        tokens += HEADING_TOKENS * len(days)
        if new and tokens > self.spare_tokens:
            return False
        self.spare_tokens -= tokens
        self._days |= days
        for each in chain.keys() - self._shown:
            self.scores[each] = max(self.scores.get(each, -math.inf), score + chain[each] / 1_000)
        return True

    def _chain(self, place: int, least_odds: float) -> dict[int, int]:
        """The row, its changes and theirs, each with the number of links that lead to it."""
        chain, waiting = {place: 0}, [place]
        for earlier in waiting:
            # One guess must not lead to the next, or a statement would bring dozens along.
            least = least_odds if earlier == place else max(least_odds, PLAUSIBLE)
            for later in self._changes(earlier, least):
                if later not in chain:
                    chain[later] = chain[earlier] + 1
                    waiting.append(later)
        return chain

    def _changes(self, place: int, least_odds: float) -> Iterator[int]:
        links = [
            link
            for link in self._rows.changes.get(place, ())
            if link.odds > least_odds and link.place < len(self._rows) and self._visible[link.place]
            if link.odds > self.doubtful_odds or self._rows.is_statement(link.place)
        ]
        # The summary model may be wrong, so its marks displace no other link.
        yield from (later for odds, later in links if odds == MARKED)
        links = [link for link in links if link.odds != MARKED]
        for rank, (odds, later) in enumerate(links):
            if odds > LIKELY or (rank < _GUESSES and odds > links[0].odds - _MARGIN):
                yield later
