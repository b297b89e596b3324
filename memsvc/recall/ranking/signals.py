"""Scores chunks: a weighted sum of signals, each a pure function of the pool.

scripts/fit_ranking.py fits the weights, and docs/recall.md says what each signal is for.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from memsvc.recall.chunks import Trait
from memsvc.recall.index.arrays import Floats, Mask, Rows
from memsvc.recall.query.reading import Query
from memsvc.text.dates import Period

Signals = dict[str, NDArray[Any]]
Scores = NDArray[np.float64]

FITTED_WEIGHTS = {
    "meaning": 3.79,
    "meaning_of_question": 4.26,
    "meaning_of_reply": 0.98,
    "meaning_nearby": 5.02,
    "meaning_of_session": 6.65,
    "echo": -1.46,
    "keywords": 2.55,
    "keywords_of_session": 0.80,
    "related_words": 5.17,
    "speaker": 2.98,
    "date": 3.63,
    "tells_when": 1.11,
    "about_the_speaker": 0.40,
    "specific": 0.54,
    "asks": -0.42,
    "length": 0.32,
    "long_reply": -1.69,
    "early_in_session": 0.17,
    "like_the_best": 1.67,
}
# Set by hand, as the labelled questions are all sentences and quote no identifiers. Whoever types
# bare keywords or an order number wants the chunks that hold them, above all others.
WEIGHTS = FITTED_WEIGHTS | {
    "every_keyword": 6.0,
    "identifier": 20.0,
    "despite_date": 1.0,
    "reranker": 0.5,
}

REACH = 3
"""How many chunks to each side count as nearby."""
_ECHO_REACH = 2
# From about this many chunks on, a session has too many subjects to say much of one chunk.
_LONG_SESSION = 80

# What a chunk inherits from the chunk so many places on. A reply leans on what came before it.
_NEARBY = {-3: 0.55, -2: 0.75, -1: 0.8, 1: 0.65, 2: 0.6, 3: 0.45}
_SATURATION = 3
# Without a share of its own, the only chunk with the words could rank below its neighbours.
_OWN_SHARE = 0.25
_BM25_K1 = 0.5
_BM25_B = 0.4
# Beyond this, more words say no more about whether a chunk holds a fact.
_ENOUGH_TERMS = 25
_DAY_SECONDS = 86_400
# People tell of a day for some days after it, and speak of it little beforehand.
_DAYS_AFTER = 4
_DAYS_BEFORE = 1
_PLACES_FOR_THE_DATE = 7
_PLACES_DESPITE_THE_DATE = 3


@dataclass(frozen=True, slots=True)
class Pool:
    """The chunks worth scoring for one query, session by session in the order spoken."""

    COLUMNS: ClassVar = ("message_id", "session_id", "start", "stop", "seconds", "traits", "length")

    query: Query
    message_id: NDArray[np.int64]
    start: NDArray[np.int32]
    stop: NDArray[np.int32]
    session_id: NDArray[np.int64]
    position: Rows
    seconds: NDArray[np.float64]
    traits: NDArray[np.uint8]
    length: NDArray[np.int16]
    mean_length: float
    eligible: Mask
    """The chunks that may be results. The others only inform their neighbours."""
    has_vector: Mask
    similarity: Floats
    directions: Floats
    """Each chunk's centred vector."""
    term_counts: Floats
    """By term of the query and chunk."""
    term_shares: Floats
    """The rarer a term, the greater its share. They add up to 1 at most."""
    has_every_term: Mask
    identifier_terms: Mask
    piece_similarity: Floats
    """By piece of the query and chunk: how close the chunk's closest piece comes."""
    by_speaker: Mask
    """Said by the one whom the query names, or means by "I" or "you"."""
    timeliness: Floats
    """How near it is to the time that the query asks about."""

    def __len__(self) -> int:
        return len(self.message_id)

    def has(self, trait: Trait) -> Mask:
        present: Mask = self.traits & trait.value > 0
        return present


