"""The index of one user's chunks."""

from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memsvc.recall.index import loading
from memsvc.recall.index.arrays import GrowingColumns, Rows, distinct
from memsvc.recall.index.base import Index
from memsvc.recall.index.postings import Postings
from memsvc.recall.index.vectors import VectorIndex
from memsvc.store.scope import Scope
from memsvc.text.normalising import fold
from memsvc.text.terms import hash_term

_COLUMNS = {
    "id": np.int64,
    "message_id": np.int64,
    "session_id": np.int64,
    "seconds": np.float64,
    "role": np.uint8,
    "speaker": np.uint32,  # the hash of the folded name
    "start": np.int32,
    "stop": np.int32,
    "traits": np.uint8,
    "length": np.int16,  # in terms
}
_ROW_BITS = 32
_ROW_MASK = 2**_ROW_BITS - 1
_OBJECT_BYTES = 8_000
_NAME_BYTES = 150


class UserIndex(Index):
    """An erased row stays, blank, and dated before all time."""

    def _clear(self) -> None:
        self.version = 0
        self.postings, self.tags = Postings(), Postings()
        self.vectors = VectorIndex(self._dimensions)
        self.speakers: set[str] = set()
        """Their folded names."""
        self._columns = GrowingColumns(_COLUMNS)
        self._spoken = np.empty(0, np.int64)
        """The `_order_keys` of the rows that are not erased, sorted."""

    def __len__(self) -> int:
        """How many chunks it holds, without the erased ones."""
        return len(self._spoken)

    @property
    def nbytes(self) -> int:
        parts: list[Any] = [self.postings, self.tags, self.vectors, self._spoken, self._columns]
        return _OBJECT_BYTES + _NAME_BYTES * len(self.speakers) + sum(part.nbytes for part in parts)

    def count_pending(self, cutoff: datetime) -> int:
        """The chunks from `cutoff` on that await a vector."""
        if self.vectors.count == len(self):
            return 0
        unexpired = self["seconds"] >= cutoff.timestamp()
        return int(np.count_nonzero(unexpired & (self.vectors.rows["stamp"] == 0)))

    def rows_of(self, chunk_ids: NDArray[np.int64]) -> Rows:
        """Without the chunks that the index does not know."""
        rows = self["id"].searchsorted(chunk_ids)
        held: Rows = rows[self["id"].take(rows, mode="clip") == chunk_ids]
        return held

    def around(self, rows: Rows, reach: int) -> tuple[Rows, Rows]:
        """`rows` and their neighbours in the order spoken, and the place of each in its session."""
        keys = self._order_keys(rows)
        places = self._spoken.searchsorted(keys) + np.arange(-reach, reach + 1)[:, None]
        near = self._spoken.take(places, mode="clip")
        keys = distinct(near[near >> _ROW_BITS == keys >> _ROW_BITS])
        session_starts = self._spoken.searchsorted(keys & ~_ROW_MASK)
        return keys & _ROW_MASK, self._spoken.searchsorted(keys) - session_starts

    def _order_keys(self, rows: Rows) -> NDArray[np.int64]:
        """Numbers that sort by session, and within a session by row."""
        keys: NDArray[np.int64] = self["session_id"][rows] << _ROW_BITS | rows
        return keys

    def _load_changes(self, scope: Scope) -> None:
        known = self._columns.size
        if scope.version - self.version > loading.VERSIONS_PER_BATCH:
            # Growing step by step would copy a long history several times.
            size = known + loading.count_chunks(scope, self.version + 1, scope.version)
            self._columns.reserve(size)
            self.vectors.rows.reserve(size)
        for batch in loading.load_changes(scope, self._encoder_id, self.version):
            ids = batch.columns["id"]
            rows = self._append(batch) if ids[0] > self.version else self["id"].searchsorted(ids)
            self.vectors.fill(rows, batch)
        if known < self._columns.size:
            keys = self._order_keys(np.arange(known, self._columns.size))
            self._spoken = np.concatenate([self._spoken, keys])
            self._spoken.sort(kind="stable")

    def _append(self, batch: loading.ChunkBatch) -> Rows:
        """Returns the rows of the batch's chunks."""
        values = batch.columns | {"length": batch.terms.counts}
        if batch.speakers:
            names = {name: fold(name.decode()) for name in set(batch.speakers)}
            # A new set, since a request may be reading the old one.
            self.speakers = self.speakers | {*names.values()} - {""}
            hashes = {name: hash_term(folded) for name, folded in names.items()}
            values["speaker"] = np.array([hashes[name] for name in batch.speakers])
        order = values["id"].argsort()
        rows = self._columns.size + order.argsort()
        self._columns.append(len(rows), {name: each[order] for name, each in values.items()})
        self.vectors.rows.append(len(rows), {})
        self.postings.append(rows, batch.terms)
        self.tags.append(rows, batch.tags)
        return rows

    def _drop_erased(self, scope: Scope) -> None:
        blank = self["seconds"] == -np.inf
        erased = np.zeros_like(blank)
        for ids in loading.find_erased(scope, self["id"][~blank]):
            erased[self["id"].searchsorted(ids)] = True
        if not erased.any():
            return
        if 2 * np.count_nonzero(erased | blank) > len(erased):
            # Loading the rest again gives the memory back.
            self._clear()
            return
        self.postings.remove(erased)
        self.tags.remove(erased)
        self.vectors.remove(np.flatnonzero(erased))
        self._spoken = self._spoken[~erased[self._spoken & _ROW_MASK]]
        self["seconds"][erased], self["speaker"][erased] = -np.inf, 0
        left = set(distinct(self["speaker"]).tolist())
        self.speakers = {name for name in self.speakers if hash_term(name) in left}
