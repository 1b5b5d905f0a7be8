"""Moves elements about, alike for the graph's tensors and for arrays that are known at import.

So one rule serves an op on the server, on a constant and on a shape. A shape that has open lengths
is an array of objects.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import ml_dtypes
import numpy as np

from tilewire._arrays import Array
from tilewire._builder import Value
from tilewire._shapes import Extent, Shape
from tilewire.errors import invalid
from tilewire.onnx_import._errors import NeedsShapesError
from tilewire.views import View

Tensor: TypeAlias = Value | View
Data: TypeAlias = Tensor | Array
D = TypeVar("D", bound=Data)


@dataclass(frozen=True, order=True)
class OpenLength:
    """The length of an axis of the value with that name, which each call chooses."""

    value: str
    axis: int


def has_open_lengths(x: object) -> bool:
    """Whether x is a shape, or a part of one, that is not known at import."""
    if not isinstance(x, np.ndarray) or x.dtype != object:
        return False
    return any(isinstance(n, OpenLength) for n in x.flat)


def lengths_array(lengths: Any) -> Array:
    """Lengths as an array, which is int64 if none is open."""
    array = np.array(lengths, object)
    return array if has_open_lengths(array) else array.astype(np.int64)


def type_of(x: Data) -> np.dtype[Any]:
    """The type that the model takes x to have."""
    return np.dtype(np.int64 if has_open_lengths(x) else x.dtype)


def limits(dtype: np.dtype[Any]) -> tuple[float, float]:
    """The lowest and the highest finite value of a type, be it one of NumPy's or not."""
    describe: Any = ml_dtypes.iinfo if "int" in dtype.name else ml_dtypes.finfo
    number = int if "int" in dtype.name else float
    return number(describe(dtype).min), number(describe(dtype).max)


def is_half(dtype: np.dtype[Any] | str | None) -> bool:
    """Whether it is a float of 16 bits."""
    return str(dtype) in ("float16", "bfloat16")


def is_integer(dtype: np.dtype[Any] | str) -> bool:
    """Whether it is one of NumPy's own integers, or bool."""
    return np.dtype(dtype).kind in "iub"


def fixed(lengths: Sequence[Extent]) -> list[int]:
    """Lengths that the graph depends on."""
    if None in lengths:
        raise NeedsShapesError
    return [length for length in lengths if length is not None]


def product(lengths: Sequence[Extent]) -> Extent:
    """The number of elements, if it is known."""
    return None if None in lengths else math.prod(fixed(lengths))


def from_front(axis: int, rank: int) -> int:
    """An axis that may count from the end."""
    if not -rank <= axis < rank:
        raise invalid(f"axis {axis} is outside a tensor of {rank} axes")
    return axis % rank


def distinct_axes(axes: Iterable[int], rank: int) -> list[int]:
    """Axes that may count from the end, of which none may come twice."""
    result = [from_front(axis, rank) for axis in axes]
    if len(set(result)) != len(result):
        raise invalid(f"the axes {result} hold one twice")
    return result


def reshaped(x: D, shape: Shape) -> D:
    """A reshape in which one length may be open, since the server can infer one."""
    if shape.count(None) > 1:
        raise NeedsShapesError
    result: Any = x if shape == x.shape else x.reshape([-1 if n is None else n for n in shape])
    return result  # type: ignore[no-any-return]


def permuted(x: Data, axes: Sequence[int]) -> Data:
    """The axes in another order."""
    return x.transpose(axes) if isinstance(x, np.ndarray) else x.permute(axes)


def along(x: Data, axis: int, taken: slice) -> Data:
    """A slice of one axis."""
    return x[(slice(None),) * axis + (taken,)]


def expanded(x: Data, shape: Sequence[int]) -> Data:
    """A broadcast to `shape`, in which -1 keeps an axis as it is."""
    if not isinstance(x, np.ndarray):
        return x.expand(shape)
    return np.broadcast_to(x, np.broadcast_shapes(x.shape, [1 if n == -1 else n for n in shape]))


def padded(x: Data, pads: Sequence[tuple[int, int]], value: Any = 0) -> Data:
    """Surrounded with `value`, by (before, after) on each axis. A negative amount crops."""
    if not any(map(any, pads)):
        return x
    if any(isinstance(n, int) and n + sum(pad) < 0 for n, pad in zip(x.shape, pads, strict=True)):
        raise invalid(f"the pads {pads} crop more than the shape {x.shape} holds")
    if not isinstance(x, np.ndarray):
        return x.pad(pads, value)
    kept = x[tuple(slice(max(-before, 0), min(after, 0) or None) for before, after in pads)]
    return np.pad(kept, np.maximum(pads, 0), constant_values=np.array(value, x.dtype))