def find_signals(pool: Pool, weights: Mapping[str, float] = WEIGHTS) -> Signals:
    talk = _Conversation(pool)
    damping = _BM25_K1 * (1 - _BM25_B + _BM25_B * pool.length / np.float32(pool.mean_length))
    matches = pool.term_counts * (1 + _BM25_K1) / (pool.term_counts + damping)
    keywords = pool.term_shares @ matches
    # Until a chunk has its vector, its keywords stand in, so that it competes on equal terms.
    similarity = np.where(pool.has_vector, pool.similarity, 0.6 * keywords)
    # Past a point, a closer chunk only repeats the question.
    meaning = np.sign(similarity) * np.log1p(abs(similarity) * _SATURATION) / _SATURATION
    related = np.where(pool.has_vector, pool.piece_similarity, np.maximum(keywords, 0.3))
    nearby = talk.nearby(np.vstack([meaning, matches, related]))
    around = pool.term_shares @ nearby[1 : 1 + len(matches)]
    # Of a wordy question, the best passage has few of the terms, and that is no fault of its own.
    best = max(around.max(), 1e-6)
    identifiers = pool.term_counts[pool.identifier_terms] > 0
    # Amid long replies a neighbour is just another paragraph, and nearly every user's turn asks.
    long_reply = pool.has(Trait.OF_LONG_REPLY)
    chatty = 1 - np.count_nonzero(long_reply) / len(pool)
    focused = 1 / (1 + (2 * float(pool.position.mean()) / _LONG_SESSION) ** 2)
    signals: Signals = {
        "meaning": meaning,
        "meaning_of_question": chatty * talk.shifted(meaning * pool.has(Trait.ASKS), -1),
        "meaning_of_reply": chatty * talk.shifted(meaning, 1),
        "meaning_nearby": chatty * nearby[0],
        "meaning_of_session": focused * talk.best_of_session(meaning),
        "echo": chatty * talk.echo(pool.directions),
        "keywords": (_OWN_SHARE * keywords + (1 - _OWN_SHARE) * around) / best,
        "keywords_of_session": focused / best * pool.term_shares @ talk.best_of_session(matches),
        "related_words": nearby[1 + len(matches) :].sum(axis=0) / max(len(related), 1),
        "speaker": pool.by_speaker,
        "date": pool.timeliness,
        "tells_when": pool.has(Trait.TELLS_WHEN) * (1.0 if pool.query.asks_when else 0.3),
        "about_the_speaker": 1.0 * pool.has(Trait.OF_SPEAKER) - pool.has(Trait.OF_LISTENER),
        "specific": pool.has(Trait.SPECIFIC),
        "asks": chatty * pool.has(Trait.ASKS),
        "length": np.log((1 + np.minimum(pool.length, _ENOUGH_TERMS)) / (1 + _ENOUGH_TERMS)),
        "long_reply": long_reply * (pool.query.role != "assistant"),
        "early_in_session": -chatty * np.log1p(np.minimum(pool.position, 30)),
        "every_keyword": pool.has_every_term & pool.query.bare,
        "identifier": identifiers.sum(axis=0) / max(len(identifiers), 1),
    }
    signals["like_the_best"] = _like_the_best(pool, weigh(signals, weights))
    if pool.query.times.past and pool.query.to_embed:
        signals["despite_date"] = _hedge_date(pool, signals, weights)
    return signals


def weigh(signals: Signals, weights: Mapping[str, float] = WEIGHTS) -> NDArray[np.float64]:
    """The sum of the signals that are given."""
    factors = np.array([weights[name] for name in signals])
    scores: NDArray[np.float64] = factors @ np.array(list(signals.values()), np.float64)
    return scores


def best_first(pool: Pool, scores: Scores) -> Rows:
    """The places in the pool of the eligible chunks. Of equals, the later leads."""
    order = np.lexsort((pool.seconds, scores))[::-1]
    return order[pool.eligible[order]]


def best_of_each_message(pool: Pool, scores: NDArray[Any], count: int) -> list[int]:
    """The places in the pool of the best chunks, best first. Of equals, the later leads."""
    order = best_first(pool, scores)
    best: dict[int, int] = {}
    for place, message_id in zip(order.tolist(), pool.message_id[order].tolist(), strict=True):
        if len(best) == count:
            break
        best.setdefault(message_id, place)
    return list(best.values())


