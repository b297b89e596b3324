"""The two ways to run a model: ONNX Runtime where it exports, else sentence-transformers."""

import ctypes
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from memsvc.embeddings.model_folder import (
    GRAPH_FILE,
    PIECES_FILE,
    SOURCE_FOLDER,
    TOKENIZER_FILE,
    ModelKind,
)
from memsvc.embeddings.traffic import Traffic
from memsvc.interpreter import interpreter
from memsvc.machine import CORES, idle_cores

Floats = NDArray[np.float32]
Input = str | tuple[str, str]
"""A text for an encoder, or a query and a text for a reranker."""

MAX_TOKENS = 512

# One short text cannot keep more threads busy.
_THREADS_PER_TEXT = min(CORES, 4)


class OnnxRuntime:
    """Runs one text at a time: there is no padding, and no text depends on its batch mates."""

    def __init__(self, folder: Path) -> None:
        self.tokenizer = _load_tokenizer(folder)
        self._graph = folder / GRAPH_FILE
        self._all_cores = open_session(self._graph, _THREADS_PER_TEXT)
        self._inputs = [each.name for each in self._all_cores.get_inputs()]
        self._traffic = Traffic()
        # A pool each, so that a request never queues behind background work.
        self._pools = {urgent: ThreadPoolExecutor(CORES, "model") for urgent in (False, True)}

    @cached_property
    def _one_core(self) -> Any:
        return open_session(self._graph, threads=1)

    @interpreter.waiting()
    def run(self, inputs: Sequence[Input], prompt: str, *, urgent: bool) -> Floats:
        """A row for each input. `urgent` means that a request is waiting for it."""

        def run_one(item: Input) -> Floats:
            first, second = (item, None) if isinstance(item, str) else item
            with self._traffic.admit(urgent=urgent) as alone:
                tokens = self.tokenizer.encode(prompt + first, second)
                ids = np.array([[tokens.ids], [tokens.type_ids]], np.int64)
                # Splitting a text over the cores answers sooner, but only while they are idle.
                split = alone and urgent and len(inputs) == 1
                split = split and idle_cores() >= _THREADS_PER_TEXT - 1
                session = self._all_cores if split else self._one_core
                row: Floats = session.run(None, dict(zip(self._inputs, ids, strict=False)))[0]
                return row

        if len(inputs) == 1:
            return run_one(inputs[0])
        return np.concatenate(list(self._pools[urgent].map(run_one, inputs)))


class TorchRuntime:
    def __init__(self, kind: ModelKind, folder: Path, device: str) -> None:
        # A rare model has no fast tokenizer, or no table of word pieces.
        self.tokenizer = _load_tokenizer(folder) if (folder / PIECES_FILE).exists() else None
        self._kind = kind
        self._model = load_source(kind, str(folder / SOURCE_FOLDER), device)
        # Its tokenizer changes its own settings on each call.
        self._lock = threading.Lock()

    @interpreter.waiting()
    def run(self, inputs: Sequence[Input], prompt: str, *, urgent: bool) -> Floats:
        with self._lock:
            return run_source(self._model, self._kind, inputs, prompt)


def _load_tokenizer(folder: Path) -> Tokenizer:
    tokenizer = Tokenizer.from_file(str(folder / TOKENIZER_FILE))
    # Each thread's cache would keep megabytes of users' words, erased or not, and run no faster.
    if resize := getattr(tokenizer.model, "_resize_cache", None):
        resize(0)
    # Parsing takes twice the tokenizer's final size, and glibc would hold on to that.
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
    return tokenizer


def load_source(kind: ModelKind, name: str, device: str) -> Any:
    """The model as sentence-transformers has it."""
    import torch
    from sentence_transformers import CrossEncoder, SentenceTransformer

    # Many configs ask for bfloat16, which most CPUs only emulate.
    options: dict[str, Any] = {"device": device, "model_kwargs": {"dtype": torch.float32}}
    model: Any
    if kind == "reranker":
        model = CrossEncoder(name, activation_fn=torch.nn.Identity(), **options)
    else:
        model = SentenceTransformer(name, **options)
    if (model.max_seq_length or 0) > MAX_TOKENS and hasattr(model[0], "auto_model"):
        model.max_seq_length = MAX_TOKENS
    return model.eval()


def run_source(model: Any, kind: ModelKind, inputs: Sequence[Input], prompt: str) -> Floats:
    call = model.predict if kind == "reranker" else model.encode
    rows = call(list(inputs), prompt=prompt, show_progress_bar=False)
    return np.asarray(rows, np.float32).reshape(len(inputs), -1)


def open_session(graph: Path, threads: int) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Its own error lines are not JSON, and we log the exception.
    options.log_severity_level = 4
    # Otherwise its threads go on spinning after a run.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # It would keep a plan for every length of text.
    options.enable_mem_pattern = False
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
