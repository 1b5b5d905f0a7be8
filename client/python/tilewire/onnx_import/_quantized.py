"""Ops on 8-bit integers: ONNX's own, and those that ONNX Runtime's quantizer writes."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from onnx import TensorProto

from tilewire._arrays import Array
from tilewire.errors import invalid
from tilewire.onnx_import._layers import AUTO_PADS, gemm_operands, pool_window, window
from tilewire.onnx_import._model import numpy_type
from tilewire.onnx_import._rules import Call, Item, Tensor, from_front, reshaped, rule
from tilewire.quantization import Quantization, Requantize

_QUANTIZED_TYPES = (0, TensorProto.INT8, TensorProto.UINT8, TensorProto.INT16)


def _list(call: Call, position: int, default: float | None = None) -> Array:
    """Scales or zero points: one, or a vector."""
    values = call.constant(position, default)
    if values.size != max(values.shape, default=1):
        raise invalid(f"operand {position} has shape {values.shape}, which is not a vector's")
    return values.ravel()


def _zero_points(call: Call, position: int) -> Array:
    """One zero point stands for a list of equal ones, and is cheaper."""
    values = _list(call, position, 0)
    return values[:1] if (values == values[0]).all() else values


def _quantization(call: Call, position: int) -> Quantization:
    """A scale, and the zero point in the next operand."""
    return Quantization(_list(call, position), _zero_points(call, position + 1))


def _channel_axis(call: Call) -> int | None:
    return call.get("axis", 1) if call.constant(1).size > 1 else None


def _requantize(call: Call, scales: tuple[int, int, int], axis: int | None = None) -> Requantize:
    """From the positions of the three scales. The result's zero point follows its scale."""
    a, b, y = (_list(call, position) for position in scales)
    zero_point = call.constant(scales[2] + 1, np.uint8(0))
    a = a * np.float32(call.get("alpha", 1))
    stage = Requantize.like(
        "onnxruntime", a, b, y.item(), zero_point.item(), zero_point.dtype, axis=axis
    )
    low, high = call.get("bounds", (None, None))
    return replace(stage, min=low, max=high)


def _bounded(call: Call, x: Tensor) -> Tensor:
    """Applies the activation that the QDQ pass has turned into bounds on the integers."""
    bounds = call.get("bounds")
    return x if bounds is None else call.graph.clamp(x, *bounds, name=call.name())


@rule(
    "QuantizeLinear", parameters=[1, 2], only={"block_size": [0], "output_dtype": _QUANTIZED_TYPES}
)
def _quantize(call: Call) -> Tensor:
    default = np.zeros((), numpy_type(call.get("output_dtype") or TensorProto.UINT8))
    scale, zero_point, _ = _quantization(call, 1)
    dtype = call.constant(2, default).dtype
    return call.graph.quantize(
        call[0], scale, zero_point, _channel_axis(call), dtype=dtype, name=call.name()
    )


@rule("DequantizeLinear", parameters=[1, 2], only={"block_size": [0]})
def _dequantize(call: Call) -> Item:
    dtype = numpy_type(call.get("output_dtype", 0)) or call.constant(1).dtype
    axis = _channel_axis(call)
    if not isinstance(weights := call.operands[0], np.ndarray):
        scale, zero_point, _ = _quantization(call, 1)
        return call.graph.dequantize(
            call[0], scale, zero_point, axis, dtype=dtype, name=call.name()
        )
    trailing = 0 if axis is None else weights.ndim - from_front(axis, weights.ndim) - 1
    scales, zeros = (x.reshape(-1, *[1] * trailing) for x in (_list(call, 1), _list(call, 2, 0)))
    centred = (weights.astype(np.int64) - zeros.astype(np.int64)).astype(np.float32)
    return np.asarray(centred * scales, dtype).reshape(weights.shape)


@rule("DynamicQuantizeLinear")
def _quantize_dynamic(call: Call) -> list[Tensor]:
    y, scale, zero_point = call.graph.quantize_dynamic(call[0], dtype="uint8", name=call.name())
    return [y, scale, call.graph.cast(zero_point, "uint8", name=call.name())]


def _matmul(call: Call, a: Tensor, b: Tensor, zeros: tuple[int, int], **options: Any) -> Tensor:
    a_zero, b_zero = (_zero_points(call, position) for position in zeros)
    return call.graph.matmul(
        a, b, a_zero_point=a_zero, b_zero_point=b_zero, name=call.name(), **options
    )


def _conv(call: Call, x: Tensor, w: Tensor, zeros: tuple[int, int], **options: Any) -> Tensor:
    x_zero, w_zero = (_zero_points(call, position) for position in zeros)
    options.update(window(call), groups=call.get("group", 1))
    return call.graph.conv(
        x, w, x_zero_point=x_zero.item(), w_zero_point=w_zero, name=call.name(), **options
    )


