"""What one request takes from a user's profile: the core, and what goes beside its turn."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from memsvc.llm.tokens import estimate_text
from memsvc.profile.classifiers import Classifiers, Need
from memsvc.profile.index import CODES, LIKELY, PLAUSIBLE, Columns
from memsvc.profile.overlaps import around, without_bare_replies
from memsvc.profile.ranking import Ranked, rank_core, rank_for_turn
from memsvc.profile.selection import HEADING_TOKENS, LINE_TOKENS, StatementSelection
from memsvc.recall.index.arrays import Mask, largest
from memsvc.recall.index.filters import Filters
from memsvc.recall.models import Snippet
from memsvc.recall.retrieval import Retrieved
from memsvc.recall.service import Recall
from memsvc.recall.sources import load_sources
from memsvc.store.database import Database
from memsvc.store.scope import Scope
from memsvc.store.tables.statements import REMOVED

CORE_TOKENS = 700

_KINDS = [*CODES]
# The rest of the core is for the earlier statements that these changed.
_CURRENT_SHARE = 0.9
# Of the room, what statements must leave to snippets: for advice, and for a question on the past.
_SNIPPET_SHARE, _LOOKUP_SHARE = 0.12, 0.9
# The chance from which a turn counts wholly as such a question: missing its answer costs the most.
_SURE_LOOKUP = 0.3
_MATCHES = 40
# Kept back for the changes of what the snippets will say.
_CHANGES_SHARE = 0.08
_SNIPPET_LINE_TOKENS, _SNIPPET_HEADING_TOKENS = 4, 15
# Above any match, so that these are the last to be cut.
_TOP_SCORE = 100.0


class Sent(NamedTuple):
    """What a request holds before anything is recalled."""

    message_ids: Collection[int] = ()
    core_ids: Collection[int] = ()
    core: Collection[Snippet] = ()
    """Those of them that the exact values and the summary do not quote."""
    core_tokens: int = 0
    core_as_of: int = 0
    """The user's version when the core was chosen."""
    value_message_ids: Collection[int] = ()
    """The messages that its exact values come from."""


