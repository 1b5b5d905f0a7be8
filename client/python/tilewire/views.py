"""Views: reshapes, permutations, broadcasts, padding and slices that travel as steps."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

import numpy as np
import numpy.typing as npt

from tilewire import _arrays, _dtypes, _fields, _shapes
from tilewire._arrays import Array
from tilewire._lengths import Length
from tilewire._shapes import Extent, Shape, Spec
from tilewire.errors import invalid
from tilewire.v1.tensor_pb2 import Padding, Range, Tensor, ViewStep

V = TypeVar("V")
Lengths: TypeAlias = int | Length | Sequence[int | Length]


class SupportsDLPack(Protocol):
    """An array of another library, such as a PyTorch tensor."""

    def __dlpack__(self) -> Any: ...


class Viewable(ABC, Generic[V]):
    """A tensor that takes view steps. No step moves data, and the server checks them all."""

    _spec: Spec

    __iter__ = None  # Or Python would iterate by indexing, and not know where to stop.

    @abstractmethod
    def _then(self, step: ViewStep, shape: Shape | None) -> V:
        """This tensor, seen through one more step, which leaves `shape`."""

    @property
    def shape(self) -> Shape:
        """The length of each axis. In a graph, one that each call chooses is a `Length` or None."""
        if self._spec.shape is None:
            raise invalid("the tensor has no shape: an earlier step or op does not fit its operand")
        return self._spec.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype[Any] | str:
        """The NumPy dtype, or the name of a block format."""
        dtype = self._spec.dtype
        return _dtypes.name_of(dtype) if dtype in _dtypes.BLOCK_BYTES else _dtypes.to_numpy(dtype)

    @property
    def T(self) -> V:
        """The axes in reverse order."""
        return self.permute(*reversed(range(self.ndim)))

    def reshape(self, *shape: Lengths) -> V:
        """The elements, in row-major order, in another shape. One length may be -1."""
        lengths = _spread_lengths(shape)
        step = _step(lengths, reshape=ViewStep.Reshape(shape=map(_number, lengths)))
        return self._then(step, _shapes.reshaped(self._spec.shape, lengths))

    def permute(self, *axes: int | Sequence[int]) -> V:
        """The axes in another order, as numpy.transpose takes it."""
        order = _spread("axes", axes)
        step = ViewStep(permute=ViewStep.Permute(axes=order))
        return self._then(step, _shapes.permuted(self._spec.shape, order))

    def expand(self, *shape: Lengths) -> V:
        """A broadcast to `shape`, in which -1 keeps an axis as it is."""
        lengths = _spread_lengths(shape)
        step = _step(lengths, expand=ViewStep.Expand(shape=map(_number, lengths)))
        return self._then(step, _shapes.expanded(self._spec.shape, lengths))

    def flip(self, *axes: int | Sequence[int]) -> V:
        """The given axes reversed, or all of them if none is given."""
        flipped = _spread("axes", axes) if axes else range(self.ndim)
        return self._then(ViewStep(flip=ViewStep.Flip(axes=flipped)), self._spec.shape)

    def pad(self, pads: int | Sequence[Lengths], value: float = 0) -> V:
        """Surrounded with `value`, by (before, after) on each axis. A negative amount crops."""
        amounts = [pads] * self.ndim if isinstance(pads, int) else _fields.entries(pads)
        pairs = [[_length("pads", n) for n in _fields.both_ends("pads", pad)] for pad in amounts]
        pad = ViewStep.Pad(
            pads=[Padding(before=_number(before), after=_number(after)) for before, after in pairs],
            value=_fields.scalar("value", value),
        )
        step = _step([amount for pair in pairs for amount in pair], pad=pad)
        return self._then(step, _shapes.padded(self._spec.shape, pairs))

    def __getitem__(self, key: Any) -> V:
        """NumPy's basic indexing: slices, integers, `...` and None."""
        items = self._without_ellipsis(key if isinstance(key, tuple) else (key,))
        ranges = [
            _checked(item) if isinstance(item, slice) else self._single(axis, item)
            for axis, item in enumerate(item for item in items if item is not None)
        ]
        bounds = [bound for taken in ranges for bound in (taken.start, taken.stop)]
        step = _step(bounds, slice=ViewStep.Slice(ranges=map(_range, ranges)))
        sliced: Any = self._then(step, _shapes.sliced(self._spec.shape, ranges))
        if not all(isinstance(item, slice) for item in items):
            sliced = sliced._with_axes(_indexed_axes(sliced.ndim, items))
        result: V = sliced
        return result

    def _with_axes(self, axes: Sequence[int | None]) -> V:
        """Only these axes, where None is a new one. The others must turn out to have length 1."""
        shape = [1 if axis is None else self.shape[axis] for axis in axes]
        # An inferred length would hide that another open axis, which is dropped, is empty.
        open_axes = sum(not isinstance(length, int) for length in self.shape)
        lengths = [
            n if isinstance(n, int) else -1 if open_axes == 1 else f"shape[{axis}]"
            for axis, n in zip(axes, shape, strict=True)
        ]
        step = _step(lengths, reshape=ViewStep.Reshape(shape=map(_number, lengths)))
        return self._then(step, tuple(shape))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {_dtypes.name_of(self._spec.dtype)} {self._spec.shape}>"

    def _without_ellipsis(self, items: Sequence[Any]) -> Sequence[Any]:
        for position, item in enumerate(items):
            if item is Ellipsis:
                skipped = self.ndim - sum(other is not None for other in items) + 1
                return [*items[:position], *[slice(None)] * skipped, *items[position + 1 :]]
        return items

    def _single(self, axis: int, item: Any) -> slice:
        index = _length("an index", item)
        length = self.shape[axis] if axis < self.ndim else 0
        if isinstance(length, int) and isinstance(index, int) and not -length <= index < length:
            raise invalid(f"index {index} is outside axis {axis} of shape {self.shape}")
        return slice(index, index + 1 or None)


