"""The values that join a graph's nodes, and the ops that their operators stand for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from tilewire import _dtypes
from tilewire._shapes import Shape, Spec
from tilewire.errors import invalid
from tilewire.v1.tensor_pb2 import ViewStep
from tilewire.views import Operand, Viewable, as_view


class Operators(Protocol):
    """The ops of a graph that a value's operators stand for."""

    def add(self, a: Operand, b: Operand) -> Value: ...
    def subtract(self, a: Operand, b: Operand) -> Value: ...
    def multiply(self, a: Operand, b: Operand) -> Value: ...
    def divide(self, a: Operand, b: Operand) -> Value: ...
    def matmul(self, a: Operand, b: Operand) -> Value: ...
    def remainder(self, a: Operand, b: Operand) -> Value: ...
    def power(self, a: Operand, b: Operand) -> Value: ...
    def bitwise_and(self, a: Operand, b: Operand) -> Value: ...
    def bitwise_or(self, a: Operand, b: Operand) -> Value: ...
    def bitwise_xor(self, a: Operand, b: Operand) -> Value: ...
    def shift_left(self, a: Operand, b: Operand) -> Value: ...
    def shift_right(self, a: Operand, b: Operand) -> Value: ...
    def less(self, a: Operand, b: Operand) -> Value: ...
    def less_equal(self, a: Operand, b: Operand) -> Value: ...
    def greater(self, a: Operand, b: Operand) -> Value: ...
    def greater_equal(self, a: Operand, b: Operand) -> Value: ...
    def negative(self, x: Operand) -> Value: ...
    def abs(self, x: Operand) -> Value: ...
    def logical_not(self, x: Operand) -> Value: ...
    def gather(self, x: Operand, indices: Operand, axis: int) -> Value: ...


