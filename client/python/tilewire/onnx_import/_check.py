"""Finds all that keeps a model from being imported, as far as that shows without its shapes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from tilewire import _dtypes
from tilewire.errors import Error, invalid
from tilewire.onnx_import._bodies import branch_nodes
from tilewire.onnx_import._model import Input, Model, Node, numpy_type, type_name
from tilewire.onnx_import._reasons import reason_for
from tilewire.onnx_import._reference import TRANSCENDENTAL, can_evaluate
from tilewire.onnx_import._rules import RULES, Rule
from tilewire.onnx_import._schemas import attribute_or_default, form_problems

_Problems: TypeAlias = defaultdict[str, list[str]]  # The nodes or inputs that have each.

_LONGEST_SETTING = 8
_NAMED_NODES = 3  # In the error, for each problem.
_TYPE_ATTRIBUTES = ("output_dtype", "precision", "stash_type", "to")


def parameter_inputs(model: Model) -> list[str]:
    """The inputs whose values shape the graph: as they are, or short ones by way of other nodes."""
    nodes = _with_branches(model.nodes)
    direct = {
        node.input(i) for node in nodes if node.op in RULES for i in RULES[node.op].parameters
    }
    indirect = _sources(nodes, _needed_beforehand)
    return [
        name
        for name, declared in model.inputs.items()
        if name in direct or (name in indirect and _is_short(declared))
    ]


def leave_libm_to_server(model: Model) -> Model:
    """The model in which the server computes what NumPy would ask this machine's libm for.

    That cannot be done for a value on which the graph depends.
    """

    def needed(node: Node) -> Iterable[str]:
        rule = RULES.get(node.op)
        return _needed_beforehand(node) if rule and not any(_beyond(rule, node)) else node.inputs

    shaping = _sources(_with_branches(model.nodes), needed)
    nodes = [
        replace(node, on_server=True)
        if node.op in TRANSCENDENTAL and shaping.isdisjoint(node.outputs)
        else node
        for node in model.nodes
    ]
    return replace(model, nodes=nodes)


def _with_branches(nodes: Iterable[Node]) -> list[Node]:
    return [inner for node in nodes for inner in (*branch_nodes(node), node)]


def _needed_beforehand(node: Node) -> list[str]:
    if (rule := RULES.get(node.op)) is None:
        return []
    return [node.input(position) for position in rule.parameters if position not in rule.computable]


def _sources(nodes: Sequence[Node], needs: Callable[[Node], Iterable[str]]) -> set[str]:
    """The values that the nodes need, and all from whose elements those follow."""
    names: set[str] = set()
    for node in reversed(nodes):
        if node.op not in ("If", "Shape", "Size") and any(x in names for x in node.outputs):
            names.update(filter(None, node.inputs))
        names.update(filter(None, needs(node)))
    return names


def _is_short(declared: Input) -> bool:
    """Whether an input looks like a setting, such as a count or some axes, and not like data."""
    match declared.shape:
        case ():
            return True
        case (int(length),):
            return length <= (_LONGEST_SETTING if "int" in str(declared.dtype) else 1)
    return False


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
        is_like = node.op == "CastLike" and node.input(0) in self.known  # It reads only a type.
        if computer != "server" or node.op in ("Shape", "Size") or is_like:
            self.known.update(node.outputs)
        return computer


def folded_by(node: Node) -> str:
    """`Rule.folded_by` for this node, whose op need not have a rule."""
    if node.on_server:
        return "server"
    wanted = RULES[node.op].folded_by if node.op in RULES else "reference"
    return "server" if wanted == "reference" and not can_evaluate(node) else wanted


def has_rule(node: Node) -> bool:
    """Whether a rule takes the node, which may have passed the check as the reference's work."""
    return node.op in RULES and not any(_beyond(RULES[node.op], node))


def check(model: Model) -> None:
    """Raises one error that lists every problem."""
    problems: _Problems = defaultdict(list)
    for name, declared in model.inputs.items():
        if declared.dtype is None:
            problems["an input that is not a tensor"].append(name)
        elif not _has_wire_type(declared.dtype):
            problems[f"an input of type {type_name(declared.dtype)}"].append(name)

    _refuse(model.nodes, [*model.constants, *parameter_inputs(model)], problems)


def check_body(nodes: Sequence[Node], known: Iterable[str]) -> None:
    """The same for nodes that are about to be inlined. `known` is as in `Folding`."""
    _refuse(nodes, known, defaultdict(list))


def _refuse(nodes: Sequence[Node], known: Iterable[str], problems: _Problems) -> None:
    folding = Folding(known)
    for node in nodes:
        for inner in branch_nodes(node):  # A branch is checked only once it is taken.
            folding.computer_of(inner)
        for problem in _problems(node, folding.computer_of(node), folding.known):
            problems[problem].append(node.name)
    if problems:
        reasons = {node.op: f" ({reason_for(node.op)})" for node in nodes}
        lines = (
            f"\n  {problem}: {_some(names)}{reasons.get(problem, '')}"
            for problem, names in sorted(problems.items())
        )
        raise invalid("the ONNX model has unsupported parts:" + "".join(lines))


def _problems(node: Node, computer: str, known: set[str]) -> list[str]:
    if computer == "reference":
        return list(form_problems(node))
    if (rule := RULES.get(node.op)) is None:
        return [node.op]
    late = [
        f"{node.op} with operand {position} known only at run time"
        for position in rule.parameters
        if position not in rule.computable and node.input(position) not in known
    ]
    return list(form_problems(node)) or [*_beyond(rule, node), *late]


def _beyond(rule: Rule, node: Node) -> Iterator[str]:
    """What the node asks for and its rule does not offer."""
    if node.opset < rule.since:
        yield f"{node.op} of opset {node.opset}"
        return
    for attribute, supported in rule.only.items():
        value = attribute_or_default(node, attribute)
        if value is not None and value not in list(supported):
            dtype = numpy_type(value) if attribute in _TYPE_ATTRIBUTES else None
            yield f"{node.op} with {attribute}={value if dtype is None else type_name(dtype)}"
    for position, name in enumerate(node.outputs):
        if name and rule.outputs is not None and position >= rule.outputs:
            yield f"{node.op} with output {position}"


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
