from sqlalchemy import (
    BigInteger,
    Column,
    Index,
    Integer,
    LargeBinary,
    String,
    Table,
    UniqueConstraint,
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
    UniqueConstraint("user_id", "name"),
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
    belongs_to("sessions", "session_id"),
    UniqueConstraint("user_id", "session_id", "seq"),
    UniqueConstraint("user_id", "session_id", "public_id"),
    Index(None, "user_id", "created_at"),
    info={"dated_by": "created_at"},
)
