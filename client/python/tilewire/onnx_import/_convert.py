"""Checks a model against the rules, and builds its graph with them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from tilewire import _dtypes
from tilewire._shapes import Shape
from tilewire.errors import Error, invalid
from tilewire.graph import Graph
from tilewire.onnx_import import _elementwise, _layers, _movement, _quantized  # noqa: F401
from tilewire.onnx_import._batch_norm import fold_batch_norms
from tilewire.onnx_import._folding import (
    Lengths,
    NeedsShapesError,
    fold,
    fold_constants,
    fold_lengths,
    is_foldable,
)
from tilewire.onnx_import._headroom import make_room_for_biases
from tilewire.onnx_import._model import Model, Node, numpy_type
from tilewire.onnx_import._qdq import fuse_qdq
from tilewire.onnx_import._rules import RULES, Call, Item
from tilewire.views import Operand

_NAMED_NODES = 3  # In the error, for each problem.


class Converted(NamedTuple):
    """What `Client.load` takes."""

    graph: Graph
    outputs: dict[str, Operand]


def parameter_inputs(model: Model) -> list[str]:
    """The inputs whose values shape the graph."""
    names = {
        node.input(position)
        for node in model.nodes
        if node.op in RULES
        for position in RULES[node.op].parameters
    }
    return [name for name in model.inputs if name in names]


def check(model: Model) -> None:
    """Raises one error that lists all that keeps the model from being imported."""
    problems: defaultdict[str, list[str]] = defaultdict(list)
    for name, declared in model.inputs.items():
        if declared.dtype is None:
            problems["an input that is not a tensor"].append(name)
        elif not _has_wire_type(declared.dtype):
            problems[f"an input of type {_type_name(declared.dtype)}"].append(name)

    known = {"", *model.constants, *parameter_inputs(model)}  # Before the server runs.
    for node in model.nodes:
        is_folded = is_foldable(node) and known.issuperset(node.inputs)
        if is_folded or node.op in ("Shape", "Size"):
            known.update(node.outputs)
        if not is_folded or node.op == "DequantizeLinear":
            for problem in _problems(node, known):
                problems[problem].append(node.name)
    if problems:
        lines = (f"\n  {problem}: {_some(names)}" for problem, names in sorted(problems.items()))
        raise invalid("the ONNX model has unsupported parts:" + "".join(lines))


def build(model: Model, shapes: Mapping[str, Shape]) -> Converted:
    """The graph of a checked model without parameter inputs. `shapes` override the model's own."""
    for rewrite in (fold_constants, fold_batch_norms, fuse_qdq, make_room_for_biases):
        model = rewrite(model)
    graph, names = Graph(), set(model.inputs)
    items: dict[str, Item] = dict(model.constants)
    for name, declared in model.inputs.items():
        if (shape := shapes.get(name, declared.shape)) is None:
            raise NeedsShapesError
        assert declared.dtype is not None
        items[name] = graph.input(name, declared.dtype, shape)

    for node in model.nodes:
        operands = [items.get(name) for name in node.inputs]
        call = Call(node, operands, graph, model.opsets.get("", 1), names)
        for name, item in zip(node.outputs, _outputs(call, model.opsets), strict=False):
            if name and item is not None:
                items[name] = item

    outputs: dict[str, Operand] = {}
    for name in model.outputs:
        if isinstance(output := items[name], Lengths):
            raise NeedsShapesError
        outputs[name] = output
    return Converted(graph, outputs)


def _outputs(call: Call, opsets: dict[str, int]) -> list[Item | None]:
    node = call.node
    known = [x for x in call.operands if x is None or isinstance(x, np.ndarray | Lengths)]
    if len(known) == len(call.operands) and is_foldable(node) and node.op != "DequantizeLinear":
        arrays = [x for x in known if not isinstance(x, Lengths)]
        if len(arrays) == len(known):
            return list(fold(node, arrays, opsets))
        return [fold_lengths(node, known, opsets)]
    try:
        result = RULES[node.op].convert(call)
    except Error as error:
        cause = error.message.removeprefix(f"node {node.name!r}: ")
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        cause = f"its operands and attributes do not fit together ({error!r})"
    else:
        return list(result) if isinstance(result, list | tuple) else [result]  # type: ignore[list-item]
    raise invalid(f"node {node.name!r} ({node.op}): {cause}")


def _problems(node: Node, known: set[str]) -> Iterator[str]:
    if (rule := RULES.get(node.op)) is None:
        yield node.op
        return
    for attribute, supported in rule.only.items():
        if attribute in node.attributes and (value := node.attributes[attribute]) not in supported:
            is_type = attribute in ("to", "output_dtype") and (dtype := numpy_type(value))
            yield f"{node.op} with {attribute}={_type_name(dtype) if is_type and dtype else value}"
    for position, name in enumerate(node.outputs):
        if name and rule.outputs is not None and position >= rule.outputs:
            yield f"{node.op} with output {position}"
    for position in (*rule.parameters, *rule.constants):
        if node.input(position) not in known:
            yield f"{node.op} with operand {position} known only at run time"


def _has_wire_type(dtype: np.dtype[np.generic]) -> bool:
    try:
        _dtypes.parse("an input", dtype)
    except Error:
        return False
    return True


def _type_name(dtype: np.dtype[np.generic]) -> str:
    return "string" if dtype.kind == "O" else dtype.name


def _some(names: list[str]) -> str:
    listed = ", ".join(map(repr, names[:_NAMED_NODES]))
    return (
        listed if len(names) <= _NAMED_NODES else f"{listed} and {len(names) - _NAMED_NODES} more"
    )
