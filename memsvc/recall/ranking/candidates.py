"""Picks the few hundred chunks that a query scores in full, however long the history.

A rough score picks the seeds. They and their neighbours are the pool.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memsvc.embeddings.chroma.mirror import Nearest
from memsvc.embeddings.models import Encoder
from memsvc.recall.chunks import Trait
from memsvc.recall.index.arrays import Floats, Mask, Rows, distinct, largest
from memsvc.recall.index.loading import role_code
from memsvc.recall.index.postings import Holders, count_in
from memsvc.recall.index.user_index import UserIndex
from memsvc.recall.index.vectors import cosines
from memsvc.recall.query.reading import Query
from memsvc.recall.ranking.pool import REACH, Pool
from memsvc.text.terms import hash_term, hash_terms

_MIN_SEEDS = 32
_MAX_TERMS = 48
_MAX_PIECES = 16
# Beyond this, the commonest terms are left out of the rough score. They still count in the pool.
_MAX_POSTINGS = 30_000

# How many of the best by keywords, and again by date, join those that Chroma proposes.
_MORE_CANDIDATES = 1_024
# Behind a narrower filter, too few of Chroma's candidates would be left.
_MIN_SHARE_FOR_CHROMA = 0.4

# The rough score sees no neighbours, so each weight here stands for a whole family of signals.
_MEANING, _KEYWORDS, _SPEAKER, _DATE, _IDENTIFIER, _LONG_REPLY = 10.0, 6.0, 1.5, 4.0, 20.0, -1.0

_DAY_SECONDS = 86_400
# People tell of a day for some days after it, and speak of it little beforehand.
_DAYS_AFTER, _DAYS_BEFORE = 4, 1
# So many times as far from the date, closeness is as good as zero.
_FADED = 8


class _Term(NamedTuple):
    """A term of the query that the history has."""

    rarity: float
    is_identifier: bool
    holders: Holders


class Candidates:
    """One query on one index, whose lock the caller holds."""

    def __init__(
        self,
        index: UserIndex,
        encoder: Encoder,
        query: Query,
        visible: Mask,
        eligible: Mask,
        planned: NDArray[np.int64],
        session_id: int | None,
    ) -> None:
        """`planned` has the ids of the chunks that name the days ahead that the query asks for.

        `session_id` is the session that asks.
        """
        self._index, self._encoder, self._query = index, encoder, query
        self._visible, self._eligible = visible, eligible
        self._terms = _find_terms(index, query)
        total = sum(term.rarity for term in self._terms)
        self._shares = [term.rarity / total for term in self._terms]
        self._keywords = self._rough_keywords()
        self._timeliness = self._find_timeliness(planned, session_id)
        self._by_speaker = self._find_speaker()

    def pool(self, centred: Floats | None, nearest: Nearest | None, messages: int) -> Pool | None:
        """A pool with at least that many eligible messages, if as many match at all.

        Without Chroma's `nearest`, all vectors are compared.
        """
        index, query = self._index, self._query
        if not self._eligible.any():
            return None
        has_vector = index.vectors.rows["has_vector"] & (centred is not None)
        proposed = self._propose(nearest, messages) if nearest else None
        scores = self._rough_scores(has_vector)
        if proposed is not None:
            scores[~proposed] = -np.inf
        if centred is not None:
            compared = slice(None) if proposed is None else proposed.nonzero()[0]
            scores[compared] += _MEANING * index.vectors.similarity(centred, compared)
        if not (seeds := self._best_of_messages(scores, max(_MIN_SEEDS, messages))):
            return None

        rows, positions = index.around(np.array(seeds), REACH)
        visible = self._visible[rows]
        rows, positions = rows[visible], positions[visible]
        eligible, timeliness = self._eligible[rows], self._timeliness[rows]
        has_vector, similarity = has_vector[rows], np.zeros(len(rows), np.float32)
        if centred is not None:
            similarity = index.vectors.similarity(centred, rows)
        if query.only_time:
            # With no subject, the time is all there is to go by.
            eligible &= timeliness >= 0.7 * min(timeliness[eligible].max(), 1)
        return Pool(
            query=query,
            **{name: index[name][rows] for name in Pool.COLUMNS},
            position=positions,
            mean_length=max(len(index.postings) / len(index), 1),
            eligible=eligible,
            has_vector=has_vector,
            similarity=similarity,
            codes=index.vectors.centred_codes(rows, has_vector),
            term_counts=count_in([term.holders for term in self._terms], rows),
            term_shares=np.array(self._shares, np.float32),
            identifiers=[at for at, term in enumerate(self._terms) if term.is_identifier],
            piece_similarity=self._piece_similarity(rows, has_vector),
            by_speaker=self._by_speaker[rows],
            timeliness=timeliness,
        )

    def _rough_keywords(self) -> Floats:
        scores = np.zeros(len(self._eligible), np.float32)
        spare = _MAX_POSTINGS
        for term, share in zip(self._terms, self._shares, strict=True):
            for run in reversed(term.holders):
                newest = run[max(len(run) - spare, 0) :]
                scores[newest] += _KEYWORDS * share + _IDENTIFIER * term.is_identifier
                spare -= len(newest)
        return scores

    def _find_timeliness(self, planned: NDArray[np.int64], session_id: int | None) -> Floats:
        """1 within the time asked about. Never negative, so a misread date hides nothing."""
        index, times = self._index, self._query.times
        timeliness = np.zeros(len(self._eligible), np.float32)
        for period in times.past:
            days_early = (period.start.timestamp() - index["seconds"]) / _DAY_SECONDS
            days_late = (index["seconds"] - period.stop.timestamp()) / _DAY_SECONDS
            outside = np.maximum(days_early / _DAYS_BEFORE, days_late / _DAYS_AFTER)
            [near] = (outside < _FADED).nonzero()
            closeness = np.where(outside[near] > 0, 0.6 * np.exp(-abs(outside[near])), 1)
            timeliness[near] = np.maximum(timeliness[near], closeness)
        if times.last_session:
            # "Last time" is certain, while a date may be misread or misremembered.
            timeliness[_last_session(index, self._eligible, session_id)] = 2
        elif len(planned):
            timeliness[index.rows_of(planned)] = 1
        return timeliness

    def _find_speaker(self) -> Mask:
        index, query = self._index, self._query
        mask: Mask = index["role"] == (role_code(query.role) if query.role else 0)
        for name in query.speakers:
            mask |= index["speaker"] == hash_term(name)
        return mask

    def _propose(self, nearest: Nearest, messages: int) -> Mask | None:
        """The rows to compare, given Chroma's nearest. None if too few of those are eligible."""
        index, eligible = self._index, self._eligible
        if np.count_nonzero(eligible) < _MIN_SHARE_FOR_CHROMA * len(index):
            return None
        near = index.rows_of(nearest.ids)
        usable = len(set(index["message_id"][near[eligible[near]]].tolist()))
        if usable < min(messages, len(nearest.ids) // 4):
            return None
        proposed: Mask = index.vectors.rows["stamp"] > nearest.through_version
        proposed[near] = True
        for scores in (self._keywords, self._timeliness):
            [matching] = ((scores > 0.1) & eligible).nonzero()
            proposed[matching[largest(scores[matching], _MORE_CANDIDATES)]] = True
        return proposed if proposed.any() else None

    def _rough_scores(self, has_vector: Mask) -> Floats:
        """All but the meaning. Minus infinity if a row is not eligible, or matches in no way."""
        keywords, timeliness, matching = self._keywords, self._timeliness, self._eligible
        of_long_reply = self._index["traits"] & Trait.OF_LONG_REPLY.value > 0
        scores: Floats = keywords + _DATE * timeliness + np.float32(_SPEAKER) * self._by_speaker
        scores += np.float32(_LONG_REPLY) * of_long_reply
        if not has_vector.all():
            # Until a chunk has its vector, its keywords count twice.
            scores += keywords * ~has_vector
            matching = matching & (has_vector | (keywords > 0) | (timeliness > 0.1))
        scores[~matching] = -np.inf
        return scores

    def _best_of_messages(self, scores: Floats, count: int) -> list[int]:
        """The best row of each of `count` messages."""
        looked_at = 2 * count
        while True:
            least = scores[largest(scores, looked_at)].min()
            # Of chunks that score the same, the later are kept.
            [best] = (scores >= max(least, np.finfo(np.float32).min)).nonzero()
            best = best[scores[best].argsort(kind="stable")[: -looked_at - 1 : -1]]
            message_ids = self._index["message_id"][best].tolist()
            seeds: dict[int, int] = {}
            for row, message_id in zip(best.tolist(), message_ids, strict=True):
                seeds.setdefault(message_id, row)
            # The chunks of one long message may have taken every place.
            if len(seeds) >= count or len(best) < looked_at:
                return [*seeds.values()][:count]
            looked_at *= 4

    def _piece_similarity(self, rows: Rows, has_vector: Mask) -> Floats:
        """Matches "bought" to "buy" and "puppy" to "dog", through the encoder's own vocabulary."""
        nothing = np.zeros((0, len(rows)), np.float32)
        if not has_vector.any():
            return nothing
        pieces, counts = self._index.vectors.pieces(rows)
        sought = self._encoder.pieces(" " + self._query.subject)[-_MAX_PIECES:]
        if not (len(pieces) and len(sought)):
            return nothing
        table, vocabulary = self._encoder.piece_vectors, distinct(pieces)
        by_word = cosines(table.take(vocabulary, axis=0), table.take(sought, axis=0))
        places = np.empty(vocabulary[-1] + 1, np.intp)
        places[vocabulary] = np.arange(len(vocabulary))
        by_piece = by_word.take(places.take(pieces), axis=0)
        closest = np.zeros((len(rows), len(sought)), np.float32)
        closest[counts > 0] = np.maximum.reduceat(by_piece, (counts.cumsum() - counts)[counts > 0])
        # The root spreads out the low cosines at which related words lie.
        related: Floats = np.sqrt(np.maximum(closest.T, 0))
        return related


def _find_terms(index: UserIndex, query: Query) -> list[_Term]:
    """The rarest first. Rarity is BM25's inverse document frequency, times the term's weight."""
    terms = []
    found = index.postings.find(hash_terms(query.terms))
    for (term, weight), holders in zip(query.terms.items(), found, strict=True):
        if count := min(sum(map(len, holders)), len(index)):
            rarity = weight * math.log1p((len(index) - count + 0.5) / (count + 0.5))
            terms.append(_Term(rarity, term in query.identifiers, holders))
    return sorted(terms, key=lambda term: -term.rarity)[:_MAX_TERMS]


def _last_session(index: UserIndex, eligible: Mask, current: int | None) -> Mask:
    """The rows of the session that was active last, apart from the current one."""
    others: Mask = eligible & (index["session_id"] != current)
    if others.any():
        seconds = np.where(others, index["seconds"], -np.inf)
        latest = np.flatnonzero(seconds == seconds.max())[-1]
        others &= index["session_id"] == index["session_id"][latest]
    return others
