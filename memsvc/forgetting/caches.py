"""Makes every process let go of erased data, even one that gets no request for that user.

Replies do not depend on this: a cache is checked against the user's epoch before each use.
"""

from datetime import timedelta

from sqlalchemy import bindparam, select

from memsvc import clock
from memsvc.forgetting.receipts import id_prefix
from memsvc.recall.service import Recall
from memsvc.store.database import Database
from memsvc.store.tables.erasures import erasures
from memsvc.store.tables.tenants import users
from memsvc.vectors.service import Vectors

# An erasure gets its id a little before it commits, and by another replica's clock.
_LOOK_BACK = timedelta(minutes=1)

_RECENT = (
    select(erasures.c.id, erasures.c.erased_user_id, users.c.epoch)
    .outerjoin_from(erasures, users, users.c.id == erasures.c.erased_user_id)
    .where(erasures.c.id > bindparam("since"), erasures.c.erased_user_id.is_not(None))
)


class CacheSweeper:
    idle_seconds = 1.0

    def __init__(self, database: Database, recall: Recall, vectors: Vectors) -> None:
        self._backend = database.backend
        self._recall = recall
        self._vectors = vectors
        self._swept_at = clock.now()
        self._seen: set[str] = set()

    def step(self) -> bool:
        now = clock.now()
        since = id_prefix(self._swept_at - _LOOK_BACK)
        with self._backend.snapshot() as connection:
            recent = connection.execute(_RECENT, {"since": since}).all()
        for erasure_id, user_id, epoch in recent:
            if erasure_id not in self._seen:
                self._recall.forget(user_id, epoch)
                self._vectors.forget(user_id)
        self._swept_at, self._seen = now, {row.id for row in recent}
        return False
