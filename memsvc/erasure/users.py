"""Erases whole users and apps, in transactions so short that other writers hardly wait.

The first transaction flags the user's row, which hides all of the user's data. The last deletes
that row and leaves the receipt. Any process can do the ones between.
"""

from bisect import bisect
from datetime import timedelta
from itertools import accumulate

from sqlalchemy import select

from memsvc import clock
from memsvc.erasure.facts import VERSIONS, erase_versions
from memsvc.erasure.receipts import Counts, ErasureKind, add_receipt, id_prefix
from memsvc.erasure.tombstones import pack, unpack
from memsvc.erasure.transaction import SESSIONS, TARGETS, Erasure
from memsvc.store.database import Database
from memsvc.store.scope import NOBODY, AnyRow, UserRef, select_stored
from memsvc.store.tables.contexts import contexts
from memsvc.store.tables.conversations import messages
from memsvc.store.tables.erasures import app_erasures, erasures
from memsvc.store.tables.tenants import users

BATCH_ROWS = 500
_BATCH_TOKENS = 100_000
_ABANDONED_AFTER = timedelta(minutes=1)
_USERS_PER_STEP = 100


def erase_user_batch(erasure: Erasure, kind: ErasureKind) -> str | None:
    """Erase the next rows of the user. With the last of them, returns the receipt's id."""
    scope, own_row = erasure.scope, users.c.id == erasure.scope.user_id
    erasure.tombstones.add(erasure.marks.subject)
    if scope.user_id == NOBODY:
        return erasure.record(kind)
    progress = scope.erasing = scope.erasing or {"kind": kind, "counts": {}}
    erasure.counts.update(progress["counts"])
    first = TARGETS.add_columns(messages.c.tokens).order_by(messages.c.id).limit(BATCH_ROWS + 1)
    targets = scope.run(first).all()
    # A long message has many chunks, so fewer of those go at a time.
    fitting = bisect(list(accumulate(each.tokens for each in targets)), _BATCH_TOKENS)
    erasure.messages(batch := targets[: min(max(fitting, 1), BATCH_ROWS)])
    some = select_stored(contexts, contexts.c.id).limit(BATCH_ROWS)
    if erasure.contexts(contexts.c.id.in_(some)) == BATCH_ROWS or len(batch) < len(targets):
        erasure.finish()
        progress["counts"] = erasure.counts
        scope.connection.execute(users.update().where(own_row), {"erasing": progress})
        return None
    erasure.counts.update(users=1, sessions=len(scope.run(SESSIONS).all()))
    # All that was derived left with the messages. These are the facts that the app pinned.
    erase_versions(erasure, scope.run(VERSIONS).all())
    scope.connection.execute(users.delete().where(own_row))
    return erasure.record(progress["kind"])


class UserEraser:
    """As a job, it finishes the work of a process that died."""

    idle_seconds = 10.0

    def __init__(self, database: Database) -> None:
        self._database = database
        self._backend = database.backend

    def erase(self, user: UserRef | int) -> str:
        """Returns the receipt's id."""
        started_at = clock.now() - _ABANDONED_AFTER
        while True:
            with self._database.background_write(user) as scope:
                if scope.user_id == NOBODY and isinstance(user, int):
                    # Another process erased the last rows.
                    receipts = select(erasures.c.id).where(
                        erasures.c.id > id_prefix(started_at), erasures.c.erased_user_id == user
                    )
                    return max(scope.connection.scalars(receipts), default="")
                if erasure_id := erase_user_batch(Erasure(self._database, scope), "user"):
                    return erasure_id
            # By its name, this could reach a new user who has taken that name since.
            user = scope.user_id

    def erase_app(self, app: str) -> str:
        """Returns the id of a receipt that sums up the users' own."""
        with self._backend.transaction() as connection:
            user_ids = connection.scalars(select(users.c.id).where(users.c.app == app)).all()
            task = {"started_at": clock.now(), "user_ids": pack(user_ids)}
            insert = self._backend.upsert(app_erasures).values(app=app, **task)
            insert = insert.on_conflict_do_update(index_elements=["app"], set_=task)
            row = connection.execute(insert.returning(app_erasures)).one()
        for user_id in user_ids:
            self.erase(user_id)
        return self._finish_app(row)

    def step(self) -> bool:
        abandoned = app_erasures.c.started_at < clock.now() - _ABANDONED_AFTER
        with self._backend.snapshot() as connection:
            left = set(connection.scalars(select(users.c.id).where(users.c.erasing.is_not(None))))
            if task := connection.execute(select(app_erasures).where(abandoned)).first():
                present = connection.scalars(select(users.c.id).where(users.c.app == task.app))
                left |= set(unpack(task.user_ids)).intersection(present)
        for user_id in sorted(left)[:_USERS_PER_STEP]:
            self.erase(user_id)
        if task and not left:
            self._finish_app(task)
        return bool(left or task)

    def _finish_app(self, task: AnyRow) -> str:
        parts = select(erasures.c.counts).where(
            erasures.c.app == task.app,
            erasures.c.id > id_prefix(task.started_at),
            erasures.c.kind == "user",
        )
        same = (app_erasures.c.app == task.app) & (app_erasures.c.started_at == task.started_at)
        with self._backend.transaction() as connection:
            connection.execute(app_erasures.delete().where(same))
            counts = Counts.total(connection.scalars(parts)).model_dump(exclude_defaults=True)
            return add_receipt(self._database, connection, app=task.app, kind="app", counts=counts)
