"""Fills in the message of each op that can be both a call and a node of a graph.

Each function takes the message and a way to bind operands, and returns what is known of the result.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
import numpy.typing as npt

from tilewire import _dtypes, _fields, _lists, _shapes
from tilewire._fields import Integers
from tilewire._lists import Bind, IntegerList, RealList
from tilewire._pipeline import Pipeline
from tilewire._shapes import Spec
from tilewire.errors import invalid
from tilewire.tiles import Tiling
from tilewire.v1 import ops_pb2
from tilewire.views import Operand, Viewable

Math: TypeAlias = Literal["strict", "fast"]
Pads: TypeAlias = (
    int | Sequence[int | Sequence[int]] | Literal["valid", "same", "same_upper", "same_lower"]
)

_MATHS = _fields.enum_names(ops_pb2.Math, "MATH_")
_AUTO_PADS = {
    "valid": ops_pb2.AUTO_PAD_UNSPECIFIED,
    "same": ops_pb2.AUTO_PAD_SAME_UPPER,  # As PyTorch and TensorFlow mean it.
    **_fields.enum_names(ops_pb2.AutoPad, "AUTO_PAD_"),
}


def parse_math(math: Math | None) -> ops_pb2.Math:
    """None leaves the choice to the program."""
    return ops_pb2.MATH_UNSPECIFIED if math is None else _fields.choice("math", math, _MATHS)


@dataclass
class Window:
    """How a kernel slides over an image."""

    strides: Integers
    pads: Pads
    dilations: Integers

    def write(self, window: ops_pb2.Window) -> None:
        """Fills in the window's message."""
        window.strides.extend(_fields.integers("strides", self.strides))
        window.dilations.extend(_fields.integers("dilations", self.dilations))
        if isinstance(self.pads, str):
            window.auto_pad = _fields.choice("pads", self.pads, _AUTO_PADS)
        else:
            window.pads.extend(_fields.padding("pads", pad) for pad in _fields.entries(self.pads))


def _zero_points(name: str, value: IntegerList) -> list[int]:
    """A lone zero is left out, since float operands take no zero point."""
    points = _fields.integers(name, value, 32)
    if not points:
        raise invalid(f"{name} is empty; give one value, or one for each row or channel")
    return [] if points == [0] else points


def _write_zero_points(op: ops_pb2.MatMulRequest, name: str, value: Any, bind: Bind) -> None:
    """A tensor holds only what the 8-bit types do, so a list that goes beyond them stays one."""
    if _lists.is_tensor(value) and (
        isinstance(value, Viewable) or np.isin(value, np.arange(-128, 256)).all()
    ):
        bind(getattr(op, f"{name}s_tensor"), name, value)
    else:
        getattr(op, f"{name}s").extend(_zero_points(name, value))


def matmul(
    op: ops_pb2.MatMulRequest,
    bind: Bind,
    operands: tuple[Operand, Operand],
    zero_points: tuple[IntegerList, IntegerList],
    pipeline: Pipeline,
    math: Math | None,
) -> Spec:
    """A matrix product."""
    a, b = bind(op.a, "a", operands[0]), bind(op.b, "b", operands[1])
    _write_zero_points(op, "a_zero_point", zero_points[0], bind)
    _write_zero_points(op, "b_zero_point", zero_points[1], bind)
    op.math = parse_math(math)
    dtype = pipeline.write(op.stages, bind, _dtypes.of_product(a.dtype, b.dtype))
    return Spec(dtype, _shapes.matmul(a.shape, b.shape))


def conv(
    op: ops_pb2.ConvRequest,
    bind: Bind,
    operands: tuple[Operand, Operand],
    zero_points: tuple[int, Integers],
    pipeline: Pipeline,
    math: Math | None,
    *,
    window: Window,
    groups: int,
    channels_last: bool,
) -> Spec:
    """A convolution."""
    x, w = bind(op.x, "x", operands[0]), bind(op.w, "w", operands[1])
    window.write(op.window)
    op.groups = _fields.integer("groups", groups)
    op.channels_last = bool(channels_last)
    op.x_zero_point = _fields.integer("x_zero_point", zero_points[0], 32)
    op.w_zero_points.extend(_zero_points("w_zero_point", zero_points[1]))
    op.math = parse_math(math)
    dtype = pipeline.write(op.stages, bind, _dtypes.of_product(x.dtype, w.dtype))
    return Spec(dtype, _shapes.conv(x.shape, w.shape, op))


