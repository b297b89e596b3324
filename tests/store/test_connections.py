"""What can come between memsvc and PostgreSQL."""

import os
import shutil
import socket
import subprocess
from contextlib import closing, contextmanager

import psycopg
import pytest
from pydantic import SecretStr
from sqlalchemy import make_url

from memsvc.errors import InvalidInput
from memsvc.memory import Memory
from memsvc.store.scope import UserRef
from tests.support.databases import POSTGRES_URL
from tests.support.processes import eventually, free_port

pytestmark = pytest.mark.skipif(not POSTGRES_URL, reason="needs PostgreSQL")

PGBOUNCER = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")


@contextmanager
def behind_pgbouncer(settings, folder, options):
    """The same settings, through a PgBouncer of the test's own."""
    direct, port = settings.database_url.get_secret_value(), free_port()
    with psycopg.connect(direct) as connection:
        info = connection.info
        target = f"host={info.host} port={info.port} user={info.user}"
        target += f" password={info.password}" if info.password else ""
    (folder / "pgbouncer.ini").write_text(
        f"[databases]\n* = {target}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n"
        f"unix_socket_dir =\nauth_type = any\n{options}\n"
    )

    def listens():
        assert pooler.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    # PgBouncer will not run as root.
    owner = ["--user", "postgres"] if os.geteuid() == 0 else []
    with subprocess.Popen([PGBOUNCER, *owner, folder / "pgbouncer.ini"]) as pooler:
        try:
            eventually(listens)
            url = make_url(direct).set(host="127.0.0.1", port=port)
            pooled = SecretStr(url.render_as_string(hide_password=False))
            yield settings.model_copy(update={"database_url": pooled})
        finally:
            pooler.kill()


@pytest.mark.skipif(not PGBOUNCER, reason="needs PgBouncer")
@pytest.mark.parametrize("round_robin", [0, 1])
def test_a_pooler_in_transaction_mode_is_refused_with_the_reason(settings, tmp_path, round_robin):
    options = f"pool_mode = transaction\nmin_pool_size = 4\nserver_round_robin = {round_robin}"
    with (
        behind_pgbouncer(settings, tmp_path, options) as pooled,
        pytest.raises(InvalidInput, match="transaction mode"),
    ):
        Memory(pooled)


@pytest.mark.skipif(not PGBOUNCER, reason="needs PgBouncer")
def test_a_pooler_in_session_mode_works(settings, tmp_path):
    user = UserRef("default", "aiko")
    with (
        behind_pgbouncer(settings, tmp_path, "pool_mode = session") as pooled,
        closing(Memory(pooled)) as memory,
    ):
        with memory.database.locking(user):
            pass
        receipt = memory.erasures.erase_user(user, wait=True)
    assert (receipt.state, receipt.counts.users) == ("scrubbed", 1)


def test_a_connection_that_was_dropped_while_idle_fails_no_request(client, settings):
    assert client.get("/v1/users/aiko/sessions").status_code == 200
    with psycopg.connect(settings.database_url.get_secret_value()) as connection:
        ended = connection.execute("""
            SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
            WHERE datname = current_database() AND application_name = 'memsvc'
        """).fetchall()
    assert ended
    assert client.get("/v1/users/aiko/sessions").status_code == 200
