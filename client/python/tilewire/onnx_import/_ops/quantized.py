"""Ops on 8-bit integers: ONNX's own, and those that ONNX Runtime's quantizer writes."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from onnx import TensorProto

from tilewire._arrays import Array
from tilewire.errors import invalid
from tilewire.onnx_import._data import Data, Tensor, from_front, is_half, limits, reshaped
from tilewire.onnx_import._model import numpy_type, type_name
from tilewire.onnx_import._ops.elementwise import as_type
from tilewire.onnx_import._ops.layers import WINDOWED, conv_window, gemm_operands, pool_window
from tilewire.onnx_import._rules import Call, rule
from tilewire.quantization import Quantization, Requantize

_PRECISIONS = (0, TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16)


def _list(call: Call, position: int, default: float | None = None, axis: int = -1) -> Array:
    """Scales or zero points: one, a vector, or a tensor that varies only along `axis`."""
    values = call.constant(position, default)
    if values.ndim > 1 and values.size != values.shape[axis]:
        raise invalid(f"operand {position} has shape {values.shape}, which is not supported")
    return values.ravel()


def _zero_points(call: Call, position: int, axis: int = -1) -> Array:
    """One zero point stands for a list of equal ones, and is cheaper."""
    values = _list(call, position, 0, axis)
    return values[:1] if (values == values[0]).all() else values


def _quantization(call: Call, position: int) -> Quantization:
    """A scale, and the zero point in the next operand."""
    return Quantization(_list(call, position), _zero_points(call, position + 1))


def _channel_axis(call: Call) -> int | None:
    """The axis along which the scales of a QuantizeLinear or a DequantizeLinear run."""
    x, scales, axis = call.data(0), call.constant(1), call.get("axis", 1)
    if call.has(2) and call.constant(2).size not in (1, scales.size):
        raise invalid("it has different numbers of scales and zero points")
    if scales.size == 1:
        return None
    axis = from_front(axis, x.ndim)
    if isinstance(x.shape[axis], int) and scales.shape != (x.shape[axis],):
        raise invalid(f"scales of shape {scales.shape} do not suit axis {axis} of {x.shape}")
    return int(axis)


def _spread(call: Call, position: int, default: float | None = None) -> Array:
    """That op's scales or zero points, in the shape that broadcasts to its first operand."""
    values, axis = _list(call, position, default), _channel_axis(call)
    return values.reshape(() if axis is None else (-1, *[1] * (call.data(0).ndim - axis - 1)))


def _requantize(call: Call, scales: tuple[int, int, int], axis: int | None = None) -> Requantize:
    """From the positions of the three scales. The result's zero point follows its scale."""
    a, b = _list(call, scales[0], axis=-2), _list(call, scales[1])
    y, zero_point = call.constant(scales[2]).item(), call.constant(scales[2] + 1, np.uint8(0))
    a = a * np.float32(call.get("alpha", 1))
    stage = Requantize.like("onnxruntime", a, b, y, zero_point.item(), zero_point.dtype, axis=axis)
    low, high = call.bounds or (None, None)
    return replace(stage, min=low, max=high)


def _bounded(call: Call, x: Tensor) -> Tensor:
    """Applies the activation that the QDQ pass has turned into bounds on the integers."""
    return x if call.bounds is None else call.ops.clamp(x, *call.bounds)


@rule(
    "QuantizeLinear",
    parameters=[1, 2],
    only={"block_size": [0], "precision": _PRECISIONS},
    ignores=["saturate"],  # It is for floats of 8 bits.
    folded_by="rule",
)
def _quantize(call: Call) -> Data:
    x, dtype, axis = call.data(0), _quantized_type(call), _channel_axis(call)
    precision = numpy_type(call.get("precision", 0)) or call.constant(1).dtype
    if precision.kind == "i":
        raise invalid("a division in int32 is not supported")
    precision = precision if is_half(precision) else np.dtype(np.float32)
    divisor = _spread(call, 1).astype(precision)
    if isinstance(x, np.ndarray):
        steps = np.nan_to_num(np.rint((x.astype(precision) / divisor).astype(np.float32)))
        steps = np.clip(steps + _spread(call, 2, 0).astype(np.float32), *limits(dtype))
        return np.asarray(steps).astype(np.int32).astype(dtype)

    scale, zero_point = divisor.ravel(), _zero_points(call, 2)
    if is_half(precision):  # The server's own division is in float32.
        x = call.ops.divide(as_type(call, x, precision), divisor)
        scale = np.ones_like(scale)
    elif x.dtype == np.int32:
        x = as_type(call, x, precision)
    return call.ops.quantize(x, scale, zero_point, axis, dtype=dtype)


def _quantized_type(call: Call) -> np.dtype[Any]:
    code = call.get("output_dtype")
    stated = numpy_type(code or TensorProto.UINT8)
    dtype = call.constant(2).dtype if call.has(2) else stated
    if stated is None or dtype is None or (code and dtype != stated):
        raise invalid(f"output_dtype={code} is no type, or not that of the zero point")
    if "int" not in dtype.name:
        raise invalid(f"quantizing to {type_name(dtype)} is not supported")
    return dtype


@rule(
    "DequantizeLinear",
    parameters=[1, 2],
    only={"block_size": [0], "output_dtype": _PRECISIONS},
    folded_by="rule",
)
def _dequantize(call: Call) -> Data:
    x, axis = call.data(0), _channel_axis(call)
    dtype = numpy_type(call.get("output_dtype", 0)) or call.constant(1).dtype
    if not isinstance(x, np.ndarray):
        scale, zero_point, _ = _quantization(call, 1)
        return call.ops.dequantize(x, scale, zero_point, axis, dtype=dtype)
    centred = (x.astype(np.float64) - _spread(call, 2, 0).astype(np.float64)).astype(np.float32)
    return np.asarray(centred * _spread(call, 1).astype(np.float32)).astype(dtype)