class Value(Viewable["Value"]):
    """An input of a graph or the result of a node.

    It takes view steps and NumPy's operators, except for //, == and !=. The last two compare
    identity, so that a value can be a key; `Graph.equal` compares elements.
    """

    __array_ufunc__ = None  # Makes `array + value` come here, instead of looping over the array.

    def __init__(
        self, graph: Operators, name: str, spec: Spec, steps: Sequence[ViewStep] = ()
    ) -> None:
        self._graph = graph
        self._name = name
        self._spec = spec
        self._steps = tuple(steps)

    def _then(self, step: ViewStep, shape: Shape | None) -> Value:
        return Value(self._graph, self._name, Spec(self._spec.dtype, shape), (*self._steps, step))

    def __getitem__(self, key: Any) -> Value:
        """NumPy's indexing. One item may be a tensor of integers, which makes it a gather."""
        items = list(key) if isinstance(key, tuple) else [key]
        if not any(map(_is_tensor, items)):
            return super().__getitem__(key)
        if sum(map(_is_tensor, items)) > 1:
            raise invalid("only one index may be a tensor; use gather_nd for more")
        picking = [i for i, item in enumerate(items) if not _keeps_axis(item)]
        items = list(self._without_ellipsis(items))
        position = next(i for i, item in enumerate(items) if _is_tensor(item))
        index, items[position] = items[position], slice(None)
        indices = index if isinstance(index, Viewable) else as_view("an index", index)
        if indices._spec.dtype == _dtypes.BOOL:
            raise invalid("a bool index gives a shape that depends on data; use where")
        axis = sum(map(_keeps_axis, items[:position]))
        is_whole = all(isinstance(item, slice) and item == slice(None) for item in items)
        result = self._graph.gather(self if is_whole else self[tuple(items)], indices, axis)
        if picking[-1] - picking[0] < len(picking):
            return result
        # NumPy puts the tensor's axes first if a slice stands between it and an integer.
        picked = range(axis, axis + indices.ndim)
        return result.permute([*picked, *range(axis), *range(picked.stop, result.ndim)])

    def __add__(self, other: Operand) -> Value:
        return self._graph.add(self, other)

    def __radd__(self, other: Operand) -> Value:
        return self._graph.add(other, self)

    def __sub__(self, other: Operand) -> Value:
        return self._graph.subtract(self, other)

    def __rsub__(self, other: Operand) -> Value:
        return self._graph.subtract(other, self)

    def __mul__(self, other: Operand) -> Value:
        return self._graph.multiply(self, other)

    def __rmul__(self, other: Operand) -> Value:
        return self._graph.multiply(other, self)

    def __truediv__(self, other: Operand) -> Value:
        return self._graph.divide(self, other)

    def __rtruediv__(self, other: Operand) -> Value:
        return self._graph.divide(other, self)

    def __matmul__(self, other: Operand) -> Value:
        return self._graph.matmul(self, other)

    def __rmatmul__(self, other: Operand) -> Value:
        return self._graph.matmul(other, self)

    def __mod__(self, other: Operand) -> Value:
        return self._graph.remainder(self, other)

    def __rmod__(self, other: Operand) -> Value:
        return self._graph.remainder(other, self)

    def __pow__(self, other: Operand) -> Value:
        return self._graph.power(self, other)

    def __rpow__(self, other: Operand) -> Value:
        return self._graph.power(other, self)

    def __and__(self, other: Operand) -> Value:
        return self._graph.bitwise_and(self, other)

    def __rand__(self, other: Operand) -> Value:
        return self._graph.bitwise_and(other, self)

    def __or__(self, other: Operand) -> Value:
        return self._graph.bitwise_or(self, other)

    def __ror__(self, other: Operand) -> Value:
        return self._graph.bitwise_or(other, self)

    def __xor__(self, other: Operand) -> Value:
        return self._graph.bitwise_xor(self, other)

    def __rxor__(self, other: Operand) -> Value:
        return self._graph.bitwise_xor(other, self)

    def __lshift__(self, other: Operand) -> Value:
        return self._graph.shift_left(self, other)

    def __rlshift__(self, other: Operand) -> Value:
        return self._graph.shift_left(other, self)

    def __rshift__(self, other: Operand) -> Value:
        return self._graph.shift_right(self, other)

    def __rrshift__(self, other: Operand) -> Value:
        return self._graph.shift_right(other, self)

    def __lt__(self, other: Operand) -> Value:
        return _Comparison(self._graph.less(self, other))

    def __le__(self, other: Operand) -> Value:
        return _Comparison(self._graph.less_equal(self, other))

    def __gt__(self, other: Operand) -> Value:
        return _Comparison(self._graph.greater(self, other))

    def __ge__(self, other: Operand) -> Value:
        return _Comparison(self._graph.greater_equal(self, other))

    def __neg__(self) -> Value:
        if self._spec.dtype in _dtypes.INTEGERS:
            return self._graph.negative(self)
        return self._graph.multiply(self, -1)  # Unlike `negative`, this fuses with a product.

    def __abs__(self) -> Value:
        return self._graph.abs(self)

    def __invert__(self) -> Value:
        if self._spec.dtype == _dtypes.BOOL:
            return self._graph.logical_not(self)
        if self._spec.dtype not in _dtypes.INTEGERS:
            raise invalid(f"~ takes integers or bool, not {_dtypes.name_of(self._spec.dtype)}")
        return self._graph.bitwise_xor(self, ~np.zeros((), self.dtype))


class _Comparison(Value):
    """What < <= > >= give. Python would take it for true in `if x < 0` and in `0 < x < 1`."""

    def __init__(self, value: Value) -> None:
        super().__init__(value._graph, value._name, value._spec)

    def __bool__(self) -> bool:
        raise invalid("a comparison has no truth value until the program runs; use &, | or where")


def _is_tensor(item: Any) -> bool:
    return isinstance(item, Viewable | list) or getattr(item, "ndim", 0) > 0


def _keeps_axis(item: Any) -> bool:
    return item is None or item is Ellipsis or isinstance(item, slice)
