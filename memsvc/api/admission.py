"""Lets a few requests of each route run at once, while the others wait in order of arrival.

More threads would only take turns at Python's lock and the database's, and crowd out the
background work that these same requests cause.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from memsvc.machine import CORES

_PLACES = max(CORES, 2)
# A request that takes longer is large, or is waiting for a lock, and must not hold up the rest.
_TURN_SECONDS = 0.25


class Admission:
    """For use on the event loop."""

    def __init__(self) -> None:
        self._places: dict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(_PLACES))

    @asynccontextmanager
    async def turn(self, route: str) -> AsyncIterator[None]:
        places = self._places[route]
        await places.acquire()
        held = [places]

        def give_up() -> None:
            if held:
                held.pop().release()

        overrun = asyncio.get_running_loop().call_later(_TURN_SECONDS, give_up)
        try:
            yield
        finally:
            overrun.cancel()
            give_up()
