"""The nodes that stand in for one node: a branch of If, or the function that defines an op."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from tilewire.onnx_import._model import Model, Node

BRANCHES = ("then_branch", "else_branch")


@dataclass(frozen=True)
class Body:
    """Nodes with names of their own. `inputs` stand for the operands of the node that has them."""

    inputs: Sequence[str]
    nodes: Sequence[Node]
    outputs: Sequence[str]

    def in_place_of(self, caller: Node) -> list[Node]:
        """The nodes that compute the caller's outputs from its operands."""
        prefix = next(filter(None, caller.outputs))
        names = {name: caller.input(i) for i, name in enumerate(self.inputs)} | {"": ""}

        def outside(inner: Iterable[str]) -> tuple[str, ...]:
            return tuple(names.get(name, f"{prefix}#body/{name}") for name in inner)

        nodes = [
            replace(
                node,
                name=f"{caller.name}/{node.name}",
                inputs=outside(node.inputs),
                outputs=outside(node.outputs),
            )
            for node in self.nodes
        ]
        for inner, outer in zip(outside(self.outputs), caller.outputs, strict=False):
            nodes.append(Node.standard("Identity", caller.name, [inner], [outer]))
        return _needed(nodes, caller.outputs)


def _needed(nodes: list[Node], outputs: Iterable[str]) -> list[Node]:
    return Model(nodes, {}, list(filter(None, outputs)), {}).pruned().nodes


def branch_nodes(node: Node) -> Iterator[Node]:
    """The nodes of both branches of an If, and of those within them."""
    for branch in map(node.attributes.get, BRANCHES):
        if isinstance(branch, Body):
            for inner in branch.in_place_of(node):
                yield from branch_nodes(inner)
                yield inner
