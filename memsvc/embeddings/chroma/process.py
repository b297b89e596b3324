"""The service's end of the Chroma child. Only numbers pass between the two."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from memsvc.embeddings.model_folder import child_environment
from memsvc.errors import Unavailable

SERVER_VARIABLE = "CHROMA_CHILD_SERVER"

_COMMAND = [sys.executable, "-P", "-m", "memsvc.embeddings.chroma.child"]
_READ_SECONDS = 0.5
_WRITE_SECONDS = 60.0


class ChromaFailure(Unavailable):
    """Made from the name of the underlying error, whose own message may hold anything."""

    def __str__(self) -> str:
        return f"Chroma failed: {self.args[0]}."


class Down(ChromaFailure):
    """Chroma cannot be reached. Its data may well be sound."""


class Closed(ChromaFailure):
    """The user's copy is not open, or no longer exists."""


class Corrupt(ChromaFailure):
    """The user's copy cannot be trusted, and must be rebuilt."""


class ChromaProcess:
    """Reads have a channel of their own, so that they do not queue behind a bulk write."""

    def __init__(self, folder: Path, server: dict[str, Any] | None, prefix: str) -> None:
        """`server` has the arguments of `chromadb.HttpClient`, or is None for local folders."""
        # Keys and passwords in the environment would be in the heap too.
        environment = {
            name: value
            for name, value in child_environment().items()
            if not name.startswith(("MEMSVC_", "ANTHROPIC_", "CHROMA_", "PG"))
        }
        # glibc then wipes the memory that it hands out, so no user's file gets another's vectors.
        environment["MALLOC_PERTURB_"] = "255"
        environment[SERVER_VARIABLE] = json.dumps(server)
        (reads, child_reads), (writes, child_writes) = Pipe(), Pipe()
        with child_reads, child_writes:
            descriptors = [child_reads.fileno(), child_writes.fileno()]
            self._child = subprocess.Popen(
                [*_COMMAND, prefix, *map(str, descriptors)],
                pass_fds=descriptors,
                cwd=folder,
                env=environment,
                umask=0o077,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
            )
        self._reads, self._writes = _Channel(reads), _Channel(writes)

    @property
    def alive(self) -> bool:
        return self._child.poll() is None

    def read(self, *request: Any) -> Any:
        return self._reads.call(request, _READ_SECONDS)

    def write(self, *request: Any) -> Any:
        try:
            return self._writes.call(request, _WRITE_SECONDS)
        except Down as failure:
            if isinstance(failure.__cause__, TimeoutError):
                self.close()
            raise

    def close(self) -> None:
        """Chroma logs its writes, and a copy that is damaged all the same is built again."""
        self._child.kill()
        self._child.wait()


class _Channel:
    """A thread does the talking, so that a caller can give up and leave the pipe in step."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._thread = ThreadPoolExecutor(1, "chroma")

    def call(self, request: tuple[Any, ...], seconds: float) -> Any:
        exchange = self._thread.submit(self._exchange, request)
        try:
            reply = exchange.result(seconds)
        except TimeoutError as error:
            exchange.cancel()
            raise Down("timed out") from error
        except (EOFError, OSError) as error:
            # A corrupt index can crash its reader.
            raise Corrupt("crashed") from error
        if isinstance(reply, ChromaFailure):
            raise reply
        return reply

    def _exchange(self, request: tuple[Any, ...]) -> Any:
        self._connection.send(request)
        return self._connection.recv()
