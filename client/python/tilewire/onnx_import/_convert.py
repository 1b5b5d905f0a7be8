"""Builds the graph of a checked model, with the rules."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tilewire._lengths import Length, at_least, names_least
from tilewire._shapes import Shape
from tilewire.errors import Error, invalid
from tilewire.graph import Graph
from tilewire.onnx_import import _ops  # noqa: F401
from tilewire.onnx_import._batch_norm import fold_batch_norms
from tilewire.onnx_import._bodies import Body
from tilewire.onnx_import._byte_tables import ByteTables
from tilewire.onnx_import._check import (
    Folding,
    check_body,
    folded_by,
    has_rule,
    leave_libm_to_server,
)
from tilewire.onnx_import._data import Data, has_open_lengths, lengths_array, type_of
from tilewire.onnx_import._dynamic import fuse_dynamic_scales
from tilewire.onnx_import._errors import NeedsShapesError, blaming
from tilewire.onnx_import._formulas import formulas_for
from tilewire.onnx_import._headroom import make_room_for_biases
from tilewire.onnx_import._model import Model, Node, type_name
from tilewire.onnx_import._qdq import fuse_qdq
from tilewire.onnx_import._reference import evaluate
from tilewire.onnx_import._rules import RULES, Call
from tilewire.onnx_import._schemas import output_types
from tilewire.onnx_import._spellings import recognize
from tilewire.onnx_import._tables import gather_before_widening
from tilewire.onnx_import._trace import Trace
from tilewire.views import Operand, Viewable, as_view

# Each element of the result follows from one of each operand, so repeats give repeats.
_REPEATING = frozenset(
    {"Abs", "Add", "Cast", "Div", "Max", "Min", "Mul", "Neg", "Sub", "Transpose", "Unsqueeze"}
    | {"And", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Not", "Or", "Where"}
)
_SLIDING = frozenset({"AveragePool", "Conv", "ConvInteger", "MaxPool", "QLinearConv"})


class Converted(NamedTuple):
    """What `Client.load` takes."""

    graph: Graph
    outputs: dict[str, Operand]


def build(model: Model, shapes: Mapping[str, Shape]) -> Converted:
    """The graph of a checked model without parameter inputs. `shapes` override the model's own."""
    with np.errstate(all="ignore"):  # A model's constants may overflow or be NaN.
        model = _fold_constants(gather_before_widening(leave_libm_to_server(model)))
        with blaming("the ONNX model has operands that do not fit together"):
            model = make_room_for_biases(fuse_qdq(fold_batch_norms(model)))
            model = fuse_dynamic_scales(model)
        return _built(model, shapes, {})


def _built(model: Model, shapes: Mapping[str, Shape], least: Mapping[Length, int]) -> Converted:
    """The graph, given how long some named axes are at least.

    Windows show that an axis is not empty. That makes the model's own arithmetic on its length,
    such as (height - 1) / 32 + 1, the same formula as the result's, so the graph is built again.
    """
    builder = _Builder(model)
    builder.least.update(least)
    for name, declared in model.inputs.items():
        if (shape := shapes.get(name, declared.shape)) is None:
            raise NeedsShapesError
        assert declared.dtype is not None
        axes = [at_least(n, least.get(n, 0)) if isinstance(n, Length) else n for n in shape]
        builder.trace.note(name, builder.graph.input(name, declared.dtype, axes))
    try:
        for node in model.nodes:
            builder.add(node)
        converted = Converted(builder.graph, {name: builder.output(name) for name in model.outputs})
        if builder.least == least or all(node.op != "Shape" for node in model.nodes):
            return converted
    except NeedsShapesError:
        if builder.least == least:
            raise
    return _built(model, shapes, builder.least)


def _fold_constants(model: Model) -> Model:
    """The model without the nodes that read only constants.

    Weights keep their DequantizeLinear, so that they can still go to an integer kernel.
    """
    builder, nodes, pending = _Builder(model), [], model.nodes[::-1]
    while pending:
        node = pending.pop()
        is_constant = all(name in builder.values for name in node.inputs if name)
        if node.op == "If" and node.inputs[0] in builder.values:
            pending += builder.step(node)[::-1]  # So the passes see the branch too.
        elif is_constant and folded_by(node) != "server" and node.op != "DequantizeLinear":
            builder.add(node)
        else:
            nodes.append(node)
    check_body(nodes, builder.values)
    return replace(model, nodes=nodes, constants=builder.values)


