"""Vectors as SQL holds them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import bindparam, exists, func

from memsvc.embeddings.runtimes import Floats
from memsvc.store.expressions import among
from memsvc.store.scope import Scope, owned, select_stored, update_own
from memsvc.store.tables.chunks import chunks
from memsvc.store.tables.statements import profile_backlog

STORED_TYPE = np.dtype("<f2")

_AFTER = (
    select_stored(chunks, chunks.c.id, chunks.c.stamp, chunks.c.vector)
    # Adding zero keeps SQLite to the index of stamps, whose order is the one wanted.
    .where(chunks.c.stamp > bindparam("after"), chunks.c.encoder + 0 == bindparam("encoder_id"))
    .order_by(chunks.c.stamp)
    .limit(bindparam("limit"))
)
_ONE = select_stored(chunks, chunks.c.vector).where(
    chunks.c.id == bindparam("chunk"), chunks.c.encoder == bindparam("encoder_id")
)
_NTH = select_stored(chunks, chunks.c.user_id).limit(1).offset(bindparam("skip"))
_SAVE = update_own(chunks).where(
    chunks.c.id == bindparam("chunk"), chunks.c.encoder != bindparam("encoder_id")
)
_other = chunks.alias()
_FINISHED_MESSAGES = (
    # Without the zero, SQLite walks all of the user's chunks to get them in distinct order.
    select_stored(chunks, chunks.c.user_id, chunks.c.message_id + 0)
    .where(
        among(chunks.c.id, "ids"),
        chunks.c.role == "user",
        ~exists().where(
            _other.c.user_id == chunks.c.user_id,
            _other.c.message_id == chunks.c.message_id,
            _other.c.encoder + 0 != bindparam("encoder_id"),
        ),
        ~exists().where(
            owned(profile_backlog), profile_backlog.c.message_id == chunks.c.message_id
        ),
    )
    .distinct()
)
_TO_BACKLOG = profile_backlog.insert().from_select(["user_id", "message_id"], _FINISHED_MESSAGES)
_UNREAD = select_stored(profile_backlog, func.count())


class VectorBatch(NamedTuple):
    ids: NDArray[np.int64]
    stamps: NDArray[np.int64]
    matrix: NDArray[np.float16]


class Encoded(NamedTuple):
    vector: Floats
    pieces: bytes


def load_vectors(scope: Scope, encoder_id: int, after_version: int, limit: int) -> VectorBatch:
    """That encoder's vectors written after that version of the user, in the order written."""
    rows = scope.run(_AFTER, encoder_id=encoder_id, after=after_version, limit=limit).all()
    return VectorBatch(
        np.array([row.id for row in rows], np.int64),
        np.array([row.stamp for row in rows], np.int64),
        np.array([np.frombuffer(row.vector, STORED_TYPE) for row in rows]),
    )


def load_vector(scope: Scope, encoder_id: int, chunk: int) -> Floats | None:
    stored = scope.run(_ONE, encoder_id=encoder_id, chunk=chunk).scalar()
    return None if stored is None else np.frombuffer(stored, STORED_TYPE).astype(np.float32)


def has_chunks(scope: Scope, at_least: int) -> bool:
    return scope.run(_NTH, skip=at_least - 1).first() is not None


def save_vectors(scope: Scope, encoder_id: int, by_chunk: Mapping[int, Encoded]) -> int:
    """How many were saved. A chunk that was erased or embedded meanwhile is left out.

    A user's message that now has all its vectors waits for the profile next.
    """
    rows = [
        {
            "chunk": chunk,
            "encoder_id": encoder_id,
            "encoder": encoder_id,
            "stamp": scope.next_id(),
            "vector": vector.astype(STORED_TYPE).tobytes(),
            "pieces": pieces,
        }
        for chunk, (vector, pieces) in by_chunk.items()
    ]
    saved = scope.run_many(_SAVE, rows)
    scope.run(_TO_BACKLOG, ids=[*by_chunk], encoder_id=encoder_id)
    return saved


def count_unread(scope: Scope) -> int:
    """The user's messages that have their vectors, and that the profile has yet to read."""
    return scope.run(_UNREAD).scalar() or 0
