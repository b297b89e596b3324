"""Opens the store and hands out scopes."""

import hashlib
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache

from pydantic_core import to_json
from sqlalchemy import Connection, LargeBinary, bindparam, select, type_coerce

from memsvc import clock
from memsvc.errors import InvalidInput
from memsvc.policy import Policy, RetentionPolicy
from memsvc.settings import Settings
from memsvc.store.engines import Backend, connect
from memsvc.store.leases import Leases
from memsvc.store.migrating import migrate
from memsvc.store.scope import NOBODY, AnyRow, Scope, UserRef
from memsvc.store.tables.system import installation
from memsvc.store.tables.tenants import apps, users

DEFAULT_APP = "default"

_POLICY = type_coerce(apps.c.policy, LargeBinary).label("policy")
_APP_POLICY = select(_POLICY).where(apps.c.name == bindparam("app"))
_USER = select(users, _POLICY).join_from(users, apps)
_BY_NAME = _USER.where(users.c.app == bindparam("app"), users.c.name == bindparam("name"))
_BY_ID = _USER.where(users.c.id == bindparam("id"))
_LOCK_BY_NAME = _BY_NAME.with_for_update(of=users)
_LOCK_BY_ID = _BY_ID.with_for_update(of=users)
_SAVE = users.update().where(users.c.id == bindparam("user_id"))


class Database:
    def __init__(self, settings: Settings, backend: Backend | None = None) -> None:
        self.backend = backend or connect(settings)
        self.leases = Leases(self.backend)
        self.settings = settings
        migrate(self.backend)
        with self.backend.transaction() as connection:
            self.add_app(connection, DEFAULT_APP)
            self._secret: bytes = connection.execute(select(installation.c.secret)).scalar_one()

    def close(self) -> None:
        try:
            self.leases.release_all()
        finally:
            self.backend.close()

    def keyed_hash(self, *parts: str) -> bytes:
        """Stands for `parts` where they may not be stored. Useless without this database."""
        return hashlib.blake2b(to_json(parts), key=self._secret, digest_size=32).digest()

    def add_app(self, connection: Connection, app: str) -> None:
        insert = self.backend.upsert(apps).values(name=app, policy={})
        connection.execute(insert.on_conflict_do_nothing())

    def require_app(self, app: str) -> None:
        with self.backend.snapshot() as connection:
            _app_policy(connection, app)

    @contextmanager
    def reading(self, user: UserRef) -> Iterator[Scope]:
        """A snapshot of what may be served. An unknown or lapsed user's is empty."""
        with self.background_read(user) as scope:
            yield replace(scope, user_id=NOBODY) if scope.lapsed else scope

    @contextmanager
    def reading_again(self, earlier: Scope) -> Iterator[Scope]:
        """One more statement for a scope that has ended. It sees what was erased since as gone."""
        with self.backend.autocommit() as connection:
            yield replace(earlier, connection=connection)

    @contextmanager
    def locking(self, user: UserRef) -> Iterator[Scope]:
        """A write that creates the user if need be. An app's writes use `WriteGuards.writing`.

        The user's row is locked throughout, which gives all of that user's writes one order.
        """
        with self.backend.transaction() as connection:
            scope = self._lock_or_create(connection, user)
            yield scope
            _save(scope)

    @contextmanager
    def background_read(self, user: UserRef | int) -> Iterator[Scope]:
        """A snapshot for background work, by name or by id. It shows lapsed users too."""
        with self.backend.snapshot() as connection:
            yield self._find(connection, user, lock=False)

    @contextmanager
    def background_write(self, user: UserRef | int) -> Iterator[Scope]:
        """A write for background work or erasure. For a user who is gone, the id is NOBODY."""
        with self.backend.transaction() as connection:
            scope = self._find(connection, user, lock=True)
            yield scope
            _save(scope)

    def _find(self, connection: Connection, user: UserRef | int, *, lock: bool) -> Scope:
        if isinstance(user, int):
            row = connection.execute(_LOCK_BY_ID if lock else _BY_ID, {"id": user}).first()
            user = UserRef(row.app, row.name) if row else UserRef("", "")
        else:
            statement = _LOCK_BY_NAME if lock else _BY_NAME
            row = connection.execute(statement, {"app": user.app, "name": user.name}).first()
        return self._scope(connection, user, row) if row else self._nobody(connection, user)

    def _lock_or_create(self, connection: Connection, user: UserRef) -> Scope:
        names = {"app": user.app, "name": user.name}
        while (row := connection.execute(_LOCK_BY_NAME, names).first()) is None:
            _app_policy(connection, user.app)
            new = {"id": 1 + secrets.randbits(62), "version": 0, "epoch": 0}
            connection.execute(
                self.backend.upsert(users).on_conflict_do_nothing(),
                names | new | {"active_at": clock.now()},
            )
        return self._scope(connection, user, row)

    def _scope(self, connection: Connection, user: UserRef, row: AnyRow) -> Scope:
        policy, retention = _parse_policy(row.policy, self.settings.retention_days)
        if row.retention:
            retention = RetentionPolicy(**row.retention).over(retention)
        return Scope(
            connection=connection,
            user=user,
            user_id=row.id,
            version=row.version,
            epoch=row.epoch,
            active_at=row.active_at,
            policy=policy,
            retention=retention,
            now=clock.now(),
            erasing=row.erasing,
            timezone=row.timezone,
        )

    def _nobody(self, connection: Connection, user: UserRef) -> Scope:
        stored = _app_policy(connection, user.app) if user.app else b"{}"
        policy, retention = _parse_policy(stored, self.settings.retention_days)
        now = clock.now()
        return Scope(connection, user, NOBODY, 0, 0, now, policy, retention, now)


def _app_policy(connection: Connection, app: str) -> bytes:
    stored: bytes | None = connection.scalar(_APP_POLICY, {"app": app})
    if stored is None:
        raise InvalidInput("app", f"there is no app named {app!r}")
    return stored


@lru_cache(maxsize=1024)
def _parse_policy(stored: bytes, default_days: int | None) -> tuple[Policy, RetentionPolicy]:
    """An app's policy, and its retention over that of the settings."""
    policy = Policy.model_validate_json(stored)
    return policy, policy.retention.over(RetentionPolicy(message_days=default_days))


def _save(scope: Scope) -> None:
    counters = {"version": scope.version, "epoch": scope.epoch, "active_at": scope.active_at}
    scope.connection.execute(_SAVE, {"user_id": scope.user_id} | counters)
