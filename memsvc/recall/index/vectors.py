"""What the encoder made of each row: its vector, and the word pieces that it cut the text into."""

from typing import Any

import numkong
import numpy as np
from numpy.typing import NDArray

from memsvc.embeddings.stored import STORED_TYPE
from memsvc.recall.index.arrays import Floats, GrowingColumns, Mask, Rows, ranges
from memsvc.recall.index.loading import ChunkBatch

Codes = NDArray[np.int8]
"""Vectors in eight bits: a quarter of the size of float32, and six times as fast to compare."""

# No part of a unit vector is above 1, so none is cut off.
_SCALE = 127
# The mean of a few vectors says more about their topics than about the user's way of writing.
_ROWS_FOR_HALF_CENTRING = 30
_MIN_SPREAD = 0.05


class VectorIndex:
    def __init__(self, dimensions: int) -> None:
        self.count = 0
        self._sum = np.zeros(dimensions)
        # A load cannot know how many there will be, so they grow in large steps.
        self._pieces = GrowingColumns({"id": np.uint32}, growth=2)
        self.rows = GrowingColumns(
            {
                "codes": (np.int8, (dimensions,)),
                "has_vector": np.bool_,
                # The user's version at which the row was embedded, or 0 while it waits.
                "stamp": np.int64,
                "piece_start": np.int64,
                "piece_count": np.int32,
            }
        )

    @property
    def nbytes(self) -> int:
        return self._sum.nbytes + self.rows.nbytes + self._pieces.nbytes

    def fill(self, rows: Rows, batch: ChunkBatch) -> None:
        """`rows` are those of the batch's chunks."""
        columns, stamps, counts = self.rows, batch.columns["stamp"], batch.pieces.counts
        self.remove(rows)
        if not batch.vectors:
            return
        columns["stamp"][rows] = stamps
        columns["piece_start"][rows] = self._pieces.size + counts.cumsum() - counts
        columns["piece_count"][rows] = counts * (stamps > 0)
        self._pieces.append(len(batch.pieces.values), {"id": batch.pieces.values})

        stored = np.frombuffer(batch.vectors, STORED_TYPE).reshape(-1, len(self._sum))
        vectors = _convert(stored, "float32")
        vectors *= _SCALE
        rows, codes = rows[stamps > 0], _convert(vectors, "int8")
        columns["codes"][rows] = codes
        # A text that broke the encoder has a vector of zeros.
        columns["has_vector"][rows] = has_vector = np.asarray(numkong.dot(codes, codes)) > 0
        self.count += int(has_vector.sum())
        self._sum += codes.sum(axis=0, dtype=np.int32)

    def remove(self, rows: Rows) -> None:
        columns = self.rows
        if len(rows := rows[columns["stamp"][rows] > 0]):
            self.count -= int(columns["has_vector"][rows].sum())
            self._sum -= columns["codes"][rows].sum(axis=0)
            self._pieces["id"][self._piece_places(rows)] = 0
            for column in columns.values():
                column[rows] = 0

    def pieces(self, rows: Rows) -> tuple[NDArray[np.uint32], NDArray[np.int32]]:
        """The pieces of `rows` end to end, and how many each has."""
        return self._pieces["id"].take(self._piece_places(rows)), self.rows["piece_count"][rows]

    def centre(self, query: Floats) -> Floats:
        """The query without what all of the user's messages have in common."""
        common = self._sum / (_SCALE * (self.count + _ROWS_FOR_HALF_CENTRING))
        centred: Floats = (query - common).astype(np.float32)
        return centred

    def similarity(self, centred: Floats, rows: Rows | slice) -> Floats:
        """About 0 for an average row and 1 for the query's own text. 0 without a vector.

        Dividing by the spread of the user's vectors puts all encoders on this one scale.
        """
        step = max(float(abs(centred).max()), 1e-9) / _SCALE
        query = _convert(centred / step, "int8")
        mean = self._sum / (_SCALE * max(self.count, 1))
        spread = max(float(1 - mean @ mean) * self.count / max(self.count - 1, 1), _MIN_SPREAD)
        products: Floats = np.asarray(numkong.dot(self.rows["codes"][rows], query), np.float32)
        products -= float(mean @ query) * _SCALE
        products *= step / _SCALE / spread
        products *= self.rows["has_vector"][rows]
        return products

    def centred_codes(self, rows: Rows, has_vector: Mask) -> Codes:
        """The vectors without their mean, or zeros where `has_vector` is false."""
        codes: Codes = self.rows["codes"].take(rows, axis=0)
        codes -= _convert(self._sum / max(self.count, 1), "int8")
        codes[~has_vector] = 0
        return codes

    def _piece_places(self, rows: Rows) -> Rows:
        return ranges(self.rows["piece_start"][rows], self.rows["piece_count"][rows])


def cosines(many: Codes, few: Codes) -> Floats:
    """For each of `many` and each of `few`. 0 where a vector is all zeros."""
    found: Floats = 1 - np.asarray(numkong.angulars_packed(many, numkong.dots_pack(few)))
    found[np.isnan(found)] = 0
    return found


def _convert(values: NDArray[Any], dtype: Any) -> NDArray[Any]:
    """Unlike numpy's `astype`, this rounds to integers, and is quick on float16."""
    return np.asarray(numkong.astype(values, dtype))