@rule("MatMulInteger", parameters=[2, 3])
def _matmul_integer(call: Call) -> Tensor:
    return _matmul(call, call[0], call[1], (2, 3))


@rule("ConvInteger", parameters=[2, 3], only=AUTO_PADS)
def _conv_integer(call: Call) -> Tensor:
    return _conv(call, call[0], call[1], (2, 3))


@rule("QLinearMatMul", parameters=[1, 2, 4, 5, 6, 7])
def _qlinear_matmul(call: Call) -> Tensor:
    by_row = call.constant(1).size > 1
    if by_row and call.constant(4).size > 1:
        raise invalid("scales for each row of a and for each column of b exclude each other")
    requantize = _requantize(call, (1, 4, 6), axis=-2 if by_row else None)
    return _matmul(call, call[0], call[3], (2, 5), requantize=requantize)


@rule("QLinearConv", parameters=[1, 2, 4, 5, 6, 7], only=AUTO_PADS)
def _qlinear_conv(call: Call) -> Tensor:
    requantize = _requantize(call, (1, 4, 6))
    return _conv(call, call[0], call[3], (2, 5), bias=call.optional(8), requantize=requantize)


@rule("com.microsoft.QGemm", parameters=[1, 2, 4, 5, 7, 8])
def _qgemm(call: Call) -> Tensor:
    a, b = gemm_operands(call, call[0], call[3])
    if (bias := call.optional(6)) is not None:
        bias = reshaped(bias, bias.shape[-1:] or (1,)).expand(b.shape[1] or -1)
    if call.node.input(7):
        return _matmul(call, a, b, (2, 5), bias=bias, requantize=_requantize(call, (1, 4, 7)))
    scale = np.float32(call.get("alpha", 1)) * _list(call, 1) * _list(call, 4)
    return _matmul(call, a, b, (2, 5), bias=bias, dequantize=scale)


@rule("com.microsoft.QLinearAdd", "com.microsoft.QLinearMul", parameters=[1, 2, 4, 5, 6, 7])
def _qlinear_binary(call: Call) -> Tensor:
    operator = call.graph.add if call.node.op.endswith("Add") else call.graph.multiply
    quantization = (_quantization(call, 1), _quantization(call, 4), _quantization(call, 6))
    return _bounded(call, operator(call[0], call[3], quantization=quantization, name=call.name()))


@rule(
    "com.microsoft.QLinearAveragePool",
    "com.microsoft.QLinearGlobalAveragePool",
    parameters=[1, 2, 3, 4],
    only=AUTO_PADS,
)
def _qlinear_pool(call: Call) -> Tensor:
    options: dict[str, Any] = {
        "channels_last": bool(call.get("channels_last")),
        "quantization": (_quantization(call, 1), _quantization(call, 3)),
        "name": call.name(),
    }
    if "Global" in call.node.op:
        return _bounded(call, call.graph.global_average_pool(call[0], **options))
    options.update(pool_window(call), count_padding=bool(call.get("count_include_pad")))
    return _bounded(call, call.graph.average_pool(call[0], **options))


def _floats(call: Call, position: int) -> Tensor:
    """An operand, dequantized by the two that follow it."""
    scale, zero_point, _ = _quantization(call, position + 1)
    return call.graph.dequantize(call[position], scale, zero_point, name=call.name())


def _integers(call: Call, x: Tensor, position: int, like: Tensor) -> Tensor:
    scale, zero_point, _ = _quantization(call, position)
    return call.graph.quantize(x, scale, zero_point, dtype=like.dtype, name=call.name())


@rule("com.microsoft.QLinearSigmoid", parameters=[1, 2, 3, 4])
def _qlinear_sigmoid(call: Call) -> Tensor:
    return _integers(call, call.graph.sigmoid(_floats(call, 0), name=call.name()), 3, call[0])


@rule("com.microsoft.QLinearLeakyRelu", parameters=[1, 2, 3, 4])
def _qlinear_leaky_relu(call: Call) -> Tensor:
    y = call.graph.leaky_relu(_floats(call, 0), call.get("alpha", 0.01), name=call.name())
    return _integers(call, y, 3, call[0])


@rule("com.microsoft.QLinearConcat", parameters=[0, 1])
def _qlinear_concat(call: Call) -> Tensor:
    parts = [_floats(call, position) for position in range(2, len(call.operands), 3)]
    return _integers(call, call.graph.concat(parts, call.get("axis"), name=call.name()), 0, call[2])
