"""One user's index, which follows SQL by the user's version and epoch."""

import threading
from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memsvc.recall.index.arrays import Growing, Rows, distinct
from memsvc.recall.index.loading import ChunkBatch, load_changes, load_chunk_ids
from memsvc.recall.index.postings import Postings
from memsvc.recall.index.vectors import VectorIndex
from memsvc.store.scope import Scope
from memsvc.text.normalising import fold
from memsvc.text.terms import hash_terms

ROLES = {"user": 0, "assistant": 1, "tool": 2, "system": 3}

_COLUMNS = {
    "id": np.int64,
    "message_id": np.int64,
    "session_id": np.int64,
    "seconds": np.float64,
    "role": np.int8,
    "speaker": np.uint32,
    "start": np.int32,
    "stop": np.int32,
    "traits": np.uint8,
    "length": np.int16,  # in terms
}
_OBJECT_BYTES = 8_000
_NAME_BYTES = 150


class UserIndex:
    """Hold `lock` throughout any use. An erased row stays, blank, and dated before all time."""

    def __init__(self, encoder_id: int, dimensions: int) -> None:
        self.lock = threading.Lock()
        self.epoch = 0
        self._encoder_id = encoder_id
        self._clear(dimensions)

    def _clear(self, dimensions: int) -> None:
        self.version = 0
        self.postings, self.tags, self.vectors = Postings(), Postings(), VectorIndex(dimensions)
        self.speakers: dict[str, int] = {}
        """For each folded name, its hash in the `speaker` column."""
        self._columns = {name: Growing(dtype) for name, dtype in _COLUMNS.items()}
        self._spoken = np.empty(0, np.int64)
        """The `_keys` of the rows that are not erased, sorted."""

    def __len__(self) -> int:
        """How many chunks it holds, without the erased ones."""
        return len(self._spoken)

    def __getitem__(self, column: str) -> NDArray[Any]:
        return self._columns[column].values

    @property
    def nbytes(self) -> int:
        parts: list[Any] = [
            self.postings,
            self.tags,
            self.vectors,
            self._spoken,
            *self._columns.values(),
        ]
        return _OBJECT_BYTES + _NAME_BYTES * len(self.speakers) + sum(part.nbytes for part in parts)

    def catch_up(self, scope: Scope) -> None:
        """Read what has changed. A scope that is older than the index changes nothing."""
        if scope.epoch > self.epoch:
            if len(self):
                self._keep_only(load_chunk_ids(scope))
            self.epoch = scope.epoch
        if scope.version > self.version and scope.epoch == self.epoch:
            try:
                for batch in load_changes(scope, self._encoder_id, self.version):
                    if batch.columns["id"][0] > self.version:
                        self._append(batch)
                    self.vectors.fill(self["id"].searchsorted(batch.columns["id"]), batch)
            except BaseException:
                self._clear(self.vectors.dimensions)
                raise
            self.version = scope.version

    def count_pending(self, cutoff: datetime) -> int:
        """The chunks from `cutoff` on that await a vector."""
        if self.vectors.count == len(self):
            return 0
        unexpired = self["seconds"] >= cutoff.timestamp()
        return int(np.count_nonzero(unexpired & (self.vectors.stamps == 0)))

    def rows_of(self, chunk_ids: NDArray[np.int64]) -> Rows:
        """Without the chunks that the index does not know."""
        rows = self["id"].searchsorted(chunk_ids).clip(max=len(self["id"]) - 1)
        held: Rows = rows[self["id"][rows] == chunk_ids]
        return held

    def around(self, rows: Rows, reach: int) -> tuple[Rows, Rows]:
        """`rows` and their neighbours in the order spoken, and the place of each in its session."""
        keys = self._keys(rows)
        near = self._spoken.searchsorted(keys)[:, None] + np.arange(-reach, reach + 1)
        near = near.clip(0, len(self) - 1)
        places = distinct(near[self._spoken[near] >> 32 == keys[:, None] >> 32])
        keys = self._spoken[places]
        return keys & 0xFFFFFFFF, places - self._spoken.searchsorted(keys >> 32 << 32)

    def _keys(self, rows: Rows) -> NDArray[np.int64]:
        """Numbers that sort by session, and within a session by row."""
        keys: NDArray[np.int64] = self["session_id"][rows] << 32 | rows
        return keys

    def _append(self, batch: ChunkBatch) -> None:
        rows = len(self["id"]) + batch.columns["id"].argsort().argsort()
        names = {name: fold(name.decode()) for name in set(batch.speakers) if name}
        self.speakers |= zip(names.values(), hash_terms(names.values()).tolist(), strict=True)
        hashes = {b"": 0} | {name: self.speakers[folded] for name, folded in names.items()}
        values = batch.columns | {
            "seconds": batch.seconds,
            "role": np.fromiter(map(ROLES.__getitem__, batch.roles), np.int8),
            "speaker": np.fromiter(map(hashes.__getitem__, batch.speakers), np.uint32),
            "length": batch.terms.counts,
        }
        for name, column in self._columns.items():
            column.grow(len(rows))
            column.values[rows] = values[name]
        self.postings.append(rows, batch.terms)
        self.tags.append(rows, batch.tags)
        self.vectors.grow(len(rows))
        self._spoken = np.sort(np.concatenate([self._spoken, self._keys(rows)]), kind="stable")

    def _keep_only(self, chunk_ids: NDArray[np.int64]) -> None:
        erased = ~np.isin(self["id"], chunk_ids)
        if 2 * np.count_nonzero(erased) > len(erased):
            # Loading the rest again gives the memory back.
            self._clear(self.vectors.dimensions)
            return
        self.postings.remove(erased)
        self.tags.remove(erased)
        self.vectors.remove(np.flatnonzero(erased))
        self._spoken = self._spoken[~erased[self._spoken & 0xFFFFFFFF]]
        self["seconds"][erased], self["speaker"][erased] = -np.inf, 0
        left = set(distinct(self["speaker"]).tolist())
        self.speakers = {name: number for name, number in self.speakers.items() if number in left}
