"""Passes the provider's answer on to the client, and has the reply in it stored.

The reply is stored before its last bytes go out, so the client's next call finds it.
"""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import suppress

import anyio
import httpx2
import structlog
from fastapi.concurrency import run_in_threadpool
from starlette.types import Send

from memsvc.errors import Erased, TryAgain
from memsvc.gateway.errors import error_event
from memsvc.gateway.turns import Turn
from memsvc.gateway.upstream import explain, is_stream, passed_headers
from memsvc.interpreter import interpreter
from memsvc.store.engines import OUTAGES

log = structlog.get_logger()

_RETRY_SECONDS = (1, 2, 4, 8, 16, 32)
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError)
_retries: set[asyncio.Task[None]] = set()


async def relay(answer: httpx2.Response, send: Send, turn: Turn | None) -> None:
    """Without a `turn`, nothing is stored."""
    headers = turn.headers if turn else {}
    if is_stream(answer):
        headers["x-accel-buffering"] = "no"  # Without it nginx would hold events back.
    else:
        headers["content-length"] = str(len(answer.content))
    raw = [(name.encode(), value.encode()) for name, value in headers.items()]
    try:
        start = {"status": answer.status_code, "headers": passed_headers(answer) + raw}
        await send({"type": "http.response.start", **start})
        if is_stream(answer):
            last = await _relay_events(answer, send, turn)
        else:
            last = answer.content
            if turn and answer.is_success:
                with suppress(*_MALFORMED):
                    turn.call.answer = json.loads(last)
    finally:
        with anyio.CancelScope(shield=True):
            await answer.aclose()
            if turn:
                await _store_reply(turn)
    await send({"type": "http.response.body", "body": last})


async def _relay_events(answer: httpx2.Response, send: Send, turn: Turn | None) -> bytes:
    """Returns an error event if the stream broke off."""

    async def chunks() -> AsyncIterator[bytes]:
        async for chunk in answer.aiter_bytes():
            # Only the very last event has to wait for the reply to be stored.
            earlier, gap, last = chunk[:-1].rpartition(b"\n\n")
            for piece in filter(None, (earlier + gap, last + chunk[-1:])):
                yield piece  # This returns once the piece's events have been read.
                await send({"type": "http.response.body", "body": piece, "more_body": True})

    tapped = httpx2.Response(
        200, headers={"content-type": "text/event-stream"}, content=chunks(), request=answer.request
    )
    try:
        async for event in httpx2.EventSource(tapped, max_event_size=None):
            with suppress(*_MALFORMED):
                if turn and turn.call.add_event(event.data):
                    await _store_reply(turn)
    except httpx2.RequestError as error:
        return error_event(explain(error))
    return b""


async def _store_reply(turn: Turn) -> None:
    """If that fails, the client still gets the answer that it paid for."""
    if turn.is_stored or not turn.call.answer:
        return
    turn.is_stored = True
    with anyio.CancelScope(shield=True):  # The client may have hung up.
        if not await run_in_threadpool(_try_storing, turn):
            _retries.add(task := asyncio.create_task(_keep_trying(turn)))
            task.add_done_callback(_retries.discard)


async def _keep_trying(turn: Turn) -> None:
    for seconds in _RETRY_SECONDS:
        await asyncio.sleep(seconds)
        if await run_in_threadpool(_try_storing, turn):
            return
    log.error("reply not stored")


@interpreter.holding()
def _try_storing(turn: Turn) -> bool:
    """False if a later try may succeed."""
    try:
        turn.store_reply()
    except (*OUTAGES, TryAgain):
        return False
    except Erased:
        pass
    except Exception as error:
        log.error("reply not stored", exc_info=error)
    return True
