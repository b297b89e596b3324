"""The two ways to run a model: ONNX Runtime where it exports, else sentence-transformers."""

import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from memsvc.jobs import foreground
from memsvc.vectors.manifest import GRAPH_FILE, Input, Kind
from memsvc.vectors.vocabulary import Vocabulary

Floats = NDArray[np.float32]

MAX_TOKENS = 512

_VISIBLE = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
# A container may see many more cores than its quota lets it use.
CORES = min(_VISIBLE, 8)
# One short text cannot keep more threads busy.
_THREADS_PER_TEXT = min(CORES, 4)
# Short enough that a stream of queries cannot stop the indexing.
_GIVE_WAY_SECONDS = 0.01


class Runtime(Protocol):
    def run(self, inputs: Sequence[Input], prompt: str, *, urgent: bool) -> Floats:
        """A row for each input. `urgent` means that a request is waiting for it."""


class OnnxRuntime:
    """Runs one text at a time: there is no padding, and no text depends on its batch mates."""

    def __init__(self, folder: Path, vocabulary: Vocabulary) -> None:
        self._graph = folder / GRAPH_FILE
        self._tokenizer = vocabulary.tokenizer
        self._all_cores = open_session(self._graph, _THREADS_PER_TEXT)
        self._typed = len(self._all_cores.get_inputs()) > 1
        self._traffic = _Traffic()
        self._pools = {urgent: ThreadPoolExecutor(CORES, "model") for urgent in (False, True)}

    @cached_property
    def _one_core(self) -> Any:
        return open_session(self._graph, threads=1)

    def run(self, inputs: Sequence[Input], prompt: str, *, urgent: bool) -> Floats:
        def run_one(item: Input) -> Floats:
            first, second = (item, None) if isinstance(item, str) else item
            with self._traffic.admit(urgent=urgent) as alone:
                tokens = self._tokenizer.encode(prompt + first, second)
                feed = {"input_ids": np.array([tokens.ids], np.int64)}
                if self._typed:
                    feed["token_type_ids"] = np.array([tokens.type_ids], np.int64)
                # Splitting a text over cores answers sooner; a text on each core gets more done.
                split = alone and urgent and len(inputs) == 1
                row: Floats = (self._all_cores if split else self._one_core).run(None, feed)[0]
                return row

        if len(inputs) == 1:
            return run_one(inputs[0])
        return np.concatenate(list(self._pools[urgent].map(run_one, inputs)))


class TorchRuntime:
    def __init__(self, kind: Kind, source: str, device: str) -> None:
        self._kind = kind
        self._model = load_source(kind, source, device)
        # Its tokenizer changes its own settings on each call.
        self._lock = threading.Lock()

    def run(self, inputs: Sequence[Input], prompt: str, *, urgent: bool) -> Floats:
        with self._lock:
            return run_source(self._model, self._kind, inputs, prompt)


def load_source(kind: Kind, name: str, device: str) -> Any:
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


def run_source(model: Any, kind: Kind, inputs: Sequence[Input], prompt: str) -> Floats:
    call = model.predict if kind == "reranker" else model.encode
    rows = call(list(inputs), prompt=prompt, show_progress_bar=False)
    return np.asarray(rows, np.float32).reshape(len(inputs), -1)


class _Traffic:
    """Keeps requests from crowding the cores, and makes background work give way to them."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._slots = threading.Semaphore(CORES)
        self._spare_cores = threading.Semaphore(max(CORES - 1, 1))
        self._urgent = 0
        self._background = 0

    @contextmanager
    def admit(self, *, urgent: bool) -> Iterator[bool]:
        """Waits for a turn, and tells whether nothing else is running."""
        if urgent:
            with self._counted(urgent=1) as alone, self._slots:
                yield alone
        else:
            with self._changed:
                self._changed.wait_for(lambda: not self._urgent, _GIVE_WAY_SECONDS)
            with self._counted(background=1) as alone, self._background_core():
                yield alone

    @contextmanager
    def _background_core(self) -> Iterator[None]:
        """While requests come back to back, the last core is theirs."""
        while not self._spare_cores.acquire(timeout=_GIVE_WAY_SECONDS if foreground.busy else 0):
            if not foreground.busy:
                yield
                return
        try:
            yield
        finally:
            self._spare_cores.release()

    @contextmanager
    def _counted(self, urgent: int = 0, background: int = 0) -> Iterator[bool]:
        with self._changed:
            alone = not (self._urgent or self._background)
            self._urgent += urgent
            self._background += background
        try:
            yield alone
        finally:
            with self._changed:
                self._urgent -= urgent
                self._background -= background
                if not self._urgent:
                    self._changed.notify_all()


def open_session(graph: Path, threads: int) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Its own error lines are not JSON, and we log the exception.
    options.log_severity_level = 4
    # Threads that spin gain little on an idle machine, and double the time on a busy one.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # It would keep a plan for every length of text.
    options.enable_mem_pattern = False
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
