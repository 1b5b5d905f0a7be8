"""Conversions between floats and quantized integers."""

from __future__ import annotations

from typing import Any

import numpy as np
from onnx import TensorProto

from tilewire.errors import invalid
from tilewire.onnx_import._data import (
    Data,
    Tensor,
    along,
    expanded,
    formulas,
    from_front,
    is_half,
    limits,
    product,
    reshaped,
)
from tilewire.onnx_import._model import numpy_type, type_name
from tilewire.onnx_import._ops.elementwise import as_type
from tilewire.onnx_import._rules import Call, rule

_PRECISIONS = (0, TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16)
_SCALED: dict[str, Any] = {"parameters": [1, 2], "computable": [1, 2], "folded_by": "rule"}


def vector(call: Call, position: int, axis: int = -1) -> Data:
    """Scales or zero points: one, a vector, or a tensor that varies only along `axis`."""
    values = call.data(position)
    if values.ndim > 1 and product(values.shape) != values.shape[axis]:
        raise invalid(f"operand {position} has shape {values.shape}, which is not supported")
    return reshaped(values, (product(values.shape),))


def zero_points(call: Call, position: int, axis: int = -1) -> Data:
    """One zero point stands for a list of equal ones, and is cheaper."""
    values = vector(call, position, axis) if call.has(position) else np.zeros(1, np.int32)
    return values[:1] if isinstance(values, np.ndarray) and (values == values[0]).all() else values


def converted(call: Call, x: Data, dtype: np.dtype[Any] | str) -> Data:
    """A constant or a tensor in another type."""
    return x.astype(dtype) if isinstance(x, np.ndarray) else as_type(call, x, dtype)


def _channel_axis(call: Call) -> int | None:
    """The axis along which the scales run."""
    x, scales, axis = call.data(0), call.data(1), call.get("axis", 1)
    block, count = call.get("block_size", 0), product(scales.shape)
    if call.has(2) and product(call.data(2).shape) not in (1, count):
        raise invalid("it has different numbers of scales and zero points")
    if count == 1:
        return None
    axis = from_front(axis, x.ndim)
    wanted = x.shape[axis : axis + 1]
    if block:
        blocks = (formulas(wanted)[0] + block - 1) // block
        wanted = (*x.shape[:axis], blocks, *x.shape[axis + 1 :])
    pairs = zip(scales.shape, wanted, strict=False)
    if scales.ndim != len(wanted) or any(type(n) is type(m) is int and n != m for n, m in pairs):
        raise invalid(f"scales of shape {scales.shape} do not suit axis {axis} of {x.shape}")
    return int(axis)


def _spread(call: Call, position: int, dtype: np.dtype[Any] | str) -> Data:
    """The scales or zero points, in a shape that broadcasts to the first operand."""
    if not call.has(position):
        return np.zeros((), dtype)
    x, values, axis = call.data(0), converted(call, call.data(position), dtype), _channel_axis(call)
    if axis is None or product(values.shape) == 1:
        return reshaped(values, ())
    if not (block := call.get("block_size")):
        return reshaped(values, (product(values.shape), *[1] * (x.ndim - axis - 1)))
    before, after = values.shape[: axis + 1], values.shape[axis + 1 :]
    each = [*[-1] * len(before), block, *[-1] * len(after)]
    copies = expanded(reshaped(values, (*before, 1, *after)), each)
    whole = reshaped(copies, (*before[:-1], product([before[-1], block]), *after))
    return along(whole, axis, slice(*formulas([x.shape[axis]])))


@rule(
    "QuantizeLinear",
    only={"precision": _PRECISIONS},
    note="to integers of 8 or 16 bits, except in constants",
    ignores=["saturate"],  # It is for floats of 8 bits.
    **_SCALED,
)
def _quantize(call: Call) -> Data:
    dtype, axis = _quantized_type(call), _channel_axis(call)
    precision = numpy_type(call.get("precision", 0)) or np.dtype(call.data(1).dtype)
    if precision.kind == "i":
        raise invalid("a division in int32 is not supported")
    precision = precision if is_half(precision) else np.dtype(np.float32)
    if call.is_constant(0, 1, 2):
        ratios = call.constant(0).astype(precision) / np.asarray(_spread(call, 1, precision))
        steps = np.nan_to_num(np.rint(ratios.astype(np.float32)))
        steps = np.clip(steps + np.asarray(_spread(call, 2, "float32")), *limits(dtype))
        return np.asarray(steps).astype(np.int32).astype(dtype)

    x = call[0]
    if is_half(precision) or call.get("block_size"):  # The server divides in float32, by an axis.
        ratio = call.ops.divide(as_type(call, x, precision), _spread(call, 1, precision))
        moved = call.ops.add(call.ops.round(ratio), _spread(call, 2, "float32"))
        return call.ops.quantize(moved, 1.0, dtype=dtype)
    x = as_type(call, x, precision) if x.dtype == np.int32 else x
    return call.ops.quantize(x, *_lists(call), axis, dtype=dtype)


def _lists(call: Call) -> tuple[Data, Data]:
    scales, zeros = vector(call, 1), zero_points(call, 2)
    return converted(call, scales, "float32"), converted(call, zeros, "int32")


def _quantized_type(call: Call) -> np.dtype[Any]:
    code = call.get("output_dtype")
    stated = numpy_type(code or TensorProto.UINT8)
    dtype = np.dtype(call.data(2).dtype) if call.has(2) else stated
    if stated is None or dtype is None or (code and dtype != stated):
        raise invalid(f"output_dtype={code} is no type, or not that of the zero point")
    if "int" not in dtype.name:
        raise invalid(f"quantizing to {type_name(dtype)} is not supported")
    return dtype


@rule("DequantizeLinear", only={"output_dtype": _PRECISIONS}, **_SCALED)
def _dequantize(call: Call) -> Data:
    axis = _channel_axis(call)
    dtype = numpy_type(call.get("output_dtype", 0)) or np.dtype(call.data(1).dtype)
    if call.is_constant(0, 1, 2):
        centred = call.constant(0).astype(np.float64) - np.asarray(_spread(call, 2, "float64"))
        floats = centred.astype(np.float32) * np.asarray(_spread(call, 1, "float32"))
        return np.asarray(floats).astype(dtype)
    if not call.get("block_size"):
        return call.ops.dequantize(call[0], *_lists(call), axis, dtype=dtype)
    steps = call.ops.subtract(as_type(call, call[0], "float32"), _spread(call, 2, "float32"))
    return as_type(call, call.ops.multiply(steps, _spread(call, 1, "float32")), dtype)


@rule("DynamicQuantizeLinear")
def _quantize_dynamic(call: Call) -> list[Tensor]:
    y, scale, zero_point = call.ops.quantize_dynamic(call[0], dtype="uint8")
    return [y, scale, call.ops.cast(zero_point, "uint8")]
