"""Checked access to the fields of a provider's object. Errors name the field."""

from collections.abc import Callable, Collection
from typing import TypeVar, cast

from memsvc.errors import InvalidInput
from memsvc.llm.messages import Block, Json, Text

T = TypeVar("T")
Choice = TypeVar("Choice", bound=str)

_KINDS: dict[type, str] = {str: "a string", dict: "an object", list: "a list", bool: "a boolean"}


def required(source: Json, key: str, kind: type[T]) -> T:
    value = source.get(key)
    if not isinstance(value, kind):
        raise InvalidInput(key, "is required" if value is None else f"must be {_KINDS[kind]}")
    return value


def optional(source: Json, key: str, kind: type[T]) -> T | None:
    return None if source.get(key) is None else required(source, key, kind)


def identifier(source: Json, key: str) -> str:
    if not (value := required(source, key, str)):
        raise InvalidInput(key, "must not be empty")
    return value


def one_of(source: Json, key: str, choices: Collection[Choice]) -> Choice:
    if (value := required(source, key, str)) not in choices:
        raise InvalidInput(key, f"must be one of {', '.join(choices)} in this `format`")
    return cast(Choice, value)


def nested(source: Json, key: str, read: Callable[[Json], T]) -> T:
    inner = required(source, key, dict)
    try:
        return read(inner)
    except InvalidInput as error:
        raise error.within(key) from None


def each(source: Json, key: str, read: Callable[[Json], T]) -> list[T]:
    items = []
    for index, item in enumerate(optional(source, key, list) or ()):
        try:
            if not isinstance(item, dict):
                raise InvalidInput("", "must be an object")
            items.append(read(item))
        except InvalidInput as error:
            raise error.within(f"{key}.{index}") from None
    return items


def objects(source: Json, key: str) -> list[Json]:
    return each(source, key, lambda item: item)


def content(source: Json, key: str, read: Callable[[Json], Block]) -> list[Block]:
    """A string or a list of blocks, as every provider has it."""
    value = source.get(key)
    if isinstance(value, str):
        return [Text(value)]
    if not isinstance(value, list):
        raise InvalidInput(key, "must be a string or a list of blocks")
    return each(source, key, read)


def only(source: Json, *keys: str) -> Json:
    """The named fields, without the nulls that an SDK's dump has for unset ones."""
    return {key: value for key, value in source.items() if key in keys and value is not None}


def without(source: Json, *keys: str) -> Json:
    return {key: value for key, value in source.items() if key not in keys and value is not None}
