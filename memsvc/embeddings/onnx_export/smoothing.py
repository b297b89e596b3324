"""Moves outliers from activations into weights before both are rounded.

All channels of an activation share one scale, so a few large ones cost the rest their precision.
Dividing a channel and multiplying its row of weights changes nothing else (Xiao et al.,
SmoothQuant, 2023).
"""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from memsvc.embeddings.onnx_export.quantising import is_matrix, is_narrowing, to_array
from memsvc.embeddings.runtimes import open_session

Feed = dict[str, NDArray[Any]]


def smooth(model: ir.Model, samples: list[Feed]) -> None:
    products = [
        (node, x, weights)
        for node in model.graph
        if node.op_type == "MatMul"
        for x, weights in [node.inputs]
        if x and weights and is_matrix(weights) and not is_narrowing(weights)
    ]
    levels = _measure(model, [x for _, x, _ in products], samples)
    for node, x, weights in products:
        matrix = to_array(weights)
        # A channel that was small in the samples may not always be.
        level = levels[x].clip(min=np.median(levels[x]) / 2 + 1e-6)
        factors = np.sqrt(level / np.abs(matrix).max(axis=1).clip(min=1e-4)).astype(np.float32)
        scaled = _constant(model, f"{node.name}.weights", matrix * factors[:, None])
        divided = ir.node("Mul", [x, _constant(model, f"{node.name}.factors", 1 / factors)])
        node.prepend(divided)
        node.replace_input_with(0, divided.outputs[0])
        node.replace_input_with(1, scaled)


def _measure(
    model: ir.Model, values: list[ir.Value], samples: list[Feed]
) -> dict[ir.Value, NDArray[Any]]:
    """The root mean square of each channel of each value."""
    values = list(dict.fromkeys(values))
    model.graph.outputs.extend(values)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "watched.onnx")
        ir.save(model, path, external_data="weights.bin")
        session = open_session(path, threads=1)
        runs = [session.run(None, feed)[1:] for feed in samples]
    for _ in values:
        model.graph.outputs.pop()
    return {
        value: np.sqrt(np.square(np.vstack([a.reshape(-1, a.shape[-1]) for a in arrays])).mean(0))
        for value, *arrays in zip(values, *runs, strict=True)
    }


def _constant(model: ir.Model, name: str, array: NDArray[Any]) -> ir.Value:
    value = ir.val(name, const_value=ir.tensor(array))
    model.graph.register_initializer(value)
    return value
