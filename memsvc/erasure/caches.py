"""Makes every process let go of erased data, even one that gets no request for that user.

Replies do not depend on this: a cache is checked against the user's epoch before each use.
"""

import os
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path

from sqlalchemy import bindparam, select

from memsvc import clock
from memsvc.erasure.receipts import id_prefix
from memsvc.store.database import Database
from memsvc.store.tables.erasures import erasures
from memsvc.store.tables.tenants import users

# An erasure gets its id a little before it commits, and by another replica's clock.
_LOOK_BACK = timedelta(minutes=1)

_RECENT = (
    select(*erasures.c["id", "erased_user_id", "counts"], users.c.epoch)
    .outerjoin_from(erasures, users, users.c.id == erasures.c.erased_user_id)
    .where(erasures.c.id > bindparam("since"), erasures.c.erased_user_id.is_not(None))
)

Forget = Callable[[int, int | None], None]
"""Takes a user's id and epoch. The epoch is None if the user is gone."""


class CacheSweeper:
    """Calls `forget` for each later erasure that finds something, whichever process makes it.

    A cache that outlives the process needs a `bookmark`, whose date tells how far sweeping got.
    """

    idle_seconds = 1.0

    def __init__(self, database: Database, forget: Forget, bookmark: Path | None = None) -> None:
        self._backend = database.backend
        self._forget = forget
        self._bookmark = bookmark
        self._swept_at = clock.now()
        if bookmark and bookmark.exists():
            self._swept_at = datetime.fromtimestamp(bookmark.stat().st_mtime, UTC)
        self._seen: set[str] = set()

    def step(self) -> bool:
        now = clock.now()
        since = id_prefix(self._swept_at - _LOOK_BACK)
        with self._backend.snapshot() as connection:
            recent = connection.execute(_RECENT, {"since": since}).all()
        for row in recent:
            if row.counts and row.id not in self._seen:
                self._forget(row.erased_user_id, row.epoch)
        self._swept_at, self._seen = now, {row.id for row in recent}
        if self._bookmark:
            self._bookmark.touch(mode=0o600)
            os.utime(self._bookmark, (now.timestamp(),) * 2)
        return False
