"""Column types and keys that behave alike on SQLite and PostgreSQL."""

from datetime import UTC, datetime
from typing import Any

from pydantic_core import from_json, to_json
from sqlalchemy import (
    BigInteger,
    Column,
    DateTime,
    Dialect,
    ForeignKey,
    ForeignKeyConstraint,
    LargeBinary,
    MetaData,
    TypeDecorator,
)

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)


class Prose(TypeDecorator[str]):
    """Text as UTF-8 bytes, because PostgreSQL's text cannot hold NUL."""

    impl = LargeBinary
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> bytes | None:
        return None if value is None else value.encode()

    def process_result_value(self, value: bytes | None, dialect: Dialect) -> str | None:
        return None if value is None else value.decode()


class Document(TypeDecorator[Any]):
    """JSON as bytes, because PostgreSQL's jsonb refuses NUL and reorders keys."""

    impl = LargeBinary
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> bytes | None:
        return None if value is None else to_json(value)

    def process_result_value(self, value: bytes | None, dialect: Dialect) -> Any:
        # The parser's string cache would keep erased text in memory.
        return None if value is None else from_json(value, cache_strings=False)


class Timestamp(TypeDecorator[datetime]):
    """An aware time, stored in UTC."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        # Five times quicker than `replace`.
        return value and datetime.combine(value, value.time(), UTC)


def user_column() -> Column[int]:
    """Leads the key of every table that holds a user's data, so that it can be sharded."""
    return Column(
        "user_id", BigInteger, ForeignKey("users.id", ondelete="CASCADE"), primary_key=True
    )


def belongs_to(table: str, column: str) -> ForeignKeyConstraint:
    """The row leaves with the same user's row of `table` whose id is in `column`."""
    return ForeignKeyConstraint(
        ["user_id", column], [f"{table}.user_id", f"{table}.id"], ondelete="CASCADE"
    )
