"""Reads a file, its bytes or a parsed model into a `Model`."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Hashable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import onnx
from onnx import helper

from tilewire._lengths import Length
from tilewire._shapes import Extent
from tilewire.errors import invalid
from tilewire.onnx_import._bodies import BRANCHES, Body
from tilewire.onnx_import._errors import blaming
from tilewire.onnx_import._functions import Inliner, Opsets, domain_of, inliner, opsets_of
from tilewire.onnx_import._model import Input, Model, Node, numpy_type
from tilewire.onnx_import._schemas import find_schema, form_problems
from tilewire.onnx_import._tensors import locations_in, relative_path, to_array

ModelSource: TypeAlias = str | os.PathLike[str] | bytes | onnx.ModelProto

_LONGEST_NAME = 48  # Of an axis.
# ONNX Runtime's own versions of these ops mean what the standard ones do in these opsets.
_LATER_STANDARD = {"DequantizeLinear": 21, "QuantizeLinear": 21, "Trilu": 14}


def read(source: ModelSource) -> Model:
    """The model, with its functions inlined and without what no output needs."""
    what, folder = "the model", None
    if isinstance(source, str | os.PathLike):
        what, folder = os.fspath(source), Path(source).parent
        Path(source).stat()  # A wrong path is no fault of a model, and raises OSError.
    with blaming(f"{what} cannot be read as ONNX"):
        model = _model(_parse(source), folder).pruned()
    used = {*model.outputs, *(name for node in model.nodes for name in node.inputs)}
    inputs = {name: declared for name, declared in model.inputs.items() if name in used}
    unread = {name: declared for name, declared in model.inputs.items() if name not in used}
    return replace(model, inputs=inputs, unread_inputs=unread)


def weight_files(path: str) -> list[str]:
    """The names of the files that hold the model's external weights, whether or not they exist."""
    Path(path).stat()
    with blaming(f"{path} cannot be read as ONNX"):
        return sorted({str(relative_path(location)) for location in locations_in(_parse(path))})


def _parse(source: ModelSource) -> onnx.ModelProto:
    if isinstance(source, bytes):
        return onnx.load_model_from_string(source)
    if isinstance(source, onnx.ModelProto):
        return source
    return onnx.load(os.fspath(source), load_external_data=False)


def _model(proto: onnx.ModelProto, folder: Path | None) -> Model:
    graph = proto.graph
    if not graph.output:
        raise invalid("it holds no graph with outputs")
    if graph.sparse_initializer:
        raise invalid(f"the initializer {graph.sparse_initializer[0].values.name!r} is sparse")
    constants = {tensor.name: to_array(tensor, folder) for tensor in graph.initializer}
    if len(constants) < len(graph.initializer):
        raise invalid("two initializers have the same name")
    types = {value.name: value.type.tensor_type.elem_type for value in graph.input}
    lengths: dict[Hashable, Length] = {}
    inline = inliner(proto)
    model = Model(
        nodes=[
            read_node(_without_like(node, types), opsets, folder, inline)
            for node, opsets in inline(graph.node, opsets_of(proto.opset_import))
        ],
        inputs={
            value.name: _input(value, lengths)
            for value in graph.input
            if value.name not in constants
        },
        outputs=[value.name for value in graph.output],
        constants=constants,
    )
    _check_names(model)
    return model


def _without_like(proto: onnx.NodeProto, types: Mapping[str, int]) -> onnx.NodeProto:
    """A cast to the type of an input does not read that input."""
    is_like = proto.op_type == "CastLike" and not domain_of(proto.domain) and len(proto.input) == 2
    if not is_like or proto.input[1] not in types:
        return proto
    to = types[proto.input[1]]
    cast = helper.make_node("Cast", proto.input[:1], proto.output, proto.name, to=to)
    cast.attribute.extend(proto.attribute)
    return cast


