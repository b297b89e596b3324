import shutil
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import sqlalchemy
from sqlalchemy import URL, Connection, Table, event
from sqlalchemy.dialects import sqlite

from memsvc.errors import Conflict, Unavailable
from memsvc.interpreter import interpreter
from memsvc.store.engines.locking import LOCK_WAIT_SECONDS, lock_store
from memsvc.store.files import locked_folder, sync, try_lock

# Scrubbing relies on secure_delete, which zeroes whatever SQLite frees.
_PRAGMAS = """
    PRAGMA synchronous = FULL;
    PRAGMA secure_delete = ON;
    PRAGMA foreign_keys = ON;
    PRAGMA journal_size_limit = 67108864;
"""


class Sqlite:
    def __init__(self, path: Path, *, exclusive: bool = False) -> None:
        self.path = path
        self._replacement = Path(f"{path}.restored")
        self._held = ExitStack()
        lock_store(lambda: self._try_lock(exclusive), exclusive=exclusive)
        self._replacement.unlink(missing_ok=True)
        # SQLite gives its WAL the mode of this file.
        if not path.exists():
            path.touch(mode=0o600)
        self.engine = sqlalchemy.create_engine(
            URL.create("sqlite", database=str(path)),
            # With the driver's own transaction handling, reads would have no snapshot.
            connect_args={"isolation_level": None, "timeout": LOCK_WAIT_SECONDS},
            pool_size=16,
            max_overflow=-1,
            pool_use_lifo=True,
            hide_parameters=True,
        )
        event.listen(self.engine, "connect", lambda opened, _: self._configure(opened))
        # SQLite's own lock polls with growing sleeps. Within a process, queueing is faster.
        self._writer = threading.Lock()

    def close(self) -> None:
        self.engine.dispose()
        self._held.close()

    def autocommit(self) -> Connection:
        """A read of one statement, which needs no transaction."""
        return self.engine.connect()

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """A read that sees one moment."""
        with self.engine.connect() as connection:
            connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        """A write, committed on leaving."""
        with ExitStack() as writing:
            connection = writing.enter_context(self._sole_writer())
            self._begin(connection)
            yield connection
            with interpreter.waiting():
                connection.commit()
                # The next writer need not wait until this thread may run again.
                writing.close()

    @contextmanager
    def schema_change(self) -> Iterator[Connection]:
        """A transaction for migrations, in which foreign keys are checked but do not cascade.

        SQLite alters a table by copying and dropping it, and a drop would cascade like a delete.
        """
        with self._sole_writer() as connection:
            try:
                connection.exec_driver_sql("PRAGMA foreign_keys = OFF")
                self._begin(connection)
                yield connection
                if orphans := _count_orphans(connection):
                    # Those that were there before, after a delete by hand, must not stop it.
                    with self.snapshot() as before:
                        if orphans > _count_orphans(before):
                            raise Conflict("Migrating was undone: it left rows with no parent.")
                connection.commit()
            finally:
                connection.invalidate()

    def upsert(self, table: Table) -> sqlite.Insert:
        """An INSERT that takes ON CONFLICT."""
        return sqlite.insert(table)

    def upgrade_file(self) -> None:
        """Rewrite a file that may have been written without secure_delete, once and atomically."""
        with self._sole_writer() as connection, locked_folder(self.path.parent):
            if connection.exec_driver_sql("PRAGMA user_version").scalar():
                return
            needed_bytes = 2 * self.path.stat().st_size  # a temporary copy, and the WAL
            if shutil.disk_usage(self.path.parent).free < needed_bytes:
                raise Unavailable(
                    f"Upgrading this store needs {needed_bytes:,} bytes of free disk."
                )
            connection.exec_driver_sql("VACUUM")
            connection.exec_driver_sql("PRAGMA user_version = 1")

    def replace_file(self, source: Path) -> None:
        """Move `source` into the database's place. Only for a store that was opened exclusively."""
        self.engine.dispose()
        shutil.move(source, self._replacement)
        sync(self._replacement)
        for suffix in ("-wal", "-shm"):
            Path(f"{self.path}{suffix}").unlink(missing_ok=True)
        self._replacement.replace(self.path)
        sync(self.path.parent)

    def _configure(self, opened: sqlite3.Connection) -> None:
        if opened.execute("PRAGMA journal_mode").fetchone() != ("wal",):
            # When two connections switch at once, SQLite fails one of them without waiting.
            with locked_folder(self.path.parent):
                opened.executescript("PRAGMA journal_mode = WAL")
        opened.executescript(_PRAGMAS)

    def _try_lock(self, exclusive: bool) -> bool:
        if exclusive and _is_open(self.path):
            return False
        return self._held.enter_context(try_lock(Path(f"{self.path}.lock"), shared=not exclusive))

    @contextmanager
    def _sole_writer(self) -> Iterator[Connection]:
        if not self._writer.acquire(blocking=False):
            with interpreter.waiting():
                if not self._writer.acquire(timeout=LOCK_WAIT_SECONDS):
                    raise Unavailable("The database is busy.")
        try:
            with self.engine.connect() as connection:
                yield connection
        finally:
            self._writer.release()

    def _begin(self, connection: Connection) -> None:
        # Processes queue on the folder's lock, so that a bulk writer cannot starve the others.
        # A scrub holds that lock to keep writers out.
        with locked_folder(self.path.parent):
            connection.exec_driver_sql("BEGIN IMMEDIATE")


def _count_orphans(connection: Connection) -> int:
    return sum(1 for _ in connection.exec_driver_sql("PRAGMA foreign_key_check"))


def _is_open(path: Path) -> bool:
    """Whether any program, such as the sqlite3 shell, has a connection to the file."""
    if not path.exists():
        return False
    with closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as connection:
        try:
            connection.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
        except sqlite3.DatabaseError as error:
            return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
    return False
