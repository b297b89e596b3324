"""What is set for one user."""

from pydantic import Field
from sqlalchemy import bindparam

from memsvc.erasure.write_guards import WriteGuards
from memsvc.policy import TimeZone
from memsvc.schema import Model
from memsvc.store.database import Database
from memsvc.store.scope import NOBODY, Scope, UserRef
from memsvc.store.tables.tenants import users

_UPDATE = users.update().where(users.c.id == bindparam("user"))


class UserSettings(Model):
    timezone: TimeZone | None = Field(
        default=None, description="An IANA name. Null follows the app's policy."
    )


class Users:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, user: UserRef) -> UserSettings:
        with self._database.reading(user) as scope:
            return UserSettings(timezone=None if scope.user_id == NOBODY else scope.timezone)

    def put(self, user: UserRef, settings: UserSettings) -> UserSettings:
        with WriteGuards(self._database).writing(user) as scope:
            set_timezone(scope, settings.timezone)
        return settings


def set_timezone(scope: Scope, name: str | None) -> None:
    scope.connection.execute(_UPDATE, {"user": scope.user_id, "timezone": name})
    scope.timezone = name
    scope.next_id()
