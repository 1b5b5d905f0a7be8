"""Finds all that keeps a model from being imported, as far as that shows without its shapes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from tilewire import _dtypes
from tilewire.errors import Error, invalid
from tilewire.onnx_import._model import Model, Node, numpy_type, type_name
from tilewire.onnx_import._reference import can_evaluate
from tilewire.onnx_import._rules import RULES, Rule
from tilewire.onnx_import._schemas import attribute_or_default, form_problems

_NAMED_NODES = 3  # In the error, for each problem.
_TYPE_ATTRIBUTES = ("output_dtype", "precision", "stash_type", "to")


def parameter_inputs(model: Model) -> list[str]:
    """The inputs whose values shape the graph."""
    names = {
        node.input(position)
        for node in model.nodes
        if node.op in RULES
        for position in RULES[node.op].parameters
    }
    return [name for name in model.inputs if name in names]


class Folding:
    """Tells what computes each node, when it is shown a model's nodes in order.

    Attributes:
        known: The values that follow from constants and shapes alone.
    """

    def __init__(self, constants: Iterable[str]) -> None:
        self.known = {"", *constants}

    def computer_of(self, node: Node) -> str:
        """One of the values of `Rule.folded_by`."""
        computer = folded_by(node) if self.known.issuperset(node.inputs) else "server"
        if computer != "server" or node.op in ("Shape", "Size"):
            self.known.update(node.outputs)
        return computer


def folded_by(node: Node) -> str:
    """`Rule.folded_by` for this node, whose op need not have a rule."""
    wanted = RULES[node.op].folded_by if node.op in RULES else "reference"
    return "server" if wanted == "reference" and not can_evaluate(node) else wanted


def check(model: Model) -> None:
    """Raises one error that lists every problem."""
    problems: defaultdict[str, list[str]] = defaultdict(list)
    for name, declared in model.inputs.items():
        if declared.dtype is None:
            problems["an input that is not a tensor"].append(name)
        elif not _has_wire_type(declared.dtype):
            problems[f"an input of type {type_name(declared.dtype)}"].append(name)

    folding = Folding([*model.constants, *parameter_inputs(model)])
    for node in model.nodes:
        for problem in _problems(node, folding.computer_of(node), folding.known):
            problems[problem].append(node.name)
    if problems:
        lines = (f"\n  {problem}: {_some(names)}" for problem, names in sorted(problems.items()))
        raise invalid("the ONNX model has unsupported parts:" + "".join(lines))


def _problems(node: Node, computer: str, known: set[str]) -> list[str]:
    if computer == "reference":
        return list(form_problems(node))
    if (rule := RULES.get(node.op)) is None:
        return [node.op]
    return list(form_problems(node)) or list(_beyond(rule, node, known))


def _beyond(rule: Rule, node: Node, known: set[str]) -> Iterator[str]:
    """What the node asks for and its rule does not offer."""
    if node.opset < rule.since:
        yield f"{node.op} of opset {node.opset}"
        return
    for attribute, supported in rule.only.items():
        value = attribute_or_default(node, attribute)
        if value is not None and value not in supported:
            dtype = numpy_type(value) if attribute in _TYPE_ATTRIBUTES else None
            yield f"{node.op} with {attribute}={value if dtype is None else type_name(dtype)}"
    for position, name in enumerate(node.outputs):
        if name and rule.outputs is not None and position >= rule.outputs:
            yield f"{node.op} with output {position}"
    for position in rule.parameters:
        if position not in rule.computable and node.input(position) not in known:
            yield f"{node.op} with operand {position} known only at run time"


def _has_wire_type(dtype: np.dtype[np.generic]) -> bool:
    try:
        _dtypes.parse("an input", dtype)
    except Error:
        return False
    return True


def _some(names: list[str]) -> str:
    listed = ", ".join(map(repr, names[:_NAMED_NODES]))
    return (
        listed if len(names) <= _NAMED_NODES else f"{listed} and {len(names) - _NAMED_NODES} more"
    )
