import pytest
from alembic import command
from sqlalchemy import text

from memsvc.errors import Conflict
from memsvc.store.database import Database
from memsvc.store.migrating import alembic_config
from memsvc.store.tables import full_metadata


def test_the_migrations_build_the_declared_tables(memory):
    with memory.database.backend.transaction() as connection:
        command.check(alembic_config(connection))


def test_keys_lead_with_the_user():
    owned = [table for table in full_metadata().tables.values() if "user_id" in table.c]
    leaders = {table.name: table.primary_key.columns[0].name for table in owned}
    assert set(leaders.values()) == {"user_id"}, leaders


def test_a_database_from_a_later_release_is_refused(memory, settings):
    with memory.database.backend.transaction() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(Conflict, match="newer memsvc"):
        Database(settings)
