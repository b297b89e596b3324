from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import Connection, func, select

import memsvc
from memsvc.errors import Conflict

_ADVISORY_LOCK = int.from_bytes(b"memsvc")


def migrate(connection: Connection) -> None:
    """Upgrade the schema inside the caller's write transaction.

    Replicas that start together take turns: on SQLite that transaction is the lock.
    """
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
    try:
        command.upgrade(alembic_config(connection), "head")
    except CommandError as error:
        raise Conflict(f"This database is from a newer memsvc; upgrade. ({error})") from error


def alembic_config(connection: Connection) -> Config:
    package = Path(memsvc.__file__).parent
    # A wheel carries the migrations inside the package, a checkout beside it.
    inside, beside = package / "migrations", package.parent / "migrations"
    config = Config(attributes={"connection": connection})
    location = inside if inside.is_dir() else beside
    config.set_main_option("script_location", str(location).replace("%", "%%"))
    return config
