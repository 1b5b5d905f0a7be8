"""Ops that make a tensor from lengths and positions."""

from __future__ import annotations

from typing import Any

import numpy as np
from onnx import TensorProto

from tilewire._shapes import Extent
from tilewire.errors import invalid
from tilewire.onnx_import._data import (
    Data,
    Tensor,
    expanded,
    formulas,
    from_front,
    is_negative,
    reshaped,
    type_of,
)
from tilewire.onnx_import._model import numpy_type
from tilewire.onnx_import._ops.elementwise import as_type
from tilewire.onnx_import._rules import Call, rule


def positions(call: Call, length: Extent, axis: int, rank: int) -> Tensor:
    """The indices of an axis, in a shape that broadcasts along the others."""
    indices = call.ops.arange(*formulas([length]))
    return reshaped(indices, tuple(length if i == axis else 1 for i in range(rank)))


@rule("Range", parameters=[0, 1, 2], only={"stash_type": [TensorProto.FLOAT]})
def _range(call: Call) -> Tensor:
    bounds: list[Any] = [n for position in range(3) for n in call.lengths("", position)]
    start, stop, step = (int(n) if isinstance(n, float) and n.is_integer() else n for n in bounds)
    return call.ops.arange(start, stop, step, dtype=type_of(call.data(0)))


@rule("ConstantOfShape", parameters=[0])
def _filled(call: Call) -> Data:
    shape, value = call.lengths("shape", 0), call.get("value", np.float32(0))
    if any(map(is_negative, shape)):
        raise invalid(f"the shape {shape} has a negative length")
    return expanded(np.asarray(value).reshape(()), shape)


@rule("EyeLike")
def _eye(call: Call) -> Tensor:
    x = call.data(0)
    if x.ndim != 2:
        raise invalid(f"it takes a matrix, not the shape {x.shape}")
    rows, columns = (positions(call, x.shape[axis], axis, 2) for axis in (0, 1))
    eye = call.ops.equal(call.ops.add(rows, np.int64(call.get("k", 0))), columns)
    return as_type(call, eye, numpy_type(call.get("dtype", 0)) or type_of(x))


@rule("OneHot", parameters=[1])
def _one_hot(call: Call) -> Tensor:
    indices, values = as_type(call, call[0], "int64"), call[2]
    (depth,) = (int(n) if isinstance(n, float) else n for n in call.lengths("depth", 1))
    if values.shape != (2,):
        raise invalid(f"it takes two values, not the shape {values.shape}")
    axis, rank = from_front(call.get("axis", -1), indices.ndim + 1), indices.ndim + 1
    if call.opset >= 11:
        is_from_end = call.ops.less(indices, np.int64(0))
        indices = call.ops.where(is_from_end, call.ops.add(indices, call.scalar(depth)), indices)
    indices = reshaped(indices, (*indices.shape[:axis], 1, *indices.shape[axis:]))
    is_hot = call.ops.equal(indices, positions(call, depth, axis, rank))
    return call.ops.where(is_hot, values[1], values[0])
