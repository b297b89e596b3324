import os
import secrets
import shutil
import sqlite3
import uuid
from contextlib import closing, contextmanager

import psycopg
from sqlalchemy import make_url

from memsvc.store.files import make_private

POSTGRES_URL = os.environ.get("MEMSVC_TEST_DATABASE_URL")


@contextmanager
def fresh_database(template="template1"):
    """The URL of a new PostgreSQL database, or None when the suite runs on SQLite."""
    if not POSTGRES_URL:
        yield None
        return
    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(POSTGRES_URL, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        try:
            yield make_url(POSTGRES_URL).set(database=name).render_as_string(hide_password=False)
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def copied_database(template, data_dir):
    """Like `fresh_database`, but a copy of that `Installation`'s, which is quicker than migrating.

    The copy gets a secret of its own, as any new store does.
    """
    renewal = "UPDATE installation SET secret = "
    if template_url := template.settings["database_url"]:
        with fresh_database(make_url(template_url).database) as url:
            with psycopg.connect(url) as connection:
                connection.execute(renewal + "%s", [secrets.token_bytes(32)])
            yield url
    else:
        make_private(data_dir)
        path = shutil.copy(template.data_dir / "memsvc.db", data_dir)
        with closing(sqlite3.connect(path)) as connection, connection:
            connection.execute(renewal + "?", [secrets.token_bytes(32)])
        yield None
