from sqlalchemy import BigInteger, Column, Index, Integer, LargeBinary, String, Table

from memsvc.store.tables.base import Prose, Timestamp, belongs_to, metadata, user_column

# A chunk is `text[start:stop]` of its message. The write that stores a message adds its chunks,
# and the embedding job later fills in the last four columns.
chunks = Table(
    "chunks",
    metadata,
    user_column(),
    Column("id", BigInteger, primary_key=True),
    Column("message_id", BigInteger, nullable=False),
    # Copies from the message, so that an index loads from this table alone.
    Column("session_id", BigInteger, nullable=False),
    Column("created_at", Timestamp, nullable=False),
    Column("role", String, nullable=False),
    Column("speaker", Prose),
    Column("start", Integer, nullable=False),
    Column("stop", Integer, nullable=False),
    Column("traits", Integer, nullable=False),
    Column("terms", LargeBinary, nullable=False),
    # Hashes of the message's metadata pairs.
    Column("tags", LargeBinary),
    # The id of the encoder that made the vector. With any other id, the chunk awaits embedding.
    Column("encoder", BigInteger, nullable=False, server_default="0"),
    # Taken from the user's version, so that a reader can ask for the vectors it has not seen.
    Column("stamp", BigInteger, nullable=False, server_default="0"),
    # Little-endian float16. All zeros if the text broke the encoder.
    Column("vector", LargeBinary),
    # The distinct ids of the text's word pieces, as little-endian uint32.
    Column("pieces", LargeBinary),
    belongs_to("messages", "message_id"),
    Index(None, "user_id", "message_id"),
    Index(None, "user_id", "stamp"),
    Index(None, "encoder", "user_id", "id"),
    info={"dated_by": "created_at"},
)
