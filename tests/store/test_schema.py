import sqlite3
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.operations import Operations
from sqlalchemy import inspect, text

from memsvc.errors import Conflict
from memsvc.store.database import Database
from memsvc.store.tables import full_metadata
from tests.support.databases import POSTGRES_URL

FIRST_SUFFIX = "_p0000000000000000"


def test_the_migrations_build_the_declared_tables(memory):
    def is_compared(item, name, kind, *_):
        """On PostgreSQL, the foreign keys of users' data are on the partitions."""
        if not POSTGRES_URL:
            return True
        if kind == "foreign_key_constraint":
            return "user_id" not in item.table.c
        return not name.endswith(FIRST_SUFFIX)

    with memory.database.backend.transaction() as connection:
        context = MigrationContext.configure(connection, opts={"include_object": is_compared})
        assert compare_metadata(context, full_metadata()) == []


@pytest.mark.skipif(not POSTGRES_URL, reason="needs PostgreSQL")
def test_each_table_of_users_data_has_partitions_with_the_declared_keys(memory):
    """If this fails for a new table, its migration must call `add_partitions`."""
    inspector = inspect(memory.database.backend.engine)
    for table in (each for each in full_metadata().tables.values() if "user_id" in each.c):
        declared = {(key.name, key.referred_table.name) for key in table.foreign_key_constraints}
        found = {
            (key["name"], key["referred_table"].removesuffix(FIRST_SUFFIX))
            for key in inspector.get_foreign_keys(table.name + FIRST_SUFFIX)
            if key["options"] == {"ondelete": "CASCADE"}
        }
        assert found <= declared
        # Rows that must have a session or message reach their user through it.
        has_parent = any(
            len(key.columns) > 1 and not any(column.nullable for column in key.columns)
            for key in table.foreign_key_constraints
        )
        assert {parent for _, parent in declared - found} <= ({"users"} if has_parent else set())


def test_keys_lead_with_the_user():
    owned = [table for table in full_metadata().tables.values() if "user_id" in table.c]
    leaders = {table.name: table.primary_key.columns[0].name for table in owned}
    assert set(leaders.values()) == {"user_id"}, leaders


def test_a_database_from_a_later_release_is_refused(memory, settings):
    with memory.database.backend.transaction() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(Conflict, match="newer memsvc"):
        Database(settings)


def test_rebuilding_a_table_keeps_the_rows_that_refer_to_it(memory, client):
    url, message = "/v1/users/aiko/sessions/s/messages", {"role": "user", "content": "Hello"}
    client.post(url, json={"messages": [message]})
    backend = memory.database.backend
    with backend.schema_change() as connection:
        operations = Operations(MigrationContext.configure(connection))
        with operations.batch_alter_table("sessions") as batch:
            batch.alter_column("last_seq", nullable=True)
    assert len(client.get(url).json()["messages"]) == 1
    client.delete("/v1/users/aiko/sessions/s")
    with backend.snapshot() as connection:
        assert connection.scalar(text("SELECT count(*) FROM chunks")) == 0


@pytest.mark.skipif(bool(POSTGRES_URL), reason="PostgreSQL cascades during a migration too")
def test_a_migration_that_leaves_orphans_is_undone(memory, client):
    url, message = "/v1/users/aiko/sessions/s/messages", {"role": "user", "content": "Hello"}
    client.post(url, json={"messages": [message]})
    with (
        pytest.raises(Conflict, match="no parent"),
        memory.database.backend.schema_change() as connection,
    ):
        connection.execute(text("DELETE FROM sessions"))
    assert len(client.get(url).json()["messages"]) == 1


@pytest.mark.skipif(bool(POSTGRES_URL), reason="PostgreSQL always cascades")
def test_orphans_of_a_delete_by_hand_do_not_stop_a_migration(memory, client):
    message = {"role": "user", "content": "Hello"}
    client.post("/v1/users/aiko/sessions/s/messages", json={"messages": [message]})
    backend = memory.database.backend
    with closing(sqlite3.connect(backend.path, isolation_level=None)) as shell:
        shell.execute("DELETE FROM sessions")
    with backend.schema_change() as connection:
        connection.execute(text("CREATE TABLE added (id INTEGER)"))
    assert inspect(backend.engine).has_table("added")
