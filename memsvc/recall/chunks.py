"""Chunks, as a write stores them."""

from collections.abc import Sequence

from memsvc.store.messages import StoredMessage
from memsvc.store.scope import Scope


def add_chunks(scope: Scope, messages: Sequence[StoredMessage]) -> None:
    pass
