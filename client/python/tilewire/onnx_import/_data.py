"""Moves elements about, alike for the graph's tensors and for arrays that are known at import.

So one rule serves an op on the server, on a constant and on a shape. A shape that has open lengths
is an array of objects: integers, `Length`s, and None for a length that has no formula. What a model
makes of it may have another type, which the array's dtype notes, and may hold `Ratio`s.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar, cast

import ml_dtypes
import numpy as np
import numpy.typing as npt

from tilewire._arrays import Array
from tilewire._builder import Value
from tilewire._lengths import Length
from tilewire._shapes import Extent, Shape
from tilewire.errors import Error, invalid
from tilewire.onnx_import._errors import NeedsShapesError
from tilewire.views import View, view

Tensor: TypeAlias = Value | View
Data: TypeAlias = Tensor | Array
D = TypeVar("D", bound=Data)

_LONGEST_FORMULA = 512  # Half of what the server takes, since a rule may add to it.


@dataclass(frozen=True)
class Ratio:
    """A float that follows from open lengths, and need not be whole."""

    numerator: Length | int
    denominator: int


def has_open_lengths(x: object) -> bool:
    """Whether x is a shape, or a part of one, that is not known at import."""
    if not isinstance(x, np.ndarray) or x.dtype != object:
        return False
    return any(n is None or isinstance(n, Length | Ratio) for n in x.flat)


def lengths_array(lengths: Any, dtype: npt.DTypeLike = np.int64) -> Array:
    """Lengths as an array that stands for one of `dtype`, and is one if none is open."""
    array = np.array(lengths, object)
    if not has_open_lengths(array):
        return array.astype(dtype)
    typed = np.empty(array.shape, np.dtype(object, metadata={"type": np.dtype(dtype)}))
    typed[...] = array  # A conversion would keep the metadata of an array of objects.
    return typed


def type_of(x: Data) -> np.dtype[Any]:
    """The type that the model takes x to have."""
    if not has_open_lengths(x):
        return np.dtype(x.dtype)
    notes: Any = np.dtype(x.dtype).metadata
    return np.dtype(notes["type"] if notes else np.int64)


def limits(dtype: np.dtype[Any]) -> tuple[float, float]:
    """The lowest and the highest finite value of a type, be it one of NumPy's or not."""
    describe: Any = ml_dtypes.iinfo if "int" in dtype.name else ml_dtypes.finfo
    number = int if "int" in dtype.name else float
    return number(describe(dtype).min), number(describe(dtype).max)


def precision(dtype: np.dtype[Any]) -> float:
    """The distance from 1 to the next float of a type."""
    describe: Any = ml_dtypes.finfo
    return float(describe(dtype).eps)


def is_half(dtype: np.dtype[Any] | str | None) -> bool:
    """Whether it is a float of 16 bits."""
    return str(dtype) in ("float16", "bfloat16")


def is_integer(dtype: np.dtype[Any] | str) -> bool:
    """Whether it is one of NumPy's own integers, or bool."""
    return np.dtype(dtype).kind in "iub"


def fixed(lengths: Sequence[Extent]) -> list[int]:
    """Lengths whose values the graph depends on."""
    if not all(isinstance(n, int) for n in lengths):
        raise NeedsShapesError
    return cast("list[int]", list(lengths))


def formulas(lengths: Iterable[Extent]) -> list[int | Length]:
    """Lengths that the graph must state, be it as formulas."""
    result = list(lengths)
    if any(n is None or isinstance(n, Ratio) or len(str(n)) > _LONGEST_FORMULA for n in result):
        raise NeedsShapesError
    return cast("list[int | Length]", result)


def product(lengths: Sequence[Extent]) -> Extent:
    """The number of elements, if it has a formula."""
    return None if None in lengths else cast("Extent", math.prod(cast("Any", lengths)))


def is_negative(length: Extent) -> bool:
    """Whether it is below 0 in every call."""
    return isinstance(length, int) and length < 0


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


def ready_for(x: Data, numbers: Iterable[Extent]) -> Data:
    """x, for a view step with these numbers. With an open one, only the server can take it."""
    if not isinstance(x, np.ndarray) or not any(isinstance(n, Length) for n in numbers):
        return x
    try:
        return view(x)
    except Error:  # Its type cannot travel.
        raise NeedsShapesError from None


def reshaped(x: D, shape: Shape) -> D:
    """A reshape to a shape that is sure to have as many elements."""
    if shape == x.shape and shape.count(None) < 2:
        return x
    is_inferred = sum(not isinstance(n, int) for n in shape) == 1 and 0 not in shape
    lengths: Any = (
        [n if isinstance(n, int) else -1 for n in shape] if is_inferred else formulas(shape)
    )
    return cast("D", x.reshape(lengths))


def permuted(x: Data, axes: Sequence[int]) -> Data:
    """The axes in another order."""
    return x.transpose(axes) if isinstance(x, np.ndarray) else x.permute(axes)


def along(x: Data, axis: int, taken: slice) -> Data:
    """A slice of one axis."""
    return ready_for(x, (taken.start, taken.stop))[(slice(None),) * axis + (taken,)]


def expanded(x: Data, shape: Sequence[int | Length]) -> Data:
    """A broadcast to `shape`, in which -1 keeps an axis as it is."""
    if not isinstance(x := ready_for(x, shape), np.ndarray):
        return x.expand(shape)
    lengths = [1 if n == -1 else n for n in fixed(shape)]
    return np.broadcast_to(x, np.broadcast_shapes(x.shape, lengths))


def broadcast_to(x: Data, shape: Shape) -> Data:
    """A broadcast that states only the lengths that change."""
    if x.shape == shape:
        return x
    added = len(shape) - x.ndim
    changed = [-1 if own == n else n for own, n in zip(x.shape, shape[added:], strict=True)]
    return expanded(x, formulas([*shape[:added], *changed]))


def padded(x: Data, pads: Sequence[tuple[Any, Any]], value: Any = 0) -> Data:
    """Surrounded with `value`, by (before, after) on each axis. A negative amount crops."""
    if not any(map(any, pads)):
        return x
    if any(
        n is not None and is_negative(n + sum(pad)) for n, pad in zip(x.shape, pads, strict=True)
    ):
        raise invalid(f"the pads {pads} crop more than the shape {x.shape} holds")
    if not isinstance(x := ready_for(x, (n for pad in pads for n in pad)), np.ndarray):
        return x.pad(pads, value)
    kept = x[tuple(slice(max(-before, 0), min(after, 0) or None) for before, after in pads)]
    return np.pad(kept, np.maximum(pads, 0), constant_values=np.array(value, x.dtype))