@rule("DynamicQuantizeLinear")
def _quantize_dynamic(call: Call) -> list[Tensor]:
    y, scale, zero_point = call.ops.quantize_dynamic(call[0], dtype="uint8")
    return [y, scale, call.ops.cast(zero_point, "uint8")]


def _matmul(call: Call, a: Tensor, b: Tensor, zeros: tuple[int, int], **options: Any) -> Tensor:
    a_zero, b_zero = _zero_points(call, zeros[0], axis=-2), _zero_points(call, zeros[1])
    return call.graph.matmul(
        a, b, a_zero_point=a_zero, b_zero_point=b_zero, name=call.name(), **options
    )


def _conv(call: Call, x: Tensor, w: Tensor, zeros: tuple[int, int], **options: Any) -> Tensor:
    x_zero, w_zero = (_zero_points(call, position) for position in zeros)
    options.update(conv_window(call, w))
    return call.graph.conv(
        x, w, x_zero_point=x_zero.item(), w_zero_point=w_zero, name=call.name(), **options
    )


@rule("MatMulInteger", parameters=[2, 3], folded_by="server")
def _matmul_integer(call: Call) -> Tensor:
    return _matmul(call, call[0], call[1], (2, 3))


@rule("ConvInteger", parameters=[2, 3], **WINDOWED)
def _conv_integer(call: Call) -> Tensor:
    return _conv(call, call[0], call[1], (2, 3))


@rule("QLinearMatMul", parameters=[1, 2, 4, 5, 6, 7], folded_by="server")
def _qlinear_matmul(call: Call) -> Tensor:
    by_row = call.constant(1).size > 1
    if by_row and call.constant(4).size > 1:
        raise invalid("scales for each row of a and for each column of b exclude each other")
    requantize = _requantize(call, (1, 4, 6), axis=-2 if by_row else None)
    return _matmul(call, call[0], call[3], (2, 5), requantize=requantize)


@rule("QLinearConv", parameters=[1, 2, 4, 5, 6, 7], **WINDOWED)
def _qlinear_conv(call: Call) -> Tensor:
    if call.constant(1).size != 1:
        raise invalid("the image must have one scale")
    requantize = _requantize(call, (1, 4, 6))
    return _conv(call, call[0], call[3], (2, 5), bias=call.optional(8), requantize=requantize)


@rule("com.microsoft.QGemm", parameters=[1, 2, 4, 5, 7, 8])
def _qgemm(call: Call) -> Tensor:
    a, b = gemm_operands(call, call[0], call[3])
    if call.constant(1).size != 1:
        raise invalid("the left operand must have one scale")
    if (bias := call.optional(6)) is not None:
        bias = reshaped(bias, bias.shape[-1:] or (1,)).expand(b.shape[1] or -1)
    if call.has(7):
        return _matmul(call, a, b, (2, 5), bias=bias, requantize=_requantize(call, (1, 4, 7)))
    scale = np.float32(call.get("alpha", 1)) * _list(call, 1) * _list(call, 4)
    return _matmul(call, a, b, (2, 5), bias=bias, dequantize=scale)


@rule("com.microsoft.QLinearAdd", "com.microsoft.QLinearMul", parameters=[1, 2, 4, 5, 6, 7])
def _qlinear_binary(call: Call) -> Tensor:
    operator = call.graph.add if call.op.endswith("Add") else call.graph.multiply
    quantization = (_quantization(call, 1), _quantization(call, 4), _quantization(call, 6))
    return _bounded(call, operator(call[0], call[3], quantization=quantization, name=call.name()))


@rule(
    "com.microsoft.QLinearAveragePool",
    "com.microsoft.QLinearGlobalAveragePool",
    parameters=[1, 2, 3, 4],
    **WINDOWED,
)
def _qlinear_pool(call: Call) -> Tensor:
    options: dict[str, Any] = {
        "channels_last": bool(call.get("channels_last")),
        "quantization": (_quantization(call, 1), _quantization(call, 3)),
        "name": call.name(),
    }
    if "Global" in call.op:
        return _bounded(call, call.graph.global_average_pool(call[0], **options))
    options.update(pool_window(call), count_padding=bool(call.get("count_include_pad")))
    return _bounded(call, call.graph.average_pool(call[0], **options))


def _floats(call: Call, position: int) -> Tensor:
    """An operand, dequantized by the two that follow it."""
    scale, zero_point, _ = _quantization(call, position + 1)
    return call.ops.dequantize(call[position], scale, zero_point)


def _integers(call: Call, x: Tensor, position: int, like: Tensor) -> Tensor:
    scale, zero_point, _ = _quantization(call, position)
    return call.ops.quantize(x, scale, zero_point, dtype=like.dtype)


@rule("com.microsoft.QLinearSigmoid", parameters=[1, 2, 3, 4])
def _qlinear_sigmoid(call: Call) -> Tensor:
    return _integers(call, call.ops.sigmoid(_floats(call, 0)), 3, call[0])


@rule("com.microsoft.QLinearLeakyRelu", parameters=[1, 2, 3, 4])
def _qlinear_leaky_relu(call: Call) -> Tensor:
    y = call.ops.leaky_relu(_floats(call, 0), call.get("alpha", 0.01))
    return _integers(call, y, 3, call[0])


@rule("com.microsoft.QLinearConcat", parameters=[0, 1])
def _qlinear_concat(call: Call) -> Tensor:
    parts = [_floats(call, position) for position in range(2, call.operand_count, 3)]
    return _integers(call, call.ops.concat(parts, call.get("axis")), 0, call[2])
