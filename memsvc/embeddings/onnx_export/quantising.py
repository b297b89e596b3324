"""Eight-bit weights and activations, rewritten into an ONNX graph."""

from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray
from onnxscript.rewriter import pattern, rewrite

# Without VNNI, x86 adds pairs of products in 16 bits, which weights of 8 full bits would overflow.
_LARGEST_WEIGHT = 63
# Smaller matrices, such as a classifier's last, cost nothing and are sensitive.
_LEAST_SIDE = 32


def quantise(model: ir.Model) -> ir.Model:
    model.opset_imports["com.microsoft"] = 1
    rules = [
        pattern.RewriteRule(_matmul, _integer_matmul, _applies),
        pattern.RewriteRule(_lookup, _integer_lookup, _applies),
    ]
    return rewrite(model, rules)


def is_matrix(weights: ir.Value) -> bool:
    tensor = weights.const_value
    if tensor is None or tensor.dtype != ir.DataType.FLOAT:
        return False
    return len(tensor.shape) == 2 and min(tensor.shape.numpy()) >= _LEAST_SIDE


def is_narrowing(weights: ir.Value) -> bool:
    """Whether this is the projection out of a feed-forward block."""
    inputs, outputs = to_array(weights).shape
    return bool(inputs > outputs)


def _applies(_: Any, weights: ir.Value, **__: Any) -> bool:
    return is_matrix(weights)


def _matmul(op: Any, x: ir.Value, weights: ir.Value) -> Any:
    return op.MatMul(x, weights)


def _integer_matmul(op: Any, x: ir.Value, weights: ir.Value) -> Any:
    integers, scales = round_to_int8(to_array(weights), axis=0, largest=_LARGEST_WEIGHT)

    def multiply(x: ir.Value) -> Any:
        stored = _store(op, weights, integers=integers, scales=scales.ravel())
        return op.DynamicQuantizeMatMul(x, *stored, _domain="com.microsoft")

    if not is_narrowing(weights):
        return multiply(x)
    # The activations get one scale for the whole text. Inside a feed-forward block a few tokens
    # are far larger than the rest and would round them to nothing, so normalise the tokens first.
    [ones] = _store(op, weights, ones=np.ones(len(integers), np.float32))
    level, gains = op.SimplifiedLayerNormalization(x, ones, axis=-1, epsilon=1e-12, _outputs=2)
    return op.Div(multiply(level), gains)


def _lookup(op: Any, weights: ir.Value, ids: ir.Value) -> Any:
    return op.Gather(weights, ids, axis=0)


def _integer_lookup(op: Any, weights: ir.Value, ids: ir.Value) -> Any:
    integers, scales = round_to_int8(to_array(weights), axis=1)
    rows, row_scales = (
        op.Gather(table, ids) for table in _store(op, weights, integers=integers, scales=scales)
    )
    return op.Mul(op.Cast(rows, to=ir.DataType.FLOAT), row_scales)


def to_array(weights: ir.Value) -> NDArray[Any]:
    assert weights.const_value is not None
    return weights.const_value.numpy()


def round_to_int8(
    matrix: NDArray[Any], axis: int, largest: int = 127
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Integers, and the scale of each of their rows or columns."""
    scales = np.abs(matrix).max(axis=axis, keepdims=True).clip(min=1e-12) / largest
    return np.rint(matrix / scales).astype(np.int8), scales


def _store(op: Any, weights: ir.Value, **arrays: NDArray[Any]) -> list[ir.Value]:
    return [
        op.initializer(ir.tensor(array), name=f"{weights.name}.{role}")
        for role, array in arrays.items()
    ]
