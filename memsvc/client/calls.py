"""A route is written once, as a description of its call. Each client carries it out its own way."""

from __future__ import annotations

import functools
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, TypeVar, overload

from memsvc.client.replies import Json

if TYPE_CHECKING:
    from memsvc.client.clients import AsyncClient, Client

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_LARGEST_PAGE = 1_000


@dataclass(frozen=True)
class Call(Generic[Result]):
    method: str
    path: str
    read: Callable[[Any], Result]
    """Makes the result from the reply's JSON."""
    body: Json | None = None
    query: Json = field(default_factory=dict)
    nulls: bool = False
    """Whether a None in `body` is sent. Otherwise it means that the argument was left out."""
    repeatable: bool = True
    """Whether doing it twice is the same as doing it once."""
    slow: bool = False
    """Whether the server may work on it for longer than the client's timeout."""


@dataclass(frozen=True)
class Lines(Call[Result]):
    """A call that answers in JSON Lines. `read` gets each line."""


@dataclass(frozen=True)
class Pages(Call[Result]):
    """A call that answers in pages. `read` gets each of a page's `items`."""

    items: str = ""
    limit: int | None = None
    """The most items to fetch in all."""

    def page(self) -> Call[tuple[list[Result], Pages[Result] | None]]:
        """The call for the first page. It also gives the pages that remain, if any."""
        size = _LARGEST_PAGE if self.limit is None else min(self.limit, _LARGEST_PAGE)
        return Call(self.method, self.path, self._read_page, query=self.query | {"limit": size})

    def _read_page(self, page: Json) -> tuple[list[Result], Pages[Result] | None]:
        found = [self.read(item) for item in page[self.items]]
        limit = self.limit and self.limit - len(found)
        if page["next"] is None:
            return found, None
        return found, replace(self, query=self.query | {"cursor": page["next"]}, limit=limit)


class route(Generic[Arguments, Result]):
    """Makes a description into a method of `Client`, and a coroutine of `AsyncClient`."""

    def __init__(self, describe: Callable[Concatenate[Any, Arguments], Call[Result]]) -> None:
        self._describe = describe

    @overload
    def __get__(self, client: Client, _: type) -> Callable[Arguments, Result]: ...
    @overload
    def __get__(
        self, client: AsyncClient, _: type
    ) -> Callable[Arguments, Coroutine[Any, Any, Result]]: ...
    def __get__(self, client: Any, _: type) -> Any:
        return _bind(self._describe, client, "_call")


class listing(Generic[Arguments, Result]):
    """Makes a description into an iterator of `Client`, and an async one of `AsyncClient`."""

    def __init__(self, describe: Callable[Concatenate[Any, Arguments], Call[Result]]) -> None:
        self._describe = describe

    @overload
    def __get__(self, client: Client, _: type) -> Callable[Arguments, Iterator[Result]]: ...
    @overload
    def __get__(
        self, client: AsyncClient, _: type
    ) -> Callable[Arguments, AsyncIterator[Result]]: ...
    def __get__(self, client: Any, _: type) -> Any:
        return _bind(self._describe, client, "_iterate")


def _bind(describe: Callable[..., Any], client: Any, runner: str) -> Callable[..., Any]:
    if client is None:
        return describe

    @functools.wraps(describe.__get__(client))
    def method(*arguments: Any, **options: Any) -> Any:
        return getattr(client, runner)(describe(client, *arguments, **options))

    return method
