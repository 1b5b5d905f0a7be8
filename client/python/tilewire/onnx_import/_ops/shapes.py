"""Ops that read a tensor's shape, or give its elements another one."""

from __future__ import annotations

from typing import Any

from tilewire._arrays import Array
from tilewire._lengths import Length
from tilewire._shapes import Shape, broadcast
from tilewire.errors import invalid
from tilewire.onnx_import._data import (
    Data,
    broadcast_to,
    distinct_axes,
    fixed,
    formulas,
    from_front,
    is_negative,
    lengths_array,
    product,
    ready_for,
    reshaped,
)
from tilewire.onnx_import._errors import NeedsShapesError
from tilewire.onnx_import._rules import Call, rule


def checked_reshape(call: Call, x: Data, shape: Shape) -> Data:
    """A reshape that the model may have got wrong. One length may be -1."""
    count, stated = product(x.shape), product([n for n in shape if n != -1])
    whole = shape
    if -1 in shape and count is not None and stated:
        whole = tuple(count // stated if n == -1 else n for n in shape)
    is_malformed = shape.count(-1) > 1 or any(is_negative(n) and n != -1 for n in shape)
    if not is_malformed and count is not None and product(whole) == count and -1 not in whole:
        return reshaped(ready_for(x, whole), whole)
    if is_malformed or all(isinstance(n, int) for n in (*x.shape, *shape)):
        raise invalid(f"the shape {x.shape} cannot become {shape}")
    lengths: Any = formulas(shape)
    if any(n not in (-1, *x.shape) and Length.max(n, 0) != n for n in lengths):
        raise NeedsShapesError  # A difference may come to 0 or -1, which mean something else.
    # Whether it fits depends on the call. The server's error then names the copy.
    return call.graph.materialize(ready_for(x, shape).reshape(lengths), name=call.name())


@rule("Shape", folded_by="rule")
def _shape(call: Call) -> Array:
    return lengths_array(call.data(0).shape[call.get("start") : call.get("end")])


@rule("Size", folded_by="rule")
def _size(call: Call) -> Array:
    return lengths_array(product(call.data(0).shape))


@rule("Reshape", since=5, parameters=[1], folded_by="rule")
def _reshape(call: Call) -> Data:
    x, copies_zeros = call.data(0), not call.get("allowzero")
    given = enumerate(call.lengths("shape", 1))
    return checked_reshape(
        call, x, tuple(x.shape[i] if n == 0 and copies_zeros else n for i, n in given)
    )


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
    if any(isinstance(x.shape[axis], int) and x.shape[axis] != 1 for axis in axes):
        raise invalid(f"the axes {given} of the shape {x.shape} are not all of length 1")
    return checked_reshape(call, x, kept)


@rule("Unsqueeze", parameters=[1], folded_by="rule")
def _unsqueeze(call: Call) -> Data:
    x, given = call.data(0), call.setting("axes", 1)
    shape = list(x.shape)
    for axis in sorted(distinct_axes(given, x.ndim + len(given))):
        shape.insert(axis, 1)
    return reshaped(x, tuple(shape))


@rule("Expand", parameters=[1], folded_by="rule")
def _expand(call: Call) -> Data:
    x, target = call.data(0), call.lengths("shape", 1)
    if any(map(is_negative, target)):
        raise invalid(f"the shape {target} has a negative length")
    if (shape := broadcast(x.shape, tuple(target))) is None:
        raise invalid(f"the shape {x.shape} cannot be expanded to {target}")
    return broadcast_to(x, shape)
