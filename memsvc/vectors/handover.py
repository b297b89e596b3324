"""A new user turn is both a query and a stored message. This saves embedding it twice."""

import hashlib
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import Future

from memsvc.vectors.runtimes import Floats

_MOST_VECTORS = 2_048
_KEEP_SECONDS = 120


class Handover:
    """Vectors that queries leave for the embedding job. Queries never read from it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._left: OrderedDict[tuple[int, bytes], tuple[float, Future[Floats | None]]]
        self._left = OrderedDict()

    def leave(self, user_id: int, text: str, embed: Callable[[str], Floats]) -> Floats:
        """`embed(text)`, announced before it starts so that the job does not race it."""
        key, vector = _key(user_id, text), None
        promise: Future[Floats | None] = Future()
        with self._lock:
            self._left.pop(key, None)
            self._left[key] = time.monotonic(), promise
            if len(self._left) > _MOST_VECTORS:
                self._left.popitem(last=False)
        try:
            vector = embed(text)
            return vector
        finally:
            promise.set_result(vector)

    def take(self, user_id: int, text: str) -> Floats | None:
        key = _key(user_id, text)
        with self._lock:
            entry = self._left.pop(key, None)
        return entry[1].result() if entry else None

    def expire(self) -> None:
        oldest = time.monotonic() - _KEEP_SECONDS
        with self._lock:
            while self._left and next(iter(self._left.values()))[0] < oldest:
                self._left.popitem(last=False)

    def forget(self, user_id: int) -> None:
        with self._lock:
            for key in [key for key in self._left if key[0] == user_id]:
                del self._left[key]


def _key(user_id: int, text: str) -> tuple[int, bytes]:
    return user_id, hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=16).digest()
