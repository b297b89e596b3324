"""SQL expressions that SQLite and PostgreSQL spell differently."""

from collections.abc import Iterable
from typing import Any

import sqlalchemy
from pydantic_core import to_json
from sqlalchemy import (
    ARRAY,
    JSON,
    Boolean,
    ColumnElement,
    Dialect,
    FunctionElement,
    String,
    TypeDecorator,
    bindparam,
    cast,
)
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.types import TypeEngine


class contains(FunctionElement[bool]):
    """Whether the first of two binary values holds the second."""

    type = Boolean()
    inherit_cache = True


@compiles(contains)
def _compile_contains(element: contains, compiler: SQLCompiler, **options: Any) -> str:
    find = "instr" if compiler.dialect.name == "sqlite" else "pg_catalog.position"
    return f"({find}({compiler.process(element.clauses, **options)}) > 0)"


def among(column: ColumnElement[Any], values: str | Iterable[Any]) -> ColumnElement[bool]:
    """`column IN values`, for numbers or names. A string names a parameter that will hold them.

    They go as one value, so there may be any number, and the database parses the SQL only once.
    """
    kind = _List(column.type)
    if isinstance(values, str):
        return _among(column, bindparam(values, type_=kind)).as_comparison(1, 2)
    return _among(column, bindparam(None, [*values], type_=kind)).as_comparison(1, 2)


class _among(FunctionElement[bool]):
    type = Boolean()
    inherit_cache = True


@compiles(_among)
def _compile_among(element: _among, compiler: SQLCompiler, **options: Any) -> str:
    column, values = (compiler.process(each, **options) for each in element.clauses)
    if compiler.dialect.name == "sqlite":
        return f"({column} IN (SELECT value FROM json_each({values})))"
    return f"({column} = ANY({values}))"


def number_columns(name: str, like: Iterable[ColumnElement[Any]]) -> list[ColumnElement[Any]]:
    """Columns of the types of `like`, for a parameter that holds rows of numbers as JSON text.

    Inserting from them is one call of the driver, where other inserts make one for each row.
    """
    rows = _elements(bindparam(name, type_=String)).table_valued(sqlalchemy.column("value", JSON))
    return [cast(rows.c.value[at].as_float(), each.type) for at, each in enumerate(like)]


class _elements(FunctionElement[Any]):
    name = "elements"
    inherit_cache = True


@compiles(_elements)
def _compile_elements(element: _elements, compiler: SQLCompiler, **options: Any) -> str:
    array = compiler.process(element.clauses, **options)
    is_sqlite = compiler.dialect.name == "sqlite"
    return f"json_each({array})" if is_sqlite else f"json_array_elements({array}::json)"


class _List(TypeDecorator[Iterable[Any]]):
    """An array, or JSON for SQLite, which has none."""

    impl = String
    cache_ok = True

    def __init__(self, item: TypeEngine[Any]) -> None:
        super().__init__()
        self.item = item

    def load_dialect_impl(self, dialect: Dialect) -> TypeEngine[Any]:
        return dialect.type_descriptor(String() if dialect.name == "sqlite" else ARRAY(self.item))

    def process_bind_param(self, value: Iterable[Any] | None, dialect: Dialect) -> Any:
        items = [*(value or ())]
        return to_json(items).decode() if dialect.name == "sqlite" else items
