"""Rewrites that give the same answer with less work. A graph that they do not fit is unchanged."""

from typing import Any

import onnx_ir as ir
from onnxscript.rewriter import pattern, rewrite


def flatten_attention(model: ir.Model) -> ir.Model:
    """Attention can read the heads where they lie, which saves a dozen copies in each layer."""
    return rewrite(model, [pattern.RewriteRule(_attention_by_heads, _attention_in_place)])


def _attention_by_heads(op: Any, packed: ir.Value, mask: ir.Value) -> Any:
    """ModernBERT's form: one projection for query, key and value, and rotary positions."""
    heads = op.Reshape(packed, pattern.ANY_VALUE, _outputs=["heads"])
    parts = (op.Squeeze(op.Slice(heads, [n], [n + 1], [-3]), [-3]) for n in range(3))
    query, key, value = (op.Transpose(part, perm=[0, 2, 1, 3]) for part in parts)
    query = op.RotaryEmbedding(query, pattern.Var("cos"), pattern.Var("sin"))
    key = op.RotaryEmbedding(key, pattern.ANY_VALUE, pattern.ANY_VALUE)
    attended = op.Attention(query, key, value, mask, _outputs=["attended"])
    return op.Reshape(op.Transpose(attended, perm=[0, 2, 1, 3]), pattern.ANY_VALUE)


def _attention_in_place(
    op: Any, packed: Any, mask: Any, cos: Any, sin: Any, heads: Any, attended: Any
) -> Any:
    count = heads.shape[3]
    query, key, value = op.Split(packed, axis=-1, num_outputs=3, _outputs=3)
    query, key = (op.RotaryEmbedding(part, cos, sin, num_heads=count) for part in (query, key))
    options = {name: attribute.value for name, attribute in attended.producer().attributes.items()}
    return op.Attention(query, key, value, mask, **options, q_num_heads=count, kv_num_heads=count)


def keep_first_token(model: ir.Model) -> None:
    """For a model that reads only its first token: drop the others after the last attention."""
    tail = [node for node in model.graph if node.op_type == "Attention"][-1:]
    for node in model.graph:
        if any(before in tail for before in node.predecessors()):
            tail.append(node)
    # Tokens enter the tail in two places: the projection of the attention, and the residual.
    entries = [(node, 0) for node in tail if node.op_type == "MatMul"][:1] + [
        (node, index)
        for node in tail
        for index, value in enumerate(node.inputs)
        if node.op_type == "Add" and value and value.producer() not in (None, *tail)
    ]
    for node, index in entries:
        first = ir.node("Constant", [], {"value_ints": [0]})
        gather = ir.node("Gather", [node.inputs[index], first.outputs[0]], {"axis": 1})
        node.prepend([first, gather])
        node.replace_input_with(index, gather.outputs[0])
    for node in tail:
        for value in node.outputs:
            if not value.is_graph_output():
                value.shape = None
