"""The provider that the settings name. No request can choose another."""

from collections.abc import Sequence
from functools import cached_property

import httpx2
from fastapi import Request

from memsvc.errors import MemsvcError
from memsvc.gateway.providers.base import Provider
from memsvc.settings import Settings

# Any other header could hold memsvc's key or a user's id, or choose whom the provider bills.
_REQUEST_HEADERS = ("anthropic-version", "anthropic-beta", "openai-beta")
_HOP_HEADERS = (
    *(b"connection", b"keep-alive", b"transfer-encoding", b"content-", b"date", b"server"),
    *(b"set-cookie", b"access-control-", b"alt-svc", b"strict-transport-", b"x-memsvc-"),
)
_CONNECT_SECONDS = 10
# Many model servers close an idle connection after five seconds.
_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=32, keepalive_expiry=4)


class BadGateway(MemsvcError):
    status = 502


class GatewayTimeout(MemsvcError):
    status = 504


class Upstream:
    def __init__(self, settings: Settings, provider: Provider) -> None:
        self.url = getattr(settings, f"{provider.name}_url")
        """None if this provider's gateway is off."""
        key = getattr(settings, f"{provider.name}_key")
        self._base_path, self._beta_header = provider.base_path, provider.beta_header
        self._timeout = httpx2.Timeout(settings.gateway_timeout_seconds, connect=_CONNECT_SECONDS)
        self._headers = {"content-type": "application/json", "user-agent": "memsvc"}
        self._headers |= provider.headers(key and key.get_secret_value())

    @cached_property
    def _client(self) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(timeout=self._timeout, limits=_LIMITS)

    async def send(self, call: Request, body: bytes, betas: Sequence[str] = ()) -> httpx2.Response:
        """The provider's answer to `call` with that body. Only an event stream is left unread."""
        url = httpx2.URL(str(self.url))
        path = call.scope["path"].removeprefix(self._base_path)
        url = url.copy_with(path=url.path.rstrip("/") + path)
        if query := call.scope["query_string"]:
            url = url.copy_merge_params(query)
        headers = {name: call.headers[name] for name in _REQUEST_HEADERS if name in call.headers}
        if betas := [*call.headers.getlist(self._beta_header), *betas]:
            names = (name.strip() for name in ",".join(betas).split(","))
            headers[self._beta_header] = ",".join(dict.fromkeys(names))
        # Built apart from the client, which would add the cookies of earlier users' calls.
        sent = httpx2.Headers(self._headers | headers, encoding="latin-1")
        request = httpx2.Request(call.method, url, headers=sent, content=body)
        try:
            response = await self._client.send(request, stream=True)
            if not is_stream(response):
                await response.aread()
        except httpx2.RequestError as error:
            raise explain(error) from error
        if response.has_redirect_location:
            # The client would follow it, and take memsvc's key along.
            raise BadGateway("The model's server answered with a redirect. Check its URL.")
        return response


def is_stream(response: httpx2.Response) -> bool:
    content_type = response.headers.get("content-type", "")
    return response.is_success and content_type.startswith("text/event-stream")


def passed_headers(response: httpx2.Response) -> list[tuple[bytes, bytes]]:
    """Those that describe the answer, and not the connection that it came by."""
    headers = ((name.lower(), value) for name, value in response.headers.raw)
    return [
        (b"x-upstream-request-id" if name == b"x-request-id" else name, value)
        for name, value in headers
        if name == b"content-type" or not name.startswith(_HOP_HEADERS)
    ]


def explain(error: httpx2.RequestError) -> MemsvcError:
    if isinstance(error, httpx2.TimeoutException):
        return GatewayTimeout("The model's server did not answer in time.")
    return BadGateway(f"The connection to the model's server failed ({type(error).__name__}).")
