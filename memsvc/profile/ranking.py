"""Which statements matter most: to every session, and to one turn."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from memsvc.profile.classifiers import CORE_KINDS, Meaning
from memsvc.profile.index import CODES, MAYBE_A_CHANGE, Columns
from memsvc.profile.regression import unit
from memsvc.recall.index.arrays import Floats, Mask, Rows, largest, rows_among
from memsvc.store.tables.statements import DOUBTFUL

Ranked = dict[int, float]
"""Scores by place, the best first."""

_IS_CORE = np.array([kind in CORE_KINDS for kind in CODES])
_CORE_LASTING = 1.5
# Each further statement of a kind counts this much less in the core, so that all kinds get in.
_CROWDING = 0.15

# Scores count in standard deviations of the cosine. These were tuned on the development people of
# the profile benchmark.
_IMPORTANCE = {
    "health": 1.5, "limit": 1.5, "wish": 1.5, "home": 1.5, "work": 1.1, "people": 1.1,
    "identity": 0.8, "plan": 0.4, "habit": 0.4, "belonging": 0.4,
}  # fmt: skip
_IMPORTANCES = np.array([_IMPORTANCE.get(kind, 0) for kind in CODES], np.float32)
_LASTING, _MOST_LASTING = 0.9, 4.0
_CHANGE = 0.7
_SAME_SESSION = 0.8
_LENGTH = 1.2
_TOPIC = 4.0
_NEAR, _BEYOND_NEAR = 2.3, 0.5
_VERY_NEAR = 4.0
_MATCH = 0.5
_ON_TOPIC = 1.3
_MOST_DOUBTFUL = 12
# A user's few statements are averaged with this many that are near to nothing.
_PRIOR_ROWS = 10
_CANDIDATES = 120


def rank_core(rows: Columns, eligible: Mask) -> Ranked:
    """The statements that every session should know."""
    places = np.flatnonzero(eligible & _IS_CORE[rows["kind"]] & (rows["lasting"] > _CORE_LASTING))
    if not len(places):
        return {}
    worth = _worth(rows, places)
    worth -= _CROWDING * _count_ahead(worth, rows["kind"][places])
    return _best(rows, eligible, places, worth)


def rank_for_turn(
    rows: Columns, eligible: Mask, turn: Meaning, matches: Mapping[int, float], *, is_general: bool
) -> Ranked:
    """A doubtful sentence must be near the turn. For a general turn, a statement must be too.

    `matches` says by how much the search put some messages ahead of the others.
    """
    count = len(rows) + _PRIOR_ROWS
    # What all of a user's statements share, such as their language, says nothing about any one.
    cosines = rows["vector"] @ unit(turn.vector - rows.vector_sum / np.float32(count))
    cosines -= cosines.sum() / count
    variance = (cosines @ cosines + _PRIOR_ROWS / len(turn.vector)) / count
    on_topic = rows["topics"] @ turn.topics
    nearness = cosines / variance**0.5 + _TOPIC * on_topic
    matched = rows_among(rows["message_id"], matches)
    nearness[matched] += [_MATCH * matches[id] for id in rows["message_id"][matched].tolist()]
    is_statement = rows["kind"] < CODES[DOUBTFUL]
    if is_general:
        places = np.flatnonzero(eligible & is_statement & (nearness > _VERY_NEAR))
    else:
        doubtful = np.flatnonzero(eligible & ~is_statement & (nearness > _NEAR))
        promise = nearness[doubtful] + _LASTING * rows["lasting"][doubtful]
        places = np.r_[
            np.flatnonzero(eligible & is_statement), doubtful[largest(promise, _MOST_DOUBTFUL)]
        ]
    # The very nearest are what the turn is about, however slight they seem.
    scores = nearness[places] + _BEYOND_NEAR * (nearness[places] - _NEAR).clip(min=0)
    # An allergy matters most when the turn is about food.
    scores += _ON_TOPIC * on_topic[places] * _IMPORTANCES[rows["kind"][places]]
    scores += _worth(rows, places)
    # A long talk on one matter must not take all the room.
    best = largest(scores, 2 * _CANDIDATES)
    places, scores = places[best], scores[best]
    scores -= _SAME_SESSION * np.log1p(_count_ahead(scores, rows["session_id"][places]))
    return _best(rows, eligible, places, scores)


def _count_ahead(scores: Floats, groups: NDArray[np.int64]) -> Floats:
    """For each score, how many of its group are higher."""
    order = np.lexsort((-scores, groups))
    ahead = np.empty(len(order), np.float32)
    ahead[order] = np.arange(len(order)) - groups[order].searchsorted(groups[order])
    return ahead


def _worth(rows: Columns, places: Rows) -> Floats:
    """Whatever the turn, and for the room that each takes."""
    worth: Floats = _IMPORTANCES[rows["kind"][places]]
    worth += _LASTING * rows["lasting"][places].clip(max=_MOST_LASTING)
    worth += _CHANGE * (rows["change"][places] > MAYBE_A_CHANGE)
    worth -= _LENGTH * np.log(rows["tokens"][places] + 10)
    return worth


def _best(rows: Columns, eligible: Mask, places: Rows, scores: Floats) -> Ranked:
    """What was said again stands at its latest, since it may undo a change."""
    best = largest(scores, _CANDIDATES)
    best = best[np.argsort(-scores[best], kind="stable")]
    digests = rows["digest"][places[best]]
    repeats = rows_among(rows["digest"], digests.tolist())
    repeats = repeats[eligible[repeats]]
    repeats = repeats[np.lexsort((rows["message_id"][repeats], rows["seconds"][repeats]))]
    latest = dict(zip(rows["digest"][repeats].tolist(), repeats.tolist(), strict=True))
    ranked: Ranked = {}
    for digest, score in zip(digests.tolist(), scores[best].tolist(), strict=True):
        ranked.setdefault(latest[digest], score)
    return ranked
