import time

from memsvc.access.keys import Caller
from memsvc.errors import RateLimited

_BURST_SECONDS = 2


class RateLimiter:
    """Counts each caller's requests in windows of two seconds. For use on the event loop."""

    def __init__(self, requests_per_second: int) -> None:
        self._per_second = requests_per_second
        self._window = 0
        self._counts: dict[Caller, int] = {}

    def admit(self, caller: Caller) -> None:
        window = int(time.monotonic() / _BURST_SECONDS)
        if window != self._window:
            self._window, self._counts = window, {}
        count = self._counts[caller] = self._counts.get(caller, 0) + 1
        if count > self._per_second * _BURST_SECONDS:
            raise RateLimited(
                f"This key is limited to {self._per_second} requests a second.", _BURST_SECONDS
            )
