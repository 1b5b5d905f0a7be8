"""An ONNX model as plain Python values, which the passes rewrite."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
from onnx import defs, helper

from tilewire._arrays import Array, as_array
from tilewire._lengths import Length
from tilewire._shapes import Extent, Shape
from tilewire.errors import invalid


@dataclass(frozen=True)
class Node:
    """One op. An operand or an output that is left out has the name "".

    Attributes:
        op: With its domain in front, unless that is the default one.
        opset: The version of that domain, or 0 if the model does not import it.
        schema: What ONNX says of the op at that version. Other domains' ops have none, and
            neither do the nodes that a pass has written.
        bounds: For an op on integers, the activation that the QDQ pass has merged into it.
        on_server: The server computes it even if its operands are constants.
    """

    op: str
    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    opset: int = 0
    schema: defs.OpSchema | None = None
    bounds: tuple[int, int] | None = None
    on_server: bool = False

    @classmethod
    def standard(
        cls, op: str, name: str, inputs: Iterable[str], outputs: Iterable[str], **attributes: Any
    ) -> Node:
        """A standard op for a pass to write, as opset 21 has it."""
        return cls(op, name, tuple(inputs), tuple(outputs), attributes, 21, defs.get_schema(op, 21))

    def input(self, position: int) -> str:
        """The name of an optional operand."""
        return self.inputs[position] if position < len(self.inputs) else ""


class Input(NamedTuple):
    """What the model declares of an input. None is an unknown rank, or no tensor's type."""

    dtype: np.dtype[Any] | None
    shape: Shape | None


@dataclass(frozen=True)
class Model:
    """The nodes are in an order in which they can run."""

    nodes: list[Node]
    inputs: dict[str, Input]
    outputs: list[str]
    constants: dict[str, Array]
    # A call may give these, and they are not sent.
    unread_inputs: Mapping[str, Input] = field(default_factory=dict)

    def with_constants(self, given: Mapping[str, npt.ArrayLike]) -> Model:
        """The model with values in the place of some inputs or initializers."""
        constants = dict(self.constants)
        for name, value in given.items():
            if name in self.unread_inputs:
                continue
            declared = self.inputs.get(name, self.constants.get(name))
            if declared is None:
                raise invalid(f"constants holds {name!r}; the inputs are {list(self.inputs)}")
            constants[name] = _typed(name, value, declared.dtype)
        inputs = {name: spec for name, spec in self.inputs.items() if name not in given}
        unread = {name: spec for name, spec in self.unread_inputs.items() if name not in given}
        return replace(self, inputs=inputs, constants=constants, unread_inputs=unread)

    def check_shapes(self, shapes: Mapping[str, Shape]) -> str:
        """Refuses inputs of another rank or fixed length than the declared one.

        Returns:
            A description of two axes that share a name but not a length, or else "".
        """
        bound: dict[Length, tuple[Extent, str]] = {}
        mismatch = ""
        for name, shape in shapes.items():
            if (declared := self.inputs[name].shape) is None:
                continue
            pairs = list(zip(declared, shape, strict=False))
            if len(shape) != len(declared) or any(isinstance(n, int) and n != m for n, m in pairs):
                raise invalid(f"input {name!r} has shape {shape}, but the model takes {declared}")
            for axis, length in pairs:
                if isinstance(axis, Length):
                    first, where = bound.setdefault(axis, (length, name))
                    if first != length:
                        mismatch = f"axis {axis} is {first} in {where!r} but {length} in {name!r}"
        return mismatch

    def shares_axis_names(self) -> bool:
        """Whether two axes of the inputs have the same name."""
        axes = [n for x in self.inputs.values() for n in x.shape or () if isinstance(n, Length)]
        return len(set(axes)) < len(axes)

    def with_axes_apart(self) -> Model:
        """The model with a name of its own for each open axis of the inputs."""
        numbers, inputs = itertools.count(), dict(self.inputs)
        for name, (dtype, shape) in self.inputs.items():
            if shape is not None:
                apart = (n if isinstance(n, int) else Length(f"{n}_{next(numbers)}") for n in shape)
                inputs[name] = Input(dtype, tuple(apart))
        return replace(self, inputs=inputs)

    def pruned(self) -> Model:
        """The model without the nodes and optional outputs that nothing reads."""
        needed, nodes = set(self.outputs), []
        for node in reversed(self.nodes):
            if not needed.isdisjoint(node.outputs):
                outputs = tuple(name if name in needed else "" for name in node.outputs)
                nodes.append(replace(node, outputs=outputs))
                needed.update(filter(None, node.inputs))
        return replace(self, nodes=nodes[::-1])


class Wiring:
    """Who makes and who reads each value of a model."""

    def __init__(self, model: Model) -> None:
        self._makers = {name: node for node in model.nodes for name in node.outputs if name}
        self._readers = Counter(name for node in model.nodes for name in node.inputs)
        self._readers.update(model.outputs)

    def maker(self, name: str) -> Node | None:
        """The node whose output it is."""
        return self._makers.get(name)

    def private_maker(self, name: str) -> Node | None:
        """The same, if the value is read only once."""
        return self.maker(name) if self._readers[name] == 1 else None


def numpy_type(code: int) -> np.dtype[Any] | None:
    """The dtype for one of ONNX's type numbers."""
    try:
        return np.dtype(helper.tensor_dtype_to_np_dtype(code))
    except KeyError:
        return None


def type_name(dtype: np.dtype[Any]) -> str:
    """What errors call a type."""
    return "string" if dtype.kind == "O" else dtype.name


def _typed(name: str, value: npt.ArrayLike, dtype: np.dtype[Any] | None) -> Array:
    """A copy in the model's type. Floats may round, but integers must keep their values."""
    if dtype is None:
        raise invalid(f"input {name!r} is not a tensor")
    given = as_array(f"input {name!r}", value)
    try:
        with np.errstate(invalid="ignore"):
            typed = given.astype(dtype)
        if dtype.kind not in "iub" or np.array_equal(typed, given):
            return typed
    except (OverflowError, TypeError, ValueError):
        pass
    raise invalid(f"input {name!r} holds values that are not of its type, {type_name(dtype)}")
