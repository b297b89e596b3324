"""The first release's PostgreSQL tables become partitions, with what an operator added to them."""

import gzip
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
    GRANT SELECT ON public.messages TO PUBLIC
"""


@pytest.mark.skipif(not POSTGRES_URL, reason="needs PostgreSQL")
def test_own_indexes_and_grants_outlast_the_upgrade_and_a_scrub(settings):
    url = settings.database_url.get_secret_value()
    with psycopg.connect(url) as connection:
        connection.execute(gzip.decompress(DUMP.read_bytes()))
        connection.execute(OWN)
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
