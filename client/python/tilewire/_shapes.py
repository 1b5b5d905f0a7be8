"""The shapes of results, worked out before a call so that the client can place them.

The server alone judges a request. Where operands do not fit together these functions answer None,
and the call goes out to fetch its error. In a graph a single length may be None: not known yet.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple, TypeAlias, TypeVar, cast

from tilewire import _dtypes
from tilewire.v1 import ops_pb2, tensor_pb2

T = TypeVar("T")

Length: TypeAlias = int | None
Shape: TypeAlias = tuple[Length, ...]


class Spec(NamedTuple):
    """What is known of a tensor without its elements."""

    dtype: _dtypes.Dtype = _dtypes.UNKNOWN
    shape: Shape | None = None


def known(shape: Shape | None) -> tuple[int, ...] | None:
    """The shape, if all of it is known."""
    return None if shape is None or None in shape else cast("tuple[int, ...]", shape)


def after_step(shape: Shape | None, step: tensor_pb2.ViewStep) -> Shape | None:
    """The shape that one view step leaves."""
    if shape is None:
        return None
    match step.WhichOneof("step"):
        case "reshape":
            return _reshaped(shape, step.reshape.shape)
        case "permute":
            return _permuted(shape, step.permute.axes)
        case "expand":
            return _expanded(shape, step.expand.shape)
        case "pad":
            return _padded(shape, step.pad.pads)
        case "slice":
            return _sliced(shape, step.slice.ranges)
        case _:
            return shape


def _reshaped(shape: Shape, target: Sequence[int]) -> Shape | None:
    if min(target, default=0) < -1 or list(target).count(-1) > 1:
        return None
    if (lengths := known(shape)) is None:
        return tuple(None if n == -1 else n for n in target)
    count, given = math.prod(lengths), math.prod(n for n in target if n != -1)
    result = tuple(count // max(given, 1) if n == -1 else n for n in target)
    return result if math.prod(result) == count else None


def _permuted(shape: Shape, axes: Sequence[int]) -> Shape | None:
    if sorted(axis + len(shape) if axis < 0 else axis for axis in axes) != list(range(len(shape))):
        return None
    return tuple(shape[axis] for axis in axes)


def _expanded(shape: Shape, target: Sequence[int]) -> Shape | None:
    if len(target) < len(shape):
        return None
    result: list[Length] = []
    for old, new in zip_longest(reversed(shape), reversed(target), fillvalue=1):
        if new is None or new < -1 or (new != -1 and old not in (1, None, new)):
            return None
        result.insert(0, old if new == -1 else new)
    return tuple(result)


def _padded(shape: Shape, pads: Sequence[tensor_pb2.Padding]) -> Shape | None:
    if len(pads) != len(shape):
        return None
    return _valid(
        [None if n is None else n + p.before + p.after for n, p in zip(shape, pads, strict=True)]
    )


def _sliced(shape: Shape, ranges: Sequence[tensor_pb2.Range]) -> Shape | None:
    if len(ranges) > len(shape) or any(r.HasField("step") and r.step == 0 for r in ranges):
        return None
    result = list(shape)
    for axis, taken in enumerate(ranges):
        bounds = {field.name: value for field, value in taken.ListFields()}
        if (length := shape[axis]) is not None:
            result[axis] = len(
                range(length)[bounds.get("start") : bounds.get("stop") : taken.step or 1]
            )
    return tuple(result)


def _valid(lengths: Sequence[Length]) -> Shape | None:
    return None if any(n is not None and n < 0 for n in lengths) else tuple(lengths)


def broadcast(a: Shape | None, b: Shape | None) -> Shape | None:
    """NumPy's broadcast of two shapes."""
    if a is None or b is None:
        return None
    result: list[Length] = []
    for m, n in zip_longest(reversed(a), reversed(b), fillvalue=1):
        fixed = {m, n} - {1, None}
        if len(fixed) > 1:
            return None
        result.insert(0, fixed.pop() if fixed else 1 if m == n == 1 else None)
    return tuple(result)


def matmul(a: Shape | None, b: Shape | None) -> Shape | None:
    """The shape of numpy.matmul's result."""
    if not a or not b or len({a[-1], b[-2:][0]} - {None}) > 1:
        return None
    batch = broadcast(a[:-2], b[:-2])
    return None if batch is None else (*batch, *a[-2:-1], *b[1:][-1:])


def with_length(shape: Shape | None, axis: int, length: Length) -> Shape | None:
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
    lengths = known(tuple(shape[axis] for shape in shapes if shape))
    return with_length(shapes[0], axis, None if lengths is None else sum(lengths))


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


def _image(x: Shape, channels: Length, spatial: Sequence[Length], last: bool) -> Shape | None:
    return _valid((x[0], *spatial, channels) if last else (x[0], channels, *spatial))


def _positions(length: Length, axis: _Axis, same: bool, ceil_mode: bool = False) -> Length:
    if length is None:
        return None
    if same:
        return -(-length // axis.stride)
    room = length + axis.before + axis.after - axis.span
    if not ceil_mode:
        return room // axis.stride + 1
    last = -(-room // axis.stride)
    return last if last * axis.stride >= length + axis.before else last + 1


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
    spatial: list[Length] = []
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
