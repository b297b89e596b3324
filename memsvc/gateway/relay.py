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
from memsvc.store.engines import OUTAGES

log = structlog.get_logger()

_RETRY_SECONDS = (1, 2, 4, 8, 16, 32)
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError)
_retries: set[asyncio.Task[None]] = set()


class Recorder:
    """Stores a reply once. If that fails, the client still gets the answer that it paid for."""

    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._stored = False

    def read_whole(self, answer: bytes) -> None:
        with suppress(*_MALFORMED):
            self._turn.call.answer = json.loads(answer)

    async def read_event(self, data: str) -> None:
        with suppress(*_MALFORMED):
            if self._turn.call.add_event(data):
                await self.finish()

    async def finish(self) -> None:
        if self._stored or not self._turn.call.answer:
            return
        self._stored = True
        with anyio.CancelScope(shield=True):  # The client may have hung up.
            if not await run_in_threadpool(self._try_storing):
                _retries.add(task := asyncio.create_task(self._keep_trying()))
                task.add_done_callback(_retries.discard)

    async def _keep_trying(self) -> None:
        for seconds in _RETRY_SECONDS:
            await asyncio.sleep(seconds)
            if await run_in_threadpool(self._try_storing):
                return
        log.error("reply not stored")

    def _try_storing(self) -> bool:
        """False if a later try may succeed."""
        try:
            self._turn.store_reply()
        except (*OUTAGES, TryAgain):
            return False
        except Erased:
            pass
        except Exception as error:
            log.error("reply not stored", exc_info=error)
        return True


async def relay(answer: httpx2.Response, send: Send, turn: Turn | None) -> None:
    """Without a `turn`, nothing is stored."""
    recorder, headers = (Recorder(turn), turn.headers) if turn else (None, {})
    # Without this header nginx would hold events back.
    own = (
        {"x-accel-buffering": "no"}
        if is_stream(answer)
        else {"content-length": str(len(answer.content))}
    )
    raw = [(name.encode(), value.encode()) for name, value in (headers | own).items()]
    try:
        start = {"status": answer.status_code, "headers": passed_headers(answer) + raw}
        await send({"type": "http.response.start", **start})
        if is_stream(answer):
            last = await _relay_events(answer, send, recorder)
        else:
            last = answer.content
            if recorder and answer.is_success:
                recorder.read_whole(last)
    finally:
        with anyio.CancelScope(shield=True):
            await answer.aclose()
            if recorder:
                await recorder.finish()
    await send({"type": "http.response.body", "body": last})


async def _relay_events(answer: httpx2.Response, send: Send, recorder: Recorder | None) -> bytes:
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
            if recorder:
                await recorder.read_event(event.data)
    except httpx2.RequestError as error:
        return error_event(explain(error))
    return b""
