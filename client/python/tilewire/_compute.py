"""The methods that compute, as procedures that both clients run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import numpy.typing as npt

from tilewire import _fields, _ops
from tilewire._effects import Procedure
from tilewire._fields import Integers
from tilewire._lists import IntegerList, RealList
from tilewire._op_call import Call, HasSession, Sent
from tilewire._ops import Math, Pads, Window
from tilewire._pipeline import Pipeline
from tilewire._request import Request
from tilewire._results import Layout, Out
from tilewire._session import Metadata, Session
from tilewire._shapes import Spec
from tilewire._transfer import Reply
from tilewire.quantization import Quantized, Requantize
from tilewire.stages import Activation, Stage
from tilewire.tiles import Tiling
from tilewire.v1 import ops_pb2, service_pb2
from tilewire.views import Operand


@Sent()
def matmul(
    self: HasSession,
    a: Operand,
    b: Operand,
    *,
    a_zero_point: IntegerList = 0,
    b_zero_point: IntegerList = 0,
    dequantize: RealList | None = None,
    alpha: float = 1.0,
    bias: Operand | None = None,
    bias_axis: int | None = None,
    add: Operand | None = None,
    beta: float = 1.0,
    activation: Activation | None = None,
    slope: float | None = None,
    requantize: Requantize | None = None,
    clamp: tuple[float | None, float | None] | None = None,
    stages: Sequence[Stage] = (),
    out_dtype: npt.DTypeLike | None = None,
    math: Math = "strict",
    out_layout: Layout | None = None,
    out: Out | None = None,
    timeout: float | None = None,
    metadata: Metadata | None = None,
    return_info: bool = False,
) -> Call:
    """Multiplies matrices, with the shapes and broadcasting of `numpy.matmul`.

    The keywords from `dequantize` to `out_dtype` apply to each sum, in the order listed.

    Args:
        a: [..., M, K] or [K].
        b: [..., K, N] or [K].
        a_zero_point: Subtracted from 8-bit `a`: one value, or one for each row.
        b_zero_point: Subtracted from 8-bit `b`: one value, or one for each column.
        dequantize: Turns integer sums into float32, by one scale or one for each column. An integer
            bias is added before it, and a float bias after. Like the zero points, the scales may be
            a resident tensor.
        alpha: Multiplies the sums.
        bias: A vector to add. It never promotes the product.
        bias_axis: The result's axis that `bias` runs along: -1 for columns, the default, or -2.
        add: A tensor to add, broadcast to the result.
        beta: Multiplies `add`.
        activation: A function to apply. With `requantize`, only "relu".
        slope: Of "leaky_relu", 0.01 by default.
        requantize: Turns integer sums into small integers.
        clamp: (low, high). None is no bound.
        stages: Further stages, from `tilewire.stages`.
        out_dtype: The result's type.
        math: "strict" gives the same bits everywhere. "fast" may trade that for speed.
        out_layout: "row_major", "column_major", the axes from slowest to fastest, or a `Tiling`.
        out: An array of the result's shape and type, with any strides, to write to and return.
        timeout: Seconds for the call, retries included, instead of the client's.
        metadata: gRPC headers, such as `x-request-id`.
        return_info: Returns (result, `CallInfo`).
    """
    pipeline = Pipeline(
        dequantize=dequantize,
        alpha=alpha,
        bias=bias,
        bias_axis=bias_axis,
        add=add,
        beta=beta,
        activation=activation,
        slope=slope,
        requantize=requantize,
        clamp=clamp,
        stages=stages,
        out_dtype=out_dtype,
    )
    zero_points = (a_zero_point, b_zero_point)

    def describe(request: Request) -> Spec:
        return _ops.matmul(request.message, request.bind, (a, b), zero_points, pipeline, math)

    return Call(ops_pb2.MatMulRequest, describe, out, out_layout)


@Sent()
def conv(
    self: HasSession,
    x: Operand,
    w: Operand,
    *,
    strides: Integers = 1,
    pads: Pads = 0,
    dilations: Integers = 1,
    groups: int = 1,
    channels_last: bool = False,
    x_zero_point: int = 0,
    w_zero_point: Integers = 0,
    dequantize: RealList | None = None,
    alpha: float = 1.0,
    bias: Operand | None = None,
    bias_axis: int | None = None,
    add: Operand | None = None,
    beta: float = 1.0,
    activation: Activation | None = None,
    slope: float | None = None,
    requantize: Requantize | None = None,
    clamp: tuple[float | None, float | None] | None = None,
    stages: Sequence[Stage] = (),
    out_dtype: npt.DTypeLike | None = None,
    math: Math = "strict",
    out_layout: Layout | None = None,
    out: Out | None = None,
    timeout: float | None = None,
    metadata: Metadata | None = None,
    return_info: bool = False,
) -> Call:
    """Convolves in 1, 2 or 3 dimensions. The other keywords are those of `matmul`, by channel.

    Args:
        x: [batch, channels, *spatial], or [batch, *spatial, channels] with `channels_last`.
        w: [out, in / groups, *kernel]. Other orders are a `permute` away.
        strides: One integer, or one for each spatial axis.
        pads: As `strides`; or [(before, after), ...], "valid", "same", "same_upper" or
            "same_lower". "same" is "same_upper".
        dilations: As `strides`.
        groups: Independent groups of channels.
        channels_last: Applies to `x` and the result.
        x_zero_point: Subtracted from 8-bit `x`, and what its padding holds.
        w_zero_point: Subtracted from 8-bit `w`: one value, or one for each output channel.
    """
    pipeline = Pipeline(
        dequantize=dequantize,
        alpha=alpha,
        bias=bias,
        bias_axis=bias_axis,
        add=add,
        beta=beta,
        activation=activation,
        slope=slope,
        requantize=requantize,
        clamp=clamp,
        stages=stages,
        out_dtype=out_dtype,
    )

    def describe(request: Request) -> Spec:
        return _ops.conv(
            request.message,
            request.bind,
            (x, w),
            (x_zero_point, w_zero_point),
            pipeline,
            math,
            window=Window(strides, pads, dilations),
            groups=groups,
            channels_last=channels_last,
        )

    return Call(ops_pb2.ConvRequest, describe, out, out_layout)


@Sent()
def materialize(
    self: HasSession,
    x: Operand,
    *,
    out_layout: Layout | None = None,
    out: Out | None = None,
    timeout: float | None = None,
    metadata: Metadata | None = None,
    return_info: bool = False,
) -> Call:
    """Writes out the elements of a view."""

    def describe(request: Request) -> Spec:
        return request.bind(request.message.x, "x", x)

    return Call(ops_pb2.MaterializeRequest, describe, out, out_layout)


@Sent()
def pack(
    self: HasSession,
    x: Operand,
    tile: Sequence[int],
    *,
    transpose_inner: bool = False,
    transpose_outer: bool = False,
    pad_value: float = 0,
    outer_shape: Sequence[int] | None = None,
    out_layout: Layout | None = None,
    out: Out | None = None,
    timeout: float | None = None,
    metadata: Metadata | None = None,
    return_info: bool = False,
) -> Call:
    """Cuts [..., R, C] into tiles of (r, c): [..., ceil(R / r), ceil(C / c), r, c].

    Args:
        x: Any type but the block formats.
        tile: (r, c).
        transpose_inner: Swaps the last pair of axes.
        transpose_outer: Swaps the pair before it.
        pad_value: What the positions beyond the matrix hold.
        outer_shape: Tiles along [R, C], where more are wanted than cover the matrix.
    """
    rows, columns = _fields.pair("tile", tile)
    tiling = Tiling(rows, columns, transpose_inner, transpose_outer, outer_shape)

    def describe(request: Request) -> Spec:
        return _ops.pack(request.message, request.bind, x, tiling, pad_value)

    return Call(ops_pb2.PackRequest, describe, out, out_layout)


@Sent()
def unpack(
    self: HasSession,
    x: Operand,
    shape: Sequence[int],
    *,
    transpose_inner: bool = False,
    transpose_outer: bool = False,
    out_layout: Layout | None = None,
    out: Out | None = None,
    timeout: float | None = None,
    metadata: Metadata | None = None,
    return_info: bool = False,
) -> Call:
    """The inverse of `pack`, given the original `shape` and the same transposes."""

    def describe(request: Request) -> Spec:
        return _ops.unpack(
            request.message,
            request.bind,
            x,
            shape,
            transpose_inner=transpose_inner,
            transpose_outer=transpose_outer,
        )

    return Call(ops_pb2.UnpackRequest, describe, out, out_layout)


def _quantized(reply: Reply) -> Quantized:
    used, values = reply.message.quantization, reply.results["result"]
    scales, zero_points = list(used.scales), list(used.zero_points) or [0]
    axis = used.axis if used.HasField("axis") else None
    if axis is None and len(scales) == len(zero_points) == 1:
        return Quantized(values, scales[0], zero_points[0], None)
    return Quantized(values, np.array(scales, np.float32), np.array(zero_points, np.int32), axis)


@Sent(_quantized)
def quantize(
    self: HasSession,
    x: Operand,
    scale: RealList | None = None,
    zero_point: IntegerList = 0,
    axis: int | None = None,
    *,
    dtype: npt.DTypeLike = "int8",
    symmetric: bool = False,
    out_layout: Layout | None = None,
    out: Out | None = None,
    timeout: float | None = None,
    metadata: Metadata | None = None,
    return_info: bool = False,
) -> Call:
    """Rounds x / scale to nearest even, adds the zero point and saturates. Returns `Quantized`.

    Args:
        x: Floats.
        scale: One, or one for each index of `axis`. None takes the scale and the zero point from
            the data's range, widened to hold 0: for the tensor, or along `axis` if that is given.
        zero_point: One, or one for each index of `axis`.
        axis: What the lists run along, the last by default.
        dtype: int8, uint8, int16 or uint16.
        symmetric: Takes a range that is symmetric about 0.
    """
    parameters = (scale, zero_point, axis)

    def describe(request: Request) -> Spec:
        return _ops.quantize(
            request.message, request.bind, x, parameters, dtype, symmetric=symmetric
        )

    return Call(ops_pb2.QuantizeRequest, describe, out, out_layout)


@Sent()
def dequantize(
    self: HasSession,
    x: Operand,
    scale: RealList | None = None,
    zero_point: IntegerList = 0,
    axis: int | None = None,
    *,
    dtype: npt.DTypeLike = "float32",
    out_layout: Layout | None = None,
    out: Out | None = None,
    timeout: float | None = None,
    metadata: Metadata | None = None,
    return_info: bool = False,
) -> Call:
    """Computes scale * (x - zero_point), as floats of `dtype`. `Blocks` carry their own scales."""

    def describe(request: Request) -> Spec:
        return _ops.dequantize(request.message, request.bind, x, (scale, zero_point, axis), dtype)

    return Call(ops_pb2.DequantizeRequest, describe, out, out_layout)


@Sent()
def requantize(
    self: HasSession,
    x: Operand,
    requantize: Requantize | None = None,
    *,
    bias: Operand | None = None,
    bias_axis: int | None = None,
    activation: Literal["relu"] | None = None,
    clamp: tuple[float | None, float | None] | None = None,
    stages: Sequence[Stage] = (),
    out_dtype: npt.DTypeLike | None = None,
    out_layout: Layout | None = None,
    out: Out | None = None,
    timeout: float | None = None,
    metadata: Metadata | None = None,
    return_info: bool = False,
) -> Call:
    """Runs the output pipeline on int32 sums. The keywords are those of `matmul`."""
    pipeline = Pipeline(
        bias=bias,
        bias_axis=bias_axis,
        activation=activation,
        requantize=requantize,
        clamp=clamp,
        stages=stages,
        out_dtype=out_dtype,
    )

    def describe(request: Request) -> Spec:
        return _ops.run_pipeline(request.message, request.bind, x, pipeline)

    return Call(ops_pb2.RequantizeRequest, describe, out, out_layout)


_OPS: dict[str, Callable[..., Procedure[Any]]] = {
    op.__name__: op
    for op in (matmul, conv, materialize, pack, unpack, quantize, dequantize, requantize)
}


@dataclass
class _Explainer:
    """Stands in for a client, and has every op ask for its plan."""

    _session: Session
    _explaining: bool = True


def explain(
    self: HasSession, op: str, *operands: Any, **options: Any
) -> Procedure[service_pb2.ExplainResponse]:
    """Plans a call without sending its data or running it: `c.explain("matmul", a, b).text`."""
    return _fields.choice("op", op, _OPS)(_Explainer(self._session), *operands, **options)
