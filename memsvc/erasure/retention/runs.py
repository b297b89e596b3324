"""A retention run, which erases what has expired for many users."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime

import structlog
from pydantic import Field
from sqlalchemy import select

from memsvc import clock
from memsvc.erasure.receipts import Counts
from memsvc.erasure.retention.expiry import count_expired, erase_expired
from memsvc.erasure.retention.schedule import NIGHTLY, Schedule
from memsvc.erasure.transaction import Erasure
from memsvc.erasure.users import finish_erasing
from memsvc.schema import Model
from memsvc.store.database import Database
from memsvc.store.engines import OUTAGES
from memsvc.store.tables.tenants import users

log = structlog.get_logger()

_LEASE_SECONDS = 120


class RetentionReport(Model):
    dry_run: bool
    started_at: datetime
    finished_at: datetime | None = None
    users_total: int = Field(description="How many there were at the start.")
    users_checked: int = 0
    users_affected: int = 0
    users_held: int = Field(default=0, description="Left alone because of a legal hold.")
    users_failed: int = Field(default=0, description="The log says why. The next run tries again.")
    counts: Counts = Field(
        default=Counts(), description="A dry run counts only users, sessions, messages and facts."
    )
    scrubbed: bool = False


class Retention:
    def __init__(self, database: Database) -> None:
        self._database = database

    def run(
        self, app: str | None = None, *, dry_run: bool = False, as_of: datetime | None = None
    ) -> Iterator[RetentionReport]:
        """Yields the report so far after each batch. Any number of runs may overlap.

        With `as_of`, a dry run counts what will have expired by then.
        """
        everyone = select(users.c.id).where(users.c.app == app) if app else select(users.c.id)
        with self._database.backend.snapshot() as connection:
            user_ids = connection.scalars(everyone.order_by(users.c.id)).all()
        report = RetentionReport(dry_run=dry_run, started_at=clock.now(), users_total=len(user_ids))
        counts: Counter[str] = Counter()
        for user_id in user_ids:
            for erased in self._visit(user_id, report, as_of if dry_run else None):
                counts.update(erased)
                report.counts = Counts(**counts)
                yield report
        report.finished_at = clock.now()
        if not (dry_run or report.users_failed):
            Schedule(self._database).note_run(app, report.finished_at)
        yield report

    def _visit(
        self, user_id: int, report: RetentionReport, as_of: datetime | None
    ) -> Iterator[dict[str, int]]:
        """Yields at least once. One user's failure does not keep the others' data alive."""
        report.users_checked += 1
        try:
            with self._database.background_read(user_id) as scope:
                scope.now = as_of or scope.now
                due = count_expired(scope)
            report.users_held += scope.retention.legal_hold
            report.users_affected += bool(due)
            finished = report.dry_run or not due
            if finished:
                yield due
            while not finished:
                with self._database.background_write(user_id) as scope:
                    erasure = Erasure(self._database, scope)
                    finished = erase_expired(erasure)
                yield finish_erasing(self._database, user_id) if scope.erasing else erasure.counts
        except OUTAGES:
            raise
        except Exception:
            log.exception("retention failed for a user", user_id=user_id)
            report.users_failed += 1


class NightlyRetention:
    """A job that runs retention once a day, in whichever server gets to it first."""

    idle_seconds = 30.0

    def __init__(self, database: Database) -> None:
        self._database = database
        self._schedule = Schedule(database)
        self._run: Iterator[RetentionReport] | None = None

    def step(self) -> bool:
        # A run that raises or loses its lease is not put back, so it starts again when it can.
        run, self._run, leases = self._run, None, self._database.leases
        if not (run or self._schedule.is_due()) or not leases.hold(NIGHTLY, _LEASE_SECONDS):
            return False
        run = run or Retention(self._database).run()
        report = next(run)
        if report.finished_at is None:
            self._run = run
        else:
            self._schedule.note(NIGHTLY, report.started_at)
            leases.release(NIGHTLY)
            log.info("retention ran", **report.model_dump(mode="json"))
        return True
