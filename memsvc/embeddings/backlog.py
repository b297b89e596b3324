"""The chunks that await a vector: all those that the current encoder has not embedded."""

from sqlalchemy import Connection, bindparam, func, select, union_all

from memsvc.store.expressions import among
from memsvc.store.scope import Scope, select_stored, update_own
from memsvc.store.tables.chunks import chunks
from memsvc.store.tables.conversations import messages

NEW = 0
"""In place of an encoder's id, on a chunk that never had a vector."""
_OUTDATED = 1  # No encoder has this id either.

_encoder, _current = chunks.c.encoder, bindparam("encoder_id", type_=chunks.c.encoder.type)
# Unlike `!=`, two ranges can use the index.
_COUNT = select(func.count()).where((_encoder < _current) | (_encoder > _current))
_OTHER_ENCODER = union_all(
    select(_encoder).where(_encoder > NEW, _encoder < _current),
    select(_encoder).where(_encoder > _current),
).limit(1)
_NEWEST = (
    select_stored(chunks, *chunks.c["id", "message_id", "speaker", "start", "stop"])
    .where(chunks.c.encoder == bindparam("encoder_id"))
    .order_by(chunks.c.id.desc())
    .limit(bindparam("limit"))
)
_TEXTS = select_stored(messages, messages.c.id, messages.c.text).where(among(messages.c.id, "ids"))
_OUTDATE = update_own(chunks).where(
    chunks.c.id.in_(
        select_stored(chunks, chunks.c.id)
        .where(chunks.c.encoder == bindparam("encoder_id"))
        .limit(5_000)
        .correlate(None)
    )
)


def find_other_encoder(connection: Connection, encoder_id: int) -> int | None:
    """One whose vectors are still to be replaced."""
    return connection.scalar(_OTHER_ENCODER, {"encoder_id": encoder_id})


def count_backlog(connection: Connection, encoder_id: int) -> int:
    return connection.execute(_COUNT, {"encoder_id": encoder_id}).scalar_one()


def outdate_some(scope: Scope, encoder_id: int) -> bool:
    """Put a batch of the user's embedded chunks back in the backlog. False if there were none."""
    return scope.run(_OUTDATE, encoder_id=encoder_id, encoder=_OUTDATED).rowcount > 0


def load_texts(scope: Scope, encoder_id: int, limit: int) -> dict[int, str]:
    """What to embed for the newest chunks that have that encoder, by chunk id."""
    rows = scope.run(_NEWEST, encoder_id=encoder_id, limit=limit).all()
    texts = dict(scope.run(_TEXTS, ids=[row.message_id for row in rows]).all())
    return {
        row.id: (f"{row.speaker}: " if row.speaker else "")
        + texts[row.message_id][row.start : row.stop]
        for row in rows
    }
