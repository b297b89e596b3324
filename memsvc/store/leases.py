"""Named claims on background work, which lapse when their holder dies."""

import time
import uuid
from datetime import timedelta

from sqlalchemy import bindparam

from memsvc import clock
from memsvc.store.engines import Backend
from memsvc.store.tables.system import leases

# Users share leases, so that a turn of chat does not cost a lease of its own.
_USER_LEASES, _USER_LEASE_SECONDS = 16, 10


class Leases:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._holder = uuid.uuid4().hex
        self._renew_at: dict[str, float] = {}
        claim = backend.upsert(leases)
        self._claim = claim.on_conflict_do_update(
            index_elements=[leases.c.name],
            set_={"holder": claim.excluded.holder, "expires_at": claim.excluded.expires_at},
            where=(leases.c.holder == self._holder) | (leases.c.expires_at < bindparam("now")),
        ).returning(leases.c.name)

    def hold(self, name: str, seconds: float) -> bool:
        """Take or keep the lease, unless another process has it. Call outside a transaction.

        It is renewed only when half spent, so calling this before each step is cheap.
        """
        asked_at = time.monotonic()
        if asked_at < self._renew_at.get(name, 0):
            return True
        now = clock.now()
        expires_at = now + timedelta(seconds=seconds)
        claim = {"name": name, "holder": self._holder, "expires_at": expires_at, "now": now}
        with self._backend.transaction() as connection:
            held = connection.scalar(self._claim, claim) is not None
        if held:
            self._renew_at[name] = asked_at + seconds / 2
        return held

    def hold_user(self, job: str, user_id: int) -> bool:
        """Whether this process may do a step of that job for that user."""
        return self.hold(f"{job}-{user_id % _USER_LEASES}", _USER_LEASE_SECONDS)

    def release(self, name: str) -> None:
        if self._renew_at.pop(name, None) is not None:
            with self._backend.transaction() as connection:
                connection.execute(
                    leases.delete().where(leases.c.name == name, leases.c.holder == self._holder)
                )

    def release_all(self) -> None:
        for name in list(self._renew_at):
            self.release(name)
