"""Serves /openai/v1 and /anthropic/v1. No thread or transaction waits for the model."""

import re
from collections.abc import Awaitable
from functools import partial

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
from memsvc.gateway import identity, turns
from memsvc.gateway.errors import send_error
from memsvc.gateway.relay import Recorder, relay
from memsvc.gateway.replies import READERS
from memsvc.gateway.requests import read_request
from memsvc.gateway.upstream import Upstream, explain
from memsvc.llm.formats import Format
from memsvc.llm.messages import Json
from memsvc.memory import Memory

_COUNTING = "/anthropic/v1/messages/count_tokens"
_FORMATS: dict[str, Format] = {
    "/openai/v1/chat/completions": "openai",
    "/openai/v1/responses": "openai-responses",
    "/anthropic/v1/messages": "anthropic",
    _COUNTING: "anthropic",
}
_MODELS = re.compile(r"/\w+/v1/models(/\w[\w.:@-]*)*")
_TOO_LONG = re.compile(
    rb"context[ _](length|size|window)|(prompt|input) is too long|input token count", re.I
)
_NO_USER = (
    "name the user whose memory this is: send the header `X-Memsvc-User`, or `user` in the body "
    "(`metadata.user_id` for Anthropic), or use a key from `memsvc keys create --user`"
)


def mount(app: FastAPI, memory: Memory) -> None:
    for provider in ("openai", "anthropic"):
        # It takes every path, so that even a 404 has the provider's shape.
        path, gateway = f"/{provider}/{{rest:path}}", Gateway(memory, provider)
        app.router.routes.append(Route(path, gateway, include_in_schema=False))


class Gateway:
    """An ASGI app, since it writes the provider's bytes itself."""

    def __init__(self, memory: Memory, provider: str) -> None:
        self._memory = memory
        self._provider = provider
        self._upstream = Upstream.from_settings(memory.settings, provider)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        if scope["path"] in _FORMATS:
            scope["route"] = Route(scope["path"], self)  # Its name in the log and the metrics
        try:
            await self._check(request)
            data, body = await read_body(request)
        except ClientDisconnect:
            pass
        except Exception as error:
            await send_error(request, send, error)
        else:
            await _until_hang_up(receive, self._answer(request, data, body, send))

    async def _check(self, request: Request) -> None:
        caller = request.state.caller = await authenticate(request, other_header="x-api-key")
        if caller.is_token:
            raise Forbidden("The gateway needs a key. A user's token does not open it.")
        if self._upstream is None:
            raise NotFound(f"This gateway is off. Set MEMSVC_{self._provider.upper()}_URL.")
        path = request.scope["path"]
        if not {"POST": path in _FORMATS, "GET": _MODELS.fullmatch(path)}.get(request.method):
            served = ", ".join(each for each in _FORMATS if self._provider in each)
            raise NotFound(f"The gateway serves the list of models, and POST to {served}.")

    async def _answer(self, request: Request, data: bytes, body: Json, send: Send) -> None:
        try:
            turn = await self._begin(request, body) if request.method == "POST" else None
            answer = await self._forward(request, data, turn)
            while turn and (shorter := await self._shorten(turn, answer)):
                turn, answer = shorter, await self._forward(request, data, shorter)
        except Exception as error:
            await send_error(request, send, error)
            return
        headers, recorder = {}, None
        if turn and turn.context.context_id:
            headers = turn.headers
            store = partial(turns.finish, self._memory, turn)
            recorder = Recorder(READERS[turn.request.format](), store)
        await relay(answer, send, headers, recorder)

    async def _shorten(self, turn: turns.Turn, answer: httpx2.Response) -> turns.Turn | None:
        """Most servers say how large a model's window is only when a request exceeds it."""
        if answer.status_code in (400, 413) and _TOO_LONG.search(answer.content):
            return await run_in_threadpool(turns.shorten, self._memory, turn)
        return None

    async def _begin(self, request: Request, body: Json) -> turns.Turn | None:
        """None for a call that passes through as it is."""
        if not isinstance(body, dict):
            raise InvalidInput("body", "must be a JSON object")
        if not identity.wants_memory(request.headers, body):
            return None
        path = request.scope["path"]
        user = identity.find_user(request.state.caller, request.headers, body)
        if user is None and path == _COUNTING:  # It has no field for a user.
            return None
        if user is None:
            raise InvalidInput("user", _NO_USER)
        session = identity.find_session(request.headers)
        begin = partial(turns.begin, self._memory, user, session, dry_run=path == _COUNTING)
        return await run_in_threadpool(lambda: begin(read_request(_FORMATS[path], body)))

    async def _forward(
        self, request: Request, data: bytes, turn: turns.Turn | None
    ) -> httpx2.Response:
        assert self._upstream
        betas = request.headers.getlist("anthropic-beta")
        if turn:
            data = to_json(turn.request.with_context(turn.context.request))
            betas += turn.context.request.get("betas", ())
        try:
            return await self._upstream.send(request, data, betas)
        except httpx2.RequestError as error:
            raise explain(error) from error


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
