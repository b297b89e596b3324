"""Fills a budget with the best chunks, each with the neighbour that makes it intelligible."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memsvc.llm.quoting import quote
from memsvc.llm.tokens import estimate_text
from memsvc.recall.chunking import first_sentences, last_question, last_sentences
from memsvc.recall.index.arrays import Rows
from memsvc.recall.models import Snippet
from memsvc.recall.query.patterns import ASKS_FOR, FIRST_PERSON, SECOND_PERSON
from memsvc.recall.query.turns import is_pleasantry
from memsvc.recall.ranking.signals import Pool
from memsvc.recall.sources import Source
from memsvc.text.normalising import fold
from memsvc.text.sentences import Span, split_sentences

# A context writes the date above each day of a session.
_HEADING_TOKENS = 12
_LEAST_TOKENS = 10
# What a line costs beyond its text: the speaker, and a share of the heading.
_LINE_CHARACTERS = 30

# Scores are log-odds: this far below the best, a chunk is next to never the one wanted.
_MARGIN = 8.0
# The best may be only an earlier asking of the same question, so it counts as a good match at most.
_GOOD_SCORE = 16.0
# They stand in for repeats, and for chunks that do not fit.
_SPARES = 10
# So many of the best matches get their neighbour in any case. The rest do if they are short.
_LEADING_MATCHES = 3
_SHORT_BYTES = 50
# Beyond these, matches are trimmed if they would not all fit.
_WHOLE_MATCHES = 5
_BARE_ANSWER_BYTES = 24
_LEAD_IN_BYTES = 100
_ANSWER_BYTES = 240
_BYTES_PER_TOKEN = 3
_MAX_CHARACTERS_PER_TOKEN = 6
_ENDS_ASKING = re.compile(r"[?？]\W*\Z")
_PREAMBLE = re.compile(
    rf"\?$|^(?:thank|that|wow|yeah|sounds)|^[ -~]{{,30}}!$|{SECOND_PERSON.pattern}"
)
_TELLS = re.compile(rf"\d|{FIRST_PERSON.pattern}|{ASKS_FOR.pattern}")


def pick_snippets(
    pool: Pool,
    scores: NDArray[Any],
    load: Callable[[list[int]], Mapping[int, Source]],
    shown: Iterable[str],
    k: int | None,
    budget_tokens: int,
    *,
    needed: bool,
) -> list[Snippet]:
    """At most `k` matches and their neighbours, in time order and within the budget.

    `load` reads messages by their ids. `shown` are texts that the context has already. `needed` is
    false for a turn that seems to need no memory.
    """
    places, most = shortlist(pool, scores, k, budget_tokens), None
    if not needed:
        # The very subject may have come up before: "Who is Anthony?".
        places, k, most = [at for at in places if pool.has_every_term[at]], 1, 2
    sources = load(with_neighbours(pool, places)) if places else {}
    return Selection(pool, sources, budget_tokens, shown).fill(places, scores, k)[:most]


def shortlist(pool: Pool, scores: NDArray[Any], k: int | None, budget_tokens: int) -> list[int]:
    """The places in the pool of the chunks that might be shown, best first."""
    order = np.lexsort((-pool.seconds, -scores))
    order = order[pool.eligible[order]]
    plausible = scores[order] >= scores[order[:1]].clip(max=_GOOD_SCORE) - _MARGIN
    order = order[: max(np.count_nonzero(plausible), _LEADING_MATCHES)]
    characters = np.cumsum((pool.stop - pool.start)[order])
    fitting = int(characters.searchsorted(budget_tokens * _MAX_CHARACTERS_PER_TOKEN))
    if k is None or k > fitting:
        order = _by_worth(pool, scores, order)
    places: list[int] = order[: _SPARES + (fitting if k is None else min(fitting, 2 * k))].tolist()
    return places


def _by_worth(pool: Pool, scores: NDArray[Any], order: Rows) -> Rows:
    """Where room runs out before `k` does, all but the best go by their odds for each token."""
    best, rest = order[:_WHOLE_MATCHES], order[_WHOLE_MATCHES:]
    worth = scores[rest] - np.log((pool.stop - pool.start)[rest] + _LINE_CHARACTERS)
    return np.concatenate([best, rest[np.argsort(-worth, kind="stable")]])


def with_neighbours(pool: Pool, places: Sequence[int]) -> list[int]:
    """The ids of the messages that `Selection` may need for those chunks."""
    matches = np.array(places, np.intp)
    accompanied = (pool.stop - pool.start)[matches] <= _SHORT_BYTES
    accompanied[: _LEADING_MATCHES + _SPARES] = True
    near = np.concatenate([matches, matches[accompanied] - 1, matches[accompanied] + 1])
    ids: list[int] = pool.message_id.take(near, mode="clip").tolist()
    return ids


class Selection:
    def __init__(
        self,
        pool: Pool,
        sources: Mapping[int, Source],
        budget_tokens: int,
        shown: Iterable[str],
    ) -> None:
        """`shown` are texts that the context has already."""
        self._pool = pool
        self._sources = sources
        self._spare = budget_tokens
        self._shown = {_gist(text) for text in shown}
        self._chosen: dict[int, Snippet] = {}
        self._headings: set[tuple[str, date]] = set()
        self._told: set[str] = set()
        self._matched: set[int] = set()

    def fill(self, places: Sequence[int], scores: NDArray[Any], k: int | None) -> list[Snippet]:
        """At most `k` matches and their neighbours, in time order."""
        matches = self._without_repeats(places, scores)
        size = sum(len(match.text.encode()) for _, match in matches[:k])
        crowded = size > _BYTES_PER_TOKEN * self._spare
        for place, match in matches:
            if len(self._matched) == k or self._spare < _LEAST_TOKENS:
                break
            neighbours = dict(self._neighbours(place, match))
            if crowded and len(self._matched) >= _WHOLE_MATCHES:
                match = match.narrowed(*_without_small_talk(match.text, self._pool.query.subject))
            self._offer(place, match, neighbours)
        return sorted(self._chosen.values(), key=_when)

    def _without_repeats(
        self, places: Sequence[int], scores: NDArray[Any]
    ) -> list[tuple[int, Snippet]]:
        """A text that was said again is shown at its latest, since it may undo a correction."""
        matches: dict[object, tuple[int, Snippet]] = {}
        for place in places:
            match = self._whole(place, float(scores[place]))
            if match and not self._is_idle(place, match):
                meaning = self._meaning(place, match)
                _, held = matches.setdefault(meaning, (place, match))
                if _when(match) > _when(held) and not self._pool.query.times.past:
                    matches[meaning] = place, match._replace(score=held.score)
        return list(matches.values())

    def _is_idle(self, place: int, match: Snippet) -> bool:
        """Small talk that answers no question, or a mere question about something else."""
        pool, text = self._pool, match.text
        if _is_short(match) and is_pleasantry([text]):
            before = self._beside(place, -1, match)
            return not before or not _asks(before.text) or is_pleasantry([before.text])
        unrelated = not pool.term_counts[:, place].any() and pool.timeliness[place] < 1
        return unrelated and _asks(text) and len(split_sentences(text)) == 1

    def _meaning(self, place: int, match: Snippet) -> object:
        """Equal for repeats. The same question may get a new answer, and "yes" a new question."""
        gist = _gist(match.text)
        if gist in self._shown:
            return place
        before = len(gist.encode()) <= _BARE_ANSWER_BYTES and self._beside(place, -1, match)
        return (gist, _gist(before.text)) if before and not is_pleasantry([before.text]) else gist

    def _offer(self, place: int, match: Snippet, neighbours: Mapping[int, Snippet]) -> None:
        if _gist(match.text) in self._shown:
            # The same was asked before: only its answer is news.
            answer = neighbours.get(place + 1)
            if answer and _gist(answer.text) not in self._shown:
                self._offer(place + 1, answer, {})
        elif self._take(place, match):
            self._matched.add(place)
            for beside, neighbour in neighbours.items():
                self._take(beside, neighbour)

    def _neighbours(self, place: int, match: Snippet) -> Iterator[tuple[int, Snippet]]:
        """The question that `match` answers, and the answer to the one that it asks."""
        leading = len(self._matched) < _LEADING_MATCHES
        if not (leading or _is_short(match)):
            return
        before = self._beside(place, -1, match)
        if before and not is_pleasantry([before.text]):
            question = last_question(before.text, _LEAD_IN_BYTES)
            if question or _is_short(match):
                span = question or last_sentences(before.text, _LEAD_IN_BYTES)
                yield place - 1, before.narrowed(*span)
        asks = _asks(match.text) or _gist(match.text) in self._shown
        if asks and (after := self._beside(place, 1, match)):
            yield place + 1, after.narrowed(*first_sentences(after.text, _ANSWER_BYTES))

    def _beside(self, place: int, offset: int, match: Snippet) -> Snippet | None:
        pool, other = self._pool, place + offset
        if (
            0 <= other < len(pool)
            and pool.eligible[other]
            and pool.session_id[other] == pool.session_id[place]
            and pool.position[other] == pool.position[place] + offset
            and pool.message_id[other] != match.message_id
        ):
            return self._whole(other, match.score)
        return None

    def _whole(self, place: int, score: float) -> Snippet | None:
        source = self._sources.get(int(self._pool.message_id[place]))
        if source is None:
            return None
        start, stop = int(self._pool.start[place]), int(self._pool.stop[place])
        return source.snippet(start, stop, score)

    def _take(self, place: int, snippet: Snippet) -> bool:
        """Adds the snippet if it is new and fits, in place of a shorter one from the same chunk."""
        held = self._chosen.get(place)
        if held and len(held.text) >= len(snippet.text):
            return True
        gist = _gist(snippet.text)
        # A question or a bare answer means something new each time, with its neighbour.
        stands_alone = len(gist.encode()) > _BARE_ANSWER_BYTES and not _asks(gist)
        if stands_alone and (gist in self._shown or gist in self._told):
            return False
        extra = self._cost(snippet) - (self._cost(held) if held else 0)
        if extra > self._spare:
            return False
        self._spare -= extra
        self._told.add(gist)
        self._headings.add(_heading(snippet))
        self._chosen[place] = snippet._replace(score=held.score) if held else snippet
        return True

    def _cost(self, snippet: Snippet) -> int:
        heading = 0 if _heading(snippet) in self._headings else _HEADING_TOKENS
        return heading + estimate_text(f"{snippet.speaker}: {quote(snippet.text)}")


def _without_small_talk(text: str, subject: str) -> Span:
    """Without the exclamations and remarks on the listener that open it, or a question back.

    The end is cut more warily, since a few last words can take back the rest: "It fell through."
    """
    spans = [(span, fold(text[slice(*span)])) for span in split_sentences(text)]
    stems = [word[:4] for word in subject.split()]

    def is_aside(sentence: str, pattern: re.Pattern[str]) -> bool:
        tells = _TELLS.search(sentence) or any(stem in sentence for stem in stems)
        return not tells and bool(pattern.search(sentence))

    while len(spans) > 1 and is_aside(spans[0][1], _PREAMBLE):
        del spans[0]
    while len(spans) > 1 and is_aside(spans[-1][1], _ENDS_ASKING):
        del spans[-1]
    return spans[0][0][0], spans[-1][0][1]


def _when(snippet: Snippet) -> tuple[datetime, int, int]:
    return snippet.created_at, snippet.message_id, snippet.start


def _heading(snippet: Snippet) -> tuple[str, date]:
    return snippet.session, snippet.created_at.date()


def _asks(text: str) -> bool:
    return bool(_ENDS_ASKING.search(text[-20:]))


def _is_short(snippet: Snippet) -> bool:
    return len(snippet.text.encode()) <= _SHORT_BYTES


def _gist(text: str) -> str:
    return " ".join(text.casefold().split())
