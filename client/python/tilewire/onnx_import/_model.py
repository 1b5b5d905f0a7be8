"""An ONNX model as plain Python values, which the passes rewrite."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt
import onnx
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

from tilewire._arrays import Array
from tilewire._shapes import Shape
from tilewire.errors import invalid

ModelSource: TypeAlias = str | os.PathLike[str] | bytes | onnx.ModelProto


@dataclass(frozen=True)
class Node:
    """One op. An operand or an output that is left out has the name ""."""

    op: str  # With its domain in front, unless that is the default one.
    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    proto: onnx.NodeProto | None = None  # None once a pass has changed what the node does.

    def input(self, position: int) -> str:
        """The name of an optional operand."""
        return self.inputs[position] if position < len(self.inputs) else ""


class Input(NamedTuple):
    """What the model declares of an input. None is what it leaves open, or is no tensor."""

    dtype: np.dtype[Any] | None
    shape: Shape | None


@dataclass(frozen=True)
class Model:
    """The nodes are in an order in which they can run."""

    nodes: list[Node]
    inputs: dict[str, Input]
    outputs: list[str]
    constants: dict[str, Array]
    opsets: dict[str, int]
    unread_inputs: frozenset[str] = frozenset()  # A call may give them, and they are not sent.

    def with_constants(self, given: Mapping[str, npt.ArrayLike]) -> Model:
        """The model with values in the place of some inputs or initializers."""
        constants = dict(self.constants)
        for name, value in given.items():
            if name in self.unread_inputs:
                continue
            declared = self.inputs.get(name, self.constants.get(name))
            if declared is None:
                raise invalid(f"constants holds {name!r}; the inputs are {list(self.inputs)}")
            constants[name] = np.array(value, declared.dtype)
        inputs = {name: spec for name, spec in self.inputs.items() if name not in given}
        return replace(self, inputs=inputs, constants=constants)

    def pruned(self) -> Model:
        """The model without the nodes and optional outputs that nothing reads."""
        needed, nodes = set(self.outputs), []
        for node in reversed(self.nodes):
            if not needed.isdisjoint(node.outputs):
                outputs = tuple(name if name in needed else "" for name in node.outputs)
                nodes.append(replace(node, outputs=outputs))
                needed.update(filter(None, node.inputs))
        return replace(self, nodes=nodes[::-1])


class Wiring:
    """Who makes and who reads each value of a model."""

    def __init__(self, model: Model) -> None:
        self._makers = {name: node for node in model.nodes for name in node.outputs if name}
        self._readers = Counter(name for node in model.nodes for name in node.inputs)
        self._readers.update(model.outputs)

    def maker(self, name: str) -> Node | None:
        """The node whose output it is."""
        return self._makers.get(name)

    def private_maker(self, name: str) -> Node | None:
        """The same, if the value is read only once."""
        return self.maker(name) if self._readers[name] == 1 else None


def read(source: ModelSource) -> Model:
    """Reads a file, its bytes or a parsed model."""
    proto = _parse(source)
    graph = proto.graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    types = {value.name: value.type.tensor_type.elem_type for value in graph.input}
    model = Model(
        nodes=[_node(_without_like(node, types)) for node in graph.node],
        inputs={value.name: _input(value) for value in graph.input if value.name not in constants},
        outputs=[value.name for value in graph.output],
        constants=constants,
        opsets={_domain(entry.domain): entry.version for entry in proto.opset_import},
    )
    _check_names(model)
    model = model.pruned()
    used = {*model.outputs, *(name for node in model.nodes for name in node.inputs)}
    inputs = {name: declared for name, declared in model.inputs.items() if name in used}
    return replace(model, inputs=inputs, unread_inputs=frozenset(model.inputs.keys() - used))


def numpy_type(code: int) -> np.dtype[Any] | None:
    """The dtype for one of ONNX's type numbers."""
    try:
        return np.dtype(helper.tensor_dtype_to_np_dtype(code))
    except KeyError:
        return None


def _parse(source: ModelSource) -> onnx.ModelProto:
    what = os.fspath(source) if isinstance(source, str | os.PathLike) else "the model"
    try:
        if isinstance(source, bytes):
            source = onnx.load_model_from_string(source)
        elif not isinstance(source, onnx.ModelProto):
            source = onnx.load(os.fspath(source))
    except (DecodeError, onnx.checker.ValidationError) as error:
        raise invalid(f"{what} cannot be read as ONNX: {error}") from None
    if not source.graph.output:
        raise invalid(f"{what} holds no ONNX graph with outputs")
    return source


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _without_like(proto: onnx.NodeProto, types: Mapping[str, int]) -> onnx.NodeProto:
    """A cast to the type of an input does not read that input."""
    if proto.op_type != "CastLike" or len(proto.input) != 2 or proto.input[1] not in types:
        return proto
    to = types[proto.input[1]]
    return helper.make_node("Cast", proto.input[:1], proto.output, proto.name, to=to)


def _node(proto: onnx.NodeProto) -> Node:
    domain = _domain(proto.domain)
    attributes = {entry.name: helper.get_attribute_value(entry) for entry in proto.attribute}
    return Node(
        op=f"{domain}.{proto.op_type}" if domain else proto.op_type,
        name=proto.name or next(filter(None, proto.output), proto.op_type),
        inputs=tuple(proto.input),
        outputs=tuple(proto.output),
        attributes={
            name: value.decode(errors="replace") if isinstance(value, bytes) else value
            for name, value in attributes.items()
        },
        proto=proto,
    )


def _input(value: onnx.ValueInfoProto) -> Input:
    tensor = value.type.tensor_type
    lengths = tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else None
        for dim in tensor.shape.dim
    )
    return Input(numpy_type(tensor.elem_type), lengths if tensor.HasField("shape") else None)


def _check_names(model: Model) -> None:
    defined = {"", *model.inputs, *model.constants}
    for node in model.nodes:
        for name in node.inputs:
            if name not in defined:
                raise invalid(f"node {node.name!r} reads {name!r}, which nothing before it makes")
        defined.update(node.outputs)
    for name in model.outputs:
        if name not in defined:
            raise invalid(f"nothing makes the model's output {name!r}")
