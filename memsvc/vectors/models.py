"""The encoder and the reranker. Each is loaded on first use, once in a process."""

import threading
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import ClassVar, Self

import numpy as np

from memsvc.vectors.catalogue import find_export
from memsvc.vectors.manifest import SOURCE_FOLDER, Kind, Manifest
from memsvc.vectors.runtimes import Floats, OnnxRuntime, Runtime, TorchRuntime


class _LazyModel:
    kind: ClassVar[Kind]

    def __init__(self, name: str, model_dir: Path, device: str) -> None:
        self.name = name
        self._model_dir = model_dir
        self._device = device
        self._lock = threading.Lock()
        self._export: tuple[Path, Manifest] | None = None
        self._runtime: Runtime | None = None

    @classmethod
    @cache
    def shared(cls, name: str, model_dir: Path, device: str) -> Self:
        return cls(name, model_dir, device)

    @property
    def manifest(self) -> Manifest:
        """Known without loading the model, once it has been exported."""
        return self._find()[1]

    @property
    def runtime(self) -> Runtime:
        folder, manifest = self._find()
        with self._lock:
            if self._runtime is None:
                if manifest.runtime == "sentence-transformers":
                    source = str(folder / SOURCE_FOLDER)
                    self._runtime = TorchRuntime(self.kind, source, self._device)
                else:
                    self._runtime = OnnxRuntime(folder)
            return self._runtime

    def _find(self) -> tuple[Path, Manifest]:
        if self._export is None:
            folder = find_export(self._model_dir, self.kind, self.name, self._device)
            self._export = folder, Manifest.read(folder)
        return self._export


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
        """A unit row for each document. It gives way to queries."""
        if not texts:
            return np.empty((0, self.dimensions), np.float32)
        return _unit(self.runtime.run(texts, self.manifest.document_prompt, urgent=False))

    def encode_query(self, text: str) -> Floats:
        rows = _unit(self.runtime.run([text], self.manifest.query_prompt, urgent=True))
        return rows.ravel()


class Reranker(_LazyModel):
    kind = "reranker"

    def score(self, query: str, texts: Sequence[str]) -> Floats:
        """A logit for each text: the higher, the better it answers the query."""
        if not texts:
            return np.empty(0, np.float32)
        pairs = [(query, text) for text in texts]
        return self.runtime.run(pairs, self.manifest.query_prompt, urgent=True)[:, -1]


def _unit(rows: Floats) -> Floats:
    if not np.isfinite(rows).all():
        raise ArithmeticError("The encoder gave a vector that is not finite.")
    unit: Floats = rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-12)
    return unit
