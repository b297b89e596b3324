"""A new user turn is a query first and a stored message next. This saves embedding it twice."""

import hashlib
import threading
import time
from collections import OrderedDict

from memsvc.vectors.runtimes import Floats

_MOST_VECTORS = 2_048
_KEEP_SECONDS = 120


class Handover:
    """Vectors that queries leave for the embedding job. Queries never read from it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._left: OrderedDict[tuple[int, bytes], tuple[float, Floats]] = OrderedDict()

    def leave(self, user_id: int, text: str, vector: Floats) -> None:
        key = _key(user_id, text)
        with self._lock:
            self._left.pop(key, None)
            self._left[key] = time.monotonic(), vector
            if len(self._left) > _MOST_VECTORS:
                self._left.popitem(last=False)

    def take(self, user_id: int, text: str) -> Floats | None:
        with self._lock:
            entry = self._left.pop(_key(user_id, text), None)
        return entry[1] if entry else None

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
