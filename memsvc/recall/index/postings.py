"""Which rows hold a term."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memsvc.recall.index.arrays import Floats, Mask, Rows, run_starts
from memsvc.recall.index.loading import Packed
from memsvc.text.terms import Hashes

# Each segment is this many times the size of the next. So a term is looked up in few of them,
# and an append seldom sorts more than the smallest.
_SEGMENT_RATIO = 8
_SMALLEST_SEGMENT = 2_048

_Pairs = NDArray[np.uint64]
"""Each a term's hash in its upper half and a row in its lower, so that they sort in that order."""
Holders = list[NDArray[np.uint32]]
"""Ascending runs of rows. A row is repeated as often as it has the term."""


class _Segment(NamedTuple):
    """`rows[bounds[n] : bounds[n + 1]]` hold `terms[n]`."""

    terms: Hashes
    bounds: NDArray[np.uint32]
    rows: NDArray[np.uint32]

    @classmethod
    def of(cls, pairs: _Pairs) -> "_Segment":
        pairs.sort()
        rows, terms = pairs.view("<u4").reshape(-1, 2).T
        [starts] = run_starts(terms).nonzero()
        return cls(terms[starts], np.append(starts, len(pairs)).astype(np.uint32), rows.copy())

    def pairs(self) -> _Pairs:
        return _pair(self.terms.repeat(self.bounds[1:] - self.bounds[:-1]), self.rows)

    def without(self, erased: Mask) -> "_Segment":
        # Comparing is much faster than looking up, and what is erased often lies close together.
        [rows] = erased.nonzero()
        [suspects] = ((self.rows >= int(rows[0])) & (self.rows <= int(rows[-1]))).nonzero()
        gone = suspects[erased[self.rows[suspects]]]
        bounds = self.bounds - gone.searchsorted(self.bounds).astype(np.uint32)
        held = np.append(np.diff(bounds) > 0, True)
        return _Segment(self.terms[held[:-1]], bounds[held], np.delete(self.rows, gone))


class Postings:
    def __init__(self) -> None:
        self._segments: list[_Segment] = []
        self._unsorted: list[_Pairs] = []
        """Sorted only when next needed, so that a load in many batches sorts once."""

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for segment in self._sorted() for array in segment)

    def __len__(self) -> int:
        return sum(len(segment.rows) for segment in self._sorted())

    def append(self, rows: Rows, terms: Packed) -> None:
        """`rows` come after all that it has."""
        if len(terms.values):
            self._unsorted.append(_pair(terms.values, rows.repeat(terms.counts)))

    def remove(self, erased: Mask) -> None:
        remaining = (segment.without(erased) for segment in self._sorted())
        self._segments = [segment for segment in remaining if len(segment.rows)]

    def holding(self, terms: Hashes, size: int) -> Mask:
        """Which of `size` rows have any of the terms."""
        mask = np.zeros(size, bool)
        for run in chain.from_iterable(self.find(terms)):
            mask[run] = True
        return mask

    def find(self, terms: Hashes) -> list[Holders]:
        found: list[Holders] = [[] for _ in range(len(terms))]
        for known, bounds, rows in self._sorted():
            starts = bounds[known.searchsorted(terms)].tolist()
            stops = bounds[known.searchsorted(terms, "right")].tolist()
            for runs, start, stop in zip(found, starts, stops, strict=True):
                if start < stop:
                    runs.append(rows[start:stop])
        return found

    def _sorted(self) -> list[_Segment]:
        if pairs := self._unsorted:
            while self._segments and len(self._segments[-1].rows) < max(
                sum(map(len, pairs)) * _SEGMENT_RATIO, _SMALLEST_SEGMENT
            ):
                pairs.append(self._segments.pop().pairs())
            self._segments.append(_Segment.of(np.concatenate(pairs)))
            self._unsorted = []
        return self._segments


def count_in(holders: Sequence[Holders], rows: Rows) -> Floats:
    """How often each term occurs in each of `rows`."""
    wanted = rows.astype(np.uint32)
    counts = np.zeros((len(holders), len(rows)), np.intp)
    for term_counts, runs in zip(counts, holders, strict=True):
        for run in runs:
            term_counts += run.searchsorted(wanted, "right") - run.searchsorted(wanted)
    return counts.astype(np.float32)


def _pair(terms: Hashes, rows: NDArray[np.integer]) -> _Pairs:
    halves = np.empty((len(terms), 2), "<u4")
    halves[:, 0], halves[:, 1] = rows, terms
    return halves.view("<u8").ravel()