def closeness_in_time(seconds: NDArray[np.float64], periods: Sequence[Period]) -> Floats:
    """1 within a period. Never negative, so a misread date only lifts some strangers."""
    closeness = np.zeros(len(seconds), np.float32)
    for period in periods:
        early = (period.start.timestamp() - seconds) / (_DAYS_BEFORE * _DAY_SECONDS)
        late = (seconds - period.stop.timestamp()) / (_DAYS_AFTER * _DAY_SECONDS)
        outside = np.maximum(early, late)
        closeness = np.maximum(closeness, np.where(outside > 0, 0.6 * np.exp(-abs(outside)), 1))
    return closeness


def _like_the_best(pool: Pool, scores: NDArray[Any]) -> Floats:
    """Pseudo-relevance feedback: the other parts of an answer resemble its best matches."""
    shares = np.exp(scores - scores.max()).astype(np.float32)
    shares /= shares.sum()
    likeness: Floats = pool.directions @ (shares @ pool.directions) - shares * pool.has_vector
    return likeness


def _hedge_date(pool: Pool, signals: Signals, weights: Mapping[str, float]) -> NDArray[Any]:
    """People misremember dates. So the best matches from any time are lifted into the top ten."""
    scores = weigh(signals, weights)
    undated = scores - weights["date"] * signals["date"]
    leaders = best_of_each_message(pool, scores, _PLACES_FOR_THE_DATE)
    others = best_of_each_message(pool, undated, _PLACES_DESPITE_THE_DATE)
    # Just below the leaders, and in their own order.
    floors = scores[leaders[-1]] - 1e-3 * np.arange(1, len(others) + 1)
    lift = np.zeros(len(pool))
    lift[others] = np.maximum(floors - scores[others], 0)
    return lift


class _Conversation:
    """Moves values between neighbours, along the last axis."""

    def __init__(self, pool: Pool) -> None:
        opens = np.ones(len(pool), bool)
        opens[1:] = pool.session_id[1:] != pool.session_id[:-1]
        self._session_starts = np.flatnonzero(opens)
        self._session = np.cumsum(opens) - 1
        # Consecutive only for chunks that follow each other in one session.
        place = self._session * 2**32 + pool.position
        self._adjacent = {gap: place[gap:] - place[:-gap] == gap for gap in range(1, REACH + 1)}
        self._inherited = {
            offset: self._adjacent[abs(offset)] * np.float32(share)
            for offset, share in _NEARBY.items()
        }

    def shifted(self, values: NDArray[Any], offset: int) -> NDArray[Any]:
        """Each chunk gets the value of the chunk `offset` places on, or 0 if there is none."""
        takers, givers = _aligned(offset)
        moved = np.zeros_like(values)
        moved[..., takers] = values[..., givers] * self._adjacent[abs(offset)]
        return moved

    def nearby(self, values: NDArray[Any]) -> NDArray[Any]:
        """The best of a chunk's own value and what it inherits from those around it."""
        best = values.copy()
        for offset, inherited in self._inherited.items():
            takers, givers = _aligned(offset)
            np.maximum(best[..., takers], values[..., givers] * inherited, out=best[..., takers])
        return best

    def echo(self, directions: Floats) -> Floats:
        """A chunk's largest cosine with the chunks that were said just before it, or 0."""
        most = np.zeros(len(directions), np.float32)
        for gap in range(1, _ECHO_REACH + 1):
            cosines = np.vecdot(directions[gap:], directions[:-gap])
            np.maximum(most[gap:], cosines * self._adjacent[gap], out=most[gap:])
        return most

    def best_of_session(self, values: NDArray[Any]) -> NDArray[Any]:
        return np.maximum.reduceat(values, self._session_starts, axis=-1)[..., self._session]


def _aligned(offset: int) -> tuple[slice, slice]:
    """The chunks that have one `offset` places on in the pool, and those others."""
    early, late = slice(None, -abs(offset)), slice(abs(offset), None)
    return (early, late) if offset > 0 else (late, early)
