"""The first schema."""

import secrets

from alembic import op

from memsvc.store.tables import full_metadata

revision = "0001"
down_revision = None


def upgrade() -> None:
    metadata = full_metadata()
    metadata.create_all(op.get_bind())
    op.bulk_insert(metadata.tables["installation"], [{"secret": secrets.token_bytes(32)}])
