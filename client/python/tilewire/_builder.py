"""The bookkeeping under a graph: its names, nodes and constants."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import numpy.typing as npt

from tilewire import _dtypes, _fields, _ops, resident, views
from tilewire._definition import Definition, tensors_in
from tilewire._lengths import Length
from tilewire._shapes import Spec
from tilewire._value import Operators, Value
from tilewire.blocks import Blocks
from tilewire.errors import Error, invalid
from tilewire.resident import Resident
from tilewire.v1 import program_pb2
from tilewire.v1.tensor_pb2 import Tensor
from tilewire.views import Operand, View

__all__ = ["Builder", "Value"]

_LARGEST_INLINE_CONSTANT = 64  # Bytes. Larger constants become resident, and are shared by content.


class Builder:
    """Collects the inputs, nodes and weights of a program."""

    def __init__(self, graph: Operators) -> None:
        self._graph = graph
        self._program = program_pb2.Program()
        self._names: set[str] = set()
        self._weights: dict[str, Resident] = {}

    def input(self, name: str, dtype: npt.DTypeLike, shape: Sequence[Any]) -> Value:
        """Declares an input."""
        code = _dtypes.parse(f"input {name!r}", dtype)
        axes = [_declared(entry) for entry in _fields.entries(shape)]
        names = [str(n) if isinstance(n, Length) else "" for n in axes]
        self._program.inputs.add(
            name=self._claim(name),
            dtype=code,
            shape=[n if isinstance(n, int) else -1 for n in axes],
            axis_names=names if any(names) else [],
        )
        lengths = tuple(None if isinstance(n, int) and n < 0 else n for n in axes)
        return Value(self._graph, name, Spec(code, lengths))

    @contextmanager
    def node(self, kind: str, name: str | None) -> Iterator[program_pb2.Node]:
        """A node to fill in. It joins the program unless that fails."""
        node = program_pb2.Node(name=self._claim(self._unused(kind) if name is None else name))
        try:
            yield node
        except Error as error:
            self._names.remove(node.name)
            raise invalid(f"node {node.name!r}: {error.message}") from None
        self._program.nodes.append(node)

    def result(self, node: program_pb2.Node, spec: Spec) -> Value:
        """The node's first output."""
        return Value(self._graph, node.name, spec)

    def further_result(self, node: program_pb2.Node, role: str, spec: Spec) -> Value:
        """The node's next output."""
        node.more_outputs.append(self._claim(self._unused(f"{node.name}_{role}")))
        return Value(self._graph, node.more_outputs[-1], spec)

    def bind(self, tensor: Tensor, name: str, operand: Operand) -> Spec:
        """Makes `tensor` stand for a value of this graph, a resident tensor or a constant."""
        if isinstance(operand, Value):
            if operand._graph is not self._graph:
                raise invalid(f"{name} belongs to another graph")
            tensor.name = operand._name
            tensor.steps.extend(operand._steps)
            return operand._spec

        constant = _resident_if_large(views.as_view(name, operand))
        if (content := views.describe(tensor, constant)) is not None:
            tensor.data = content.tobytes()
        source = constant._source
        if isinstance(source, Resident) and (
            source.handle not in self._weights or source._snapshot is not None
        ):
            self._weights[source.handle] = source
        return constant._spec

    def materialize(self, x: Operand, name: str | None) -> Value:
        """A copy of a view."""
        with self.node("materialize", name) as node:
            return self.result(node, self.bind(node.materialize.x, "x", x))

    def finish(self, outputs: Mapping[str, Operand], math: _ops.Math) -> Definition:
        """The program that computes `outputs`, without the nodes that they do not need."""
        if not isinstance(outputs, Mapping) or not outputs:
            raise invalid("outputs must map at least one name to a value of the graph")
        program = program_pb2.Program(inputs=self._program.inputs, math=_ops.parse_math(math))
        for name, value in outputs.items():
            named = value if isinstance(value, Value) else self.materialize(value, None)
            self.bind(program.outputs.add(name=name).value, f"output {name!r}", named)

        needed = {output.value.name for output in program.outputs}
        nodes = []
        for node in reversed(self._program.nodes):
            if not needed.isdisjoint((node.name, *node.more_outputs)):
                needed.update(tensor.name for tensor in tensors_in(node))
                nodes.append(node)
        program.nodes.extend(reversed(nodes))
        handles = [tensor.handle for tensor in tensors_in(program) if tensor.handle]
        return Definition(program, {handle: self._weights[handle] for handle in handles})

    def _unused(self, stem: str) -> str:
        name, count = stem, len(self._names)
        while name in self._names:
            name, count = f"{stem}_{count}", count + 1
        return name

    def _claim(self, name: str) -> str:
        if not isinstance(name, str) or not name:
            raise invalid(f"name is {name!r}, but must be a string that is not empty")
        if name in self._names:
            raise invalid(f"the graph already has an input or a node named {name!r}")
        self._names.add(name)
        return name


def _declared(axis: Any) -> int | Length:
    if isinstance(axis, str | Length):
        name = Length(str(axis))  # Refuses a formula.
        return name if isinstance(axis, str) else axis
    return -1 if axis is None else _fields.integer("shape", axis)


def _resident_if_large(constant: View) -> View:
    source = constant._source
    if isinstance(source, Blocks) or (
        isinstance(source, np.ndarray) and source.nbytes > _LARGEST_INLINE_CONSTANT
    ):
        return View(resident.of_weights(source), constant._steps, constant._spec)
    return constant
