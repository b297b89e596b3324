"""Messages from version 0.1 get fingerprints, and search loses what their replies did not say

That is their thinking in `<think>` tags, and all of a reply that stopped with a refusal.
Bodies, facts and summaries stay.

This reads messages with memsvc's own code, since fingerprints and keywords are of use only if
they equal those that the running release makes.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op
from pydantic_core import from_json

from memsvc.errors import InvalidInput
from memsvc.llm.messages import Thinking
from memsvc.llm.reading import read_message
from memsvc.recall.chunks import cut_message
from memsvc.store.database import Database
from memsvc.store.fingerprints import fingerprint

revision = "0008"
down_revision = "0007"

_PAGE = sa.text("""
    SELECT user_id, id, fingerprint, format, body FROM messages
    WHERE (user_id, id) > (:user_id, :id) ORDER BY user_id, id LIMIT 200
""")
_MESSAGE = "WHERE user_id = :user_id AND id = :id"
_SET_FINGERPRINT = sa.text(f"UPDATE messages SET fingerprint = :fingerprint {_MESSAGE}")

_DERIVED = "WHERE user_id = :user_id AND message_id = :id"
_REPLACE_TEXT = (
    f"UPDATE messages SET text = :text {_MESSAGE}",
    f"DELETE FROM chunks {_DERIVED}",
    # An empty snippet tells an erasure that its session may have been shown the reply's thinking.
    f"UPDATE shown_snippets SET start = 0, stop = 0 {_DERIVED}",
    "UPDATE users SET epoch = epoch + 1 WHERE id = :user_id",
)
_NEXT_ID = sa.text("UPDATE users SET version = version + 1 WHERE id = :user_id RETURNING version")
_ADD_CHUNK = sa.text(f"""
    INSERT INTO chunks (user_id, id, message_id, session_id, created_at, role,
                        speaker, start, stop, traits, terms, tags)
    SELECT user_id, :chunk, id, session_id, created_at, role,
           :speaker, :start, :stop, :traits, :terms, :tags
    FROM messages {_MESSAGE}
""").bindparams(sa.bindparam("speaker", type_=sa.LargeBinary))


class _Hasher(Database):
    """Only for `keyed_hash`: the store cannot be opened while it is being migrated."""

    def __init__(self, connection: sa.Connection) -> None:
        self._secret = connection.execute(sa.text("SELECT secret FROM installation")).scalar_one()


def upgrade() -> None:
    connection = op.get_bind()
    hasher, last = _Hasher(connection), {"user_id": 0, "id": 0}
    while page := connection.execute(_PAGE, last).all():
        if old := [_read(connection, hasher, row) for row in page if row.fingerprint is None]:
            connection.execute(_SET_FINGERPRINT, old)
        last = {"user_id": page[-1].user_id, "id": page[-1].id}


def _read(connection: sa.Connection, hasher: _Hasher, row: Any) -> dict[str, int]:
    """Returns its key and fingerprint. That is 0, which matches nothing, if it cannot be read."""
    key, body = {"user_id": row.user_id, "id": row.id}, from_json(row.body, cache_strings=False)
    try:
        message = read_message(row.format, body)
    except InvalidInput:
        return key | {"fingerprint": 0}
    if message.discarded or (b"think>" in row.body and Thinking in map(type, message.blocks)):
        _replace_text(connection, key, message.text, body)
    return key | {"fingerprint": fingerprint(hasher, message)}


def _replace_text(
    connection: sa.Connection, key: dict[str, int], text: str, body: dict[str, Any]
) -> None:
    for statement in _REPLACE_TEXT:
        connection.execute(sa.text(statement), key | {"text": text.encode()})
    for chunk in cut_message(text, "assistant", body):
        own = {"chunk": connection.execute(_NEXT_ID, key).scalar_one()}
        speaker = {"speaker": chunk.speaker.encode() if chunk.speaker else None}
        connection.execute(_ADD_CHUNK, key | own | chunk._asdict() | speaker)
