"""If, and the ops that ONNX defines as functions of others. Each becomes the nodes of a body."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from onnx import defs, helper

from tilewire.errors import invalid
from tilewire.onnx_import._bodies import BRANCHES, Body
from tilewire.onnx_import._data import Data, is_half, type_of
from tilewire.onnx_import._functions import bound_nodes, opsets_of
from tilewire.onnx_import._model import Node
from tilewire.onnx_import._reading import read_node
from tilewire.onnx_import._reasons import REASONS
from tilewire.onnx_import._reference import node_proto
from tilewire.onnx_import._rules import RULES, Call, Rule, rule
from tilewire.onnx_import._schemas import attribute_or_default, find_schema, output_types

_SHAPING_OPERANDS = ("count", "shape", "size")  # As the schemas call them.


@rule("If", parameters=[0], folded_by="server")
def _if(call: Call) -> Body:
    branch: Body = call.get(BRANCHES[not call.number("cond", 0)])
    return branch


def definition(call: Call) -> Body:
    """The function that ONNX gives for the node. It computes 16-bit floats in float32."""
    node = call.node
    operands = [call.data(i) if call.has(i) else None for i in range(call.operand_count)]
    types = [None if x is None else type_of(x) for x in operands]
    proto = _proto(node)
    function = _function(node, proto, operands)
    steps = [
        read_node(x, opsets_of(function.opset_import)) for x in bound_nodes(function, proto, 0)
    ]

    inputs = [f"given {name}" for name in proto.input]
    outputs = [f"narrow {name}" for name in proto.output]
    before = [
        _converting(given, name, np.dtype(np.float32) if is_half(dtype) else None)
        for given, name, dtype in zip(inputs, proto.input, types, strict=True)
        if name
    ]
    after = [
        _converting(name, narrow, dtype if is_half(dtype) else None)
        for name, narrow, dtype in zip(
            proto.output, outputs, output_types(node, types), strict=True
        )
    ]
    steps = [replace(step, name=step.op) for step in (*before, *steps, *after)]
    return Body(inputs, steps, outputs)


def _converting(source: str, target: str, dtype: np.dtype[Any] | None) -> Node:
    if dtype is None:
        return Node.standard("Identity", target, [source], [target])
    return Node.standard(
        "Cast", target, [source], [target], to=helper.np_dtype_to_tensor_dtype(dtype)
    )


def _proto(node: Node) -> onnx.NodeProto:
    """The node with its default attributes too, since a body may refer to those."""
    assert node.schema is not None
    return node_proto(node, {x: attribute_or_default(node, x) for x in node.schema.attributes})


def _function(node: Node, proto: onnx.NodeProto, operands: list[Data | None]) -> onnx.FunctionProto:
    schema: Any = node.schema
    if schema.has_function:
        content = schema.get_function_with_opset_version(schema.function_opset_versions[0])
    else:
        content = schema.get_context_dependent_function_with_opset_version(
            schema.context_dependent_function_opset_versions[0],
            proto.SerializeToString(),
            [_working_type(x).SerializeToString() for x in operands],
        )
    if not content:
        raise invalid("ONNX does not define the op for these operands and attributes")
    return onnx.FunctionProto.FromString(content)


def _working_type(x: Data | None) -> onnx.TypeProto:
    if x is None:
        return onnx.TypeProto()
    dtype = np.dtype(np.float32) if is_half(x.dtype) else type_of(x)
    shape = [n if isinstance(n, int) else None for n in x.shape]
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(dtype), shape)


def add_defined_ops() -> None:
    """Gives a rule to each op that has none, but has a function."""
    schemas: Any = defs.get_all_schemas_with_history()
    for schema in sorted(schemas, key=lambda schema: schema.since_version):
        op, since = schema.name, schema.since_version
        is_defined = schema.has_function or schema.has_context_dependent_function
        if is_defined and not schema.domain and find_schema(op, since) and op not in REASONS:
            shaping = [i for i, x in enumerate(schema.inputs) if x.name in _SHAPING_OPERANDS]
            RULES.setdefault(op, Rule(definition, since, parameters=shaping))
