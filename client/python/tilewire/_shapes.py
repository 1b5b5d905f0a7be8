"""The shapes of results, worked out before a call so that the client can place them.

The server alone judges a request. Where operands do not fit together these functions answer None,
and the call goes out to fetch its error. In a graph a single length may be a formula, or None where
it has no name or is too hard to tell.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import zip_longest
from types import NoneType
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

from tilewire import _dtypes, _lengths
from tilewire._lengths import Length
from tilewire.v1 import ops_pb2, tensor_pb2

T = TypeVar("T")

Extent: TypeAlias = int | Length | None
Shape: TypeAlias = tuple[Extent, ...]

_LONGEST_FORMULA = 512
_LONGEST_AXIS = 1 << 48


class Spec(NamedTuple):
    """What is known of a tensor without its elements."""

    dtype: _dtypes.Dtype = _dtypes.UNKNOWN
    shape: Shape | None = None


def known(shape: Shape | None) -> tuple[int, ...] | None:
    """The shape, if all of it is known."""
    if shape is None or set(map(type, shape)) & {Length, NoneType}:
        return None
    return cast("tuple[int, ...]", shape)


def _is_negative(length: Extent, below: int = 0) -> bool:
    return isinstance(length, int) and length < below


def _valid(lengths: Sequence[Extent]) -> Shape | None:
    if any(map(_is_negative, lengths)):
        return None
    return tuple(
        None if isinstance(n, Length) and len(str(n)) > _LONGEST_FORMULA else n for n in lengths
    )


def _product(lengths: Sequence[Extent]) -> Extent:
    return None if None in lengths else cast("int | Length", math.prod(cast("Any", lengths)))


def reshaped(shape: Shape | None, target: Sequence[Extent]) -> Shape | None:
    """The shape after a reshape."""
    if shape is None or any(_is_negative(n, -1) for n in target) or list(target).count(-1) > 1:
        return None
    count, given = _product(shape), _product([n for n in target if n != -1])
    inferred = None if count is None or given is None else count // (given or 1)
    result = tuple(inferred if n == -1 else n for n in target)
    is_known = known(shape) is not None and known(result) is not None
    return None if is_known and _product(result) != count else _valid(result)


def permuted(shape: Shape | None, axes: Sequence[int]) -> Shape | None:
    """The shape with its axes in another order."""
    if shape is None or sorted(a + len(shape) * (a < 0) for a in axes) != list(range(len(shape))):
        return None
    return tuple(shape[axis] for axis in axes)


def expanded(shape: Shape | None, target: Sequence[int | Length]) -> Shape | None:
    """The shape after a broadcast to `target`."""
    if shape is None or len(target) < len(shape):
        return None
    result: list[Extent] = []
    for old, new in zip_longest(reversed(shape), reversed(target), fillvalue=1):
        if isinstance(old, int) and isinstance(new, int) and new != -1 and old not in (1, new):
            return None
        result.insert(0, old if new == -1 else new)
    return _valid(result)


def padded(shape: Shape | None, pads: Sequence[Sequence[int | Length]]) -> Shape | None:
    """The shape with (before, after) added on each axis."""
    if shape is None or len(pads) != len(shape):
        return None
    return _valid(
        [None if n is None else n + p[0] + p[1] for n, p in zip(shape, pads, strict=True)]
    )


def sliced(shape: Shape | None, ranges: Sequence[slice]) -> Shape | None:
    """The shape after a slice of each leading axis."""
    if shape is None or len(ranges) > len(shape) or any(r.step == 0 for r in ranges):
        return None
    return _valid([*map(_slice_length, shape, ranges), *shape[len(ranges) :]])


def _slice_length(length: Extent, taken: slice) -> Extent:
    """As Python's, with arithmetic in place of each test of a sign."""
    if length is None:
        return None
    if not any(isinstance(n, Length) for n in (length, taken.start, taken.stop)):
        return len(range(cast("int", length))[taken])
    step = taken.step or 1
    low, high = (0, length) if step > 0 else (-1, length - 1)

    def clip(bound: int | Length | None, default: int | Length) -> int | Length:
        if bound is None:
            return default
        if isinstance(bound, int) and abs(bound) > _LONGEST_AXIS:
            return high if bound > 0 else low
        from_the_end = Length.min(Length.max(-bound, 0), 1)
        return Length.min(Length.max(bound + from_the_end * length, low), high)

    first, last = (low, high) if step > 0 else (high, low)
    distance = (clip(taken.stop, last) - clip(taken.start, first)) * (1 if step > 0 else -1)
    return cast("Extent", (Length.max(distance, 0) + abs(step) - 1) // abs(step))


def broadcast(a: Shape | None, b: Shape | None) -> Shape | None:
    """NumPy's broadcast of two shapes."""
    if a is None or b is None:
        return None
    result: list[Extent] = []
    for m, n in zip_longest(reversed(a), reversed(b), fillvalue=1):
        fixed = {length for length in (m, n) if isinstance(length, int)} - {1}
        if len(fixed) > 1:
            return None
        result.insert(0, fixed.pop() if fixed else _broadcast_open(m, n))
    return _valid(result)


def _broadcast_open(m: Extent, n: Extent) -> Extent:
    """For lengths that are each 1 or open."""
    if m in (1, n) or n == 1:
        return n if m == 1 else m
    return None if m is None or n is None else _lengths.broadcast(m, n)


def matmul(a: Shape | None, b: Shape | None) -> Shape | None:
    """The shape of numpy.matmul's result."""
    if not a or not b or len(set(known((a[-1], b[-2:][0])) or ())) > 1:
        return None
    batch = broadcast(a[:-2], b[:-2])
    return None if batch is None else (*batch, *a[-2:-1], *b[1:][-1:])


def with_length(shape: Shape | None, axis: int, length: Extent) -> Shape | None:
    """The shape with one axis changed."""
    if shape is None or not -len(shape) <= axis < len(shape):
        return None
    lengths = list(shape)
    lengths[axis] = length
    return _valid(lengths)


def concat(shapes: Sequence[Shape | None], axis: int) -> Shape | None:
    """The shape of tensors joined along an axis."""
    if not shapes or any(with_length(shape, axis, 0) is None for shape in shapes):
        return None
    lengths: list[Any] = [shape[axis] for shape in shapes if shape]
    return with_length(shapes[0], axis, None if None in lengths else sum(lengths))


def reduced(shape: Shape | None, axes: Sequence[int], keep_axes: bool) -> Shape | None:
    """The shape after a reduction along `axes`, or along all if there are none."""
    if shape is None or any(with_length(shape, axis, 1) is None for axis in axes):
        return None
    gone = {axis % len(shape) for axis in axes} or set(range(len(shape)))
    return tuple(1 if i in gone else n for i, n in enumerate(shape) if keep_axes or i not in gone)


def arange(start: int | Length, stop: int | Length, step: int | Length) -> Shape | None:
    """The shape of range(start, stop, step)."""
    return None if step == 0 else _valid([Length.max(-((start - stop) // step), 0)])


def tiles(shape: Shape | None, tiling: tensor_pb2.Tiling) -> Shape | None:
    """The shape of the storage that holds a tiled tensor."""
    inner = (tiling.rows, tiling.columns)
    if shape is None or len(shape) < 2 or min(inner) < 1:
        return None
    fewest = [None if n is None else -(-n // t) for n, t in zip(shape[-2:], inner, strict=True)]
    outer: Shape = (*(tiling.outer_shape or fewest),)
    return _valid(
        shape[:-2]
        + (outer[::-1] if tiling.transpose_outer else outer)
        + (inner[::-1] if tiling.transpose_inner else inner)
    )


class _Axis(NamedTuple):
    """A window on one spatial axis."""

    span: int
    stride: int
    before: int
    after: int


def _for_each_axis(values: Sequence[T], rank: int, default: T) -> list[T]:
    return list(values) if len(values) > 1 else [values[0] if values else default] * rank


def _window_axes(window: ops_pb2.Window, kernel: Shape, rank: int) -> list[_Axis] | None:
    sizes = _for_each_axis(known(kernel) or (), rank, 0)
    strides = _for_each_axis(window.strides, rank, 1)
    dilations = _for_each_axis(window.dilations, rank, 1)
    pads = _for_each_axis(window.pads, rank, tensor_pb2.Padding())
    if {len(sizes), len(strides), len(dilations), len(pads)} != {rank}:
        return None
    if min(*sizes, *strides, *dilations) < 1:
        return None
    return [
        _Axis((size - 1) * dilation + 1, stride, pad.before, pad.after)
        for size, stride, dilation, pad in zip(sizes, strides, dilations, pads, strict=True)
    ]


def _spatial(x: Shape, channels_last: bool) -> Shape:
    return x[1:-1] if channels_last else x[2:]


def _image(x: Shape, channels: Extent, spatial: Sequence[Extent], last: bool) -> Shape | None:
    return _valid((x[0], *spatial, channels) if last else (x[0], channels, *spatial))


def _positions(length: Extent, axis: _Axis, same: bool, ceil_mode: bool = False) -> Extent:
    if length is None:
        return None
    if same:
        return (length + axis.stride - 1) // axis.stride
    room = length + axis.before + axis.after - axis.span
    if not ceil_mode:
        return room // axis.stride + 1
    # The last window is dropped if it would start in the trailing padding.
    last = (room + axis.stride - 1) // axis.stride
    return last + Length.min(Length.max(length + axis.before - last * axis.stride, 0), 1)


def conv(x: Shape | None, w: Shape | None, op: ops_pb2.ConvRequest) -> Shape | None:
    """The shape of a convolution's result."""
    if x is None or w is None or len(x) < 3 or len(w) != len(x):
        return None
    if (axes := _window_axes(op.window, w[2:], len(x) - 2)) is None:
        return None
    spatial = [
        _positions(length, axis, bool(op.window.auto_pad))
        for length, axis in zip(_spatial(x, op.channels_last), axes, strict=True)
    ]
    return _image(x, w[0], spatial, op.channels_last)


def conv_transpose(x: Shape | None, w: Shape | None, op: ops_pb2.ConvTranspose) -> Shape | None:
    """The shape of a transposed convolution's result."""
    if x is None or w is None or len(x) < 3 or len(w) != len(x):
        return None
    axes = _window_axes(op.window, w[2:], len(x) - 2)
    extras = _for_each_axis(op.output_padding, len(x) - 2, 0)
    if axes is None or len(extras) != len(axes):
        return None
    spatial: list[Extent] = []
    for length, axis, extra in zip(_spatial(x, op.channels_last), axes, extras, strict=True):
        rest = axis.stride if op.window.auto_pad else extra + axis.span - axis.before - axis.after
        spatial.append(None if length is None else axis.stride * (length - 1) + rest)
    return _image(x, None if w[1] is None else w[1] * op.groups, spatial, op.channels_last)


def pool(x: Shape | None, op: ops_pb2.Pool) -> Shape | None:
    """The shape of a pooling's result."""
    if x is None or len(x) < 3:
        return None
    channels = x[-1] if op.channels_last else x[1]
    if not op.kernel:
        return _image(x, channels, [1] * (len(x) - 2), op.channels_last)
    if (axes := _window_axes(op.window, tuple(op.kernel), len(x) - 2)) is None:
        return None
    spatial = [
        _positions(length, axis, bool(op.window.auto_pad), op.ceil_mode)
        for length, axis in zip(_spatial(x, op.channels_last), axes, strict=True)
    ]
    return _image(x, channels, spatial, op.channels_last)
