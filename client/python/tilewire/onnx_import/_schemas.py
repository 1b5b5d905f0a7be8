"""Holds each node to what the onnx package says of its op, at the node's own opset."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import defs, helper

from tilewire.errors import invalid
from tilewire.onnx_import._model import Node, type_name

# The rules follow every version of their ops up to these opsets. Before raising one, read what the
# new versions change.
_NEWEST_OPSET = 29
_NEWEST_MICROSOFT_OPSET = 1
_MICROSOFT_WITHOUT_DOMAIN = ("SimplifiedLayerNormalization",)

_Kind = defs.OpSchema.AttrType
_PYTHON_TYPES = {_Kind.INT: int, _Kind.FLOAT: float, _Kind.STRING: str, _Kind.TENSOR: np.ndarray}
_LIST_TYPES = {_Kind.INTS: int, _Kind.FLOATS: float, _Kind.STRINGS: bytes}


@functools.lru_cache(maxsize=1024)
def find_schema(op: str, opset: int) -> defs.OpSchema | None:
    """The version of a standard op that an opset holds, if both we and the package know it."""
    if not 1 <= opset <= defs.onnx_opset_version() or not defs.has(op, opset):
        return None
    schema = defs.get_schema(op, opset)
    return schema if schema.since_version <= _NEWEST_OPSET else None


def form_problems(node: Node) -> Iterator[str]:
    """What is wrong with the node's opset, or with the attributes and operands that it lists."""
    if (schema := node.schema) is None:
        if find_schema(node.op, node.opset):  # It has been rewritten since it was found sound.
            return
        if not node.opset:
            yield f"{node.op}, whose domain the model does not import"
        elif node.op in _MICROSOFT_WITHOUT_DOMAIN:
            return
        elif "." not in node.op and node.opset > defs.onnx_opset_version():
            yield f"opset {node.opset}, which onnx {onnx.__version__} does not know"
        elif "." not in node.op or node.opset != _NEWEST_MICROSOFT_OPSET:
            yield f"{node.op} of opset {node.opset}"
        return
    declared = schema.attributes
    for name, value in node.attributes.items():
        if name not in declared:
            yield f"{node.op} of opset {node.opset} with the attribute {name}"
        elif not _is_of_kind(value, declared[name].type):
            yield f"{node.op} with a value of the wrong kind for {name}"
    for name, attribute in declared.items():
        if attribute.required and name not in node.attributes:
            yield f"{node.op} without the attribute {name}"
    if not schema.min_input <= len(node.inputs) <= schema.max_input:
        yield f"{node.op} of opset {node.opset} with {len(node.inputs)} operands"
    if not schema.min_output <= len(node.outputs) <= schema.max_output:
        yield f"{node.op} of opset {node.opset} with {len(node.outputs)} outputs"
    for position, (name, formal) in enumerate(zip(node.inputs, schema.inputs, strict=False)):
        if not name and formal.option != defs.OpSchema.FormalParameterOption.Optional:
            yield f"{node.op} without operand {position}"


def attribute_or_default(node: Node, name: str) -> Any:
    """An attribute, or else the default of the node's own version, or else None."""
    declared = node.schema.attributes.get(name) if node.schema else None
    if name in node.attributes or declared is None or not declared.default_value.type:
        return node.attributes.get(name)
    value = helper.get_attribute_value(declared.default_value)
    return value.decode() if isinstance(value, bytes) else value


def output_types(
    node: Node, operands: Sequence[np.dtype[Any] | None]
) -> list[np.dtype[Any] | None]:
    """Checks the operands' types, and gives the type of each output that follows from them."""
    if node.schema is None:
        return [None] * len(node.outputs)
    inputs, outputs = node.schema.inputs, node.schema.outputs
    bound: dict[str, np.dtype[Any]] = {}
    for position, dtype in enumerate(operands):
        if dtype is None:
            continue
        formal, what = inputs[min(position, len(inputs) - 1)], f"operand {position}"
        code = helper.np_dtype_to_tensor_dtype(dtype)
        if f"tensor({onnx.TensorProto.DataType.Name(code).lower()})" not in formal.types:
            raise invalid(f"{what} is {type_name(dtype)}, which opset {node.opset} does not allow")
        if (first := bound.setdefault(formal.type_str, dtype)) != dtype:
            raise invalid(f"{what} is {type_name(dtype)}, but must be {type_name(first)}")
    return [bound.get(outputs[min(i, len(outputs) - 1)].type_str) for i in range(len(node.outputs))]


def _is_of_kind(value: Any, kind: defs.OpSchema.AttrType) -> bool:
    if kind in _LIST_TYPES:
        return isinstance(value, list) and all(isinstance(x, _LIST_TYPES[kind]) for x in value)
    return isinstance(value, _PYTHON_TYPES.get(kind, object))
