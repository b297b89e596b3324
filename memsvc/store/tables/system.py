from sqlalchemy import Column, LargeBinary, String, Table

from memsvc.store.tables.base import Timestamp, metadata

# One row, written by the first migration: the key of all keyed hashes.
installation = Table(
    "installation",
    metadata,
    Column("secret", LargeBinary, primary_key=True),
)

leases = Table(
    "leases",
    metadata,
    Column("name", String, primary_key=True),
    Column("holder", String, nullable=False),
    Column("expires_at", Timestamp, nullable=False),
)
