from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Connection, func, inspect, select, text

import memsvc
from memsvc.errors import Conflict

if TYPE_CHECKING:
    from alembic.config import Config

_ADVISORY_LOCK = int.from_bytes(b"memsvc")
_PACKAGE = Path(memsvc.__file__).parent
# A wheel carries the migrations inside the package, a checkout beside it.
_FOLDER = (_PACKAGE if (_PACKAGE / "migrations").is_dir() else _PACKAGE.parent) / "migrations"


def revisions() -> list[str]:
    """Oldest first. A migration's file name begins with its revision."""
    return sorted(file.name[:4] for file in (_FOLDER / "versions").glob("[0-9]*.py"))


def migrate(connection: Connection) -> None:
    """Upgrade the schema inside the caller's write transaction.

    Replicas that start together take turns: on SQLite that transaction is the lock.
    """
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
    known = revisions()
    if inspect(connection).has_table("alembic_version"):
        current = connection.scalar(text("SELECT version_num FROM alembic_version"))
        if current == known[-1]:
            return
        if current not in known:
            raise Conflict(f"This database (revision {current}) is from a newer memsvc. Upgrade.")
    # Alembic is slow to import, and most starts need none of it.
    from alembic import command

    command.upgrade(alembic_config(connection), "head")


def alembic_config(connection: Connection) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
    return config
