"""Lets one request or job at a time run Python, from one long wait to the next.

SQLite and numpy let go of Python's own lock hundreds of times in a request, for microseconds each.
A busy server would switch threads every time, and spend a sixth of its time on that.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

# After this the others go ahead, so a long request or an unmarked wait holds up nobody.
_SLICE_SECONDS = 0.01


class Interpreter:
    def __init__(self) -> None:
        self._freed = threading.Condition()
        self._holder: int | None = None
        self._held_until = 0.0

    @contextmanager
    def holding(self) -> Iterator[None]:
        self._take()
        try:
            yield
        finally:
            self._give_up()

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Around what needs no Python for a while: a model's run, a lock, or the disk."""
        was_held = self._give_up()
        try:
            yield
        finally:
            if was_held:
                self._take()

    def _take(self) -> None:
        with self._freed:
            while (seconds := self._held_until - time.monotonic()) > 0:
                self._freed.wait(seconds)
            self._holder = threading.get_ident()
            self._held_until = time.monotonic() + _SLICE_SECONDS

    def _give_up(self) -> bool:
        with self._freed:
            if is_holder := self._holder == threading.get_ident():
                self._holder, self._held_until = None, 0.0
                self._freed.notify()
            return is_holder


interpreter = Interpreter()
