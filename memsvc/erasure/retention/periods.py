"""The periods and holds in force for an app or a user, and where each comes from."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field
from sqlalchemy import bindparam, select

from memsvc import limits
from memsvc.erasure.receipts import Counts
from memsvc.erasure.retention.expiry import count_expired
from memsvc.erasure.retention.schedule import Schedule
from memsvc.erasure.write_guards import WriteGuards
from memsvc.policy import RetentionPolicy
from memsvc.schema import Model
from memsvc.store.database import Database
from memsvc.store.scope import NOBODY, Scope, UserRef
from memsvc.store.tables.tenants import users

SetBy = Literal["user", "app", "settings"]

_OWN_ROW = users.c.id == bindparam("scope_user")
_OVERRIDES = select(users.c.retention).where(_OWN_ROW)


class _InForce(Model):
    effective: RetentionPolicy = Field(description="The user's, over the app's, over the settings.")
    sources: dict[str, SetBy] = Field(description="Who set each field of `effective` that is set.")
    last_run_at: datetime | None
    next_run_at: datetime | None = Field(description="Null if the nightly run is off.")


class AppRetention(_InForce):
    policy: RetentionPolicy = Field(description="The app's own.")
    held_users: list[str] = Field(description="The first of those with a hold of their own.")


class UserRetention(_InForce):
    overrides: RetentionPolicy
    exists: bool = Field(description="Whether anything is stored for this user.")
    due: Counts = Field(description="What the next run will erase, if nothing changes until then.")


class Periods:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._schedule = Schedule(database)

    def for_app(self, app: str) -> AppRetention:
        overridden = select(users.c.name, users.c.retention).where(
            users.c.app == app, users.c.retention.is_not(None)
        )
        with self._database.background_read(UserRef(app, "")) as scope:
            rows = scope.connection.execute(overridden.order_by(users.c.name))
            held = [row.name for row in rows if row.retention.get("legal_hold")]
        return AppRetention(
            policy=scope.policy.retention,
            held_users=held[: limits.PAGE_ITEMS],
            **self._in_force(scope, RetentionPolicy()),
        )

    def for_user(self, user: UserRef) -> UserRetention:
        next_run = self._schedule.next_run()
        with self._database.background_read(user) as scope:
            overrides = RetentionPolicy(**scope.run(_OVERRIDES).scalar() or {})
            scope.now = next_run or scope.now
            due = Counts(**count_expired(scope))
        exists = scope.user_id != NOBODY
        return UserRetention(
            overrides=overrides, exists=exists, due=due, **self._in_force(scope, overrides)
        )

    def override(self, user: UserRef, overrides: RetentionPolicy) -> UserRetention:
        """Change the fields that `overrides` names, so that setting a period cannot lift a hold."""
        # Not as the user's own write, which would erase a lapsed user before a hold could save it.
        with self._database.background_write(user) as scope:
            _merge(scope, overrides)
        if scope.user_id == NOBODY or scope.erasing:
            with WriteGuards(self._database).writing(user) as scope:
                _merge(scope, overrides)
        return self.for_user(user)

    def _in_force(self, scope: Scope, overrides: RetentionPolicy) -> dict[str, Any]:
        layers = {"settings": scope.retention, "app": scope.policy.retention, "user": overrides}
        return {
            "effective": scope.retention,
            "sources": {name: by for by, policy in layers.items() for name, on in policy if on},
            "last_run_at": self._schedule.last_run(scope.user.app),
            "next_run_at": self._schedule.next_run(),
        }


def _merge(scope: Scope, overrides: RetentionPolicy) -> None:
    stored = scope.run(_OVERRIDES).scalar() or {}
    merged = RetentionPolicy(**stored | overrides.model_dump(exclude_unset=True))
    own = merged.model_dump(exclude_defaults=True) or None
    scope.run(users.update().where(_OWN_ROW), retention=own)
