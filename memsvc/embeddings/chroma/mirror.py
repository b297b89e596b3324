"""Keeps Chroma's copies of large users current, and asks them for candidates."""

import threading
import time
from collections import OrderedDict
from typing import NamedTuple

import numpy as np
import structlog
from numpy.typing import NDArray
from prometheus_client import Counter

from memsvc.embeddings.chroma import folders
from memsvc.embeddings.chroma.process import ChromaFailure, ChromaProcess, Closed, Corrupt
from memsvc.embeddings.models import Encoder
from memsvc.embeddings.runtimes import Floats
from memsvc.embeddings.stored import has_chunks, load_vector, load_vectors
from memsvc.errors import Unavailable
from memsvc.settings import Settings
from memsvc.store.database import Database
from memsvc.store.scope import NOBODY, Scope

log = structlog.get_logger()

QUERIES = Counter(
    "memsvc_chroma_queries",
    "Searches of large histories. Exact search stood in unless the outcome is `served`.",
    ["outcome"],
)

_BATCH_VECTORS = 2_048
_PAUSE_SECONDS = 2.0


class Nearest(NamedTuple):
    ids: NDArray[np.int64]
    through_version: int
    """Vectors with a later stamp were not considered."""


class Mirror:
    """A job. Searches and new vectors tell it which users to look at.

    A copy keeps erased chunks until the scrub purges it. Searches drop them, since SQL has.
    """

    idle_seconds = 0.5

    def __init__(self, database: Database, encoder: Encoder, settings: Settings) -> None:
        self._database = database
        self._encoder = encoder
        self._min_chunks = settings.chroma_min_chunks
        headers = {
            name: value.get_secret_value() for name, value in settings.chroma_headers.items()
        }
        self._server = (
            {"host": settings.chroma_url, "headers": headers} if settings.chroma_url else None
        )
        self._root = settings.data_dir / "chroma"
        self._ownership: folders.FolderLock | None = None
        self._process: ChromaProcess | None = None
        self._starting = threading.Lock()
        self._due: OrderedDict[int, None] = OrderedDict()
        """The users to look at, in order."""
        self._corrupt: set[int] = set()
        self._next_count: dict[int, int] = {}
        """For users who had too few chunks, the version at which to count again."""
        self._ready: dict[int, int] = {}
        """The version that each copy is complete through, or 0 if it cannot be searched."""
        self._paused_until = 0.0

    def notice(self, scope: Scope) -> None:
        """The user may have vectors that Chroma lacks."""
        # Each chunk takes at least one version, so most users need no counting.
        if scope.version >= self._next_count.get(scope.user_id, self._min_chunks):
            self._due[scope.user_id] = None

    def nearest(self, scope: Scope, query: Floats, count: int) -> Nearest | None:
        """The `count` best chunks by inner product. None means that exact search must stand in."""
        version, process = self._ready.get(scope.user_id), self._process
        if not (version and process and process.alive):
            self._due[scope.user_id] = None
            QUERIES.labels("behind").inc()
            return None
        try:
            if version < scope.version:
                self._due[scope.user_id] = None
            ids, best_score = process.read("query", scope.user_id, query, count)
            self._verify(scope, query, ids, best_score)
        except ChromaFailure as failure:
            QUERIES.labels("behind" if isinstance(failure, Closed) else "failed").inc()
            self._note_failure(scope.user_id, failure)
            return None
        QUERIES.labels("served").inc()
        return Nearest(np.array(ids, np.int64), version)

    def step(self) -> bool:
        if not self._due or time.monotonic() < self._paused_until:
            return False
        user_id, _ = self._due.popitem(last=False)
        try:
            if self._update(user_id):
                self._due[user_id] = None
                return True
        except Unavailable as failure:
            self._note_failure(user_id, failure)
        return bool(self._due)

    def purge(self, user_id: int) -> None:
        self._ready.pop(user_id, None)
        # Also with a URL: the folder may date from before that setting.
        folders.remove(self._root / str(user_id))
        if self._server:
            self._start().write("delete", user_id)

    def purge_all(self) -> None:
        local = [int(folder.name) for folder in self._root.glob("[0-9]*")]
        for user_id in local + (self._start().write("users") if self._server else []):
            self.purge(user_id)

    def close(self) -> None:
        with self._starting:
            if self._process:
                self._process.close()
            if self._ownership:
                self._ownership.release()
            self._process = self._ownership = None

    def _update(self, user_id: int) -> bool:
        """Copy one batch. True if more may follow."""
        with self._database.background_read(user_id) as scope:
            if not self._ready.get(user_id) and not has_chunks(scope, max(self._min_chunks, 1)):
                self._next_count[user_id] = scope.version + self._min_chunks // 10
                return False
        if not (self._server or self._own_folders()):
            return False
        if user_id in self._corrupt:
            self.purge(user_id)
            self._corrupt.discard(user_id)
        process = self._start()
        # Opening comes before reading: a purge then either finds the copy, or precedes the read.
        version: int = process.write("open", user_id, self._encoder.id)
        with self._database.background_read(user_id) as scope:
            batch = load_vectors(scope, self._encoder.id, version, _BATCH_VECTORS)
        if scope.user_id == NOBODY:
            self.purge(user_id)
            return False
        more = len(batch.ids) == _BATCH_VECTORS
        through = int(batch.stamps[-1]) if more else scope.version
        if len(batch.ids) and self._may_write(user_id):
            process.write("add", user_id, batch.ids, batch.matrix, through)
        elif len(batch.ids):
            # Another process writes this copy. It can be searched once it is nearly complete.
            through, more = 0 if more else version, False
        elif not version:
            through = 0
        self._ready[user_id] = 0 if more else through
        return more

    def _verify(self, scope: Scope, query: Floats, ids: list[int], best_score: float) -> None:
        """Damaged files can give wrong answers without any error."""
        if not ids:
            raise Corrupt("empty")
        # The best chunk may have been erased.
        stored = load_vector(scope, self._encoder.id, ids[0])
        tolerance = 0.01 * max(float(np.linalg.norm(query)), 1)
        if stored is not None and not abs(stored @ query - best_score) <= tolerance:
            raise Corrupt("wrong score")

    def _note_failure(self, user_id: int, failure: Unavailable) -> None:
        self._ready.pop(user_id, None)
        self._due[user_id] = None
        if isinstance(failure, Corrupt):
            self._corrupt.add(user_id)
        if not isinstance(failure, Closed):
            self._paused_until = time.monotonic() + _PAUSE_SECONDS
            state = type(failure).__name__.lower()
            log.warning("exact search stands in for Chroma", state=state, cause=str(failure))

    def _own_folders(self) -> bool:
        self._ownership = self._ownership or folders.claim(self._root)
        return self._ownership is not None

    def _may_write(self, user_id: int) -> bool:
        return not self._server or self._database.leases.hold_user("chroma", user_id)

    def _start(self) -> ChromaProcess:
        with self._starting:
            if not (self._process and self._process.alive):
                self._ready.clear()
                self._root.mkdir(mode=0o700, exist_ok=True)
                # Several stores may share a server.
                prefix = f"memsvc-{self._database.keyed_hash('chroma')[:4].hex()}-"
                self._process = ChromaProcess(self._root, self._server, prefix)
            return self._process
