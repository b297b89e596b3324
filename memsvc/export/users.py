"""A user's own settings in an export."""

from collections.abc import Iterator
from typing import Literal, Self

from sqlalchemy import bindparam, select

from memsvc.conversations.users import set_timezone
from memsvc.erasure.tombstones import find_tombstones
from memsvc.export.base import Line, RunningImport
from memsvc.policy import TimeZone
from memsvc.store.scope import AnyRow
from memsvc.store.tables.tenants import users


class UserLine(Line):
    ROWS = select(users.c.timezone).where(
        users.c.id == bindparam("scope_user"), users.c.timezone.is_not(None)
    )
    ORDER = (users.c.id,)

    type: Literal["user"]
    timezone: TimeZone

    @classmethod
    def of(cls, row: AnyRow) -> Line:
        return cls.model_construct(type="user", timezone=row.timezone)

    @classmethod
    def restore(cls, run: RunningImport, lines: Iterator[tuple[str, Self]]) -> int:
        count, subject = 0, run.marks.subject
        for _, line in lines:
            with run.writing() as scope:
                if not (scope.timezone or find_tombstones(scope.connection, subject, [subject])):
                    set_timezone(scope, line.timezone)
                    count += 1
        return count
