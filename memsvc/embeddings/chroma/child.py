"""The only process that imports chromadb. Its arguments are PREFIX READS WRITES.

Chroma writes stray heap memory into its files, so this process is never given any text. It uses
the server that its environment names, or else a folder for each user in its working directory.
"""

import json
import os
import signal
import sys
import threading
import time
from collections import OrderedDict
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import chromadb
import numpy as np
from chromadb.config import Settings
from chromadb.errors import InternalError, NotFoundError
from numpy.typing import NDArray

from memsvc.embeddings.chroma import folders
from memsvc.embeddings.chroma.process import (
    SERVER_VARIABLE,
    ChromaFailure,
    Closed,
    Corrupt,
    Down,
)

# Each open folder takes a few megabytes, threads and descriptors, besides its index.
_MOST_OPEN = 16
_INDEX: Any = {"hnsw": {"space": "ip", "ef_construction": 200, "ef_search": 300}}


@dataclass
class _Copy:
    collection: Any
    resources: ExitStack
    lock: folders.FolderLock | None


class Copies:
    def __init__(self, server: dict[str, Any] | None, prefix: str) -> None:
        self._server = server
        self._prefix = prefix
        self._open: OrderedDict[int, _Copy] = OrderedDict()
        self.reading = threading.RLock()
        self.writing = threading.RLock()

    def open(self, user_id: int, encoder_id: int) -> int:
        """Find or create the user's copy, and return the version that it is complete through."""
        copy = self._open.get(user_id)
        if copy and copy.lock:
            return _checked_version(copy.collection, encoder_id)
        with ExitStack() as resources:
            client, lock = (
                (self._client, None) if self._server else _open_folder(user_id, resources)
            )
            collection = client.get_or_create_collection(
                f"{self._prefix}{user_id}",
                configuration=_INDEX,
                metadata={"encoder_id": encoder_id, "version": 0},
                embedding_function=None,
            )
            version = _checked_version(collection, encoder_id)
            if copy and copy.collection.id != collection.id:
                self._close(user_id)
                raise Closed("replaced")
            if version and not copy and len(sample := collection.peek(1)["embeddings"]):
                # The first query loads the index, which no request should wait for.
                collection.query(sample, n_results=1, include=[])
            self._open[user_id] = _Copy(collection, resources.pop_all(), lock)
        if len(self._open) > _MOST_OPEN:
            self._close(next(iter(self._open)))
        return version

    def add(self, user_id: int, ids: NDArray[Any], matrix: NDArray[Any], version: int) -> None:
        """Never creates a copy: what was read before a purge must not be written after it."""
        collection = self._find(user_id)
        collection.upsert([str(chunk) for chunk in ids], matrix.astype(np.float32))
        collection.modify(metadata=collection.metadata | {"version": version})

    def query(self, user_id: int, vector: NDArray[Any], count: int) -> tuple[list[int], float]:
        """The nearest chunks, and the first one's inner product."""
        found = self._find(user_id).query([vector], n_results=count, include=["distances"])
        return [int(chunk) for chunk in found["ids"][0]], 1 - min(found["distances"][0], default=1)

    def delete(self, user_id: int) -> None:
        """From the server. Local copies go by `folders.remove`."""
        self._close(user_id)
        with suppress(NotFoundError):
            self._client.delete_collection(f"{self._prefix}{user_id}")

    def users(self) -> list[int]:
        """Those with a copy on the server."""
        names = [collection.name for collection in self._client.list_collections()]
        return [int(n.removeprefix(self._prefix)) for n in names if n.startswith(self._prefix)]

    def watch_for_removals(self) -> None:
        while True:
            time.sleep(0.1)
            for user_id, copy in list(self._open.items()):
                if copy.lock and copy.lock.must_close:
                    with self.writing:
                        if self._open.get(user_id) is copy:
                            self._close(user_id)

    def serve(self, channel: Connection, lock: threading.RLock) -> None:
        with suppress(EOFError, OSError):
            while True:
                operation, *arguments = channel.recv()
                with lock:
                    reply = self._attempt(operation, arguments)
                if isinstance(reply, Corrupt) and arguments:
                    with self.writing:
                        self._close(arguments[0])
                channel.send(reply)

    def _attempt(self, operation: str, arguments: list[Any]) -> Any:
        try:
            return getattr(self, operation)(*arguments)
        except ChromaFailure as failure:
            return failure
        except BaseException as error:  # A panic in Chroma's Rust core is not an Exception.
            if not self._server or isinstance(error, InternalError):
                return Corrupt(type(error).__name__)
            return (Closed if isinstance(error, NotFoundError) else Down)(type(error).__name__)

    @cached_property
    def _client(self) -> Any:
        try:
            return chromadb.HttpClient(**self._server or {}, settings=_settings())
        except Exception as error:  # It hides the causes behind ValueError and Exception.
            raise Down(type(error).__name__) from error

    def _find(self, user_id: int) -> Any:
        if user_id not in self._open:
            raise Closed("not open")
        self._open.move_to_end(user_id)
        return self._open[user_id].collection

    def _close(self, user_id: int) -> None:
        with self.reading:
            if copy := self._open.pop(user_id, None):
                # Any reference to it would keep its files open.
                copy.collection = None
                copy.resources.close()


def _open_folder(user_id: int, resources: ExitStack) -> tuple[Any, folders.FolderLock]:
    folder = Path(str(user_id)).absolute()
    if (lock := folders.claim(folder)) is None:
        raise Closed("in use")
    resources.callback(lock.release)
    if lock.must_close:
        raise Corrupt("half removed")
    client: Any = chromadb.PersistentClient(folder, _settings())
    resources.callback(client.close)
    return client, lock


def _checked_version(collection: Any, encoder_id: int) -> int:
    if collection.metadata.get("encoder_id") != encoder_id:
        raise Corrupt("made by another encoder")
    return int(collection.metadata["version"])


def _settings() -> Settings:
    return Settings(anonymized_telemetry=False)


def main(prefix: str, reads: str, writes: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    copies = Copies(json.loads(os.environ[SERVER_VARIABLE]), prefix)
    threading.Thread(target=copies.watch_for_removals, daemon=True).start()
    writer = (Connection(int(writes)), copies.writing)
    threading.Thread(target=copies.serve, args=writer, daemon=True).start()
    copies.serve(Connection(int(reads)), copies.reading)
    # The channel has closed, so the service is gone.
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
