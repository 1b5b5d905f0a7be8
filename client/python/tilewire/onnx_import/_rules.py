"""The table of supported ops, and what the function for each of them is handed."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

import numpy as np

from tilewire._arrays import Array
from tilewire._builder import Value
from tilewire._shapes import Length, Shape
from tilewire.errors import invalid
from tilewire.graph import Graph
from tilewire.onnx_import._folding import Lengths, NeedsShapesError
from tilewire.onnx_import._model import Node
from tilewire.views import View, view

Tensor: TypeAlias = Value | View
Item: TypeAlias = Tensor | Array | Lengths


@dataclass
class Call:
    """A node, with what its operands have become."""

    node: Node
    operands: Sequence[Item | None]
    graph: Graph
    opset: int
    names: set[str]  # Those that the graph has used.

    def __getitem__(self, position: int) -> Tensor:
        """An operand that the op requires."""
        if (tensor := self.optional(position)) is None:
            raise invalid(f"operand {position} is missing")
        return tensor

    def optional(self, position: int) -> Tensor | None:
        """An operand that may be left out."""
        item = self._item(position)
        if isinstance(item, Lengths):
            raise NeedsShapesError
        return view(item) if isinstance(item, np.ndarray) else item

    def all(self) -> list[Tensor]:
        """Every operand."""
        return [self[position] for position in range(len(self.operands))]

    def constant(self, position: int, default: Any = None) -> Array:
        """The value of one of the rule's `parameters`."""
        item = self._item(position)
        if isinstance(item, np.ndarray):
            return item
        if item is not None:
            raise NeedsShapesError
        if default is None:
            raise invalid(f"operand {position} is missing")
        return np.asarray(default)

    def get(self, attribute: str, default: Any = None) -> Any:
        """An attribute."""
        return self.node.attributes.get(attribute, default)

    def setting(self, attribute: str, position: int, default: Any = None) -> Any:
        """What early opsets give as an attribute and later ones as an operand."""
        if self._item(position) is None:
            return self.get(attribute, default)
        return self.constant(position).tolist()

    def wants(self, output: int) -> bool:
        """Whether anything reads that output."""
        return any(self.node.outputs[output : output + 1])

    def name(self) -> str:
        """A name for one more node of the graph: the ONNX node's own, then with #2, #3, ..."""
        name, count = self.node.name, 1
        while name in self.names:
            count += 1
            name = f"{self.node.name}#{count}"
        self.names.add(name)
        return name

    def _item(self, position: int) -> Item | None:
        return self.operands[position] if position < len(self.operands) else None


Convert: TypeAlias = Callable[[Call], Item | Sequence[Item | None]]
C = TypeVar("C", bound=Convert)


@dataclass(frozen=True)
class Rule:
    """How an op is imported, and in which of its forms.

    Attributes:
        convert: Adds the op to the graph, and returns its outputs.
        parameters: Operands whose values shape the graph. An input of the model may be one, and
            the graph is then built for the value that each call brings.
        constants: Like `parameters`, but inputs are refused, since they would seldom repeat.
        only: The values that are supported, for attributes that have others.
        outputs: How many of the op's outputs can be computed, or None for all.
    """

    convert: Convert
    parameters: Collection[int] = ()
    constants: Collection[int] = ()
    only: Mapping[str, Collection[Any]] = field(default_factory=dict)
    outputs: int | None = None


RULES: dict[str, Rule] = {}


def rule(*ops: str, **limits: Any) -> Callable[[C], C]:
    """Registers a function for some ops. The keywords are those of `Rule`."""

    def register(convert: C) -> C:
        RULES.update(dict.fromkeys(ops, Rule(convert, **limits)))
        return convert

    return register


def fixed(lengths: Sequence[Length]) -> list[int]:
    """Lengths that the graph depends on."""
    if None in lengths:
        raise NeedsShapesError
    return [length for length in lengths if length is not None]


def product(lengths: Sequence[Length]) -> Length:
    """The number of elements, if it is known."""
    return None if None in lengths else math.prod(fixed(lengths))


def from_front(axis: int, rank: int) -> int:
    """An axis that may count from the end."""
    if not -rank <= axis < rank:
        raise invalid(f"axis {axis} is outside a tensor of {rank} axes")
    return axis % rank


def reshaped(x: Tensor, shape: Shape) -> Tensor:
    """A reshape in which one length may be open, since the server can infer one."""
    if shape.count(None) > 1:
        raise NeedsShapesError
    return x if shape == x.shape else x.reshape([-1 if n is None else n for n in shape])


def along(x: Tensor, axis: int, taken: slice) -> Tensor:
    """A slice of one axis."""
    return x[(slice(None),) * axis + (taken,)]
