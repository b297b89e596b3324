from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Index,
    Integer,
    LargeBinary,
    String,
    Table,
    UniqueConstraint,
    false,
)

from memsvc.store.tables.base import Document, Prose, Timestamp, belongs_to, metadata, user_column

sessions = Table(
    "sessions",
    metadata,
    user_column(),
    Column("id", BigInteger, primary_key=True),
    Column("name", String, nullable=False),
    # Never lowered, so a seq names one message for good.
    Column("last_seq", Integer, nullable=False),
    Column("private", Boolean, nullable=False, server_default=false()),
    # Pairs of a seq and its parent's seq. Any other message follows the seq before its own.
    Column("forks", Document),
    # The beginning of the history that a client last sent: its length, hash and last seq.
    Column("checkpoint", Document),
    UniqueConstraint("user_id", "name"),
    Index(None, "user_id", "private"),
)

messages = Table(
    "messages",
    metadata,
    user_column(),
    Column("id", BigInteger, primary_key=True),
    Column("session_id", BigInteger, nullable=False),
    Column("seq", Integer, nullable=False),
    Column("public_id", String, nullable=False),
    Column("created_at", Timestamp, nullable=False),
    Column("role", String, nullable=False),
    Column("name", Prose),
    Column("format", String, nullable=False),
    Column("tokens", Integer, nullable=False),
    # A keyed hash of what was sent, which tells a retry from a conflict.
    Column("digest", LargeBinary, nullable=False),
    Column("context_id", String),
    Column("usage", Document),
    Column("metadata", Document),
    # The long columns come last: SQLite reads a row from its start.
    Column("text", Prose, nullable=False),
    Column("body", Document, nullable=False),
    # Recognises the message in a resent history.
    Column("fingerprint", BigInteger),
    belongs_to("sessions", "session_id"),
    UniqueConstraint("user_id", "session_id", "seq"),
    UniqueConstraint("user_id", "session_id", "public_id"),
    Index(None, "user_id", "created_at"),
    # With the user first, SQLite would pick it for any scan, and read the rows in random order.
    Index(None, "fingerprint", "user_id", "id"),
    info={"dated_by": "created_at", "message_by": "id"},
)

# The messages on branches that a client has left. `select_live` hides them, and the rows of any
# table that names its message's column as `message_by`.
inactive_messages = Table(
    "inactive_messages",
    metadata,
    user_column(),
    Column("message_id", BigInteger, primary_key=True),
    belongs_to("messages", "message_id"),
)
