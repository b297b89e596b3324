"""Fills a budget with the best chunks, each with the neighbour that makes it intelligible.

A match is a chunk that is shown for its own score. A chunk is known by its place in the pool.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime

import numpy as np

from memsvc.llm.quoting import quote
from memsvc.llm.tokens import estimate_text
from memsvc.recall.models import Snippet
from memsvc.recall.query.patterns import ASKS_FOR, FIRST_PERSON, SECOND_PERSON
from memsvc.recall.query.turns import is_pleasantry
from memsvc.recall.ranking.pool import Pool, Scores
from memsvc.recall.sources import Source
from memsvc.text.normalising import fold
from memsvc.text.sentences import split_sentences

# A context writes the date above each day of a session.
_HEADING_TOKENS = 12
# With less room than this left, it is not worth reading more chunks to find one that fits.
_LEAST_TOKENS, _LEAST_SHARE = 10, 0.02
# Until a chunk's text is loaded, its tokens are guessed from the index, in a way that suits any
# script. Each line also has its speaker, and a share of a heading.
_TOKENS_PER_CHARACTER, _TOKENS_PER_TERM, _TOKENS_PER_LINE = 0.3, 0.6, 16

# Scores are log-odds: a chunk this far below the best is almost never the one wanted.
_MARGIN = 8.0
# The very best score may be an earlier asking of the same question, so the margin starts no higher.
_GOOD_SCORE = 16.0
# More chunks are loaded than fit, since some are trimmed and some turn out to be repeats.
_EXTRA_SHARE, _EXTRA_CHUNKS = 1.4, 6

_MATCHES_WITH_NEIGHBOURS = 3
_MATCHES_KEPT_WHOLE = 5
_SHORT_BYTES = 50
_BARE_ANSWER_BYTES = 24
# How much of a neighbour is shown.
_QUESTION_BYTES, _ANSWER_BYTES = 100, 240

_ENDS_ASKING = re.compile(r"[?？]\W*\Z")
_OPENING_REMARK = re.compile(
    rf"\?$|^(?:thank|that|wow|yeah|sounds)|^[ -~]{{,30}}!$|{SECOND_PERSON.pattern}"
)
_INFORMATIVE = re.compile(rf"\d|{FIRST_PERSON.pattern}|{ASKS_FOR.pattern}")


def pick_snippets(
    pool: Pool,
    scores: Scores,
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
    places, crowded = _shortlist(pool, scores, k, budget_tokens)
    most = None
    if not needed:
        # Its very subject may still have come up before: "Who is Anthony?".
        has_every_term = pool.has_every_term()
        places, k, most = [place for place in places if has_every_term[place]], 1, 2
    if not places:
        return []
    picker = _Picker(pool, _load_chunks(pool, scores, places, load), shown, budget_tokens)
    return picker.pick(places, k, trim=crowded)[:most]


def _shortlist(
    pool: Pool, scores: Scores, k: int | None, budget_tokens: int
) -> tuple[list[int], bool]:
    """The chunks to try, in order, and whether the room will run out before they do."""
    order = pool.best_first(scores)
    plausible = np.count_nonzero(scores[order] >= min(scores[order[0]], _GOOD_SCORE) - _MARGIN)
    order = order[: max(plausible, _MATCHES_WITH_NEIGHBOURS)]
    tokens = _TOKENS_PER_CHARACTER * (pool.stop - pool.start) + _TOKENS_PER_TERM * pool.length
    tokens += _TOKENS_PER_LINE
    if crowded := bool(tokens[order[:k]].sum() > budget_tokens):
        # All but the best then go by their odds for each token.
        rest = order[_MATCHES_KEPT_WHOLE:]
        rest[:] = rest[(np.log(tokens[rest]) - scores[rest]).argsort(kind="stable")]
    fitting = int(tokens[order].cumsum().searchsorted(_EXTRA_SHARE * budget_tokens))
    return order[: min(fitting, 2 * (k or fitting)) + _EXTRA_CHUNKS].tolist(), crowded


def _load_chunks(
    pool: Pool,
    scores: Scores,
    places: Sequence[int],
    load: Callable[[list[int]], Mapping[int, Source]],
) -> dict[int, Snippet]:
    """Those chunks and the neighbours that they may need, as far as SQL still serves them."""
    matches = np.array(places)
    accompanied = (pool.stop - pool.start)[matches] <= _SHORT_BYTES
    accompanied[: _MATCHES_WITH_NEIGHBOURS + _EXTRA_CHUNKS] = True
    wanted = np.zeros(len(pool) + 1, bool)
    wanted[matches] = wanted[matches[accompanied] - 1] = wanted[matches[accompanied] + 1] = True
    [found] = (wanted[:-1] & pool.eligible).nonzero()
    columns = [each[found].tolist() for each in (pool.message_id, pool.start, pool.stop, scores)]
    sources = load(columns[0])
    return {
        place: sources[message_id].snippet(start, stop, score)
        for place, message_id, start, stop, score in zip(found.tolist(), *columns, strict=True)
        if message_id in sources
    }


class _Picker:
    def __init__(
        self, pool: Pool, chunks: dict[int, Snippet], shown: Iterable[str], budget_tokens: int
    ) -> None:
        self._pool = pool
        self._chunks = chunks
        self._shown = {_comparable(text) for text in shown}
        self._spare_tokens = budget_tokens
        self._least_tokens = max(_LEAST_TOKENS, _LEAST_SHARE * budget_tokens)
        self._picked: dict[int, Snippet] = {}
        self._picked_texts: set[str] = set()
        self._headings: set[tuple[str, date]] = set()

    def pick(self, places: Sequence[int], k: int | None, *, trim: bool) -> list[Snippet]:
        count = 0
        for place, match in self._without_repeats(places):
            if count == k or self._spare_tokens < self._least_tokens:
                break
            if self._says_nothing(place, match):
                continue
            asked_before = _comparable(match.text) in self._shown
            neighbours = {}
            if count < _MATCHES_WITH_NEIGHBOURS or _is_short(match):
                neighbours = dict(self._neighbours(place, match, asks=asked_before))
            if asked_before:
                # Only its answer is news.
                answer = neighbours.pop(place + 1, None)
                if answer and _comparable(answer.text) not in self._shown:
                    count += self._add(place + 1, answer)
                continue
            if trim and count >= _MATCHES_KEPT_WHOLE:
                match = _without_small_talk(match, self._pool.query.subject)
            if self._add(place, match):
                count += 1
                for beside, neighbour in neighbours.items():
                    self._add(beside, neighbour._replace(score=match.score))
        return sorted(self._picked.values(), key=_when)

    def _without_repeats(self, places: Sequence[int]) -> Iterable[tuple[int, Snippet]]:
        """A text that was said again is shown at its latest, since it may undo a correction."""
        matches: dict[object, tuple[int, Snippet]] = {}
        for place in places:
            if match := self._chunks.get(place):
                key = self._repeat_key(place, match)
                _, first = matches.setdefault(key, (place, match))
                is_later = first is not match and _when(match) > _when(first)
                if is_later and not self._pool.query.times.past:
                    matches[key] = place, match._replace(score=first.score)
        return matches.values()

    def _repeat_key(self, place: int, match: Snippet) -> object:
        """Equal for repeats. The same question may get a new answer, and "yes" a new question."""
        text = _comparable(match.text)
        if text in self._shown:
            return place
        before = len(text.encode()) <= _BARE_ANSWER_BYTES and self._lead_in(place)
        return (text, _comparable(before.text)) if before else text

    def _says_nothing(self, place: int, match: Snippet) -> bool:
        """Small talk that answers no question, or a mere question about something else."""
        pool, text = self._pool, match.text
        if _is_short(match) and is_pleasantry([text]):
            before = self._lead_in(place)
            return not (before and _asks(before.text))
        return (
            _asks(text)
            and len(split_sentences(text)) == 1
            and pool.timeliness[place] < 1
            and not pool.term_counts[:, place].any()
        )

    def _neighbours(
        self, place: int, match: Snippet, *, asks: bool
    ) -> Iterator[tuple[int, Snippet]]:
        """The question that `match` answers, and the answer to the one that it asks."""
        if before := self._lead_in(place):
            question_stop = max(before.text.rfind("?"), before.text.rfind("？")) + 1
            if question_stop or _is_short(match):
                yield place - 1, _last_sentences(before, question_stop or len(before.text))
        if (asks or _asks(match.text)) and (after := self._beside(place, place + 1)):
            yield place + 1, _first_sentences(after)

    def _lead_in(self, place: int) -> Snippet | None:
        """The end of the message before, unless that is small talk."""
        before = self._beside(place, place - 1)
        return None if before is None or is_pleasantry([before.text]) else before

    def _beside(self, place: int, other: int) -> Snippet | None:
        """The chunk at `other`, if it is of the message just before or after that of `place`."""
        chunk, neighbour = self._chunks[place], self._chunks.get(other)
        positions = self._pool.position
        if neighbour is None or positions[other] - positions[place] != other - place:
            return None
        is_another_message = neighbour.session == chunk.session and neighbour.seq != chunk.seq
        return neighbour if is_another_message else None

    def _add(self, place: int, snippet: Snippet) -> bool:
        """Adds the snippet if it is new and fits, in place of a shorter one from the same chunk."""
        held = self._picked.get(place)
        if held and len(held.text) >= len(snippet.text):
            return True
        text = _comparable(snippet.text)
        is_repeat = text in self._shown or text in self._picked_texts
        # A question or a bare answer means something new each time, with its neighbour.
        if is_repeat and len(text.encode()) > _BARE_ANSWER_BYTES and not _asks(text):
            return False
        heading = snippet.session, snippet.created_at.date()
        tokens = _line_tokens(snippet) - (_line_tokens(held) if held else 0)
        tokens += _HEADING_TOKENS * (heading not in self._headings)
        if tokens > self._spare_tokens:
            return False
        self._spare_tokens -= tokens
        self._picked_texts.add(text)
        self._headings.add(heading)
        self._picked[place] = snippet._replace(score=held.score) if held else snippet
        return True


def _without_small_talk(snippet: Snippet, subject: str) -> Snippet:
    """Without the exclamations and remarks on the listener that open it, or a question back.

    The end is cut more warily, since a few last words can take back the rest: "It fell through."
    """
    spans = split_sentences(snippet.text)
    for end, pattern in ((0, _OPENING_REMARK), (-1, _ENDS_ASKING)):
        while len(spans) > 1 and pattern.search(folded := fold(snippet.text[slice(*spans[end])])):
            if _INFORMATIVE.search(folded) or any(word[:4] in folded for word in subject.split()):
                break
            del spans[end]
    return snippet.narrowed(spans[0][0], spans[-1][1])


def _first_sentences(answer: Snippet) -> Snippet:
    """As many as fit, but at least one."""
    stops = [stop for _, stop in split_sentences(answer.text)]
    fitting = [stop for stop in stops if len(answer.text[:stop].encode()) <= _ANSWER_BYTES]
    return answer.narrowed(0, max(fitting, default=stops[0]))


def _last_sentences(question: Snippet, stop: int) -> Snippet:
    """As many of those before `stop` as fit, but at least one."""
    starts = [start for start, _ in split_sentences(question.text, 0, stop)]
    fitting = [at for at in starts if len(question.text[at:stop].encode()) <= _QUESTION_BYTES]
    return question.narrowed(min(fitting, default=starts[-1]), stop)


def _line_tokens(snippet: Snippet) -> int:
    return estimate_text(f"{snippet.speaker}: {quote(snippet.text)}")


def _when(snippet: Snippet) -> tuple[datetime, int, int]:
    return snippet.created_at, snippet.message_id, snippet.start


def _asks(text: str) -> bool:
    return bool(_ENDS_ASKING.search(text[-20:]))


def _is_short(snippet: Snippet) -> bool:
    return len(snippet.text.encode()) <= _SHORT_BYTES


def _comparable(text: str) -> str:
    return " ".join(text.casefold().split())
