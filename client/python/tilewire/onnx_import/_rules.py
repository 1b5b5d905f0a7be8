"""The table of supported ops, and what the function for each of them is handed."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, TypeVar, cast

import numpy as np
import numpy.typing as npt

from tilewire._arrays import Array
from tilewire._lengths import Length
from tilewire._shapes import Extent
from tilewire.errors import invalid
from tilewire.graph import Graph
from tilewire.onnx_import._bodies import Body
from tilewire.onnx_import._data import Data, Ratio, Tensor, formulas, has_open_lengths, type_of
from tilewire.onnx_import._errors import NeedsShapesError
from tilewire.onnx_import._model import Node
from tilewire.views import view


class Call:
    """A node, with what its operands have become.

    It notes which attributes and operands the rule reads. A node with others is refused, so a rule
    cannot overlook one.

    Attributes:
        ops: The ops of `graph`, which name what they add after the node, as `name` does.
    """

    def __init__(
        self, node: Node, operands: Sequence[Data | None], graph: Graph, names: set[str]
    ) -> None:
        self.op, self.opset, self.bounds = node.op, node.opset, node.bounds
        self.operand_count, self.output_count = len(operands), len(node.outputs)
        self.graph = graph
        self.ops = cast("Graph", _NamingOps(self))
        self.node = node
        self._operands = operands
        self._names = names  # Those that the graph has used.
        self._read: set[str | int] = set()

    def __getitem__(self, position: int) -> Tensor:
        """An operand for an op of the graph."""
        x = self.data(position)
        if not isinstance(x, np.ndarray):
            return x
        if not has_open_lengths(x):
            return view(x)
        parts = [self.scalar(n, type_of(x)).reshape(1) for n in x.flat]
        return (self.ops.concat(parts) if len(parts) > 1 else parts[0]).reshape(x.shape)

    def scalar(self, length: Extent | Ratio, dtype: npt.DTypeLike = "int64") -> Tensor:
        """A length as a tensor without axes."""
        if isinstance(length, Ratio):
            divisor = np.array(length.denominator, dtype)
            return self.ops.divide(self.scalar(length.numerator, dtype), divisor)
        (n,) = formulas([length])
        if not isinstance(n, Length):
            return view(np.array(n, dtype))
        if np.dtype(dtype) == bool:
            return self.ops.astype(self.scalar(n), bool)
        return self.ops.arange(n, n + 1, dtype=dtype).reshape(())

    def optional(self, position: int) -> Tensor | None:
        """The same, for one that may be left out."""
        return self[position] if self.has(position) else None

    def data(self, position: int) -> Data:
        """An operand, as an array if it is a constant or a shape."""
        self._read.add(position)
        if position >= self.operand_count or (x := self._operands[position]) is None:
            raise invalid(f"operand {position} is missing")
        if isinstance(x, list):
            raise invalid(f"operand {position} is a sequence")
        return x

    def has(self, position: int) -> bool:
        """Whether an operand is given."""
        return bool(self.node.input(position))

    def is_constant(self, *positions: int) -> bool:
        """Whether the values of those operands are known, as far as they are given."""
        given = [self.data(position) for position in positions if self.has(position)]
        return all(isinstance(x, np.ndarray) and not has_open_lengths(x) for x in given)

    def constant(self, position: int, default: Any = None) -> Array:
        """The value of one of the rule's `parameters`."""
        if default is not None and not self.has(position):
            return np.asarray(default)
        x = self.data(position)
        if not isinstance(x, np.ndarray) or has_open_lengths(x):
            raise NeedsShapesError
        return x

    def get(self, attribute: str, default: Any = None) -> Any:
        """An attribute."""
        self._read.add(attribute)
        return self.node.attributes.get(attribute, default)

    def setting(self, attribute: str, position: int, default: Any = None) -> Any:
        """A list that early opsets give as an attribute and later ones as an operand."""
        if self.has(position):
            return self.constant(position).ravel().tolist()
        return self.get(attribute, default)

    def lengths(self, attribute: str, position: int) -> list[int | Length]:
        """The same, where the rule can take open lengths."""
        if self.has(position) and has_open_lengths(x := self.data(position)):
            return formulas(np.ravel(np.asarray(x)))
        return list(self.setting(attribute, position))

    def number(self, attribute: str, position: int, default: Any = None) -> Any:
        """Like `setting`, for one number."""
        if not self.has(position):
            return self.get(attribute, default)
        if (values := self.constant(position)).size != 1:
            raise invalid(f"operand {position} has shape {values.shape}, but must be one number")
        return values.item()

    def wants(self, output: int) -> bool:
        """Whether anything reads that output."""
        return any(self.node.outputs[output : output + 1])

    def name(self) -> str:
        """A name for one more node of the graph: the ONNX node's own, then with #2, #3, ..."""
        name, count = self.node.name, 1
        while name in self._names:
            count += 1
            name = f"{self.node.name}#{count}"
        self._names.add(name)
        return name

    def check_all_read(self, rule: Rule) -> None:
        """Refuses what the rule has neither read nor declared."""
        # consumed_inputs is a hint about memory, which many ops take before opset 6.
        handled = {*self._read, *rule.only, *rule.ignores, "consumed_inputs"}
        for attribute in self.node.attributes:
            if attribute not in handled:
                raise invalid(f"the attribute {attribute} is not supported")
        for position in range(self.operand_count):
            if self.has(position) and position not in handled:
                raise invalid(f"operand {position} is not supported")


class _NamingOps:
    def __init__(self, call: Call) -> None:
        self._call = call

    def __getattr__(self, op: str) -> Callable[..., Any]:
        return functools.partial(getattr(self._call.graph, op), name=self._call.name())


Convert: TypeAlias = Callable[[Call], Data | Sequence[Data] | Body]
C = TypeVar("C", bound=Convert)


@dataclass(frozen=True)
class Rule:
    """How an op is imported, and in which of its forms.

    Attributes:
        convert: Adds the op to the graph and returns its outputs, or returns a body to inline.
        since: The first opset whose version of the op it follows.
        parameters: Operands whose values shape the graph. An input of the model may be one, and
            the graph is then built for the value that each call brings.
        computable: Those of the parameters that the model may also compute from its data.
        only: The values that are supported, for attributes that have others.
        ignores: The attributes, and the positions of the operands, that change no result.
        outputs: How many of the op's outputs can be computed, or None for all.
        folded_by: What computes the op when all its operands are constants: ONNX's reference,
            `convert` itself on arrays, or the server on each run.
        note: For the manual: the limits that the fields above do not show.
    """

    convert: Convert
    since: int = 1
    parameters: Collection[int] = ()
    computable: Collection[int] = ()
    only: Mapping[str, Collection[Any]] = field(default_factory=dict)
    ignores: Collection[str | int] = ()
    outputs: int | None = None
    folded_by: Literal["reference", "rule", "server"] = "reference"
    note: str = ""


RULES: dict[str, Rule] = {}


def rule(*ops: str, **limits: Any) -> Callable[[C], C]:
    """Registers a function for some ops. The keywords are those of `Rule`."""

    def register(convert: C) -> C:
        RULES.update(dict.fromkeys(ops, Rule(convert, **limits)))
        return convert

    return register
