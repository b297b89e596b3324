"""Scrubs PostgreSQL by replacing a user's partitions with fresh copies, while they stay in use.

VACUUM leaves deleted rows readable in the file, and VACUUM FULL locks everyone out for as long as
it takes. So a trigger repeats each write in an empty copy, the older rows follow in batches, and
one short transaction puts the copy in the original's place. Partitions are resized in the same way.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial

from sqlalchemy import Table, func, select, text
from sqlalchemy.exc import DBAPIError, OperationalError

from memsvc.erasure.derived import CHUNKS, DERIVED, SNIPPETS
from memsvc.erasure.scrub.replacement import Copy, Replacement
from memsvc.erasure.scrub.steps import Steps, until
from memsvc.store.engines.postgres import DISCARDS, Postgres
from memsvc.store.partitions import UNPARTITIONED, Partition, list_partitions, next_resize
from memsvc.store.tables import full_metadata
from memsvc.store.tables.tenants import users

_CLAIM = select(func.pg_try_advisory_lock(int.from_bytes(b"scrub")))
_BATCH_ROWS = 2_000
# Requests queue behind a lock that is being waited for. This wait is also shorter than
# deadlock_timeout, so in a deadlock it is the scrub that gives up.
_LOCK_WAIT_MS = 200

# What can be erased while its messages stay. If the receipts count nothing else, only these tables
# are replaced. That works because no foreign key refers to them.
_ERASED_ALONE = [kind for kind in DERIVED if kind not in (CHUNKS, SNIPPETS)]
_DERIVED_COUNTS = {"redacted_facts"}.union(*(kind.counts for kind in _ERASED_ALONE))
_DERIVED_TABLES = [kind.table for kind in _ERASED_ALONE]

# ANALYZE would copy sample values into pg_statistic, where no erasure reaches them.
_DISABLE_STATISTICS = text("""
    SELECT 'ALTER TABLE ' || attrelid::regclass || ' '
        || string_agg('ALTER ' || quote_ident(attname) || ' SET STATISTICS 0', ', ')
    FROM pg_attribute
    WHERE attrelid = ANY(CAST(:tables AS regclass[])) AND attstattarget IS DISTINCT FROM 0
      AND atttypid IN ('bytea'::regtype, 'varchar'::regtype, 'text'::regtype)
    GROUP BY attrelid ORDER BY attrelid
""")
_OPEN_TRANSACTIONS = text("""
    SELECT virtualtransaction FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'virtualxid' AND datname = current_database()
      AND usesysid IS NOT NULL AND pid <> pg_backend_pid()
