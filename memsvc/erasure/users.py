"""Erases whole users and apps, in transactions so short that other writers hardly wait.

`hide_user` flags the user's row, which hides all of the user's data and stops it from changing.
`finish_erasing` then does the rest. Any process can do that, also after a crash or beside another.
"""

import time
from collections import Counter, deque
from collections.abc import Iterator
from datetime import timedelta

from sqlalchemy import Executable, Integer, bindparam, func, literal, select, true

from memsvc import clock
from memsvc.erasure.derived import DERIVED
from memsvc.erasure.facts import VERSIONS
from memsvc.erasure.receipts import Counts, ErasureKind, add_receipt, add_user_receipt, id_prefix
from memsvc.erasure.tombstones import adding_tombstones, all_tombstones, pack, unpack
from memsvc.erasure.transaction import SESSIONS, Erasure
from memsvc.store.database import Database
from memsvc.store.expressions import among
from memsvc.store.scope import NOBODY, AnyRow, UserRef, delete_own, select_stored, slices
from memsvc.store.tables.chunks import chunks
from memsvc.store.tables.contexts import contexts
from memsvc.store.tables.conversations import messages, sessions
from memsvc.store.tables.erasures import app_erasures, erasures
from memsvc.store.tables.facts import facts
from memsvc.store.tables.tenants import users

ROWS_PER_STEP = 200
TRANSACTION_SECONDS = 0.04
_ROW_BYTES = 5_000
_PAUSE_SECONDS = 0.002
_TOMBSTONES_PER_STEP = 5_000
_ABANDONED_AFTER = timedelta(minutes=1)
_USERS_PER_STEP = 100

_OWN_ROW = users.c.id == bindparam("scope_user")
_SET_PROGRESS = users.update().where(_OWN_ROW)


def hide_user(erasure: Erasure, kind: ErasureKind) -> None:
    """Ends `erasure`, whose counts go on the user's receipt. Call `finish_erasing` afterwards."""
    if not (scope := erasure.scope).erasing:
        erasure.finish()
        scope.epoch += 1
        scope.erasing = {"kind": kind, "counts": erasure.counts}
        scope.run(_SET_PROGRESS, erasing=scope.erasing)


def finish_erasing(database: Database, user_id: int) -> Counter[str]:
    """Returns the counts of the receipt, unless another call got there first."""
    # Counting and hashing take about as long as deleting, but need no lock.
    with database.background_read(user_id) as scope:
        if not scope.erasing:
            return Counter()
        planned = Erasure(database, scope)
        _count_and_mark(planned)
        steps, marks = deque(_steps(planned)), pack(planned.tombstones)
    while True:
        with database.background_write(user_id) as scope:
            if not (progress := scope.erasing):
                return Counter()
            # Only the first to get here has seen all of the rows.
            if "total" not in progress:
                progress["total"] = planned.counts + Counter(progress["counts"])
                scope.run(_SET_PROGRESS, erasing=progress)
            stop_at = time.monotonic() + TRANSACTION_SECONDS
            while steps:
                scope.run(steps.popleft())
                if time.monotonic() > stop_at:
                    break
            else:
                scope.run(users.delete().where(_OWN_ROW))
                add_user_receipt(database, scope, progress["kind"], progress["total"], marks)
                return Counter(progress["total"])
        time.sleep(_PAUSE_SECONDS)  # A waiting writer needs a moment to take the lock.


def _count_and_mark(erasure: Erasure) -> None:
    """Counts all that the user has, and gathers the tombstones to leave. It writes nothing."""
    scope, marks = erasure.scope, erasure.marks
    for kind in DERIVED:
        erasure.count(kind, true())
    erasure.mark_messages(true())
    erasure.counts.update(
        users=1, sessions=len(scope.run(SESSIONS).all()), messages=len(erasure.marked)
    )
    pinned = scope.run(VERSIONS.where(facts.c.message_id.is_(None)))
    erasure.tombstones.update(
        [marks.subject],
        (marks.fact(row.session, row.key) for row in pinned),
        map(marks.context, scope.run(select_stored(contexts, contexts.c.public_id)).scalars()),
        all_tombstones(scope.connection, marks.subject),
    )


def _steps(planned: Erasure) -> Iterator[Executable]:
    """Tombstones come first, since they cannot be made once the rows are gone.

    Each step takes neighbouring keys, so that it writes few pages. Other tables follow by cascade.
    """
    for marks in slices(sorted(planned.tombstones), _TOMBSTONES_PER_STEP):
        yield adding_tombstones(planned.scope.connection, planned.marks.subject, marks)
    for table in (chunks, contexts, messages, sessions):
        # SQLite overwrites what it deletes, so a long message counts for several rows.
        extra = (
            func.length(messages.c.body, type_=Integer) // _ROW_BYTES
            if table is messages
            else literal(0)
        )
        rows = planned.scope.run(select_stored(table, table.c.id, extra).order_by(table.c.id))
        first, weight = 0, 0
        for last, extra_rows in rows:
            if (weight := weight + 1 + extra_rows) >= ROWS_PER_STEP:
                yield delete_own(table).where(table.c.id.between(first, last))
                first, weight = last + 1, 0
        yield delete_own(table).where(table.c.id >= first)


class UserEraser:
    """As a job, it finishes the work of a process that died."""

    idle_seconds = 10.0

    def __init__(self, database: Database) -> None:
        self._database = database
        self._backend = database.backend

    def erase(self, user: UserRef) -> str:
        """Returns the receipt's id."""
        with self._database.background_write(user) as scope:
            erasure = Erasure(self._database, scope)
            if scope.user_id == NOBODY:
                erasure.tombstones.add(erasure.marks.subject)
                return erasure.record("user")
            hide_user(erasure, "user")
        finish_erasing(self._database, scope.user_id)
        newest = select(func.max(erasures.c.id)).where(
            erasures.c.subject == erasure.marks.subject, erasures.c.erased_user_id == scope.user_id
        )
        with self._backend.snapshot() as connection:
            return str(connection.scalar(newest))

    def erase_app(self, app: str) -> str:
        """Returns the id of a receipt that sums up the users' own."""
        with self._backend.transaction() as connection:
            user_ids = connection.scalars(select(users.c.id).where(users.c.app == app)).all()
            task = {"started_at": clock.now(), "user_ids": pack(user_ids)}
            insert = self._backend.upsert(app_erasures).values(app=app, **task)
            insert = insert.on_conflict_do_update(index_elements=["app"], set_=task)
            row = connection.execute(insert.returning(app_erasures)).one()
        for user_id in user_ids:
            self._erase_by_id(user_id)
        return self._finish_app(row)

    def step(self) -> bool:
        abandoned = app_erasures.c.started_at < clock.now() - _ABANDONED_AFTER
        with self._backend.snapshot() as connection:
            left = set(connection.scalars(select(users.c.id).where(users.c.erasing.is_not(None))))
            if task := connection.execute(select(app_erasures).where(abandoned)).first():
                listed = select(users.c.id).where(among(users.c.id, unpack(task.user_ids)))
                left.update(connection.scalars(listed))
        for user_id in sorted(left)[:_USERS_PER_STEP]:
            self._erase_by_id(user_id)
        if task and not left:
            self._finish_app(task)
        return bool(left or task)

    def _erase_by_id(self, user_id: int) -> None:
        """By name, this could reach a new user who has taken that name since."""
        with self._database.background_write(user_id) as scope:
            hide_user(Erasure(self._database, scope), "user")
        finish_erasing(self._database, user_id)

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
