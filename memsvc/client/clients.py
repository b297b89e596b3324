"""The two ways to carry out a call: blocking, and with asyncio."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, closing
from typing import Any, ClassVar, Generic, Self, TypeVar

import httpx

from memsvc.client.admin_routes import AdminRoutes
from memsvc.client.calls import Call, Lines, Listing, Pages, Result
from memsvc.client.encoding import encode, without_none
from memsvc.client.retries import Attempts, no_retry
from memsvc.client.user_routes import UserRoutes

Http = TypeVar("Http", httpx.Client, httpx.AsyncClient)

_SLOW_SECONDS = 600


class _Base(UserRoutes, AdminRoutes, Generic[Http]):
    _http_class: ClassVar[Any]

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        timeout_seconds: float = 30,
        retries: int = 4,
        http: Http | None = None,
    ) -> None:
        """
        Args:
            url: The server. Defaults to MEMSVC_URL, and then to http://127.0.0.1:8000.
            key: An app key, an admin key or a user's token. Defaults to MEMSVC_API_KEY.
            http: Your own httpx client, for proxies or certificates.
        """
        self._url = (url or os.getenv("MEMSVC_URL") or "http://127.0.0.1:8000").rstrip("/")
        if not self._url.startswith(("http://", "https://")):
            raise ValueError("The server's URL must begin with http:// or https://.")
        key = (key or os.getenv("MEMSVC_API_KEY") or "").strip()
        # Checked here because httpx would quote a malformed key in its error.
        if not (key and key.isascii() and key.isprintable()):
            raise ValueError("Pass the key that memsvc gave you as `key`, or set MEMSVC_API_KEY.")
        self._headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
        self._timeout_seconds = timeout_seconds
        self._retries = retries
        self._http: Http = http or self._http_class()

    def _build(self, call: Call[Any]) -> httpx.Request:
        seconds = self._timeout_seconds
        body = call.body if call.nulls or not call.body else without_none(call.body)
        return self._http.build_request(
            call.method,
            self._url + call.path,
            params=without_none(call.query),
            content=None if body is None else encode(body),
            headers=self._headers,
            timeout=httpx.Timeout(seconds, read=max(seconds, _SLOW_SECONDS * call.slow)),
        )


class Client(_Base[httpx.Client]):
    """A memsvc server. Make one and keep it: it holds connections, and threads can share it."""

    _http_class = httpx.Client

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call(self, call: Call[Result]) -> Result:
        return call.read(self._send(call).json())

    def _iterate(self, listing: Listing[Result]) -> Iterator[Result]:
        if isinstance(listing, Pages):
            for call in listing:
                yield from self._call(call)
            return
        buffer = bytearray()
        with no_retry(), closing(self._send(listing)) as response:
            for piece in response.iter_bytes():
                yield from listing.read_lines(buffer, piece)

    def _send(self, call: Call[Any]) -> httpx.Response:
        request, attempts = self._build(call), Attempts(call, self._retries)
        while True:
            try:
                response = self._http.send(request, stream=isinstance(call, Lines))
                if response.is_success:
                    return response
                response.read()
                time.sleep(attempts.pause_after(response))
            except httpx.TransportError as error:
                time.sleep(attempts.pause_after(error))


class AsyncClient(_Base[httpx.AsyncClient]):
    """`Client` for asyncio: await its methods, and walk its listings with `async for`."""

    _http_class = httpx.AsyncClient

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _call(self, call: Call[Result]) -> Result:
        return call.read((await self._send(call)).json())

    async def _iterate(self, listing: Listing[Result]) -> AsyncIterator[Result]:
        if isinstance(listing, Pages):
            for call in listing:
                for item in await self._call(call):
                    yield item
            return
        buffer = bytearray()
        with no_retry():
            async with aclosing(await self._send(listing)) as response:
                async for piece in response.aiter_bytes():
                    for item in listing.read_lines(buffer, piece):
                        yield item

    async def _send(self, call: Call[Any]) -> httpx.Response:
        request, attempts = self._build(call), Attempts(call, self._retries)
        while True:
            try:
                response = await self._http.send(request, stream=isinstance(call, Lines))
                if response.is_success:
                    return response
                await response.aread()
                await asyncio.sleep(attempts.pause_after(response))
            except httpx.TransportError as error:
                await asyncio.sleep(attempts.pause_after(error))
