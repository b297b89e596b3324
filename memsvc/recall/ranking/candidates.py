"""Picks the few hundred chunks that a query scores in full, however long the history."""

import numpy as np
from numpy.typing import NDArray

from memsvc.embeddings.chroma.mirror import Nearest
from memsvc.embeddings.models import Encoder
from memsvc.recall.chunks import Trait
from memsvc.recall.index.arrays import Floats, Mask, Rows, distinct, largest
from memsvc.recall.index.postings import count_in
from memsvc.recall.index.user_index import ROLES, UserIndex
from memsvc.recall.query.reading import Query
from memsvc.recall.ranking.signals import REACH, Pool, closeness_in_time
from memsvc.text.terms import hash_terms

_MIN_SEEDS = 56
_MAX_TERMS = 48
_MAX_PIECES = 16
# Common terms are left out of the first pass beyond this, but they do count in the pool.
_MAX_POSTINGS = 30_000
_KEYWORD_CANDIDATES = 256
_DATE_CANDIDATES = 1_024
# Behind a narrower filter, too few of Chroma's candidates would be left.
_MIN_SHARE_FOR_CHROMA = 0.4

# The first pass sees no neighbours, so each weight here stands for a whole family of signals.
_MEANING, _KEYWORDS, _SPEAKER, _DATE, _IDENTIFIER, _LONG_REPLY = 10.0, 6.0, 1.5, 4.0, 20.0, -1.0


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
        """Does all that needs no query vector, so that the encoder can run meanwhile.

        `planned` has the ids of the chunks that tell of the days ahead that the query asks about.
        `session_id` is the session that asks.
        """
        self._index = index
        self._encoder = encoder
        self._query = query
        self._visible, self._eligible = visible, eligible
        self._centred: Floats | None = None
        self._timely = index.rows_of(planned)
        if query.times.last_session and eligible.any():
            self._timely = _last_session(index, eligible, session_id)

        terms = list(query.terms)
        holders = index.postings.find(hash_terms(terms))
        counts = np.array([sum(map(len, runs)) for runs in holders]).clip(max=len(index))
        rarity = np.log1p((len(index) - counts + 0.5) / (counts + 0.5))
        rarity *= list(query.terms.values())
        rarest = [term for term in np.argsort(-rarity, kind="stable") if counts[term]][:_MAX_TERMS]
        self._holders = [holders[term] for term in rarest]
        self._shares = (rarity[rarest] / rarity[rarest].sum()).astype(np.float32)
        self._identifying = np.array([terms[term] in query.identifiers for term in rarest], bool)

    def pool(self, centred: Floats | None, nearest: Nearest | None, messages: int) -> Pool | None:
        """A pool with at least that many eligible messages, if as many match at all.

        Without Chroma's `nearest`, all vectors are compared.
        """
        index, visible, eligible = self._index, self._visible, self._eligible
        if not eligible.any():
            return None
        self._centred = centred
        near = _near(index, nearest, eligible, messages)
        seeds = self._seeds(eligible, near, max(_MIN_SEEDS, messages))
        if not len(seeds):
            return None
        rows, positions = index.around(seeds, REACH)
        rows, positions = rows[visible[rows]], positions[visible[rows]]
        timeliness, counts = self._timeliness(rows), count_in(self._holders, rows)
        eligible = eligible[rows]
        if not self._query.to_embed:
            # With no subject, the time is all there is to go by.
            eligible &= timeliness >= 0.7 * min(timeliness[eligible].max(), 1)
        return Pool(
            query=self._query,
            **{name: index[name][rows] for name in Pool.COLUMNS},
            position=positions,
            mean_length=max(len(index.postings) / len(index), 1),
            eligible=eligible,
            has_vector=self._has_vector(rows),
            similarity=self._similarity(rows),
            directions=index.vectors.directions(rows),
            term_counts=counts,
            term_shares=self._shares,
            has_every_term=np.count_nonzero(counts, axis=0) == (len(self._query.terms) or -1),
            identifier_terms=self._identifying,
            piece_similarity=self._piece_similarity(rows),
            by_speaker=self._by_speaker(rows),
            timeliness=timeliness,
        )

    def _seeds(self, eligible: Mask, near: Rows | None, count: int) -> Rows:
        """The best chunks by a rough score, from `count` messages."""
        index = self._index
        keywords = self._rough_keywords()
        rows = np.flatnonzero(eligible) if near is None else self._beside(near, eligible, keywords)
        keywords, dates, has_vector = keywords[rows], self._timeliness(rows), self._has_vector(rows)
        scores = _MEANING * np.where(has_vector, self._similarity(rows), 0.1 * keywords)
        scores += keywords + _DATE * dates + _SPEAKER * self._by_speaker(rows)
        scores += _LONG_REPLY * (index["traits"][rows] & Trait.OF_LONG_REPLY.value > 0)
        matching = has_vector | (keywords > 0) | (dates > 0.1)
        # Of chunks that say the same, the later are kept.
        rows, scores = rows[matching], (scores + 1e-9 * rows)[matching]

        # The chunks of one long message must not take every place.
        wanted = count
        while True:
            best = largest(scores, wanted)
            best = rows[best[np.argsort(-scores[best])]]
            _, firsts = np.unique(index["message_id"][best], return_index=True)
            if len(firsts) >= count or len(best) == len(rows):
                seeds: Rows = best[np.sort(firsts)[:count]]
                return seeds
            wanted *= 4

    def _rough_keywords(self) -> Floats:
        scores = np.zeros(len(self._index["id"]), np.float32)
        spare = _MAX_POSTINGS
        weights = _KEYWORDS * self._shares + _IDENTIFIER * self._identifying
        for runs, weight in zip(self._holders, weights.tolist(), strict=True):
            for run in reversed(runs):
                newest = run[max(len(run) - spare, 0) :]
                scores[newest] += weight
                spare -= len(newest)
        return scores

    def _beside(self, near: Rows, eligible: Mask, keywords: Floats) -> Rows:
        """`near`, and the best rows by keywords and by date."""
        matching = np.flatnonzero((keywords > 0) & eligible)
        found = [near, self._timely, matching[largest(keywords[matching], _KEYWORD_CANDIDATES)]]
        seconds = self._index["seconds"]
        for period in self._query.times.past:
            within = (seconds >= period.start.timestamp()) & (seconds < period.stop.timestamp())
            found.append(np.flatnonzero(within & eligible)[-_DATE_CANDIDATES:])
        rows: Rows = distinct(np.concatenate(found))
        return rows[eligible[rows]]

    def _timeliness(self, rows: Rows) -> Floats:
        closeness = closeness_in_time(self._index["seconds"][rows], self._query.times.past)
        if len(self._timely):
            # "Last time" is certain, while a date may be misread or misremembered.
            closeness[np.isin(rows, self._timely)] = 2 if self._query.times.last_session else 1
        return closeness

    def _has_vector(self, rows: Rows) -> Mask:
        return self._index.vectors.has_vector(rows) & (self._centred is not None)

    def _similarity(self, rows: Rows) -> Floats:
        if self._centred is None:
            return np.zeros(len(rows), np.float32)
        return self._index.vectors.similarity(self._centred, rows)

    def _piece_similarity(self, rows: Rows) -> Floats:
        """Matches "bought" to "buy" and "puppy" to "dog", through the encoder's own vocabulary."""
        pieces, counts = self._index.vectors.pieces(rows)
        if self._centred is None or not len(pieces):
            return np.zeros((0, len(rows)), np.float32)
        sought = self._encoder.pieces(" " + self._query.subject)[-_MAX_PIECES:]
        vocabulary = distinct(pieces)
        table = self._encoder.piece_vectors
        vectors = table.take(np.concatenate([sought, vocabulary]), axis=0).astype(np.float32)
        norms = np.sqrt(np.vecdot(vectors, vectors)) + np.float32(1e-12)
        cosines = (vectors[: len(sought)] / norms[: len(sought), None]) @ vectors[len(sought) :].T
        cosines /= norms[len(sought) :]
        places = np.empty(vocabulary[-1] + 1, np.int32)
        places[vocabulary] = np.arange(len(vocabulary))
        closest = np.zeros((len(sought), len(rows)), np.float32)
        starts = (np.cumsum(counts) - counts)[counts > 0]
        closest[:, counts > 0] = np.maximum.reduceat(cosines.take(places[pieces], 1), starts, 1)
        # The root spreads out the low cosines at which related words lie.
        related: Floats = np.sqrt(np.maximum(closest, 0))
        return related

    def _by_speaker(self, rows: Rows) -> Mask:
        index, query = self._index, self._query
        mask: Mask = index["role"][rows] == (ROLES[query.role] if query.role else -1)
        for name in hash_terms(query.speakers):
            mask |= index["speaker"][rows] == name
        return mask


def _last_session(index: UserIndex, eligible: Mask, current: int | None) -> Rows:
    """The rows of the session that was active last, apart from the current one."""
    others = eligible & (index["session_id"] != current)
    seconds = np.where(others, index["seconds"], -np.inf)
    latest = np.flatnonzero(seconds == seconds.max())[-1]
    return np.flatnonzero(others & (index["session_id"] == index["session_id"][latest]))


def _near(index: UserIndex, nearest: Nearest | None, eligible: Mask, messages: int) -> Rows | None:
    """Chroma's candidates and the rows that it has yet to be given, unless they will not do."""
    if nearest is None or np.count_nonzero(eligible) < _MIN_SHARE_FOR_CHROMA * len(index):
        return None
    rows = index.rows_of(nearest.ids)
    usable = len(set(index["message_id"][rows[eligible[rows]]].tolist()))
    if usable < min(messages, len(nearest.ids) // 4):
        return None
    return np.concatenate([rows, np.flatnonzero(index.vectors.stamps > nearest.through_version)])
