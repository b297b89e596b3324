"""What the index of chunks and the profile's index of statements have in common."""

import threading
from abc import ABC, abstractmethod
from typing import Any

from numpy.typing import NDArray

from memsvc.recall.index.arrays import GrowingColumns
from memsvc.recall.index.postings import Postings
from memsvc.store.scope import Scope


class Index(ABC):
    """Rows of one user, which follow SQL by the user's version and epoch. Hold `lock` to use it."""

    version: int
    tags: Postings
    """The hashes of the metadata of each row's message."""
    _columns: GrowingColumns

    def __init__(self, encoder_id: int, dimensions: int) -> None:
        self.lock = threading.Lock()
        self.epoch = 0
        self._encoder_id, self._dimensions = encoder_id, dimensions
        self._clear()

    def __len__(self) -> int:
        return self._columns.size

    def __getitem__(self, column: str) -> NDArray[Any]:
        return self._columns[column]

    def catch_up(self, scope: Scope) -> None:
        """Read what has changed. A scope that is older than the index changes nothing."""
        try:
            if scope.epoch > self.epoch:
                self._drop_erased(scope)
                self.epoch = scope.epoch
            if scope.version > self.version and scope.epoch == self.epoch:
                self._load_changes(scope)
                self.version = scope.version
        except BaseException:
            self._clear()
            raise

    @property
    @abstractmethod
    def nbytes(self) -> int: ...

    @abstractmethod
    def _clear(self) -> None: ...

    @abstractmethod
    def _load_changes(self, scope: Scope) -> None: ...

    def _drop_erased(self, scope: Scope) -> None:
        self._clear()
