from sqlalchemy import BigInteger, Boolean, Column, Index, Integer, String, Table

from memsvc.store.tables.base import Document, Prose, Timestamp, belongs_to, metadata, user_column

# Whoever erases a message deletes the rows whose first_seq and last_seq enclose it.
summaries = Table(
    "summaries",
    metadata,
    user_column(),
    Column("id", BigInteger, primary_key=True),
    Column("session_id", BigInteger, nullable=False),
    # range (written from messages) or rollup (written from all the ranges).
    Column("level", String, nullable=False),
    Column("first_seq", Integer, nullable=False),
    Column("last_seq", Integer, nullable=False),
    # The date of the oldest source.
    Column("dated_at", Timestamp, nullable=False),
    Column("created_at", Timestamp, nullable=False),
    Column("trigger", String, nullable=False),
    Column("model", String, nullable=False),
    Column("input_tokens", Integer, nullable=False),
    Column("output_tokens", Integer, nullable=False),
    Column("tokens", Integer, nullable=False),
    # A newer row stands for this one, which stays for the tool loop that may be showing it.
    Column("replaced", Boolean, nullable=False),
    # When Claude is to rewrite this draft, and how that has failed so far.
    Column("due_at", Timestamp),
    Column("attempts", Integer, nullable=False),
    Column("failure", String),
    Column("language", String, nullable=False),
    Column("text", Prose, nullable=False),
    Column("sections", Document, nullable=False),
    # The ids of a range's messages, or of a roll-up's ranges.
    Column("sources", Document, nullable=False),
    belongs_to("sessions", "session_id"),
    Index(None, "user_id", "session_id", "first_seq"),
    Index(None, "due_at"),
    info={"dated_by": "dated_at"},
)