""")


class PostgresScrub:
    # Long enough for a caller that awaits a scrub to go first.
    rest_after_upkeep = timedelta(seconds=0.5)

    def __init__(self, backend: Postgres) -> None:
        self._backend = backend
        self._partitioned = [each for each in full_metadata().sorted_tables if "user_id" in each.c]
        with backend.autocommit() as self._connection:
            self._disable_statistics([users, *self._partitioned])

    @contextmanager
    def claim(self) -> Iterator[bool]:
        """Whether this process may scrub now. The claim ends with the connection that scrubs."""
        with self._backend.autocommit() as self._connection:
            try:
                yield self._connection.execute(_CLAIM).scalar_one()
            finally:
                self._connection.invalidate()

    def run(self, erased: Mapping[int, set[str]]) -> Steps:
        """`erased` has the names of the receipts' counts, by user id."""
        for partition in list_partitions(self._connection):
            inside = (id for id in erased if partition.low <= id < partition.high)
            if names := {name for id in inside for name in erased[id]}:
                tables = _DERIVED_TABLES if names <= _DERIVED_COUNTS else self._partitioned
                yield from self.replace(tables, [partition], [partition])
        if any("users" in names for names in erased.values()):
            yield from self.replace([users], [UNPARTITIONED], [UNPARTITIONED])

    def needs_upkeep(self) -> bool:
        with self._backend.autocommit() as connection:
            return next_resize(connection) is not None

    def upkeep(self) -> Steps:
        """Split or merge partitions, once."""
        if resize := next_resize(self._connection):
            yield from self.replace(self._partitioned, *resize)

    def replace(self, tables: list[Table], old: list[Partition], new: list[Partition]) -> Steps:
        # The copies of an interrupted run may hold any user's erased rows.
        yield from until(self._discard_copies)
        replacement = Replacement(self._connection, tables, old, new)
        try:
            self._execute(replacement.create())
            self._disable_statistics(replacement.copies)
            locked = replacement.locked_tables()
            yield from until(lambda: self._execute_locked(replacement.mirror(), locked))
            for copy in replacement.copies:
                for source in replacement.sources(copy):
                    yield from self._fill(copy, source)
            # A snapshot from before this would find the copies incomplete.
            still_open = partial(self._connection.scalars, _OPEN_TRANSACTIONS)
            earlier = set(still_open())
            yield from until(lambda: earlier.isdisjoint(still_open().all()))
            yield from until(lambda: self._execute_locked(replacement.swap(), locked))
        except DBAPIError:
            # The copies may be what has filled the disk.
            with suppress(DBAPIError):
                self._discard_copies()
            raise
        self._execute(replacement.validate())

    def _fill(self, copy: Copy, source: str) -> Steps:
        """A batch locks its rows, so a delete of one waits, and then removes its copy too."""
        key = ", ".join(copy.key)
        last = [copy.partition.low, *(-(2**63) for _ in copy.key[1:])]
        statement = f"""
            WITH batch AS MATERIALIZED (
                SELECT * FROM {source}
                WHERE ({key}) > ({", ".join("%s" for _ in last)})
                  AND {copy.key[0]} < {copy.partition.high}
                ORDER BY {key} LIMIT %s FOR SHARE NOWAIT
            ), copied AS (INSERT INTO {copy.name} SELECT * FROM batch ON CONFLICT DO NOTHING)
            SELECT count(*) OVER (), {key} FROM batch ORDER BY ({key}) DESC LIMIT 1
        """
        rows, total = _BATCH_ROWS, 0
        while True:
            try:
                end = self._connection.exec_driver_sql(statement, (*last, rows)).first()
            except OperationalError as error:
                if not _is_busy(error):
                    raise
                # A writer has one of the rows. A smaller batch may stop short of it.
                rows = max(1, rows // 4)
                yield 0.01 if rows == 1 else 0
                continue
            if end is None:
                break
            count, *last = end
            rows, total = min(2 * rows, _BATCH_ROWS), total + count
            yield 0
        # Told that a table is tiny, the planner would go on scanning it as it grows.
        if total >= _BATCH_ROWS:
            self._execute([f"ANALYZE {copy.name}"])

    def _discard_copies(self) -> bool:
        discards = self._connection.scalars(DISCARDS).all()
        return not discards or self._execute_locked(discards, [])

    def _disable_statistics(self, tables: Iterable[Table | Copy]) -> None:
        names = [table.name for table in tables]
        self._execute(self._connection.scalars(_DISABLE_STATISTICS, {"tables": names}))

    def _execute_locked(self, changes: Iterable[str], tables: list[str]) -> bool:
        """Make the changes under exclusive locks. False if the locks cannot be had quickly."""
        # Every request starts at `users`, so with that first there is little else to wait for.
        only = ", ".join(f"ONLY {name}" for name in [users.name, *tables])
        locks = [
            # This lock holds no request up, and waiting for it makes autovacuum give way.
            "SET LOCAL statement_timeout = 5000",
            f"LOCK {only} IN SHARE UPDATE EXCLUSIVE MODE",
            f"SET LOCAL statement_timeout = {_LOCK_WAIT_MS}",
            f"LOCK {only} IN ACCESS EXCLUSIVE MODE",
            "SET LOCAL statement_timeout = 0",
            f"SET LOCAL lock_timeout = {_LOCK_WAIT_MS}",
        ]
        try:
            self._execute([*locks, *changes])
        except OperationalError as error:
            if _is_busy(error):
                return False
            raise
        return True

    def _execute(self, statements: Iterable[str]) -> None:
        """PostgreSQL runs statements that are sent together as one transaction."""
        if script := ";".join(statements):
            self._connection.exec_driver_sql(script, execution_options={"no_parameters": True})


def _is_busy(error: OperationalError) -> bool:
    lock_not_available, statement_timeout = "55P03", "57014"
    return getattr(error.orig, "sqlstate", None) in (lock_not_available, statement_timeout)
