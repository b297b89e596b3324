"""Thinking in `<think>` tags leaves the searched text of the replies that version 0.1 stored

Their bodies stay as they were sent. Their chunks are cut again, and embedded in the background.
"""

import sqlalchemy as sa
from alembic import op

from memsvc.llm.thinking import split_tags
from memsvc.recall.chunks import cut_message
from memsvc.store.expressions import contains

revision = "0008"
down_revision = "0007"

_MESSAGE = "WHERE user_id = :user_id AND message_id = :id"
_READ = sa.text("SELECT text FROM messages WHERE user_id = :user_id AND id = :id")
_REWRITE = sa.text("UPDATE messages SET text = :text WHERE user_id = :user_id AND id = :id")
_NEXT_ID = sa.text("UPDATE users SET version = version + 1 WHERE id = :user_id RETURNING version")
# The new chunk takes all that does not depend on the text from an old one of its message.
_ADD_CHUNK = sa.text(f"""
    INSERT INTO chunks (user_id, id, message_id, session_id, created_at, role, speaker, tags,
                        start, stop, traits, terms)
    SELECT user_id, :chunk, message_id, session_id, created_at, role, speaker, tags,
           :start, :stop, :traits, :terms
    FROM chunks {_MESSAGE} LIMIT 1
""")
_DELETE_CHUNKS = sa.text(f"DELETE FROM chunks {_MESSAGE} AND id < :first_new")
# Their offsets are into the old text.
_DELETE_SNIPPETS = sa.text(f"DELETE FROM shown_snippets {_MESSAGE}")


def upgrade() -> None:
    connection = op.get_bind()
    found = sa.select(sa.column("user_id"), sa.column("id")).select_from(sa.table("messages"))
    found = found.where(
        sa.column("role") == "assistant",
        sa.column("fingerprint").is_(None),
        contains(sa.column("text"), sa.literal(b"think>")),
    )
    for user_id, message_id in connection.execute(found).all():
        key = {"user_id": user_id, "id": message_id}
        said, thought = split_tags(connection.execute(_READ, key).scalar_one().decode())
        if not thought:
            continue
        connection.execute(_REWRITE, key | {"text": said.encode()})
        first_new = connection.execute(_NEXT_ID, key).scalar_one()
        for chunk in cut_message(said, "assistant", {}):
            chunk_id = connection.execute(_NEXT_ID, key).scalar_one()
            connection.execute(_ADD_CHUNK, key | chunk._asdict() | {"chunk": chunk_id})
        connection.execute(_DELETE_CHUNKS, key | {"first_new": first_new})
        connection.execute(_DELETE_SNIPPETS, key)
