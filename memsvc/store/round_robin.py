"""Shares a background job among the users who wait for it, so that none holds up the rest."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import ColumnElement, Table, bindparam, literal_column, select

from memsvc.store.database import Database

_ROWS_PER_READ = 64


class RoundRobin:
    def __init__(
        self, database: Database, job: str, backlog: Table, *is_waiting: ColumnElement[bool]
    ) -> None:
        self._database = database
        self._job = job
        self._last_served = 0
        user_id = backlog.c.user_id
        self._waiting = (
            select(user_id)
            .where(*is_waiting, user_id > bindparam("after"))
            .order_by(user_id)
            # With a bound limit, PostgreSQL would plan this anew each time, for every partition.
            .limit(literal_column(str(_ROWS_PER_READ)))
        )

    def users(self, **values: Any) -> Iterator[int]:
        """Each user whom no other process serves. The next call goes on where this one stopped."""
        if self._last_served:
            yield from self._until_the_end(values)
        yield from self._until_the_end(values)

    def _until_the_end(self, values: dict[str, Any]) -> Iterator[int]:
        while True:
            with self._database.backend.autocommit() as connection:
                rows = connection.scalars(self._waiting, {"after": self._last_served, **values})
                found = rows.all()
            for user_id in dict.fromkeys(found):
                self._last_served = user_id
                if self._database.leases.hold_user(self._job, user_id):
                    yield user_id
            if len(found) < _ROWS_PER_READ:
                self._last_served = 0
                return
