"""A user's profile as one request sees it, and the core that opens its session."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from memsvc.profile.classifiers import Classifiers
from memsvc.profile.index import CODES, PLAUSIBLE, POSSIBLE, Columns
from memsvc.profile.overlaps import RowSpan
from memsvc.profile.ranking import rank_core
from memsvc.profile.selection import StatementSelection
from memsvc.recall.index.arrays import Mask, rows_among
from memsvc.recall.index.filters import Filters
from memsvc.recall.models import Snippet
from memsvc.recall.sources import load_sources
from memsvc.store.database import Database
from memsvc.store.scope import Scope

CORE_TOKENS = 700

_KINDS = [*CODES]
# The rest of the core goes first to the earlier statements that these changed.
_CURRENT_SHARE = 0.7
TOP_SCORE = 100.0
"""Above any match, so that these are the last to be cut."""


@dataclass(frozen=True, slots=True)
class ProfileView:
    """A profile as a snapshot showed it to one session. It outlives the snapshot's connection."""

    database: Database
    classifiers: Callable[[], Classifiers]
    scope: Scope
    filters: Filters
    rows: Columns
    visible: Mask

    def choose_core(self, budget_tokens: int, sent_ids: Collection[int]) -> tuple[int, ...]:
        """The ids of statements. `sent_ids` are those of the messages in the request."""
        selection = StatementSelection(
            self.rows, self.visible, budget_tokens, self.places("message_id", sent_ids)
        )
        selection.doubtful_odds = math.inf
        ranked = rank_core(self.rows, self.visible)
        selection.fill(ranked, int(budget_tokens * _CURRENT_SHARE))
        selection.add_changed(PLAUSIBLE)
        selection.fill(ranked, budget_tokens)
        # A weak link gets only the room that nothing else wants.
        selection.add_changed(POSSIBLE)
        return tuple(sorted(self.rows["id"][[*selection.scores]].tolist()))

    def load_core(self, ids: Collection[int]) -> list[Snippet]:
        """Those that may still be shown, in the order said. The snapshot must be open."""
        return self.load(self.scope, dict.fromkeys(self.places("id", ids), TOP_SCORE))

    def load(self, scope: Scope, scores: Mapping[int, float]) -> list[Snippet]:
        """The words of the rows at those places, in the order said."""
        places = [*scores]
        names = ("id", "message_id", "start", "stop", "kind")
        ids, message_ids, starts, stops, kinds = (self.rows[n][places].tolist() for n in names)
        sources = {
            source.id: source
            for source in (load_sources(scope, message_ids) if places else ())
            if self.filters.confirm(source.metadata)
        }
        loaded = [
            source.snippet(start, stop, score)._replace(statement_id=id, kind=_KINDS[kind])
            for id, message_id, start, stop, kind, score in zip(
                ids, message_ids, starts, stops, kinds, scores.values(), strict=True
            )
            if (source := sources.get(message_id))
        ]
        return sorted(loaded, key=lambda each: (each.created_at, each.message_id, each.start))

    def places(self, column: str, values: Collection[int]) -> list[int]:
        """Of the visible rows that have one of those values."""
        found = rows_among(self.rows[column], values)
        places: list[int] = found[self.visible[found]].tolist()
        return places

    def spans(self, places: list[int]) -> dict[int, list[RowSpan]]:
        """Where those rows lie in each message, in order."""
        columns = (self.rows[name][places].tolist() for name in ("message_id", "start", "stop"))
        grouped: dict[int, list[RowSpan]] = {}
        for message_id, start, stop, place in sorted(zip(*columns, places, strict=True)):
            grouped.setdefault(message_id, []).append(RowSpan(start, stop, place))
        return grouped
