"""The table of spellings, and what the function for each of them is handed.

Every node is first converted as it stands, so a function knows every shape and type. If the node
ends a spelling, its value is then replaced. Nodes that nothing reads drop out of the program.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from tilewire.graph import Graph
from tilewire.onnx_import._data import Data, Tensor
from tilewire.onnx_import._model import Node
from tilewire.onnx_import._rules import Call
from tilewire.onnx_import._spellings.patterns import Found, Pattern
from tilewire.onnx_import._trace import Trace


class Match:
    """What the labels of a pattern stand for.

    Attributes:
        ops: The graph's ops, which name what they add after the last node and the spelling.
        result: The value as the model spells it.
    """

    def __init__(self, trace: Trace, found: Found, ops: Graph, result: Tensor) -> None:
        self.trace, self.found, self.ops, self.result = trace, found, ops, result

    def __getitem__(self, label: str) -> Any:
        return self.trace.values[self.name(label)]

    def __contains__(self, label: str) -> bool:
        return label in self.found.bound

    def get(self, label: str) -> Any:
        """A value that only some ways to fit the pattern have."""
        return self.trace.values.get(self.found.bound.get(label, ""))

    def name(self, label: str) -> str:
        """The model's name for a value."""
        return str(self.found.bound[label])

    def number(self, label: str, default: float = 1) -> float:
        """What a `Number` or a `Product` has found."""
        return float(self.found.bound.get(label, default))

    def node(self, label: str) -> Node:
        """The maker of a value that an `Op` has found."""
        node = self.trace.maker(self.name(label))
        assert node is not None
        return node

    def core(self, label: str) -> Any:
        """A value without the repeats of a broadcast."""
        return self.trace.core(self[label])

    def spread(self, core: Data) -> Data:
        """A broadcast to the result's shape."""
        return self.trace.spread(core, self.result.shape)

    def within(self, name: str, pattern: Pattern) -> Iterator[Match]:
        """Each way in which another value fits another pattern, whoever else reads its parts."""
        for found in pattern.fit(self.trace, name, Found({})):
            yield Match(self.trace, found, self.ops, self.trace.values[name])


Rewrite: TypeAlias = Callable[[Match], Data | None]

_SPELLINGS: list[tuple[Pattern, Rewrite]] = []


def spelling(pattern: Pattern) -> Callable[[Rewrite], Rewrite]:
    """Registers a function that computes the pattern's value, or gives None if it cannot."""

    def register(rewrite: Rewrite) -> Rewrite:
        _SPELLINGS.append((pattern, rewrite))
        return rewrite

    return register


def recognize(node: Node, trace: Trace, graph: Graph, names: set[str]) -> Data | None:
    """A better way to compute the node's first output, if there is one."""
    name = node.outputs[0]
    result = trace.values.get(name)
    if not isinstance(result, Tensor) or trace.origin(name) != name or None in result.shape:
        return None
    for pattern, rewrite in _SPELLINGS:
        for found in pattern.fit(trace, name, Found({})):
            if any(trace.readers(inner) - found.inner for inner in found.inner - {name}):
                continue  # The inner values would have to be computed all the same.
            named = replace(node, name=f"{node.name}#{rewrite.__name__.strip('_')}")
            better = rewrite(Match(trace, found, Call(named, (), graph, names).ops, result))
            # A constant of a higher rank, say, may have broadcast the model's result.
            if better is not None and (better.shape, better.dtype) == (result.shape, result.dtype):
                return better
    return None


def is_real(x: Any) -> bool:
    """Whether x is a tensor of the floats that every fused op takes."""
    is_tensor = isinstance(x, Tensor | np.ndarray)
    return is_tensor and str(x.dtype) in ("float32", "float16", "bfloat16")


def is_weights(x: Any) -> bool:
    """Whether x is also a constant."""
    return is_real(x) and isinstance(x, np.ndarray)