def conv_transpose(
    op: ops_pb2.ConvTranspose,
    bind: Bind,
    operands: tuple[Operand, Operand],
    pipeline: Pipeline,
    math: Math | None,
    *,
    window: Window,
    output_padding: Integers,
    groups: int,
    channels_last: bool,
) -> Spec:
    """A transposed convolution."""
    x, w = bind(op.x, "x", operands[0]), bind(op.w, "w", operands[1])
    window.write(op.window)
    op.output_padding.extend(_fields.integers("output_padding", output_padding))
    op.groups = _fields.integer("groups", groups)
    op.channels_last = bool(channels_last)
    op.math = parse_math(math)
    dtype = pipeline.write(op.stages, bind, _dtypes.of_product(x.dtype, w.dtype))
    return Spec(dtype, _shapes.conv_transpose(x.shape, w.shape, op))


def pack(op: ops_pb2.PackRequest, bind: Bind, x: Operand, tiling: Tiling, pad_value: float) -> Spec:
    """Tile packing."""
    dtype, shape = bind(op.x, "x", x)
    op.tiling.CopyFrom(tiling._message())
    op.pad_value.CopyFrom(_fields.scalar("pad_value", pad_value))
    return Spec(dtype, _shapes.tiles(shape, op.tiling))


def unpack(
    op: ops_pb2.UnpackRequest,
    bind: Bind,
    x: Operand,
    shape: Sequence[int],
    *,
    transpose_inner: bool,
    transpose_outer: bool,
) -> Spec:
    """The inverse of packing."""
    dtype = bind(op.x, "x", x).dtype
    op.shape.extend(_fields.integers("shape", shape))
    op.transpose_inner = bool(transpose_inner)
    op.transpose_outer = bool(transpose_outer)
    return Spec(dtype, tuple(op.shape) if min(op.shape, default=0) >= 0 else None)


def _write_quantization(
    message: ops_pb2.Quantization,
    bind: Bind,
    scale: RealList | None,
    zero_point: IntegerList,
    axis: int | None,
) -> None:
    if scale is not None:
        _lists.write_reals(message, "scales", "scale", scale, bind)
        _lists.write_integers(message, "zero_points", "zero_point", zero_point, bind)
        if not message.scales and not message.HasField("scales_tensor"):
            raise invalid("scale is empty; give one value, or one for each index of the axis")
    elif _lists.is_tensor(zero_point) or _zero_points("zero_point", zero_point):
        raise invalid("zero_point is given without a scale")
    if axis is not None:
        message.axis = _fields.integer("axis", axis, 32)


def quantize(
    op: ops_pb2.QuantizeRequest,
    bind: Bind,
    x: Operand,
    parameters: tuple[RealList | None, IntegerList, int | None],
    dtype: npt.DTypeLike,
    *,
    symmetric: bool,
) -> Spec:
    """Floats to integers, by (scale, zero point, axis)."""
    shape = bind(op.x, "x", x).shape
    _write_quantization(op.quantization, bind, *parameters)
    op.dtype = _dtypes.parse("dtype", dtype)
    op.symmetric = bool(symmetric)
    return Spec(op.dtype, shape)


def dequantize(
    op: ops_pb2.DequantizeRequest,
    bind: Bind,
    x: Operand,
    parameters: tuple[RealList | None, IntegerList, int | None],
    dtype: npt.DTypeLike,
) -> Spec:
    """Integers or blocks to floats, by (scale, zero point, axis)."""
    shape = bind(op.x, "x", x).shape
    _write_quantization(op.quantization, bind, *parameters)
    op.dtype = _dtypes.parse("dtype", dtype)
    return Spec(op.dtype, shape)


def run_pipeline(
    op: ops_pb2.RequantizeRequest | ops_pb2.Map, bind: Bind, x: Operand, pipeline: Pipeline
) -> Spec:
    """Output stages on their own. Integers enter them as int32."""
    dtype, shape = bind(op.x, "x", x)
    entering = dtype if dtype in _dtypes.FLOATS or dtype == _dtypes.UNKNOWN else _dtypes.INT32
    return Spec(pipeline.write(op.stages, bind, entering), shape)
