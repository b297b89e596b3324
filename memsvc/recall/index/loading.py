"""Reads chunks from SQL as arrays.

The database joins each column of a few thousand rows into one value. That is several times
faster than having the driver make an object of every cell.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import LargeBinary, bindparam, case, func, literal_column, union_all
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from memsvc.store.scope import AnyRow, Scope, select_stored
from memsvc.store.tables.chunks import chunks

Integers = NDArray[np.int64]

VERSIONS_PER_BATCH = 4_096
_IDS_PER_CHECK = 8_192


class _Joined(FunctionElement[Any]):
    """Bytes end to end, or other values with commas between them. Nulls are left out."""

    inherit_cache = True


@compiles(_Joined)
def _join(element: _Joined, compiler: SQLCompiler, **options: Any) -> str:
    [column] = element.clauses
    name = compiler.process(column, **options)
    binary = isinstance(getattr(column.type, "impl", column.type), LargeBinary)
    if compiler.dialect.name == "sqlite":
        return f"CAST(group_concat({name}, '') AS BLOB)" if binary else f"group_concat({name})"
    return f"string_agg({name}, '')" if binary else f"string_agg({name}::text, ',')"


class Packed(NamedTuple):
    """The rows' lists of 32-bit numbers end to end, and the length of each."""

    values: NDArray[np.uint32]
    counts: Integers


class ChunkBatch(NamedTuple):
    """Chunks in any order. `vectors` has a row for each whose stamp is not 0."""

    columns: dict[str, NDArray[Any]]
    speakers: list[bytes]
    """Empty if no chunk has a speaker."""
    terms: Packed
    tags: Packed
    pieces: Packed
    vectors: bytes


_c = chunks.c
_ZERO: Any = literal_column("0")
_CURRENT = _c.encoder == bindparam("encoder_id")
_NUMBERS = ("id", "message_id", "session_id", "start", "stop", "traits")
_LISTS = (_c.speaker, _c.terms, _c.tags, _c.pieces)
# Expired chunks too: an index hides them itself, and a retention period can be lengthened.
_ALL = select_stored(
    chunks,
    *map(_Joined, (_c.created_at, _c.role, case((_CURRENT, _c.vector)), *_LISTS)),
    *map(_Joined, (*_c[_NUMBERS], case((_CURRENT, _c.stamp), else_=_ZERO))),
    *(_Joined(func.coalesce(func.length(column), _ZERO)) for column in _LISTS),
)
_IN_RANGE = _c.id.between(bindparam("first"), bindparam("last"))
_WRITTEN = _ALL.where(_IN_RANGE)
# Adding zero keeps SQLite to the index of stamps.
_EMBEDDED = _ALL.where(
    _c.stamp.between(bindparam("first"), bindparam("last")), _c.id + _ZERO <= bindparam("known")
)
_WRITTEN_OR_EMBEDDED = union_all(_WRITTEN, _EMBEDDED)
_IDS = select_stored(chunks, _Joined(_c.id)).where(_IN_RANGE)
_COUNT = select_stored(chunks, func.count()).where(_IN_RANGE)


def load_changes(scope: Scope, encoder_id: int, version: int) -> Iterator[ChunkBatch]:
    """The chunks written after that version of the user, and the older ones embedded since.

    No batch has both kinds.
    """
    statement = _WRITTEN_OR_EMBEDDED if version else _WRITTEN

    def fetch(first: int) -> Sequence[AnyRow]:
        span = {"first": first, "last": first + VERSIONS_PER_BATCH - 1, "known": version}
        return scope.run(statement, encoder_id=encoder_id, **span).all()

    firsts = range(version + 1, scope.version + 1, VERSIONS_PER_BATCH)
    if len(firsts) == 1:
        yield from _read(fetch(firsts[0]))
        return
    # In a long load, the database works on the next batch while the caller takes in this one.
    with ThreadPoolExecutor(1) as thread:
        for rows in thread.map(fetch, firsts):
            yield from _read(rows)


def count_chunks(scope: Scope, first_id: int, last_id: int) -> int:
    return scope.run(_COUNT, first=first_id, last=last_id).scalar() or 0


def find_erased(scope: Scope, ids: Integers) -> Iterator[Integers]:
    """Those that SQL no longer has, of all the ids up to some version, in rising order."""
    for start in range(0, len(ids), _IDS_PER_CHECK):
        some = ids[start : start + _IDS_PER_CHECK]
        first, last = int(some[0]), int(some[-1])
        # Counting is several times faster than listing, and most ranges have lost nothing.
        if count_chunks(scope, first, last) < len(some):
            left = _integers(scope.run(_IDS, first=first, last=last).scalar() or "")
            yield some[~np.isin(some, left)]


def _read(rows: Sequence[AnyRow]) -> Iterator[ChunkBatch]:
    for times, roles, vectors, names, terms, tags, pieces, *numbers in rows:
        if times is None:
            continue
        *values, stamps, name_sizes, term_sizes, tag_sizes, piece_sizes = _integers(
            ",".join(numbers)
        ).reshape(len(numbers), -1)
        columns: dict[str, NDArray[Any]] = dict(zip(_NUMBERS, values, strict=True))
        columns["stamp"] = stamps
        columns["seconds"] = np.array(times.split(","), "datetime64[us]").view(np.int64) / 1e6
        columns["role"] = np.array(roles.split(","), "S1").view(np.uint8)
        ends = name_sizes.cumsum().tolist() if names else []
        yield ChunkBatch(
            columns,
            speakers=[names[start:end] for start, end in zip([0, *ends], ends, strict=False)],
            terms=_unpack(terms, term_sizes),
            tags=_unpack(tags, tag_sizes),
            pieces=_unpack(pieces, piece_sizes),
            vectors=vectors or b"",
        )


def role_code(role: str) -> int:
    """What the `role` column of a batch holds for it: its first letter."""
    return ord(role[0])


def _unpack(joined: bytes | None, sizes: Integers) -> Packed:
    return Packed(np.frombuffer(joined or b"", "<u4"), sizes // 4)


def _integers(joined: str) -> Integers:
    return np.fromstring(joined, np.int64, sep=",")
