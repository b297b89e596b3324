"""Serves /openai/v1 and /anthropic/v1. No thread or transaction waits for the model."""

import re
from collections.abc import Awaitable

import anyio
import httpx2
from fastapi import FastAPI, Request
from fastapi.concurrency import run_in_threadpool
from pydantic_core import to_json
from starlette.requests import ClientDisconnect
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from memsvc.api.routing import authenticate, read_body
from memsvc.errors import Forbidden, InvalidInput, NotFound
from memsvc.gateway import identity
from memsvc.gateway.errors import send_error
from memsvc.gateway.providers import PROVIDERS
from memsvc.gateway.providers.base import Provider
from memsvc.gateway.relay import relay
from memsvc.gateway.turns import Turn, begin_turn
from memsvc.gateway.upstream import Upstream
from memsvc.llm.messages import Json
from memsvc.memory import Memory

_MODELS = re.compile(r"/\w+/v1/models(/\w[\w.:@-]*)*")
_TOO_LONG = re.compile(
    rb"context[ _](length|size|window)|(prompt|input) is too long|input token count", re.I
)
_NO_USER = (
    "name the user whose memory this is: send the header `X-Memsvc-User`, or `user` in the body "
    "(`metadata.user_id` for Anthropic), or use a key from `memsvc keys create --user`"
)


def mount(app: FastAPI, memory: Memory) -> None:
    for provider in PROVIDERS:
        # It takes every path, so that even a 404 has the provider's shape.
        path, gateway = f"/{provider.name}/{{rest:path}}", Gateway(memory, provider)
        app.router.routes.append(Route(path, gateway, include_in_schema=False))


class Gateway:
    """An ASGI app, since it writes the provider's bytes itself."""

    def __init__(self, memory: Memory, provider: Provider) -> None:
        self._memory = memory
        self._provider = provider
        self._upstream = Upstream(memory.settings, provider)
        self._routes = {path: Route(path, self) for path in provider.routes}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        if route := self._routes.get(scope["path"]):
            scope["route"] = route  # Its name in the log and the metrics
        try:
            await self._check(request)
            data, body = await read_body(request)
        except ClientDisconnect:
            pass
        except Exception as error:
            await send_error(request, send, self._provider, error)
        else:
            await _until_hang_up(receive, self._answer(request, data, body, send))

    async def _check(self, request: Request) -> None:
        caller = request.state.caller = await authenticate(request, other_header="x-api-key")
        if caller.is_token:
            raise Forbidden("The gateway needs a key. A user's token does not open it.")
        if self._upstream.url is None:
            raise NotFound(f"This gateway is off. Set MEMSVC_{self._provider.name.upper()}_URL.")
        path = request.scope["path"]
        if not {"POST": path in self._routes, "GET": _MODELS.fullmatch(path)}.get(request.method):
            served = ", ".join(self._routes)
            raise NotFound(f"The gateway serves the list of models, and POST to {served}.")

    async def _answer(self, request: Request, data: bytes, body: Json, send: Send) -> None:
        try:
            turn = await self._begin(request, body) if request.method == "POST" else None
            answer = await self._forward(request, data, turn)
            while turn and _is_too_long(answer) and await run_in_threadpool(turn.shorten):
                answer = await self._forward(request, data, turn)
        except Exception as error:
            await send_error(request, send, self._provider, error)
        else:
            await relay(answer, send, turn if turn and not turn.call.only_counts else None)

    async def _begin(self, request: Request, body: Json) -> Turn | None:
        """None for a call that passes through as it is."""
        if not isinstance(body, dict):
            raise InvalidInput("body", "must be a JSON object")
        if not identity.wants_memory(request.headers, body):
            return None
        api = self._provider.routes[request.scope["path"]]
        if not (user := identity.find_user(request.state.caller, request.headers, body)):
            if api.only_counts:  # Such a call has no field for a user.
                return None
            raise InvalidInput("user", _NO_USER)
        session = identity.find_session(request.headers)
        return await run_in_threadpool(lambda: begin_turn(self._memory, user, session, api(body)))

    async def _forward(self, request: Request, data: bytes, turn: Turn | None) -> httpx2.Response:
        if not turn:
            return await self._upstream.send(request, data)
        data = to_json(turn.call.with_context(turn.context.request))
        return await self._upstream.send(request, data, turn.context.request.get("betas", ()))


def _is_too_long(answer: httpx2.Response) -> bool:
    """Most servers say how large a model's window is only when a request exceeds it."""
    return answer.status_code in (400, 413) and bool(_TOO_LONG.search(answer.content))


async def _until_hang_up(receive: Receive, work: Awaitable[None]) -> None:
    """Ends the work when the client leaves, which also stops the model's writing."""
    async with anyio.create_task_group() as tasks:

        async def watch() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            tasks.cancel_scope.cancel()

        tasks.start_soon(watch)
        await work
        tasks.cancel_scope.cancel()
