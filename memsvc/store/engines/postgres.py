import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from multiprocessing.connection import wait
from typing import TYPE_CHECKING, Any, cast

import sqlalchemy
from sqlalchemy import URL, Connection, Table, event, exc, func, select, text
from sqlalchemy.dialects import postgresql
from sqlalchemy.pool import ConnectionPoolEntry

from memsvc.errors import InvalidInput
from memsvc.interpreter import interpreter
from memsvc.store.engines.locking import LOCK_WAIT_SECONDS, lock_store

if TYPE_CHECKING:
    from psycopg import Connection as Driver

COPY_PREFIX = "memsvc_scrub_"
"""Begins the names of the tables, triggers and functions of a scrub that is under way."""
DISCARDS = text(f"""
    SELECT 'DROP FUNCTION ' || proname || ' CASCADE' FROM pg_proc
    WHERE proname ^@ '{COPY_PREFIX}' AND pg_function_is_visible(oid)
    UNION ALL
    SELECT 'DROP TABLE ' || relname FROM pg_class
    WHERE relname ^@ '{COPY_PREFIX}' AND relkind = 'r' AND pg_table_is_visible(oid)
""")
"""Selects the statements that remove them."""

_MIGRATION_LOCK = int.from_bytes(b"memsvc")
_STORE_LOCK = int.from_bytes(b"store")
_DEFAULT_OPTIONS = {
    "application_name": "memsvc",
    "connect_timeout": "5",
    # Routers drop idle connections without telling either end.
    "keepalives_idle": "60",
    "tcp_user_timeout": "30000",
}


class Postgres:
    def __init__(self, url: URL, *, exclusive: bool = False) -> None:
        self._exclusive = exclusive
        self._checked_pooler = False
        self.engine = sqlalchemy.create_engine(
            url.set(drivername="postgresql+psycopg", query={**_DEFAULT_OPTIONS, **url.query}),
            # Each connection takes the store's lock, and only one can have it exclusively.
            pool_size=1 if exclusive else 12,
            max_overflow=0 if exclusive else 8,
            pool_timeout=LOCK_WAIT_SECONDS,
            pool_use_lifo=True,
            hide_parameters=True,
        )
        event.listen(self.engine, "do_connect", self._connect)
        event.listen(self.engine, "checkout", self._replace_if_dropped)
        self._snapshots = self.engine.execution_options(isolation_level="REPEATABLE READ")
        self._autocommit = self.engine.execution_options(isolation_level="AUTOCOMMIT")

    def close(self) -> None:
        self.engine.dispose()

    def autocommit(self) -> Connection:
        return self._autocommit.connect()

    def snapshot(self) -> AbstractContextManager[Connection]:
        # Ending with a rollback would make psycopg drop its prepared statements.
        return self._snapshots.begin()

    def transaction(self) -> AbstractContextManager[Connection]:
        return self.engine.begin()

    @contextmanager
    def schema_change(self) -> Iterator[Connection]:
        with self.transaction() as connection:
            connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            # The trigger of an unfinished scrub would write new rows into a copy with old columns.
            for discard in connection.scalars(DISCARDS).all():
                connection.exec_driver_sql(discard)
            yield connection

    def upsert(self, table: Table) -> postgresql.Insert:
        return postgresql.insert(table)

    def _connect(self, dialect: Any, _: object, arguments: Any, options: Any) -> "Driver":
        with ExitStack() as on_failure:
            opened: Driver = on_failure.enter_context(dialect.connect(*arguments, **options))
            # A pooler makes up the process id that it gives in the handshake.
            if not self._checked_pooler and _process_id(opened) != opened.info.backend_pid:
                with dialect.connect(*arguments, **options) as other:
                    _refuse_shared_sessions(opened, other)
            self._checked_pooler = True
            take = f"pg_try_advisory_lock{'' if self._exclusive else '_shared'}({_STORE_LOCK})"
            lock_store(lambda: _evaluate(opened, take), exclusive=self._exclusive)
            on_failure.pop_all()
        # Every round trip to the server goes through this method.
        opened.wait = interpreter.waiting()(opened.wait)  # type: ignore[method-assign]
        return opened

    def _replace_if_dropped(self, opened: "Driver", entry: ConnectionPoolEntry, _: object) -> None:
        """Like `pool_pre_ping`, but a connection in constant use is spared the round trip."""
        now = time.monotonic()
        idle_seconds, entry.info["used_at"] = now - entry.info.get("used_at", now), now
        # An idle connection has something to read only when the server has ended it.
        if idle_seconds > 1 or wait([opened.fileno()], timeout=0):
            dialect = self.engine.dialect
            try:
                dialect.do_ping(cast(Any, opened))
            except dialect.loaded_dbapi.Error as error:
                raise exc.DisconnectionError from error


def _refuse_shared_sessions(first: "Driver", second: "Driver") -> None:
    """In transaction mode a pooler moves a client between processes, or lets two share one."""
    seen = {(each, _process_id(each)) for each in [first, first, second] * 3}
    if len(seen) != 2 or len({process for _, process in seen}) != 2:
        raise InvalidInput(
            "MEMSVC_DATABASE_URL",
            "leads to a pooler such as PgBouncer in transaction mode, which breaks the session "
            "locks and prepared statements that memsvc needs. Use session mode, or connect to "
            "PostgreSQL directly.",
        )


def _process_id(connection: "Driver") -> Any:
    return _evaluate(connection, "pg_backend_pid()")


def _evaluate(connection: "Driver", expression: str) -> Any:
    with connection.transaction():
        [(value,)] = connection.execute(f"SELECT {expression}", prepare=False)
    return value
