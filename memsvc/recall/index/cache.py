"""The indexes of the users who searched last, within bounds on their bytes and idle time."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from cachetools import TLRUCache
from prometheus_client import Counter, Gauge

from memsvc import clock
from memsvc.embeddings.models import Encoder
from memsvc.recall.index.base import Index
from memsvc.store.scope import Scope

LOADS = Counter("memsvc_index_loads", "Users' indexes that were loaded from SQL.")
BYTES = Gauge("memsvc_index_bytes", "The size of the cached indexes.", multiprocess_mode="livesum")

Cached = TypeVar("Cached", bound=Index)


class IndexCache(Generic[Cached]):
    def __init__(
        self, new_index: Callable[[int, int], Cached], encoder: Encoder, max_bytes: int
    ) -> None:
        """`new_index` takes the encoder's id and dimensions."""
        self._reported_bytes = 0.0
        self._new_index = new_index
        self._encoder = encoder
        self._lock = threading.Lock()
        self._indexes: TLRUCache[int, Cached, float] = TLRUCache(
            max_bytes,
            # The longer an index takes to load, the longer it is kept for a user who may return.
            ttu=lambda _, index, now: now + max(60, len(index) / 2),
            timer=lambda: clock.now().timestamp(),
            # One that is too large is kept alone, or each of its searches would load it.
            getsizeof=lambda index: min(index.nbytes, max_bytes),
        )

    @property
    def nbytes(self) -> float:
        with self._lock:
            return self._indexes.currsize

    def current(self, scope: Scope) -> Cached:
        """The user's index, at least as new as `scope`. Loading it holds up no other user."""
        encoder_id, dimensions = self._encoder.id, self._encoder.dimensions
        with self._lock:
            if (index := self._indexes.get(scope.user_id)) is None:
                index = self._indexes[scope.user_id] = self._new_index(encoder_id, dimensions)
                LOADS.inc()
        with index.lock:
            index.catch_up(scope)
            with self._lock:
                # Storing it again renews its time and size, unless it was dropped meanwhile.
                if self._indexes.get(scope.user_id) is index:
                    self._indexes[scope.user_id] = index
                self._report()
        return index

    def holds_before(self, user_id: int, epoch: int) -> bool:
        """Whether the user has an index that knows nothing of that erasure."""
        with self._lock:
            self._indexes.expire()
            index = self._indexes.get(user_id)
        return index is not None and index.epoch < epoch

    def forget(self, user_id: int) -> None:
        with self._lock:
            self._indexes.pop(user_id, None)
            self._indexes.expire()
            self._report()

    def _report(self) -> None:
        """The gauge adds up all caches."""
        BYTES.inc(self._indexes.currsize - self._reported_bytes)
        self._reported_bytes = self._indexes.currsize