class _Builder:
    """A graph in the making.

    Attributes:
        values: What each value of the model has become.
        least: How long named axes must be for the windows so far to fit.
    """

    def __init__(self, model: Model) -> None:
        self.graph = Graph()
        self.trace = Trace(model)
        self.values = self.trace.values
        self.least: dict[Length, int] = {}
        self._names = set(model.inputs)
        self._folding = Folding(model.constants)
        self._tables = ByteTables(self.trace, self._apply_rule)

    def add(self, node: Node) -> None:
        if body := self.step(node):
            check_body(body, self._folding.known)
        for inner in body:
            self.add(inner)

    def step(self, node: Node) -> list[Node]:
        """Adds the node, or else returns the nodes to add in its place."""
        operands = [self.values.get(name) for name in node.inputs]
        with blaming(f"node {node.name!r} ({node.op})"):
            given = [None if x is None or isinstance(x, list) else type_of(x) for x in operands]
            types = output_types(node, given)
            results = self._results(node, operands, types)
            if isinstance(results[0], Body):
                return results[0].in_place_of(node)
            for position, name in enumerate(node.outputs):
                if name:
                    _check_result(results[position], types[position], operands)
                    self.trace.note(name, results[position], node)
            if isinstance(results[0], Viewable) and node.outputs[0]:
                self._improve(node, operands, types)
                self._tabulate(node)
            if node.op in _SLIDING:
                self._note_windows(results[0].shape)
        return []

    def output(self, name: str) -> Operand:
        value: Data = self.values[name]
        if isinstance(value, list):
            raise invalid(f"output {name!r} is not a tensor")
        if has_open_lengths(value):
            copy = Node.standard("Identity", name, [name], [name])
            return Call(copy, [value], self.graph, self._names)[0]
        if isinstance(value, np.ndarray):
            as_view(f"output {name!r}", value)  # Refuses a type that cannot travel.
        return value

    def _improve(self, node: Node, operands: Sequence[Any], types: Sequence[Any]) -> None:
        """Moves a broadcast behind the node, and replaces a spelling that ends in it."""
        name, cores = node.outputs[0], list(map(self.trace.core, operands))
        shape, is_new = self.values[name].shape, self.trace.origin(name) == name
        is_spread = any(map(operator.is_not, cores, operands)) and "axis" not in node.attributes
        if node.op in _REPEATING and is_spread and is_new and None not in shape:
            (core,) = self._results(node, cores, types)
            if not has_open_lengths(core):
                self.trace.note(name, self.trace.spread(core, shape))
        if (better := recognize(node, self.trace, self.graph, self._names)) is not None:
            self.trace.note(name, better)

    def _tabulate(self, node: Node) -> None:
        if (table := self._tables.add(node)) is None:
            return
        ops = Call(node, [], self.graph, self._names).ops
        looked_up = table.indices if table.changes_nothing else ops.gather(*table)
        self.trace.note(node.outputs[0], looked_up)

    def _note_windows(self, result: Shape) -> None:
        for length in result[2:]:
            for name, least in names_least(length or 0, 1).items():
                self.least[name] = max(least, self.least.get(name, 0))

    def _results(self, node: Node, operands: Sequence[Any], types: Sequence[Any]) -> list[Any]:
        is_of_shapes = self._folding.computer_of(node) == "reference"
        if folded_by(node) == "reference" and all(map(_is_constant, operands)):
            return evaluate(node, operands, types)
        if (lengths := formulas_for(node, operands, types[0])) is not None:
            return [lengths]
        if not is_of_shapes:
            return self._apply_rule(node, operands)
        # It passed the check as the reference's work, which may be beyond the server.
        with contextlib.suppress(Error):
            if has_rule(node):
                return self._apply_rule(node, operands)
        raise NeedsShapesError

    def _apply_rule(self, node: Node, operands: Sequence[Any]) -> list[Any]:
        rule, call = RULES[node.op], Call(node, operands, self.graph, self._names)
        try:
            result = rule.convert(call)
        except Error as error:  # The graph names the node too.
            raise invalid(error.message.removeprefix(f"node {node.name!r}: ")) from None
        if isinstance(result, Body):
            return [result]
        call.check_all_read(rule)
        results: list[Any] = list(result) if isinstance(result, list | tuple) else [result]
        if node.op not in ("Shape", "Size") and any(map(has_open_lengths, operands)):
            dtype = type_of(operands[0])  # The rule has moved its elements about.
            return [lengths_array(y, dtype) if y.dtype == object else y for y in results]
        return results


def _is_constant(x: Any) -> bool:
    return x is None or (isinstance(x, np.ndarray | list) and not has_open_lengths(x))


def _check_result(result: Any, dtype: np.dtype[Any] | None, operands: Sequence[Any]) -> None:
    """Catches a rule that has met shapes or types that it was not written for."""
    if isinstance(result, list):
        return
    try:
        _ = result.shape, result.dtype
    except Error:
        given = ", ".join(f"{x.dtype} {list(x.shape)}" for x in operands if x is not None)
        raise invalid(f"the op cannot be computed on {given} with these attributes") from None
    if dtype is not None and type_of(result) != dtype:
        raise invalid(f"the type {type_name(dtype)} is not supported")
