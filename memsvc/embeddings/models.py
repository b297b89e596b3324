"""The encoder and the reranker. Each is loaded on first use, once in a process."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from memsvc.embeddings.model_folder import (
    PIECES_FILE,
    RETRY_SECONDS,
    Manifest,
    ModelKind,
    T,
    read_export,
)
from memsvc.embeddings.runtimes import Floats, OnnxRuntime, TorchRuntime
from memsvc.errors import Unavailable

PIECE_TYPE = np.dtype("<u4")


class _LazyModel:
    kind: ClassVar[ModelKind]

    def __init__(self, name: str, model_dir: Path, device: str) -> None:
        self.name = name
        self._model_dir = model_dir
        self._device = device
        self._loading = threading.Lock()
        self._runtime: OnnxRuntime | TorchRuntime | None = None
        self._retry_at = 0.0

    @classmethod
    @cache
    def shared(cls, name: str, model_dir: Path, device: str) -> Self:
        return cls(name, model_dir, device)

    @cached_property
    def manifest(self) -> Manifest:
        """Known without loading the model, once it has been exported."""
        return self._read(Manifest.read)

    @property
    def runtime(self) -> OnnxRuntime | TorchRuntime:
        with self._loading:
            self._runtime = self._runtime or self._read(self._open)
            return self._runtime

    def _open(self, folder: Path) -> OnnxRuntime | TorchRuntime:
        if Manifest.read(folder).runtime == "sentence-transformers":
            return TorchRuntime(self.kind, folder, self._device)
        return OnnxRuntime(folder)

    def _read(self, read: Callable[[Path], T]) -> T:
        # An export takes many seconds, so after a failure requests must not each try their own.
        if (seconds := self._retry_at - time.monotonic()) > 0:
            raise Unavailable(f"The model {self.name!r} could not be loaded.", math.ceil(seconds))
        try:
            return read_export(self._model_dir, self.kind, self.name, self._device, read)
        except Exception:
            self._retry_at = time.monotonic() + RETRY_SECONDS
            raise


class Encoder(_LazyModel):
    kind = "encoder"

    @property
    def id(self) -> int:
        """Vectors may be compared only if encoders of one id made them."""
        return self.manifest.fingerprint

    @property
    def dimensions(self) -> int:
        return self.manifest.dimensions

    @property
    def symmetric(self) -> bool:
        """Whether a text has the same vector as a query and as a document."""
        return self.manifest.query_prompt == self.manifest.document_prompt

    def encode(self, texts: Sequence[str]) -> Floats:
        """A unit row for each document."""
        if not texts:
            return np.empty((0, self.dimensions), np.float32)
        return _unit(self.runtime.run(texts, self.manifest.document_prompt, urgent=False))

    def encode_query(self, text: str) -> Floats:
        return _unit(self.runtime.run([text], self.manifest.query_prompt, urgent=True)).ravel()

    def pieces(self, text: str) -> NDArray[np.uint32]:
        """The distinct ids of the text's word pieces, in rising order."""
        tokenizer = self.runtime.tokenizer
        ids = tokenizer.encode(text, add_special_tokens=False).ids if tokenizer else ()
        return np.array(sorted(set(ids)), PIECE_TYPE)

    @cached_property
    def piece_vectors(self) -> NDArray[np.int8]:
        """By piece: the start of its input embedding, which is its meaning out of context."""
        return np.asarray(self._read(lambda folder: np.load(folder / PIECES_FILE, mmap_mode="r")))


class Reranker(_LazyModel):
    kind = "reranker"

    def score(self, query: str, texts: Sequence[str]) -> Floats:
        """A logit for each text: the higher, the better it answers the query."""
        pairs = [(query, text) for text in texts]
        return self.runtime.run(pairs, self.manifest.query_prompt, urgent=True)[:, -1]


def _unit(rows: Floats) -> Floats:
    if not np.isfinite(rows).all():
        raise ArithmeticError("The encoder gave a vector that is not finite.")
    unit: Floats = rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-12)
    return unit