class Room(NamedTuple):
    tokens: int
    statement_tokens: int
    """The most that go to statements for their nearness to the turn."""
    matches: int | None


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
            self.rows, self.visible, budget_tokens, self._of_messages(sent_ids)
        )
        selection.doubtful_odds = math.inf
        selection.fill(rank_core(self.rows, self.visible), int(budget_tokens * _CURRENT_SHARE))
        selection.add_changed()
        return tuple(sorted(self.rows["id"][[*selection.scores]].tolist()))

    def load_core(self, ids: Collection[int]) -> list[Snippet]:
        """Those that may still be shown, in the order said. The snapshot must be open."""
        return self.load(self.scope, dict.fromkeys(self._with_ids(ids), _TOP_SCORE))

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

    def beside_turn(
        self, recall: Recall, found: Retrieved | None, sent: Sent, room: Room
    ) -> list[Snippet]:
        """Snippets and then statements, which share the room and have no words in common."""
        core = self._with_ids(sent.core_ids)
        in_messages = self._of_messages(sent.message_ids)
        selection = StatementSelection(self.rows, self.visible, room.tokens, [*core, *in_messages])
        # The prefix stays as it is, so what has been said since it was written goes here.
        for place in (*core, *self._of_messages(sent.value_message_ids)):
            selection.add_changes(place, _TOP_SCORE)
        for place in in_messages:
            selection.add_changes(place, _TOP_SCORE, LIKELY)
        if len(self.rows) and self.rows["id"][-1] > sent.core_as_of:
            newer = rank_core(self.rows, self.visible & (self.rows["id"] > sent.core_as_of))
            selection.fill(dict.fromkeys(newer, _TOP_SCORE - 1), min(CORE_TOKENS, room.tokens // 3))
        need = Need(general=0, personal=0, lookup=1)
        if found and found.vector is not None:
            need = self.classifiers().need(found.query.text, found.vector)
        snippets = self._share_out(recall, found, need, selection, room) if found else []

        with self.database.reading_again(self.scope) as scope:
            statements = self.load(scope, selection.scores)
        removed = np.flatnonzero(self.rows["kind"] == CODES[REMOVED]).tolist()
        elsewhere = self._by_message([*core, *removed, *selection.scores])
        pieces = [
            piece for each in snippets for piece in around(each, elsewhere.get(each.message_id, ()))
        ]
        if found and found.query.role == "assistant":
            return [*pieces, *statements]
        # A question about the past may be after a reply, unless that only answered a statement.
        moved = snippets if need.lookup > _SURE_LOOKUP else [*statements, *sent.core]
        return [*without_bare_replies(pieces, moved), *statements]

    def _share_out(
        self,
        recall: Recall,
        found: Retrieved,
        need: Need,
        selection: StatementSelection,
        room: Room,
    ) -> list[Snippet]:
        """Gives the snippets, and leaves the statements in `selection`."""
        ranked: Ranked = {}
        general, _, lookup = need
        if found.query.speakers and found.query.role is None:
            # It asks about someone in the chat, whatever its wording.
            lookup = 1.0
        if found.vector is not None and len(self.rows):
            [meaning] = self.classifiers().meanings([found.query.text], found.vector[None])
            is_general = not found.needs_memory(general)
            selection.doubtful_odds = LIKELY if is_general else PLAUSIBLE
            ranked = rank_for_turn(
                self.rows, self.visible, meaning, _score_margins(found), is_general=is_general
            )

        spare = selection.spare_tokens
        share = _SNIPPET_SHARE + min(lookup / _SURE_LOOKUP, 1) * (_LOOKUP_SHARE - _SNIPPET_SHARE)
        wanted = int(self.rows["tokens"][[*ranked]].sum())
        wanted += len(ranked) * (LINE_TOKENS + HEADING_TOKENS)
        reserved = max(min(room.statement_tokens, spare * (1 - share)), spare * _CHANGES_SHARE)
        budget_tokens = spare - int(min(wanted, reserved))
        found_snippets = recall.snippets(
            found, k=room.matches, budget_tokens=budget_tokens, general=general
        )
        snippets, quoted = self._take_snippets(found_snippets, selection)
        others = {place: score for place, score in ranked.items() if place not in quoted}
        selection.fill(others, room.statement_tokens)
        return snippets

    def _take_snippets(
        self, found: Sequence[Snippet], selection: StatementSelection
    ) -> tuple[list[Snippet], set[int]]:
        """Those that fit with their changes, and the places of the rows that they quote.

        One that is nothing but statements is chosen as those, and so is later cut to nothing.
        """
        rows = self._by_message(self._of_messages({each.message_id for each in found}))
        kept, quoted, headings = set(), set(), set()
        for snippet in sorted(found, key=lambda each: -each.score):
            within = [
                place
                for start, stop, place in rows.get(snippet.message_id, ())
                if start < snippet.stop and snippet.start < stop
            ]
            statements = [place for place in within if self.rows.is_statement(place)]
            spans = self._by_message(statements).get(snippet.message_id, ())
            if statements and not any(around(snippet, spans)):
                if all(selection.add(place, snippet.score) for place in statements):
                    kept.add(snippet)
                continue
            heading = (snippet.session, snippet.created_at.date())
            tokens = estimate_text(snippet.text) + _SNIPPET_LINE_TOKENS
            tokens += _SNIPPET_HEADING_TOKENS * (heading not in headings)
            if tokens <= selection.spare_tokens or not len(self.rows):
                selection.spare_tokens -= tokens
                if all(selection.add_changes(place, snippet.score) for place in within):
                    kept.add(snippet)
                    quoted.update(within)
                    headings.add(heading)
                else:
                    selection.spare_tokens += tokens
        return [each for each in found if each in kept], quoted

    def _with_ids(self, ids: Collection[int]) -> list[int]:
        return self._visible_among("id", ids)

    def _of_messages(self, message_ids: Collection[int]) -> list[int]:
        return self._visible_among("message_id", message_ids)

    def _visible_among(self, column: str, values: Collection[int]) -> list[int]:
        if not (values and len(self.rows)):
            return []
        places: list[int] = np.flatnonzero(self.visible & self.rows.among(column, values)).tolist()
        return places

    def _by_message(self, places: list[int]) -> dict[int, list[tuple[int, int, int]]]:
        """For each message, the start, stop and place of those of its rows, in order."""
        columns = (self.rows[name][places].tolist() for name in ("message_id", "start", "stop"))
        grouped: dict[int, list[tuple[int, int, int]]] = {}
        for message_id, start, stop, place in sorted(zip(*columns, places, strict=True)):
            grouped.setdefault(message_id, []).append((start, stop, place))
        return grouped


def _score_margins(found: Retrieved) -> dict[int, float]:
    """For the messages that the search found best, by how far they beat the last of those."""
    if found.pool is None:
        return {}
    best = largest(found.scores, _MATCHES)
    best = best[found.scores[best].argsort()]
    leads = found.scores[best] - found.scores[best[0]]
    return dict(zip(found.pool.message_id[best].tolist(), leads.tolist(), strict=True))