def read_node(
    proto: onnx.NodeProto, opsets: Opsets, folder: Path | None = None, inline: Inliner | None = None
) -> Node:
    """One node. The values that an If's branches read from outside become its further operands."""
    domain = domain_of(proto.domain)
    name = proto.name or next(filter(None, proto.output), proto.op_type)
    with blaming(f"node {name!r}"):
        attributes = {entry.name: _attribute(entry, folder) for entry in proto.attribute}
        if len(attributes) != len(proto.attribute):
            raise invalid("an attribute is given twice")
        if not all(isinstance(text, str) for text in (name, *proto.input, *proto.output)):
            raise invalid("a name is not UTF-8")
        if "." in proto.op_type:
            raise invalid(f"{proto.op_type!r} is not the name of an op")
    opset = opsets.get(domain, 0)
    if (domain, opset) == ("com.microsoft", 1) and proto.op_type in _LATER_STANDARD:
        domain, opset = "", _LATER_STANDARD[proto.op_type]
    node = Node(
        op=f"{domain}.{proto.op_type}" if domain else proto.op_type,
        name=name,
        inputs=tuple(proto.input),
        outputs=tuple(proto.output),
        attributes=attributes,
        opset=opset,
        schema=None if domain else find_schema(proto.op_type, opset),
    )
    if node.op != "If" or next(form_problems(node), None):
        return node
    with blaming(f"node {name!r}"):
        inline = inline or inliner(onnx.ModelProto())
        return _with_branches(
            node, [_branch(attributes[x], opsets, folder, inline) for x in BRANCHES]
        )


def _branch(graph: onnx.GraphProto, opsets: Opsets, folder: Path | None, inline: Inliner) -> Body:
    """A branch whose inputs are the values that it reads and does not make."""
    nodes = [
        Node.standard("Constant", x.name, [], [x.name], value=to_array(x, folder))
        for x in graph.initializer
    ]
    nodes += [read_node(node, own, folder, inline) for node, own in inline(graph.node, opsets)]
    outputs = [value.name for value in graph.output]
    made = {"", *(name for node in nodes for name in node.outputs)}
    read = [*(name for node in nodes for name in node.inputs), *outputs]
    return Body([name for name in read if name not in made], nodes, outputs)


def _with_branches(node: Node, branches: list[Body]) -> Node:
    if any(len(branch.outputs) != len(node.outputs) for branch in branches):
        raise invalid(f"each branch must have {len(node.outputs)} outputs")
    captured = dict.fromkeys(name for branch in branches for name in branch.inputs)
    bodies = (
        replace(branch, inputs=["", *(name if name in branch.inputs else "" for name in captured)])
        for branch in branches
    )
    attributes = dict(zip(BRANCHES, bodies, strict=True))
    return replace(node, inputs=(*node.inputs, *captured), attributes=attributes, schema=None)


def _attribute(entry: onnx.AttributeProto, folder: Path | None) -> Any:
    value = helper.get_attribute_value(entry)
    if isinstance(value, onnx.TensorProto):
        return to_array(value, folder)
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _input(value: onnx.ValueInfoProto, lengths: dict[Hashable, Length]) -> Input:
    """`lengths` holds the open ones of the inputs so far, and gains this input's."""
    tensor = value.type.tensor_type
    shape: list[Extent] = []
    for axis, dim in enumerate(tensor.shape.dim):
        if dim.HasField("dim_value") and dim.dim_value >= 0:
            shape.append(dim.dim_value)
            continue
        # Some exporters call every open axis "?", "-1" or "None", which does not make them equal.
        is_named = dim.dim_param != "None" and any(map(str.isalpha, dim.dim_param))
        key = dim.dim_param if is_named else (value.name, axis)
        if key not in lengths:
            lengths[key] = _new_length(
                dim.dim_param if is_named else f"{value.name}_axis{axis}", lengths.values()
            )
        shape.append(lengths[key])
    return Input(numpy_type(tensor.elem_type), tuple(shape) if tensor.HasField("shape") else None)


def _new_length(text: str, taken: Collection[Length]) -> Length:
    """A length whose name is as close to `text` as a formula allows."""
    name = re.sub(r"\W|^(?=\d)", "_", text[:_LONGEST_NAME], flags=re.ASCII)
    while Length(name) in taken:
        name += "_"
    return Length(name)


def _check_names(model: Model) -> None:
    defined = {*model.inputs, *model.constants}
    if "" in defined:
        raise invalid("an input or an initializer has no name")
    for node in model.nodes:
        for name in filter(None, node.inputs):
            if name not in defined:
                raise invalid(f"node {node.name!r} reads {name!r}, which nothing before it makes")
        for name in filter(None, node.outputs):
            if name in defined:
                raise invalid(f"node {node.name!r} makes {name!r}, which exists already")
            defined.add(name)
    for name in model.outputs:
        if name not in defined:
            raise invalid(f"nothing makes the model's output {name!r}")
