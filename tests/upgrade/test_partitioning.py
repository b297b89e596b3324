"""The first release's PostgreSQL tables become partitions, with what an operator added to them."""

import gzip
import uuid
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from memsvc.memory import Memory
from memsvc.store.scope import UserRef
from tests.support.databases import POSTGRES_URL

DUMP = Path(__file__).parent / "first_release" / "postgres.sql.gz"
OWN = """
    CREATE INDEX "Own index" ON public.messages (lower(role)) WHERE seq > 1;
    CREATE UNIQUE INDEX own_unique ON public.contexts (public_id);
    GRANT SELECT ON public.messages TO PUBLIC;
    GRANT SELECT (name) ON public.sessions, public.users TO pg_monitor WITH GRANT OPTION;
    ALTER TABLE public.sessions SET TABLESPACE {tablespace};
    ALTER TABLE public.users SET TABLESPACE {tablespace};
    ALTER INDEX public."Own index" SET TABLESPACE {tablespace}
"""
IN_TABLESPACE = """
    SELECT relname FROM pg_class JOIN pg_tablespace ON pg_tablespace.oid = reltablespace
    WHERE spcname = %s AND relname !~ '^pg_toast'
"""
COLUMN_GRANTS = """
    SELECT table_name, column_name, is_grantable FROM information_schema.column_privileges
    WHERE grantee = 'pg_monitor' AND table_schema = 'public'
"""


# With this scope it is dropped after the test's database, which has files in it.
@pytest.fixture(scope="module")
def tablespace():
    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(POSTGRES_URL, autocommit=True) as admin:
        admin.execute("SET allow_in_place_tablespaces = on")
        admin.execute(f"CREATE TABLESPACE {name} LOCATION ''")
        yield name
        admin.execute(f"DROP TABLESPACE {name}")


@pytest.mark.skipif(not POSTGRES_URL, reason="needs PostgreSQL")
def test_own_indexes_grants_and_tablespaces_outlast_the_upgrade_and_a_scrub(settings, tablespace):
    url = settings.database_url.get_secret_value()
    with psycopg.connect(url) as connection:
        connection.execute(gzip.decompress(DUMP.read_bytes()))
        connection.execute(OWN.format(tablespace=tablespace))
    with closing(Memory(settings)) as memory:
        receipt = memory.erasures.erase_user(UserRef("default", "aiko"), wait=True)
    assert (receipt.found, receipt.state) == (True, "scrubbed")
    with psycopg.connect(url) as connection:
        indexes = connection.execute("SELECT indexname FROM pg_indexes WHERE indexname ~* '^own'")
        assert {name for (name,) in indexes} == {
            "Own index",
            "Own index_p0000000000000000",
            "own_unique_p0000000000000000",
        }
        granted = connection.execute("SELECT has_table_privilege('public', 'messages', 'SELECT')")
        assert granted.fetchone() == (True,)
        tables = {"users", "sessions", "sessions_p0000000000000000"}
        assert set(connection.execute(COLUMN_GRANTS)) == {(each, "name", "YES") for each in tables}
        moved = {name for (name,) in connection.execute(IN_TABLESPACE, [tablespace])}
        assert moved == {*tables, "Own index_p0000000000000000"}
