"""What every route checks before its handler runs: the caller, the URL and the body."""

from collections.abc import Callable, Coroutine
from functools import wraps
from inspect import iscoroutinefunction
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.dependencies.utils import get_flat_params
from fastapi.routing import APIRoute
from starlette.datastructures import MutableHeaders

from memsvc import limits
from memsvc.access.keys import Caller, Keys
from memsvc.api.openapi import PROBLEM_RESPONSES, operation_id
from memsvc.errors import Forbidden, InvalidInput, TooLarge, Unauthenticated
from memsvc.interpreter import interpreter
from memsvc.strict_json import parse_json

_PARSE_IN_THREAD_BYTES = 500_000


def new_router(tag: str) -> APIRouter:
    """Routes under /v1/users/{user} take any key, or that user's token. All others are admin's."""
    return APIRouter(
        tags=[tag],
        route_class=GuardedRoute,
        responses=PROBLEM_RESPONSES,
        generate_unique_id_function=operation_id,
    )


class GuardedRoute(APIRoute):
    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        super().__init__(path, _in_one_thread_hop(endpoint), **options)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        parameters = {
            field.alias
            for field in get_flat_params(self.dependant)
            if field.alias not in self.param_convertors
        }
        for_admins = not self.path.startswith("/v1/users/{user}")

        async def guard(request: Request) -> Response:
            caller = request.state.caller = await authenticate(request)
            if for_admins and not caller.admin:
                raise Forbidden("This route needs an admin key.")
            if caller.user is not None and caller.user != request.path_params["user"]:
                raise Forbidden("This token is for another user.")
            for name in request.query_params.keys() - parameters:
                raise InvalidInput(name[:64], "is not a query parameter of this route")
            parsed = await _with_parsed_body(request, expected=bool(self.body_field))
            async with request.app.state.admission.turn(self.name):
                return await handle(parsed)

        return guard


def _in_one_thread_hop(endpoint: Callable[..., Any]) -> Callable[..., Any]:
    """For a plain function, FastAPI takes a second trip to the thread pool to check its reply."""

    @wraps(endpoint)
    async def call(**arguments: Any) -> Any:
        return await run_in_threadpool(interpreter.holding()(endpoint), **arguments)

    return endpoint if iscoroutinefunction(endpoint) else call


async def authenticate(request: Request, *, other_header: str = "") -> Caller:
    """Who is calling, counted against that caller's rate."""
    scheme, _, credential = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        credential = request.headers.get(other_header, "")
    if not (credential := credential.strip()):
        raise Unauthenticated("Send a key as `Authorization: Bearer KEY`.")
    keys: Keys = request.app.state.memory.keys
    caller = keys.recognise(credential) or await run_in_threadpool(keys.authenticate, credential)
    request.app.state.rate_limiter.admit(caller)
    return caller


class _ParsedRequest(Request):
    data = b""
    value: Any = None

    async def body(self) -> bytes:
        return self.data

    async def json(self) -> Any:
        return self.value


async def _with_parsed_body(request: Request, *, expected: bool) -> Request:
    data, value = await read_body(request)
    # `curl -d` calls its body a form. Keys are never ambient, so the label guards nothing.
    MutableHeaders(scope=request.scope)["content-type"] = "application/json"
    parsed = _ParsedRequest(request.scope, request.receive)
    parsed.data, parsed.value = data, value
    if parsed.value and not expected:
        field = next(iter(parsed.value)) if isinstance(parsed.value, dict) else "body"
        raise InvalidInput(field[:64], "this route takes no body")
    return parsed


async def read_body(request: Request) -> tuple[bytes, Any]:
    """The bytes and their JSON value, which is None for an empty body."""
    too_large = TooLarge(f"The body must be at most {limits.BODY_BYTES} bytes.")
    if int(request.headers.get("content-length", 0)) > limits.BODY_BYTES:
        raise too_large
    data = bytearray()
    async for piece in request.stream():
        data += piece
        if len(data) > limits.BODY_BYTES:
            raise too_large
    body = bytes(data)
    if len(body) > _PARSE_IN_THREAD_BYTES:
        return body, await run_in_threadpool(parse_json, body)
    return body, parse_json(body) if body else None
