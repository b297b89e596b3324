"""Background work. Each job finds its work in the tables, so a crash loses none."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Protocol

import structlog

from memsvc.interpreter import interpreter

log = structlog.get_logger()

_LONGEST_BACKOFF_SECONDS = 10.0
_BACK_TO_BACK_SECONDS = 0.02


class Foreground:
    """Tells heavy background work whether a request is under way, or the next may follow."""

    _requests = 0
    _last_ended_at = 0.0

    @contextmanager
    def request(self) -> Iterator[None]:
        self._requests += 1
        try:
            yield
        finally:
            self._requests -= 1
            self._last_ended_at = time.monotonic()

    @property
    def busy(self) -> bool:
        return self._requests > 0 or time.monotonic() - self._last_ended_at < _BACK_TO_BACK_SECONDS


foreground = Foreground()


class Job(Protocol):
    @property
    def idle_seconds(self) -> float:
        """How long to wait after finding nothing to do."""

    def step(self) -> bool:
        """Do one short piece of work. False means that there was none."""


@contextmanager
def running(jobs: Iterable[Job]) -> Iterator[None]:
    """Run each job in a thread. Leaving waits for the steps under way."""
    stopping = threading.Event()
    threads = [
        threading.Thread(target=_repeat, args=(job, stopping), name=type(job).__name__, daemon=True)
        for job in jobs
    ]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stopping.set()
        for thread in threads:
            thread.join()


def _repeat(job: Job, stopping: threading.Event) -> None:
    backoff_seconds = 0.0
    while not stopping.is_set():
        try:
            with interpreter.holding():
                worked = job.step()
        except Exception:
            log.exception("job failed", job=type(job).__name__)
            backoff_seconds = min(2 * backoff_seconds + 0.5, _LONGEST_BACKOFF_SECONDS)
            stopping.wait(backoff_seconds)
        else:
            backoff_seconds = 0.0
            if not worked:
                stopping.wait(job.idle_seconds)
