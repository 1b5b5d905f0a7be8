"""Views: reshapes, permutations, broadcasts, padding and slices that travel as steps."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

import numpy as np
import numpy.typing as npt

from tilewire import _arrays, _dtypes, _fields, _shapes
from tilewire._arrays import Array
from tilewire._shapes import Shape, Spec
from tilewire.errors import invalid
from tilewire.v1.tensor_pb2 import Range, Tensor, ViewStep

V = TypeVar("V")


class SupportsDLPack(Protocol):
    """An array of another library, such as a PyTorch tensor."""

    def __dlpack__(self) -> Any: ...


class Viewable(ABC, Generic[V]):
    """A tensor that takes view steps. No step moves data, and the server checks them all."""

    _spec: Spec

    __iter__ = None  # Or Python would iterate by indexing, and not know where to stop.

    @abstractmethod
    def _then(self, step: ViewStep) -> V:
        """This tensor, seen through one more step."""

    @property
    def shape(self) -> Shape:
        """The length of each axis. In a graph, None is a length that each call chooses."""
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

    def reshape(self, *shape: int | Sequence[int]) -> V:
        """The elements, in row-major order, in another shape. One length may be -1."""
        return self._then(ViewStep(reshape=ViewStep.Reshape(shape=_spread("shape", shape))))

    def permute(self, *axes: int | Sequence[int]) -> V:
        """The axes in another order, as numpy.transpose takes it."""
        return self._then(ViewStep(permute=ViewStep.Permute(axes=_spread("axes", axes))))

    def expand(self, *shape: int | Sequence[int]) -> V:
        """A broadcast to `shape`, in which -1 keeps an axis as it is."""
        return self._then(ViewStep(expand=ViewStep.Expand(shape=_spread("shape", shape))))

    def flip(self, *axes: int | Sequence[int]) -> V:
        """The given axes reversed, or all of them if none is given."""
        flipped = _spread("axes", axes) if axes else range(self.ndim)
        return self._then(ViewStep(flip=ViewStep.Flip(axes=flipped)))

    def pad(self, pads: int | Sequence[int | Sequence[int]], value: float = 0) -> V:
        """Surrounded with `value`, by (before, after) on each axis. A negative amount crops."""
        amounts = [pads] * self.ndim if isinstance(pads, int) else _fields.entries(pads)
        step = ViewStep.Pad(
            pads=[_fields.padding("pads", amount) for amount in amounts],
            value=_fields.scalar("value", value),
        )
        return self._then(ViewStep(pad=step))

    def __getitem__(self, key: Any) -> V:
        """NumPy's basic indexing: slices, integers, `...` and None."""
        items = self._without_ellipsis(key if isinstance(key, tuple) else (key,))
        ranges = [
            _range(item) if isinstance(item, slice) else self._single(axis, item)
            for axis, item in enumerate(item for item in items if item is not None)
        ]
        sliced: Any = self._then(ViewStep(slice=ViewStep.Slice(ranges=ranges)))
        if not all(isinstance(item, slice) for item in items):
            sliced = sliced.reshape(_indexed_shape(sliced.shape, items))
        result: V = sliced
        return result

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {_dtypes.name_of(self._spec.dtype)} {self._spec.shape}>"

    def _without_ellipsis(self, items: Sequence[Any]) -> Sequence[Any]:
        for position, item in enumerate(items):
            if item is Ellipsis:
                skipped = self.ndim - sum(other is not None for other in items) + 1
                return [*items[:position], *[slice(None)] * skipped, *items[position + 1 :]]
        return items

    def _single(self, axis: int, item: Any) -> Range:
        index = _fields.integer("an index", item)
        length = self.shape[axis] if axis < self.ndim else 0
        if length is not None and not -length <= index < length:
            raise invalid(f"index {index} is outside axis {axis} of shape {self.shape}")
        return Range(start=index, stop=index + 1 or None)


def _spread(name: str, arguments: Sequence[Any]) -> list[int]:
    """Takes f(2, 3) and f((2, 3)) alike."""
    return _fields.integers(name, arguments[0] if len(arguments) == 1 else arguments)


def _range(item: slice) -> Range:
    start, stop, step = (
        None if bound is None else _fields.integer("a slice bound", bound)
        for bound in (item.start, item.stop, item.step)
    )
    return Range(start=start, stop=stop, step=step)


def _indexed_shape(sliced: Shape, items: Sequence[Any]) -> list[int]:
    """Drops the axes that an integer chose, and adds those that None asks for."""
    lengths = iter(-1 if length is None else length for length in sliced)
    shape = []
    for item in items:
        length = 1 if item is None else next(lengths, 1)
        if item is None or isinstance(item, slice):
            shape.append(length)
    return [*shape, *lengths]


class View(Viewable["View"]):
    """An array or a resident tensor, and the steps through which the server reads it."""

    def __init__(self, source: Source, steps: tuple[ViewStep, ...], spec: Spec) -> None:
        self._source = source
        self._steps = steps
        self._spec = spec

    def _then(self, step: ViewStep) -> View:
        spec = Spec(self._spec.dtype, _shapes.after_step(self._spec.shape, step))
        return View(self._source, (*self._steps, step), spec)


class Stored(Viewable[View]):
    """A tensor whose storage is something other than a plain array."""

    def _then(self, step: ViewStep) -> View:
        return view(self)._then(step)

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
