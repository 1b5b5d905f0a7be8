"""Works out a node on constants with ONNX's reference implementation, under the node's opset."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import NodeProto, ValueInfoProto, defs, helper, numpy_helper

from tilewire._arrays import Array
from tilewire.onnx_import._data import from_front, is_half
from tilewire.onnx_import._model import Node
from tilewire.onnx_import._schemas import attribute_or_default

# Their results are random, or depend on more than their operands.
_UNFOLDABLE = frozenset(
    {"Bernoulli", "If", "Loop", "Multinomial", "Scan", "SequenceMap"}
    | {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}
)
# The reference gives these ops the meaning that they have from this opset on, whatever it is told.
_RIGHT_SINCE = {"GroupNormalization": 21, "PRelu": 7, "Resize": 11, "RoiAlign": 16}
# Before opset 13 they work on all the axes from `axis` on, which the reference does not know.
_ON_ROWS = frozenset({"Hardmax", "LogSoftmax", "Softmax"})
# NumPy's last bits for these differ from machine to machine.
TRANSCENDENTAL = frozenset(
    {"Erf", "Exp", "Expm1", "Log", "Log1p", "Sigmoid", "Softplus", "Softmax", "LogSoftmax"}
    | {"Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Tanh", "Asinh", "Acosh"}
    | {"Atanh", "Gelu", "Swish", "ReduceLogSum", "ReduceLogSumExp"}
)
# Where one of them must be folded, it is computed in float64, and rounding then hides those bits.
_MACHINE_DEPENDENT = TRANSCENDENTAL | {
    "Celu",
    "Einsum",
    "Elu",
    "Gemm",
    "MatMul",
    "Mish",
    "Pow",
    "Selu",
}


def can_evaluate(node: Node) -> bool:
    """Whether the reference computes what the node means."""
    return (
        node.schema is not None
        and node.op not in _UNFOLDABLE
        and node.opset >= _RIGHT_SINCE.get(node.op, 1)
        and not {"axis", "broadcast"} <= node.attributes.keys()  # Broadcasting before opset 7.
        and "sparse_value" not in node.attributes
    )


def evaluate(node: Node, operands: Sequence[Any], types: Sequence[Any]) -> list[Any]:
    """The node's outputs, in the `types` that are known. A sequence is a list of arrays."""
    if node.op == "Constant" and "value" in node.attributes:
        return [node.attributes["value"]]
    if node.op in _ON_ROWS and node.opset < 13:
        (x,) = operands
        axis = from_front(attribute_or_default(node, "axis"), x.ndim)
        rows = x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))
        newer = replace(node, opset=13, attributes={"axis": -1})
        return [evaluate(newer, [rows], types)[0].reshape(x.shape)]
    if node.op == "OneHot":  # The reference does not cut float indices to integers.
        operands = [operands[0].astype(np.int64), *operands[1:]]
    if node.op in _MACHINE_DEPENDENT and all(dtype is not None for dtype in types):
        operands = [_widened(x, np.float64) for x in operands]
    elif all(map(is_half, types)) and node.op != "CastLike":
        operands = [_widened(x, np.float32) for x in operands]  # It would sum in half precision.
    results = zip(_run(node, operands), types, strict=False)
    return [y if isinstance(y, list) else np.asarray(y, dtype) for y, dtype in results]


def _widened(x: Array | None, dtype: type[np.floating[Any]]) -> Array | None:
    is_narrow = isinstance(x, np.ndarray) and (is_half(x.dtype) or x.dtype == np.float32)
    return x.astype(dtype) if x is not None and is_narrow else x


def _declared(name: str, x: Any = None) -> ValueInfoProto:
    if not isinstance(x, np.ndarray):
        return helper.make_empty_tensor_value_info(name)
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)


def node_proto(node: Node, attributes: Mapping[str, Any]) -> NodeProto:
    """A standard op with those of the attributes that are not None, and names by position."""
    assert node.schema is not None
    inputs = [name and f"operand{i}" for i, name in enumerate(node.inputs)]
    proto = helper.make_node(node.op, inputs, [f"output{i}" for i in range(len(node.outputs))])
    for name, value in attributes.items():
        if value is not None:
            value = numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
            kind: Any = node.schema.attributes[name].type
            proto.attribute.append(helper.make_attribute(name, value, attr_type=kind.value))
    return proto


def _run(node: Node, operands: Sequence[Any]) -> list[Any]:
    from onnx.reference import ReferenceEvaluator  # Slow to import, and many models need none.

    assert node.schema is not None
    newest = defs.get_schema(node.op).attributes  # The reference takes its defaults from there.
    moved = {
        name: attribute_or_default(node, name)
        for name, declared in node.schema.attributes.items()
        if name in newest and newest[name].default_value != declared.default_value
    }
    proto = node_proto(node, {**node.attributes, **moved})
    inputs, outputs = proto.input, proto.output

    # It heeds the opset of a graph, but not of a lone node.
    feeds = {name: x for name, x in zip(inputs, operands, strict=True) if name}
    ends = [_declared(name, x) for name, x in feeds.items()], [_declared(name) for name in outputs]
    graph = helper.make_graph([proto], node.name, *ends)
    return list(ReferenceEvaluator(graph, opsets={"": node.opset}).run(None, feeds))
