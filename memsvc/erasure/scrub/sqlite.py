"""Scrubs a SQLite database in place. `sqlite_pages.py` explains how."""

import subprocess
import sys
from contextlib import AbstractContextManager
from datetime import timedelta
from pathlib import Path

from memsvc.erasure.scrub import sqlite_pages
from memsvc.erasure.scrub.steps import Steps, until
from memsvc.errors import Unavailable
from memsvc.store.engines import Sqlite
from memsvc.store.files import try_lock

_GROWTH_BYTES = 16 * 2**20


class SqliteScrub:
    rest_after_upkeep = timedelta(seconds=10)

    def __init__(self, backend: Sqlite) -> None:
        self._path = backend.path
        self._zeroed_bytes = 0

    def claim(self) -> AbstractContextManager[bool]:
        """Whether this process may scrub now. The claim ends with the process."""
        return try_lock(Path(f"{self._path}.scrub.lock"))

    def run(self, erased: object) -> Steps:
        return until(self._zero_pages)

    def needs_upkeep(self) -> bool:
        return self._path.stat().st_size > 1.01 * self._zeroed_bytes + _GROWTH_BYTES

    def upkeep(self) -> Steps:
        """Zero pages as the file grows, so that few are left for an erasure's scrub."""
        return until(self._zero_pages)

    def _zero_pages(self) -> bool:
        size = self._path.stat().st_size
        command = [sys.executable, "-I", "-S", sqlite_pages.__file__, str(self._path)]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if done.returncode == sqlite_pages.READERS_IN_THE_WAY:
            return False
        if done.returncode:
            reason = done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}"
            raise Unavailable(f"Scrubbing failed: {reason}.", 60)
        self._zeroed_bytes = size
        return True
