"""Small tools for numpy arrays.

A search calls these right after the encoder has emptied the processor's caches. Each different
numpy function then costs microseconds, so they use few, and prefer methods to their wrappers.
"""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from memsvc.embeddings.runtimes import Floats as Floats

Rows = NDArray[np.intp]
Mask = NDArray[np.bool_]


class GrowingColumns(dict[str, NDArray[Any]]):
    """Arrays of one length, by name. They have spare room, so that appending seldom copies."""

    def __init__(self, types: Mapping[str, DTypeLike], growth: float = 1.25) -> None:
        self._growth = growth
        self._room = {name: np.zeros(0, dtype) for name, dtype in types.items()}
        self._capacity = self.size = self.nbytes = 0
        super().__init__(self._room)

    def reserve(self, size: int) -> None:
        """Makes room for that many rows in all."""
        if size > self._capacity:
            self._capacity = max(size, int(self._capacity * self._growth))
            for name, values in self.items():
                self._room[name] = np.zeros((self._capacity, *values.shape[1:]), values.dtype)
                self._room[name][: self.size] = values
                self[name] = self._room[name][: self.size]
            self.nbytes = sum(room.nbytes for room in self._room.values())

    def append(self, count: int, values: Mapping[str, Any]) -> None:
        """Adds `count` rows. A column that `values` lacks gets zeros."""
        self.reserve(self.size + count)
        start, self.size = self.size, self.size + count
        for name, room in self._room.items():
            if name in values:
                room[start : self.size] = values[name]
            self[name] = room[: self.size]


def ranges(starts: NDArray[Any], lengths: NDArray[Any]) -> Rows:
    """The ranges of those starts and lengths, end to end."""
    ends = lengths.cumsum()
    joined: Rows = (starts + lengths - ends).repeat(lengths)
    joined += np.arange(len(joined))
    return joined


def largest(scores: NDArray[Any], count: int) -> Rows:
    """Where the `count` largest scores are, in no order."""
    if len(scores) <= count:
        return np.arange(len(scores))
    return scores.argpartition(-count)[-count:]


def run_starts(values: NDArray[Any]) -> Mask:
    """Which values differ from the one before them."""
    starts = np.empty(len(values), bool)
    starts[:1] = True
    np.not_equal(values[1:], values[:-1], out=starts[1:])
    return starts


def distinct(values: NDArray[Any]) -> NDArray[Any]:
    """Like `np.unique`, whose hashing is several times slower on a few thousand integers."""
    ordered = values.flatten()
    ordered.sort()
    return ordered.compress(run_starts(ordered))


def rows_among(column: NDArray[Any], values: Collection[int]) -> Rows:
    """Where `column` has one of the values. It is quickest for recent ids, the usual case."""
    if not values:
        return np.empty(0, np.intp)
    wanted = np.array(sorted(values))
    [rows] = (column >= wanted[0]).nonzero()
    found = column[rows]
    among: Rows = rows[wanted.take(wanted.searchsorted(found), mode="clip") == found]
    return among
