"""Scores the chunks of a pool: a weighted sum of signals.

scripts/fit_ranking.py fits the weights, and docs/recall.md says what each signal is for.
"""

from collections.abc import Mapping
from typing import Any

import numkong
import numpy as np
from numpy.typing import NDArray

from memsvc.recall.chunks import Trait
from memsvc.recall.index.arrays import Floats, largest, run_starts
from memsvc.recall.index.vectors import Codes, cosines
from memsvc.recall.ranking.pool import REACH, Pool, Scores

Signals = dict[str, NDArray[Any]]

FITTED_WEIGHTS = {
    "meaning": 3.83,
    "meaning_of_question": 4.20,
    "meaning_nearby": 4.73,
    "meaning_of_session": 6.17,
    "echo": -1.67,
    "keywords": 2.51,
    "keywords_of_session": 0.90,
    "related_words": 5.00,
    "speaker": 3.09,
    "date": 3.55,
    "tells_when": 1.19,
    "about_the_speaker": 0.39,
    "specific": 0.63,
    "asks": -0.35,
    "length": 0.30,
    "long_reply": -1.58,
    "always_or_never": 2.32,
    "like_the_best": 1.68,
}
# Set by hand, as the labelled questions are all sentences and quote no identifiers. Whoever types
# bare keywords or an order number wants the chunks that hold them, above all others.
WEIGHTS = FITTED_WEIGHTS | {
    "every_keyword": 6.0,
    "identifier": 20.0,
    "despite_date": 1.0,
    "reranker": 0.5,
}

_OFFSETS = np.arange(-REACH, REACH + 1)[:, None]
# What a chunk inherits from the chunks at those offsets. A reply depends most on what came before.
_INHERITED = np.array([0.55, 0.75, 0.8, 1, 0.65, 0.6, 0.45], np.float32)[:, None]
# By trait and stored value of `traits`: 1 if the value has it.
_HAS_TRAIT = (np.array([*Trait])[:, None] & np.arange(256) > 0).astype(np.float32)
# By number of terms. Beyond 25, more words say no more about whether a chunk holds a fact.
_LENGTH = np.log(np.arange(1, 27) / 26)

_BM25_K1, _BM25_B = 0.5, 0.4
# Without a share of its own, the only chunk with the words could rank below its neighbours.
_OWN_SHARE = 0.25
# The higher it is, the less a very close chunk gains. Such a chunk often only repeats the question.
_SATURATION = 3
# From about this many chunks on, a session has too many subjects to say much of one chunk.
_LONG_SESSION = 80
_FEEDBACK_CHUNKS = 8
_PLACES_FOR_THE_DATE, _PLACES_DESPITE_THE_DATE = 7, 3


def score(pool: Pool, weights: Mapping[str, float] = WEIGHTS) -> tuple[Scores, Signals]:
    """Each chunk's score, and the signals that it is the weighted sum of."""
    signals = _find_signals(pool)
    scores = np.array([weights[name] for name in signals]) @ np.array([*signals.values()], float)
    signals["like_the_best"] = _like_the_best(pool, scores)
    scores += weights["like_the_best"] * signals["like_the_best"]
    if pool.query.times.past and not pool.query.only_time:
        signals["despite_date"] = _despite_date(pool, scores, weights["date"])
        scores += weights["despite_date"] * signals["despite_date"]
    return scores, signals