def _spread(name: str, arguments: Sequence[Any]) -> list[int]:
    """Takes f(2, 3) and f((2, 3)) alike."""
    return _fields.integers(name, arguments[0] if len(arguments) == 1 else arguments)


def _spread_lengths(arguments: Sequence[Any]) -> list[int | Length]:
    entries = _fields.entries(arguments[0] if len(arguments) == 1 else arguments)
    return [_length("shape", entry) for entry in entries]


def _length(name: str, value: Any) -> int | Length:
    return value if isinstance(value, Length) else _fields.integer(name, value)


def _number(length: Extent | str) -> int:
    """What a step's message holds where a formula takes its place."""
    return length if isinstance(length, int) else 0


def _step(numbers: Sequence[Extent | str], **step: Any) -> ViewStep:
    """The step, with formulas for those of its numbers that are not plain."""
    formulas = [str(n) if isinstance(n, Length | str) else "" for n in numbers]
    if not any(formulas):
        return ViewStep(**step)
    return ViewStep(computed=ViewStep.Computed(formulas=formulas, **step))


def _checked(item: slice) -> slice:
    start, stop = (
        None if n is None else _length("a slice bound", n) for n in (item.start, item.stop)
    )
    return slice(
        start, stop, None if item.step is None else _fields.integer("a slice bound", item.step)
    )


def _range(item: slice) -> Range:
    start, stop = (None if n is None else _number(n) for n in (item.start, item.stop))
    return Range(start=start, stop=stop, step=item.step)


def _indexed_axes(rank: int, items: Sequence[Any]) -> list[int | None]:
    """Drops the axes that an integer chose, and adds None where the index has it."""
    remaining = iter(range(rank))
    axes = [(item, None if item is None else next(remaining)) for item in items]
    return [*(axis for item, axis in axes if item is None or isinstance(item, slice)), *remaining]


class View(Viewable["View"]):
    """An array or a resident tensor, and the steps through which the server reads it."""

    def __init__(self, source: Source, steps: tuple[ViewStep, ...], spec: Spec) -> None:
        self._source = source
        self._steps = steps
        self._spec = spec

    def _then(self, step: ViewStep, shape: Shape | None) -> View:
        return View(self._source, (*self._steps, step), Spec(self._spec.dtype, shape))


class Stored(Viewable[View]):
    """A tensor whose storage is something other than a plain array."""

    def _then(self, step: ViewStep, shape: Shape | None) -> View:
        return view(self)._then(step, shape)

    @abstractmethod
    def _describe(self, tensor: Tensor) -> Array | None:
        """Fills in all of `tensor` but its bytes, and returns those if they have to travel."""


Source: TypeAlias = Array | Stored
Operand: TypeAlias = npt.ArrayLike | SupportsDLPack | Viewable[Any]


def view(x: Operand) -> View:
    """Starts a chain of view steps on any operand, without copying it."""
    return as_view("x", x)


def as_view(name: str, x: Operand) -> View:
    """`view`, for an argument that errors call `name`."""
    if isinstance(x, View):
        return x
    if isinstance(x, Stored):
        return View(x, (), x._spec)
    if isinstance(x, Viewable):
        raise invalid(f"{name} belongs to a graph, and has no elements outside it")
    array = _arrays.as_array(name, x)
    dtype = _dtypes.parse(name, array.dtype)
    if not array.dtype.isnative:
        array = array.astype(_dtypes.to_numpy(dtype))
    return View(array, (), Spec(dtype, array.shape))


def describe(tensor: Tensor, operand: View) -> Array | None:
    """Fills in `tensor` but for the place of its elements, and returns those that must travel."""
    source = operand._source
    tensor.steps.extend(operand._steps)
    if isinstance(source, Stored):
        return source._describe(tensor)
    tensor.dtype = operand._spec.dtype
    tensor.layout.SetInParent()
    tensor.layout.shape.extend(source.shape)
    return source
