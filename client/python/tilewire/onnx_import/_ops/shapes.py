"""Ops that read a tensor's shape, or give its elements another one."""

from __future__ import annotations

import math

import numpy as np

from tilewire._arrays import Array
from tilewire.errors import invalid
from tilewire.onnx_import._data import (
    Data,
    OpenLength,
    distinct_axes,
    expanded,
    fixed,
    from_front,
    lengths_array,
    product,
    reshaped,
)
from tilewire.onnx_import._errors import NeedsShapesError
from tilewire.onnx_import._rules import Call, rule


def _lengths(call: Call) -> list[int | OpenLength]:
    shape = enumerate(call.data(0).shape)
    return [OpenLength(call.value_name(0), axis) if n is None else n for axis, n in shape]


@rule("Shape", folded_by="rule")
def _shape(call: Call) -> Array:
    return lengths_array(_lengths(call)[call.get("start") : call.get("end")])


@rule("Size", folded_by="rule")
def _size(call: Call) -> Array:
    return np.array(math.prod(fixed(call.data(0).shape)), np.int64)


@rule("Reshape", since=5, parameters=[1], folded_by="rule")
def _reshape(call: Call) -> Data:
    x, own, given = call.data(0), _lengths(call), call.data(1)
    if not isinstance(given, np.ndarray):
        raise NeedsShapesError
    copies_zeros = not call.get("allowzero")
    wanted = [own[i] if n == 0 and copies_zeros else n for i, n in enumerate(given.tolist())]
    target = [None if isinstance(n, OpenLength) else n for n in wanted]
    if any(n is not None and n < -1 for n in target):
        raise invalid(f"the shape {target} has a length below -1")

    if sorted(n for n in wanted if isinstance(n, OpenLength)) == [
        n for n in own if isinstance(n, OpenLength)
    ]:
        stated = math.prod(n for n in target if n is not None and n != -1)
        count = math.prod(n for n in x.shape if n is not None)
        if -1 in target and stated and count % stated == 0:
            target[target.index(-1)] = count // stated
        elif -1 in target or stated != count:
            raise invalid(f"the shape {x.shape} cannot become {tuple(target)}")
    elif -1 in target and None in target:
        raise NeedsShapesError  # The server infers only one length.
    return reshaped(x, tuple(target))


@rule("Flatten", folded_by="rule")
def _flatten(call: Call) -> Data:
    x, axis = call.data(0), call.get("axis", 1)
    axis = axis if axis == x.ndim else from_front(axis, x.ndim)
    return reshaped(x, (product(x.shape[:axis]), product(x.shape[axis:])))


@rule("Squeeze", parameters=[1], folded_by="rule")
def _squeeze(call: Call) -> Data:
    x = call.data(0)
    given = call.setting("axes", 1) or [i for i, n in enumerate(fixed(x.shape)) if n == 1]
    axes = {from_front(axis, x.ndim) for axis in given}
    kept = tuple(length for axis, length in enumerate(x.shape) if axis not in axes)
    dropped = [x.shape[axis] for axis in axes]
    if any(n not in (1, None) for n in dropped):
        raise invalid(f"the axes {given} of the shape {x.shape} are not all of length 1")
    if None in dropped and None in kept:
        raise NeedsShapesError
    return reshaped(x, kept)


@rule("Unsqueeze", parameters=[1], folded_by="rule")
def _unsqueeze(call: Call) -> Data:
    x, given = call.data(0), call.setting("axes", 1)
    shape = list(x.shape)
    for axis in sorted(distinct_axes(given, x.ndim + len(given))):
        shape.insert(axis, 1)
    return reshaped(x, tuple(shape))


@rule("Expand", parameters=[1], folded_by="rule")
def _expand(call: Call) -> Data:
    x, target = call.data(0), call.constant(1).tolist()
    if min(target, default=0) < 0:
        raise invalid(f"the shape {target} has a negative length")
    target = [1] * (x.ndim - len(target)) + target
    return expanded(
        x, [-1 if n == 1 and len(target) - i <= x.ndim else n for i, n in enumerate(target)]
    )