def _find_signals(pool: Pool) -> Signals:
    query, neighbours = pool.query, _Neighbours(pool)
    has = dict(zip(Trait, _HAS_TRAIT.take(pool.traits, axis=1), strict=True))
    damping = _BM25_K1 * (1 - _BM25_B + np.float32(_BM25_B / pool.mean_length) * pool.length)
    matches = pool.term_counts * (1 + _BM25_K1) / (pool.term_counts + damping)
    keywords = pool.term_shares @ matches
    similarity, related = pool.similarity, pool.piece_similarity
    if not pool.has_vector.all():
        # Until a chunk has its vector, its keywords stand in, so that it competes on equal terms.
        similarity = np.where(pool.has_vector, similarity, 0.6 * keywords)
        related = np.where(pool.has_vector, related, np.maximum(keywords, 0.3))
    meaning = np.copysign(np.log1p(abs(similarity) * _SATURATION) / _SATURATION, similarity)

    own = np.concatenate([meaning[None], matches, related])
    terms = slice(1, 1 + len(matches))
    nearby, of_session = neighbours.best_nearby(own), neighbours.best_of_session(own[: terms.stop])
    keywords_nearby = pool.term_shares @ nearby[terms]
    # Even the best passage has few of a wordy question's terms, so keywords are scaled to it.
    best = max(float(keywords_nearby.max()), 1e-6)
    # Amid long replies a neighbour is just another paragraph, and nearly every user's turn asks.
    long_replies = float(has[Trait.OF_LONG_REPLY].sum()) / len(pool)
    chatty = 1 - long_replies
    # It falls from 1 as sessions get long. The mean position is half of a session's length.
    focused = 1 / (1 + (2 * int(pool.position.sum()) / len(pool) / _LONG_SESSION) ** 2)
    signals: Signals = {
        "meaning": meaning,
        "meaning_of_question": chatty * neighbours.previous(meaning * has[Trait.ASKS]),
        "meaning_nearby": chatty * nearby[0],
        "meaning_of_session": focused * of_session[0],
        "echo": chatty * neighbours.echo(pool.codes) * pool.has_vector,
        "keywords": (_OWN_SHARE * keywords + (1 - _OWN_SHARE) * keywords_nearby) / best,
        "keywords_of_session": focused / best * pool.term_shares @ of_session[terms],
        "related_words": nearby[terms.stop :].sum(axis=0) / max(len(related), 1),
        "speaker": pool.by_speaker,
        "date": pool.timeliness,
        "tells_when": has[Trait.TELLS_WHEN] * (1.0 if query.asks_when else 0.3),
        "about_the_speaker": has[Trait.OF_SPEAKER] - has[Trait.OF_LISTENER],
        "specific": has[Trait.SPECIFIC],
        "asks": chatty * has[Trait.ASKS],
        "length": _LENGTH.take(pool.length, mode="clip"),
        "long_reply": has[Trait.OF_LONG_REPLY] * (query.role != "assistant"),
        "always_or_never": long_replies * has[Trait.ALWAYS_OR_NEVER],
    }
    if query.bare:
        signals["every_keyword"] = pool.has_every_term()
    if pool.identifiers:
        signals["identifier"] = (pool.term_counts[pool.identifiers] > 0).mean(axis=0)
    return signals


def _like_the_best(pool: Pool, scores: Scores) -> Scores:
    """Pseudo-relevance feedback: the other parts of an answer resemble its best matches."""
    best = largest(scores, _FEEDBACK_CHUNKS)
    shares = np.exp(scores[best] - scores.max())
    likeness = cosines(pool.codes, pool.codes[best])
    likeness[best, np.arange(len(best))] = 0
    weighted: Scores = likeness @ (shares / shares.sum()) * pool.has_vector
    return weighted


def _despite_date(pool: Pool, scores: Scores, date_weight: float) -> Scores:
    """People misremember dates. So the best matches from any time are lifted into the top ten."""
    leaders = pool.best_of_each_message(scores, _PLACES_FOR_THE_DATE)
    undated = scores - date_weight * pool.timeliness
    others = pool.best_of_each_message(undated, _PLACES_DESPITE_THE_DATE)
    # Just below the leaders, and in their own order.
    floors = scores[leaders[-1]] - 1e-3 * np.arange(1, len(others) + 1)
    lift = np.zeros(len(pool))
    lift[others] = np.maximum(floors - scores[others], 0)
    return lift


class _Neighbours:
    """Gives each chunk values from the chunks around it. A value's last axis is the chunk."""

    def __init__(self, pool: Pool) -> None:
        opens_session = run_starts(pool.session_id)
        [self._session_starts] = opens_session.nonzero()
        self._session = opens_session.cumsum() - 1
        # By offset and chunk: the place of the neighbour, and whether it really is one.
        self._places = np.arange(len(pool)) + _OFFSETS
        order = pool.session_id * 2**32 + pool.position
        self._adjacent = order.take(self._places, mode="clip") - order == _OFFSETS

    def previous(self, values: Floats) -> Floats:
        """The value of the chunk before, or 0 if there is none."""
        before: Floats = values.take(self._places[REACH - 1], mode="clip")
        before *= self._adjacent[REACH - 1]
        return before

    def echo(self, codes: Codes) -> Floats:
        """A chunk's larger cosine with the two chunks before it, or 0."""
        most = np.zeros(len(codes), np.float32)
        for row in (REACH - 1, REACH - 2):
            earlier = codes.take(self._places[row], axis=0, mode="clip")
            distances = np.asarray(numkong.angular(codes, earlier))
            np.fmax(most, (1 - distances) * self._adjacent[row], out=most)
        return most

    def best_nearby(self, values: Floats) -> Floats:
        """The best of a chunk's own value and what it inherits from those around it."""
        inherited = values.take(self._places, axis=1, mode="clip")
        inherited *= self._adjacent * _INHERITED
        best: Floats = inherited.max(axis=1)
        return best

    def best_of_session(self, values: Floats) -> Floats:
        by_session = np.maximum.reduceat(values, self._session_starts, axis=1)
        best: Floats = by_session.take(self._session, axis=1)
        return best
