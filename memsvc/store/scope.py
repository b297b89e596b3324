"""The one place where reads and writes are tied to a user, and expired rows are hidden."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from typing import Any, TypeVar
from zoneinfo import ZoneInfo

from sqlalchemy import (
    ColumnElement,
    Connection,
    CursorResult,
    Delete,
    Dialect,
    Executable,
    Insert,
    Row,
    Select,
    Table,
    Update,
    and_,
    bindparam,
    exists,
    func,
    select,
    true,
)
from sqlalchemy.sql.compiler import SQLCompiler

from memsvc.policy import Policy, RetentionPolicy
from memsvc.store.tables.base import Timestamp
from memsvc.store.tables.conversations import inactive_messages

Item = TypeVar("Item")

AnyRow = Row[*tuple[Any, ...]]
AnySelect = Select[*tuple[Any, ...]]

NOBODY = 0
"""The id of a user who does not exist. Every query in that scope finds nothing."""

_BULK_ROWS = 4
BEFORE_ALL = datetime(1800, 1, 1, tzinfo=UTC)


@dataclass(frozen=True, slots=True)
class UserRef:
    app: str
    name: str
    by_token: bool = field(default=False, compare=False)
    """Whether the request came with the user's own token, and so lacks the app's authority."""


@dataclass(slots=True)
class Scope:
    """One transaction on one user's data."""

    connection: Connection
    user: UserRef
    user_id: int
    version: int
    epoch: int
    active_at: datetime
    policy: Policy
    retention: RetentionPolicy
    """The user's overrides, over the app's policy, over the settings."""
    now: datetime
    erasing: dict[str, Any] | None = None
    """Set while the whole user is being erased."""
    timezone: str | None = None
    answers: dict[Executable, Sequence[AnyRow]] = field(default_factory=dict)

    @property
    def zone(self) -> ZoneInfo | None:
        """The user's time zone, or else the app's."""
        name = self.timezone or self.policy.context.timezone
        return ZoneInfo(name) if name else None

    def local_time(self, moment: datetime | None = None) -> datetime:
        """That moment, or now, in `zone`. Without a zone it keeps its own offset."""
        moment = moment or self.now
        return moment.astimezone(self.zone or moment.tzinfo)

    @property
    def cutoff(self) -> datetime:
        """Whatever is dated before this has expired."""
        return self._ago(self.retention.message_days)

    @property
    def deadline(self) -> datetime:
        """Whatever has an `expires_at` before this has expired."""
        return self._ago(0)

    @property
    def lapsed(self) -> bool:
        """Whether the whole user is hidden: expired through inactivity, or being erased."""
        return bool(self.erasing) or self.active_at < self._ago(self.retention.inactive_days)

    def _ago(self, days: int | None) -> datetime:
        if days is None or self.retention.legal_hold:
            return BEFORE_ALL
        return self.now - timedelta(days=days)

    def next_id(self) -> int:
        """An id above all of this user's earlier ones. Only in a write."""
        self.version += 1
        return self.version

    def run(self, statement: Executable, /, **values: Any) -> CursorResult[*tuple[Any, ...]]:
        return self.connection.execute(statement, values | self._bounds())

    def read_once(self, statement: Executable) -> Sequence[AnyRow]:
        """For what several services need of one snapshot. It does not see later writes."""
        if statement not in self.answers:
            self.answers[statement] = self.run(statement).all()
        return self.answers[statement]

    def run_many(self, statement: Executable, rows: Sequence[Mapping[str, Any]]) -> int:
        """How many rows it changed in all."""
        bounds = self._bounds()
        values = [{**row, **bounds} for row in rows]
        return self.connection.execute(statement, values).rowcount if rows else 0

    def insert(self, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
        owned = [{**row, "user_id": self.user_id} for row in rows]
        if len(owned) >= _BULK_ROWS and self.connection.dialect.name == "sqlite":
            _insert_in_bulk(self.connection, table, owned)
        elif owned:
            self.connection.execute(_insert(table), owned)

    def _bounds(self) -> dict[str, Any]:
        return {
            "scope_user": self.user_id,
            "scope_cutoff": self.cutoff,
            "scope_deadline": self.deadline,
        }


def owned(table: Table) -> ColumnElement[bool]:
    """The scope's rows, expired or not."""
    return table.c.user_id == bindparam("scope_user")


def unexpired(table: Table) -> ColumnElement[bool]:
    """Judged by the columns that `table.info` names as `dated_by` and `expires_by`."""
    conditions = []
    for role, bound in (("dated_by", "scope_cutoff"), ("expires_by", "scope_deadline")):
        if role in table.info:
            column = table.c[table.info[role]]
            limit = bindparam(bound, type_=column.type)
            # Undated rows pass. It also keeps planners from taking this for a narrow date range.
            conditions.append(func.coalesce(column, limit) >= limit)
    return and_(True, *conditions)


def active(table: Table) -> ColumnElement[bool]:
    """Not from a message on a branch that was left. `table.info` names it as `message_by`."""
    if "message_by" not in table.info:
        return true()
    is_source = inactive_messages.c.message_id == table.c[table.info["message_by"]]
    return ~exists().where(owned(inactive_messages), is_source).correlate_except(inactive_messages)


def select_live(table: Table, *columns: Any) -> AnySelect:
    """The scope's rows that may be served: all of their columns, or the given ones."""
    return select_stored(table, *columns).where(unexpired(table), active(table))


def select_stored(table: Table, *columns: Any) -> AnySelect:
    """Like `select_live`, but with inactive rows, and expired ones that are not erased yet."""
    return select(*columns or [table]).select_from(table).where(owned(table))


def update_own(table: Table) -> Update:
    return table.update().where(owned(table))


def delete_own(table: Table) -> Delete:
    return table.delete().where(owned(table))


def slices(items: Sequence[Item], size: int) -> Iterator[Sequence[Item]]:
    return (items[start : start + size] for start in range(0, len(items), size))


@cache
def _insert(table: Table) -> Insert:
    return table.insert()


@lru_cache(maxsize=64)
def _compile_insert(table: Table, columns: tuple[str, ...], dialect: Dialect) -> SQLCompiler:
    return _insert(table).compile(dialect=dialect, column_keys=list(columns))


def _insert_in_bulk(
    connection: Connection, table: Table, rows: Sequence[Mapping[str, Any]]
) -> None:
    """Converts values a column at a time, which is quicker. All of SQLite's writers are waiting."""
    compiled = _compile_insert(table, tuple(rows[0]), connection.dialect)
    columns = []
    for name in compiled.positiontup or ():
        kind, values = table.c[name].type, [row[name] for row in rows]
        convert = kind.dialect_impl(connection.dialect).bind_processor(connection.dialect)
        if convert and isinstance(kind, Timestamp):
            convert = cache(convert)
        columns.append(map(convert, values) if convert else values)
    connection.exec_driver_sql(compiled.string, list(zip(*columns, strict=True)))
