"""Opens a store with all of its services."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from memsvc.logs import configure_logging
from memsvc.memory import Memory
from memsvc.settings import Settings


@contextmanager
def open_memory(settings: Settings | None = None, *, app: str | None = None) -> Iterator[Memory]:
    """The store that the settings name. Safe beside a running server."""
    configure_logging("warning")
    with closing(Memory(settings or Settings())) as memory:
        if app is not None:
            # A mistyped app would otherwise look like an empty one.
            memory.database.require_app(app)
        yield memory


@contextmanager
def throwaway_memory() -> Iterator[Memory]:
    """Only the settings of the local model apply, so it reaches no real store or other service."""
    model = Settings().model_dump(include={"embedding_model", "model_dir", "device"})
    with (
        tempfile.TemporaryDirectory(prefix="memsvc-") as folder,
        open_memory(Settings.model_construct(data_dir=Path(folder), **model)) as memory,
    ):
        yield memory
