"""Ops on 8-bit integers: ONNX's own, and those that ONNX Runtime's quantizer writes."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from tilewire._arrays import Array
from tilewire.errors import invalid
from tilewire.onnx_import._data import Data, Tensor, formulas, from_front, product, reshaped
from tilewire.onnx_import._errors import NeedsShapesError
from tilewire.onnx_import._ops.elementwise import as_type
from tilewire.onnx_import._ops.layers import (
    WINDOWED,
    conv_window,
    explicit_pads,
    gemm_operands,
    pool_window,
)
from tilewire.onnx_import._ops.quantize import vector, zero_points
from tilewire.onnx_import._rules import Call, rule
from tilewire.quantization import Quantization, Requantize
from tilewire.views import view


def _list(call: Call, position: int, axis: int = -1) -> Array:
    """The scales of one of the rule's `parameters`."""
    call.constant(position)
    return np.asarray(vector(call, position, axis))


def _zeros(call: Call, position: int) -> Array:
    if not call.is_constant(position):
        raise NeedsShapesError
    return np.asarray(zero_points(call, position))


def _quantization(call: Call, position: int) -> Quantization:
    """A scale, and the zero point in the next operand."""
    return Quantization(_list(call, position), _zeros(call, position + 1))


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


def _matmul(call: Call, a: Tensor, b: Tensor, zeros: tuple[int, int], **options: Any) -> Tensor:
    a_zero, b_zero = zero_points(call, zeros[0], axis=-2), zero_points(call, zeros[1])
    return call.ops.matmul(a, b, a_zero_point=a_zero, b_zero_point=b_zero, **options)


def _conv(call: Call, x: Tensor, w: Tensor, zeros: tuple[int, int], **options: Any) -> Tensor:
    x_zero, w_zero = (_zeros(call, position) for position in zeros)
    options.update(conv_window(call, w))
    return call.ops.conv(x, w, x_zero_point=x_zero.item(), w_zero_point=w_zero, **options)


@rule("MatMulInteger", parameters=[2, 3], computable=[2, 3], folded_by="server")
def _matmul_integer(call: Call) -> Tensor:
    return _matmul(call, call[0], call[1], (2, 3))


@rule("ConvInteger", parameters=[2, 3], computable=[2], **WINDOWED)
def _conv_integer(call: Call) -> Tensor:
    x, w, ops = call[0], call[1], call.ops
    if call.is_constant(2):
        return _conv(call, x, w, (2, 3))
    # The server's convolution takes its zero point as a number. So the image is padded with this
    # one, and what the weights make of a window that holds nothing else is subtracted.
    zero, window = reshaped(call[2], ()), conv_window(call, w)
    pads = explicit_pads(window, x.shape[2:], w.shape[2:])
    if any(pad != (0, 0) for pad in pads):
        inside = view(np.True_).expand(formulas(x.shape[2:])).pad(pads, False)
        x = ops.where(inside, x.pad([0, 0, *pads]), zero)
    options = {"groups": window["groups"], "w_zero_point": _zeros(call, 3)}
    sums = ops.conv(x, w, strides=window["strides"], dilations=window["dilations"], **options)
    blank = zero.expand(formulas([1, x.shape[1], *w.shape[2:]]))
    return ops.subtract(sums, ops.conv(blank, w, **options))


@rule("com.microsoft.MatMulIntegerToFloat", folded_by="server")
def _matmul_to_floats(call: Call) -> Tensor:
    a_zero = zero_points(call, 4, axis=-2)
    return _scaled_product(call, (call[0], call[2], a_zero), (3, 5, 6))


@rule("com.microsoft.DynamicQuantizeMatMul", folded_by="server")
def _dynamic_matmul(call: Call) -> Tensor:
    return _scaled_product(call, call.ops.quantize_dynamic(call[0], dtype="uint8"), (2, 3, 4))


def _scaled_product(
    call: Call, left: tuple[Tensor, Tensor, Data], positions: tuple[int, int, int]
) -> Tensor:
    """From a with its scale and zero point, and the positions of b's and of the bias."""
    (a, a_scale, a_zero), ops = left, call.ops
    b_scale, b_zero = call[positions[0]], zero_points(call, positions[1])
    scales = ops.multiply(as_type(call, a_scale, "float32"), b_scale)
    options: dict[str, Any] = {"a_zero_point": a_zero, "b_zero_point": b_zero}
    is_unsigned = call.is_constant(positions[0]) and (call.constant(positions[0]) >= 0).all()
    if is_unsigned and product(scales.shape[:-1]) == 1:  # Then the product's own stage takes them.
        y = ops.matmul(a, call[1], dequantize=scales.reshape(-1), **options)
    else:
        y = ops.multiply(ops.cast(ops.matmul(a, call[1], **options), "float32"), scales)
    if call.has(positions[2]):
        y = ops.add(y, call[positions[2]])
    return as_type(call, y, b_scale.dtype)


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
    operator = call.ops.add if call.op.endswith("Add") else call.ops.multiply
    quantization = (_quantization(call, 1), _quantization(call, 4), _quantization(call, 6))
    return _bounded(call, operator(call[0], call[3], quantization=quantization))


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
    }
    if "Global" in call.op:
        return _bounded(call, call.ops.global_average_pool(call[0], **options))
    options.update(pool_window(call), count_padding=bool(call.get("count_include_pad")))
    return _bounded(call, call.ops.average_pool(call[0], **options))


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


@rule("com.microsoft.QLinearSoftmax", parameters=[1, 2, 3, 4])
def _qlinear_softmax(call: Call) -> Tensor:
    x = _floats(call, 0)
    axis = from_front(call.get("axis", -1), x.ndim)
    rows = (
        x
        if call.get("opset", 13) >= 13
        else reshaped(x, (*x.shape[:axis], product(x.shape[axis:])))
    )
    y = _integers(call, call.ops.softmax(rows, axis), 3, call[0])
    return y if rows is x else reshaped(y, x.shape)


@rule("com.microsoft.QLinearWhere", parameters=[2, 3, 5, 6, 7, 8])
def _qlinear_where(call: Call) -> Tensor:
    return _integers(call, call.ops.where(call[0], _floats(call, 1), _floats(call, 4)), 7, call[1])


@rule("com.microsoft.QLinearConcat", parameters=[0, 1])
def _qlinear_concat(call: Call) -> Tensor:
    parts = [_floats(call, position) for position in range(2, call.operand_count, 3)]
    return _integers(call, call.ops.concat(parts, call.get("axis")), 0, call[2])
