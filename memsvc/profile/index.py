"""One user's statements in memory, as numbers. It follows SQL by the user's version and epoch."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import bindparam

from memsvc.embeddings.stored import STORED_TYPE
from memsvc.profile.classifiers import KINDS, TOPICS
from memsvc.recall.index.arrays import Floats, GrowingColumns
from memsvc.recall.index.base import Index
from memsvc.recall.index.loading import Packed
from memsvc.recall.index.postings import Holders, Postings
from memsvc.store.scope import Scope, select_stored
from memsvc.store.tables.statements import DOUBTFUL, REMOVED, statements
from memsvc.text.terms import HASH_TYPE, Hashes

CODES = {kind: code for code, kind in enumerate([*KINDS, DOUBTFUL, REMOVED])}
"""What the `kind` column holds. Those of statements are below the last two."""
POSSIBLE, PLAUSIBLE, LIKELY = -7.5, -4.5, -1.0
"""Log-odds of a link."""
MAYBE_A_CHANGE = -1.5
"""Log-odds that a sentence replaces something said before, whatever that is."""
MARKED = 100.0
"""In their place, on a link that the summary model made."""
LINK_TYPE = np.dtype([("id", "<i8"), ("odds", "<f4")])


class StatementRow(NamedTuple):
    """As in the table."""

    id: int
    message_id: int
    session_id: int
    said_at: datetime
    start: int
    stop: int
    kind: str
    tokens: int = 0
    lasting: float = 0
    change: float = 0
    digest: int = 0
    encoder: int = 0
    meaning: bytes = b""
    terms: bytes = b""
    tags: bytes = b""
    links: bytes = b""


class Link(NamedTuple):
    odds: float
    place: int


@dataclass(frozen=True, slots=True)
class Columns:
    """An index as it was at one moment, to be read without its lock. A row has a place in each."""

    arrays: Mapping[str, NDArray[Any]]
    vector_sum: Floats
    changes: Mapping[int, Sequence[Link]]
    """By place, what may have changed a row, the likeliest first. It may name newer rows too."""
    changed: Mapping[int, Sequence[Link]]
    """By place, what a row may have changed, the likeliest first."""
    holders: Callable[[Hashes], list[Holders]]
    """The places of the rows that have each term. It may name newer rows too."""

    def __len__(self) -> int:
        return len(self["id"])

    def __getitem__(self, column: str) -> NDArray[Any]:
        return self.arrays[column]

    def is_statement(self, place: int) -> bool:
        return bool(self["kind"][place] < CODES[DOUBTFUL])


# Expired rows too: each request hides them, and a retention period can be lengthened.
_AFTER = (
    select_stored(statements, *statements.c[StatementRow._fields])
    .where(statements.c.id > bindparam("after"))
    .order_by(statements.c.id)
)
_COLUMN_TYPES = {
    **dict.fromkeys(("id", "message_id", "session_id", "digest"), np.int64),
    **dict.fromkeys(("start", "stop", "tokens", "kind"), np.int32),
    **dict.fromkeys(("lasting", "change"), np.float32),
    "seconds": np.float64,
}
_OBJECT_BYTES, _LINKS_BYTES = 3_000, 500


class ProfileIndex(Index):
    """It is loaded anew after an erasure."""

    def _clear(self) -> None:
        self.version = 0
        self.terms, self.tags = Postings(), Postings()
        self._changes: dict[int, list[Link]] = {}
        self._changed: dict[int, list[Link]] = {}
        self._vector_sum = np.zeros(self._dimensions, np.float32)
        meaning = {"topics": (np.float32, (TOPICS,)), "vector": (np.float32, (self._dimensions,))}
        self._columns = GrowingColumns({**_COLUMN_TYPES, **meaning})

    @property
    def nbytes(self) -> int:
        arrays = self._columns.nbytes + self.terms.nbytes + self.tags.nbytes
        return _OBJECT_BYTES + _LINKS_BYTES * (len(self._changes) + len(self._changed)) + arrays

    def columns(self) -> Columns:
        terms = self.terms

        def holders(hashes: Hashes) -> list[Holders]:
            with self.lock:
                return terms.find(hashes)

        return Columns({**self._columns}, self._vector_sum, self._changes, self._changed, holders)

    def _load_changes(self, scope: Scope) -> None:
        self.append([*map(StatementRow._make, scope.run(_AFTER, after=self.version))])

    def append(self, rows: Sequence[StatementRow]) -> None:
        if not rows:
            return
        places = np.arange(len(self), len(self) + len(rows))
        values: dict[str, Any] = dict(
            zip(StatementRow._fields, zip(*rows, strict=True), strict=True)
        )
        # Until its message is read again, a row of another embedder is near to nothing.
        blank = bytes((TOPICS + self._dimensions) * STORED_TYPE.itemsize)
        packed = b"".join(r.meaning if r.encoder == self._encoder_id else blank for r in rows)
        meanings = np.frombuffer(packed, STORED_TYPE).reshape(len(rows), -1)
        values["topics"], values["vector"] = meanings[:, :TOPICS], meanings[:, TOPICS:]
        values["seconds"] = [row.said_at.timestamp() for row in rows]
        values["kind"] = [CODES[row.kind] for row in rows]
        self._columns.append(len(rows), values)
        self._vector_sum = self._vector_sum + self["vector"][places[0] :].sum(axis=0)
        self.terms.append(places, Packed(*_unpack(values["terms"], HASH_TYPE)))
        self.tags.append(places, Packed(*_unpack(values["tags"], HASH_TYPE)))

        links, counts = _unpack(values["links"], LINK_TYPE)
        others = self["id"].searchsorted(links["id"])
        held = self["id"][others] == links["id"]
        owners, others = np.repeat(places, counts)[held], others[held]
        # By when they were said, whenever they were stored.
        gap = self["seconds"][owners] - self["seconds"][others]
        follows = np.where(gap, gap > 0, self["message_id"][owners] > self["message_id"][others])
        for earlier, later, odds in zip(
            np.where(follows, others, owners).tolist(),
            np.where(follows, owners, others).tolist(),
            links["odds"][held].tolist(),
            strict=True,
        ):
            # New lists, since a request may be reading the old ones.
            known = self._changes.get(earlier, ())
            self._changes[earlier] = sorted([*known, Link(odds, later)], reverse=True)
            known = self._changed.get(later, ())
            self._changed[later] = sorted([*known, Link(odds, earlier)], reverse=True)


def _unpack(blobs: Sequence[bytes], dtype: np.dtype[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Their values end to end, and how many each has."""
    counts = np.array([len(blob) // dtype.itemsize for blob in blobs])
    return np.frombuffer(b"".join(blobs), dtype), counts
