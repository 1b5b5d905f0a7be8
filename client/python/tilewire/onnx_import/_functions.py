"""Replaces each call of a model's own functions with the function's nodes.

The onnx package's inliner drops the default values of attributes and the opsets that only a
function imports, so it would change what some models compute.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

import onnx
from onnx import helper

from tilewire.errors import invalid

Opsets: TypeAlias = dict[str, int]
# Gives the nodes in order, each with the opsets under which it was written.
Inliner: TypeAlias = Callable[
    [Iterable[onnx.NodeProto], Opsets], Iterator[tuple[onnx.NodeProto, Opsets]]
]
_FunctionKey: TypeAlias = tuple[str, str, str]  # The domain, the name and the overload.

_MOST_CALLS = 100_000  # A small file of nested functions can stand for any number of nodes.


def domain_of(name: str) -> str:
    """The default domain has two names."""
    return "" if name == "ai.onnx" else name


def inliner(model: onnx.ModelProto) -> Inliner:
    """What inlines the model's functions, in its graph or in a branch."""
    functions = {(domain_of(f.domain), f.name, f.overload): f for f in model.functions}
    calls = itertools.count()

    def expand(
        nodes: Iterable[onnx.NodeProto], opsets: Opsets, callers: tuple[_FunctionKey, ...] = ()
    ) -> Iterator[tuple[onnx.NodeProto, Opsets]]:
        for node in nodes:
            key = (domain_of(node.domain), node.op_type, node.overload)
            if (function := functions.get(key)) is None:
                yield node, opsets
                continue
            if key in callers:
                raise invalid(f"the function {function.name!r} calls itself")
            if (number := next(calls)) == _MOST_CALLS:
                raise invalid(f"the model calls its functions more than {_MOST_CALLS} times")
            own = opsets | opsets_of(function.opset_import)
            yield from expand(bound_nodes(function, node, number), own, (*callers, key))

    return expand


def opsets_of(imports: Iterable[onnx.OperatorSetIdProto]) -> Opsets:
    """Of several versions of a domain, ONNX takes the highest."""
    ascending = sorted(imports, key=lambda entry: entry.version)
    return {domain_of(entry.domain): entry.version for entry in ascending}


def bound_nodes(
    function: onnx.FunctionProto, call: onnx.NodeProto, number: int
) -> Iterator[onnx.NodeProto]:
    """The function's nodes, with the call's operands, outputs and attributes in place."""
    caller = call.name or function.name
    attributes = {entry.name: entry for entry in (*function.attribute_proto, *call.attribute)}
    declared = {*function.attribute, *(entry.name for entry in function.attribute_proto)}
    if unknown := sorted(attributes.keys() - declared):
        raise invalid(f"node {caller!r}: {function.name!r} has no attribute {unknown[0]!r}")
    if len(call.input) > len(function.input) or len(call.output) > len(function.output):
        raise invalid(f"node {caller!r} has more operands or outputs than {function.name!r}")

    names = {"": "", **dict(itertools.zip_longest(function.input, call.input, fillvalue=""))}
    results = [pair for pair in zip(function.output, call.output, strict=False) if pair[1]]
    for inner, outer in results:
        names.setdefault(inner, outer)

    def outside(name: str) -> str:
        return names.get(name, f"{function.name}#{number}/{name}")

    def bound(node: onnx.NodeProto) -> onnx.NodeProto:
        copy = onnx.NodeProto(
            op_type=node.op_type,
            domain=node.domain,
            overload=node.overload,
            name=f"{caller}/{node.name or node.op_type}",
            input=map(outside, node.input),
            output=map(outside, node.output),
        )
        for entry in node.attribute:
            value = attributes.get(entry.ref_attr_name) if entry.ref_attr_name else entry
            if value is not None:
                copy.attribute.append(value)
                copy.attribute[-1].name = entry.name
            if entry.HasField("g"):  # A branch reads the function's values and attributes too.
                branch = copy.attribute[-1].g
                del branch.node[:]
                branch.node.extend(map(bound, entry.g.node))
                for output in branch.output:
                    output.name = outside(output.name)
                for tensor in branch.initializer:
                    tensor.name = outside(tensor.name)
        return copy

    yield from map(bound, function.node)
    for inner, outer in results:
        if names[inner] != outer:  # The function returns an operand, or one value twice.
            yield helper.make_node("Identity", [names[inner]], [outer], caller)
