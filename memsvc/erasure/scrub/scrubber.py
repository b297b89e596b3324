"""Takes erasures from `deleted` to `scrubbed`. One scrub serves all that are pending."""

import threading
import time
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta

import structlog
from sqlalchemy import bindparam, func, select

from memsvc import clock
from memsvc.embeddings.service import Embeddings
from memsvc.erasure.log import ErasureLog
from memsvc.erasure.scrub.postgres import PostgresScrub
from memsvc.erasure.scrub.sqlite import SqliteScrub
from memsvc.erasure.scrub.steps import Steps
from memsvc.errors import Unavailable
from memsvc.store.database import Database
from memsvc.store.engines import Sqlite
from memsvc.store.scope import AnyRow
from memsvc.store.tables.erasures import erasures

log = structlog.get_logger()

_POLL_SECONDS = 0.05
_LONGEST_WAIT_SECONDS = 3_600
_LONGEST_REST = timedelta(minutes=5)
_UPKEEP_INTERVAL = timedelta(seconds=10)

_UNSCRUBBED = erasures.c.scrubbed_at.is_(None)
_FIRST_DUE = select(func.min(erasures.c.scrub_due_at)).where(_UNSCRUBBED)
_PENDING = select(*erasures.c["id", "kind", "erased_user_id", "counts"]).where(_UNSCRUBBED)
_FINISH = erasures.update().where(erasures.c.id == bindparam("erasure"))


class Scrubber:
    idle_seconds = 0.5

    def __init__(self, database: Database, embeddings: Embeddings, erasure_log: ErasureLog) -> None:
        self._backend = backend = database.backend
        self._database_scrub = (
            SqliteScrub(backend) if isinstance(backend, Sqlite) else PostgresScrub(backend)
        )
        self._embeddings = embeddings
        self._log = erasure_log
        self._deadline = timedelta(seconds=database.settings.scrub_deadline_seconds)
        # The job and every caller of `scrub_now` take turns to advance the same scrub.
        self._advancing = threading.Lock()
        self._under_way: Steps | None = None
        self._awaiting_chroma: set[str] = set()
        self._resume_at = 0.0
        self._retry_at = self._upkeep_at = clock.now()

    def oldest_pending(self) -> datetime | None:
        """When the earliest deadline began to run. An edit's may begin only at night."""
        with self._backend.snapshot() as connection:
            due: datetime | None = connection.scalar(_FIRST_DUE)
        return due and min(due - self._deadline, clock.now())

    def step(self) -> bool:
        return self._advance(self._scrub if self._under_way or self._is_due() else self._upkeep)

    def scrub_now(self) -> None:
        """Return once every erasure so far is scrubbed, by this process or by another."""
        waiting = {row.id for row in self._pending()}
        give_up_at = time.monotonic() + _LONGEST_WAIT_SECONDS
        while waiting:
            if self._advance(self._scrub):
                continue
            waiting &= {row.id for row in self._pending()}
            if waiting:
                if time.monotonic() > give_up_at:
                    raise Unavailable("The data is deleted, but not yet scrubbed.", 60)
                time.sleep(_POLL_SECONDS)

    def close(self) -> None:
        with self._advancing:
            if self._under_way is not None:
                self._under_way.close()
                self._under_way = None

    def _is_due(self) -> bool:
        """Erasures gather for the first half of the deadline. The second is for the work."""
        oldest = self.oldest_pending()
        return bool(oldest and clock.now() >= max(oldest + self._deadline / 2, self._retry_at))

    def _pending(self) -> list[AnyRow]:
        with self._backend.snapshot() as connection:
            return list(connection.execute(_PENDING))

    def _advance(self, work: Callable[[], Steps]) -> bool:
        """Take a step of what is under way, or else of `work`. True if the next can follow now."""
        with self._advancing:
            if time.monotonic() < self._resume_at:
                return False
            # A scrub that raises is not put back, so the next one starts afresh.
            steps, self._under_way = self._under_way or work(), None
            wait_seconds = next(steps, None)
            if wait_seconds is None:
                return False
            self._under_way, self._resume_at = steps, time.monotonic() + wait_seconds
            return not wait_seconds

    def _upkeep(self) -> Steps:
        """Work between scrubs that keeps them short as the store grows."""
        if clock.now() < self._upkeep_at:
            return
        rest = _UPKEEP_INTERVAL
        try:
            if self._database_scrub.needs_upkeep():
                with self._database_scrub.claim() as claimed:
                    if claimed:
                        yield from self._database_scrub.upkeep()
                        rest = self._database_scrub.rest_after_upkeep
        except Exception:
            rest = _LONGEST_REST
            raise
        finally:
            self._upkeep_at = clock.now() + rest

    def _scrub(self) -> Steps:
        with self._database_scrub.claim() as claimed:
            if not claimed:
                self._resume_at = time.monotonic() + 4 * _POLL_SECONDS
            # Read first: the files are only sure to lack what was deleted before the scrub began.
            elif pending := self._pending():
                try:
                    yield from self._remove_bytes(pending)
                except Exception:
                    # Each try may hold writers up, so a lasting fault must not bring many.
                    self._retry_at = clock.now() + min(self._deadline / 2, _LONGEST_REST)
                    raise

    def _remove_bytes(self, pending: list[AnyRow]) -> Steps:
        started_at = time.monotonic()
        self._log.flush()
        chroma_outage = None
        try:
            for user_id in {row.erased_user_id for row in pending if row.counts} - {None}:
                self._embeddings.purge(user_id)
                yield 0
        except Unavailable as error:
            # The text must not stay in the database's files for as long as Chroma is down.
            chroma_outage = error
        if erased := _erased_by(row for row in pending if row.id not in self._awaiting_chroma):
            yield from self._database_scrub.run(erased)
        self._awaiting_chroma = {row.id for row in pending} if chroma_outage else set()
        if chroma_outage:
            raise chroma_outage
        finished = [{"erasure": row.id, "scrubbed_at": clock.now()} for row in pending]
        with self._backend.transaction() as connection:
            connection.execute(_FINISH, finished)
        log.info("scrubbed", erasures=len(pending), seconds=time.monotonic() - started_at)


def _erased_by(pending: Iterable[AnyRow]) -> dict[int, set[str]]:
    """The names of the counts, by user id."""
    erased: dict[int, set[str]] = {}
    for erasure in pending:
        # A value that was pushed out of a fact's history is in no row, but may be in the files.
        hidden = {"facts"} if erasure.kind in ("fact", "phrase", "redaction") else set()
        # There is no id if the user did not exist, or if an app's receipt sums up its users' own.
        if erasure.erased_user_id is not None and (names := hidden.union(erasure.counts)):
            erased.setdefault(erasure.erased_user_id, set()).update(names)
    return erased
