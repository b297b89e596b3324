"""What the client raises."""

from typing import Any

import httpx


class ClientError(Exception):
    """The base of all that the client raises."""


class Unreachable(ClientError):
    """No whole reply came. A write may or may not have been stored."""


class ApiError(ClientError):
    """The server refused the request, or failed at it."""

    def __init__(
        self,
        status: int,
        detail: str,
        fields: dict[str, str] | None = None,
        request_id: str | None = None,
    ) -> None:
        super().__init__(status, detail)
        self.status = status
        self.detail = detail
        self.fields = fields or {}
        """What is wrong with each field, by its path: `messages.0.role`."""
        self.request_id = request_id
        """Finds the request in the server's log."""

    def __str__(self) -> str:
        return f"{self.detail} (HTTP {self.status})"


class Unauthenticated(ApiError):
    """The key is missing, unknown or revoked, or the token has expired."""


class Forbidden(ApiError):
    """The route needs an admin key, or the token is another user's."""


class NotFound(ApiError):
    """There is no such thing."""


class Conflict(ApiError):
    """The message id is already stored with other content."""


class Erased(ApiError):
    """The message, or the conversation that the reply belongs to, has been erased."""


class TooLarge(ApiError):
    """The request is larger than the server takes."""


class InvalidInput(ApiError):
    """`fields` says what is wrong. Nothing was stored."""


class RateLimited(ApiError):
    """The key is over its rate, and was so at each retry."""


class ServerError(ApiError):
    """The server, or a proxy in front of it, failed."""


_BY_STATUS: dict[int, type[ApiError]] = {
    401: Unauthenticated,
    403: Forbidden,
    404: NotFound,
    409: Conflict,
    410: Erased,
    413: TooLarge,
    422: InvalidInput,
    429: RateLimited,
}


def read_error(response: httpx.Response) -> ApiError:
    status = response.status_code
    problem: dict[str, Any] = {"detail": f"{response.reason_phrase}, and not from memsvc itself"}
    if response.headers.get("content-type", "").startswith("application/problem+json"):
        problem |= response.json()
    kind = _BY_STATUS.get(status, ServerError if status >= 500 else ApiError)
    fields = {each["field"]: each["detail"] for each in problem.get("errors", ())}
    return kind(status, problem["detail"], fields, response.headers.get("x-request-id"))
