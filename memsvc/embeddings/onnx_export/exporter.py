"""Chooses the fastest form of a model that still gives the model's own answers."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
import torch

from memsvc.embeddings.model_folder import (
    GRAPH_FILE,
    MANIFEST_FILE,
    SOURCE_FOLDER,
    Manifest,
    ModelKind,
)
from memsvc.embeddings.onnx_export.quantising import quantise
from memsvc.embeddings.onnx_export.smoothing import Feed, smooth
from memsvc.embeddings.onnx_export.streamlining import flatten_attention, keep_first_token
from memsvc.embeddings.onnx_export.vocabulary import save_vocabulary
from memsvc.embeddings.runtimes import (
    MAX_TOKENS,
    Floats,
    Input,
    OnnxRuntime,
    load_source,
    run_source,
)

_WEIGHTS_FILE = "weights.bin"
_LEAST_COSINE = 0.99
_MOST_MEAN_LOGIT_ERROR = 0.5

# Several scripts and lengths. The last runs past any attention window, and is truncated.
_PROBES = [
    "ok",
    "Where did I say my sister moved to?",
    "My sister moved to Lisbon in March, and she has found a flat by the river.",
    "来週の火曜日に大阪へ出張するので、ホテルを予約しておいてください。",
    "Bestellung A-20931 kam beschädigt an. 请尽快退款。 Спасибо! 🙏",
    "def total(rows):\n    return sum(row.price for row in rows)\n",
    "We drove up the coast for three days. 海がとてもきれいでした。" * 40,
]


def export(kind: ModelKind, name: str, device: str, folder: Path) -> Manifest:
    model = load_source(kind, name, "cpu")
    prompts = [_prompt(model, "query"), _prompt(model, "document", "passage", "corpus")]
    probes: Sequence[Input] = (
        _PROBES if kind == "encoder" else [(_PROBES[1], text) for text in _PROBES]
    )
    expected = run_source(model, kind, probes, prompts[0])
    manifest = Manifest(
        fingerprint=_fingerprint(model, prompts),
        runtime="sentence-transformers",
        dimensions=expected.shape[1],
        query_prompt=prompts[0],
        document_prompt=prompts[1],
    )

    def is_faithful(graph: ir.Model) -> bool:
        # Weights in a file of their own are mapped, so unused rows of the vocabulary stay on disk.
        ir.save(graph, folder / GRAPH_FILE, external_data=_WEIGHTS_FILE)
        return _agree(kind, OnnxRuntime(folder).run(probes, prompts[0], urgent=True), expected)

    try:
        save_vocabulary(model, folder)
        if device == "cpu":
            graph = _trace(model, kind, probes[2])
            fast = flatten_attention(graph.clone())
            smooth(fast, [_feed(model, probe) for probe in probes[:-1]])
            if _reads_first_token(model):
                keep_first_token(fast)
            if is_faithful(quantise(fast)):
                manifest.runtime = "onnx-int8"
            elif is_faithful(graph):
                manifest.runtime = "onnx-float32"
    except Exception as error:  # Any model's own code may fail to trace, in any way.
        print(f"{name} does not export to ONNX ({type(error).__name__}).")
    if manifest.runtime == "sentence-transformers":
        for file in (GRAPH_FILE, _WEIGHTS_FILE):
            (folder / file).unlink(missing_ok=True)
        # A copy, so that later starts need no network, and find the weights of this fingerprint.
        model.save(str(folder / SOURCE_FOLDER), create_model_card=False)
    (folder / MANIFEST_FILE).write_text(manifest.model_dump_json(indent=2), encoding="utf-8")
    return manifest


class _OneText(torch.nn.Module):
    """The whole model, pooling included, for one text without padding."""

    def __init__(self, model: Any, kind: ModelKind) -> None:
        super().__init__()
        self.model = model
        self.output = "sentence_embedding" if kind == "encoder" else "scores"

    def forward(self, input_ids: torch.Tensor, token_type_ids: torch.Tensor | None = None) -> Any:
        features = {"input_ids": input_ids}
        if token_type_ids is not None:
            features["token_type_ids"] = token_type_ids
        return self.model(features)[self.output].reshape(1, -1)


def _feed(model: Any, item: Input) -> Feed:
    features = model.preprocess([item])
    return {n: features[n].numpy() for n in ("input_ids", "token_type_ids") if n in features}


def _trace(model: Any, kind: ModelKind, example: Input) -> ir.Model:
    feed = _feed(model, example)
    length = torch.export.Dim("tokens", max=min(model.max_seq_length, MAX_TOKENS))
    program = torch.onnx.export(
        _OneText(model, kind).eval(),
        tuple(map(torch.from_numpy, feed.values())),
        dynamic_shapes=[{1: length} for _ in feed],
        input_names=list(feed),
        # The first with operators for attention and rotary positions.
        opset_version=23,
        verbose=False,
    )
    assert program is not None
    return program.model


def _reads_first_token(model: Any) -> bool:
    return any(getattr(module, "pooling_mode", None) == "cls" for module in model)


def _prompt(model: Any, *names: str) -> str:
    """The first of these prompts that the model has, or else its default one."""
    candidates = (model.prompts.get(name) for name in (*names, model.default_prompt_name))
    return next((prompt for prompt in candidates if prompt is not None), "")


def _fingerprint(model: Any, prompts: list[str]) -> int:
    stages = [module.get_config_dict() for module in list(model)[1:]]
    digest = hashlib.sha256(json.dumps([prompts, stages], default=str).encode())
    for weights in model.parameters():
        digest.update(weights.detach().contiguous().numpy())
    # Exact as a JSON number, and above the two ids that the backlog reserves.
    return 2 + int.from_bytes(digest.digest()[:6])


def _agree(kind: ModelKind, found: Floats, expected: Floats) -> bool:
    if kind == "reranker":
        return bool(np.abs(found - expected).mean() <= _MOST_MEAN_LOGIT_ERROR)
    norms = np.linalg.norm(found, axis=1) * np.linalg.norm(expected, axis=1)
    return bool(((found * expected).sum(axis=1) / norms).min() >= _LEAST_COSINE)
