import os
import uuid
from contextlib import contextmanager

import psycopg
from sqlalchemy import make_url

POSTGRES_URL = os.environ.get("MEMSVC_TEST_DATABASE_URL")


@contextmanager
def fresh_database():
    """The URL of an empty PostgreSQL database, or None when the suite runs on SQLite."""
    if not POSTGRES_URL:
        yield None
        return
    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(POSTGRES_URL, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        try:
            yield make_url(POSTGRES_URL).set(database=name).render_as_string(hide_password=False)
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
