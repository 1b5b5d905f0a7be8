"""Graphs: chains of ops, written like array code, that the server runs in one call."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import numpy.typing as npt

from tilewire import _dtypes, _fields, _ops, _shapes
from tilewire._builder import Builder, Value
from tilewire._definition import FilePath
from tilewire._fields import Integers, Reals
from tilewire._ops import Math, Pads, Window
from tilewire._pipeline import Pipeline, PipelineOptions
from tilewire._shapes import Spec
from tilewire.errors import invalid
from tilewire.quantization import Quantization, Requantize
from tilewire.stages import Stage
from tilewire.tiles import Tiling
from tilewire.v1 import ops_pb2
from tilewire.views import Operand, Viewable

if TYPE_CHECKING:
    from typing_extensions import Unpack

BinaryQuantization: TypeAlias = tuple[Quantization, Quantization, Quantization]  # a, b, result.
PoolQuantization: TypeAlias = tuple[Quantization, Quantization]  # x, result.

_OPERATORS = _fields.enum_names(ops_pb2.BinaryOperator, "BINARY_OPERATOR_")


class Graph:
    """Builds a program for `Client.load`.

    An operand is a `Value` of this graph or anything that a `Client` takes. Arrays are copied when
    they are used, and become resident when the program is loaded. Every op takes a `name`, which
    errors, plans and timings then use. The ops that a `Client` has too mean the same here.
    """

    def __init__(self) -> None:
        self._builder = Builder(self)
        self._bind = self._builder.bind

    def input(self, name: str, dtype: npt.DTypeLike, shape: Sequence[int | None]) -> Value:
        """A tensor that each call supplies. None is a length that may differ between calls."""
        return self._builder.input(name, dtype, shape)

    def save(
        self, path: FilePath, outputs: Mapping[str, Operand], *, math: Math = "strict"
    ) -> None:
        """Writes the program and its weights to a file, for `Client.load` and `tilewire run`."""
        self._builder.finish(outputs, math).save(path)

    def matmul(
        self,
        a: Operand,
        b: Operand,
        *,
        a_zero_point: Integers = 0,
        b_zero_point: Integers = 0,
        math: Math | None = None,
        name: str | None = None,
        **options: Unpack[PipelineOptions],
    ) -> Value:
        """A matrix product. `math` overrides the program's."""
        with self._builder.node("matmul", name) as node:
            zero_points, pipeline = (a_zero_point, b_zero_point), Pipeline(**options)
            spec = _ops.matmul(node.matmul, self._bind, (a, b), zero_points, pipeline, math)
            return self._builder.result(node, spec)

    def conv(
        self,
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
        math: Math | None = None,
        name: str | None = None,
        **options: Unpack[PipelineOptions],
    ) -> Value:
        """A convolution. `w` is [out, in / groups, *kernel]."""
        with self._builder.node("conv", name) as node:
            spec = _ops.conv(
                node.conv,
                self._bind,
                (x, w),
                (x_zero_point, w_zero_point),
                Pipeline(**options),
                math,
                window=Window(strides, pads, dilations),
                groups=groups,
                channels_last=channels_last,
            )
            return self._builder.result(node, spec)

    def conv_transpose(
        self,
        x: Operand,
        w: Operand,
        *,
        strides: Integers = 1,
        pads: Pads = 0,
        dilations: Integers = 1,
        output_padding: Integers = 0,
        groups: int = 1,
        channels_last: bool = False,
        math: Math | None = None,
        name: str | None = None,
        **options: Unpack[PipelineOptions],
    ) -> Value:
        """A transposed convolution. `w` is [in, out / groups, *kernel], and `pads` crop."""
        with self._builder.node("conv_transpose", name) as node:
            op = node.conv_transpose
            image, filters = self._bind(op.x, "x", x), self._bind(op.w, "w", w)
            Window(strides, pads, dilations).write(op.window)
            op.output_padding.extend(_fields.integers("output_padding", output_padding))
            op.groups = _fields.integer("groups", groups)
            op.channels_last = bool(channels_last)
            op.math = _ops.parse_math(math)
            sums = _dtypes.of_product(image.dtype, filters.dtype)
            dtype = Pipeline(**options).write(op.stages, self._bind, sums)
            shape = _shapes.conv_transpose(image.shape, filters.shape, op)
            return self._builder.result(node, Spec(dtype, shape))

    def materialize(self, x: Operand, *, name: str | None = None) -> Value:
        """A copy of a view."""
        with self._builder.node("materialize", name) as node:
            return self._builder.result(node, self._bind(node.materialize.x, "x", x))

    def pack(
        self,
        x: Operand,
        tile: Sequence[int],
        *,
        transpose_inner: bool = False,
        transpose_outer: bool = False,
        pad_value: float = 0,
        outer_shape: Sequence[int] | None = None,
        name: str | None = None,
    ) -> Value:
        """The last two axes cut into tiles."""
        with self._builder.node("pack", name) as node:
            rows, columns = _fields.pair("tile", tile)
            tiling = Tiling(rows, columns, transpose_inner, transpose_outer, outer_shape)
            spec = _ops.pack(node.pack, self._bind, x, tiling, pad_value)
            return self._builder.result(node, spec)

    def unpack(
        self,
        x: Operand,
        shape: Sequence[int],
        *,
        transpose_inner: bool = False,
        transpose_outer: bool = False,
        name: str | None = None,
    ) -> Value:
        """The inverse of `pack`."""
        with self._builder.node("unpack", name) as node:
            spec = _ops.unpack(
                node.unpack,
                self._bind,
                x,
                shape,
                transpose_inner=transpose_inner,
                transpose_outer=transpose_outer,
            )
            return self._builder.result(node, spec)

    def quantize(
        self,
        x: Operand,
        scale: Reals,
        zero_point: Integers = 0,
        axis: int | None = None,
        *,
        dtype: npt.DTypeLike = "int8",
        name: str | None = None,
    ) -> Value:
        """Floats to integers, by the given parameters."""
        with self._builder.node("quantize", name) as node:
            parameters = (scale, zero_point, axis)
            spec = _ops.quantize(node.quantize, self._bind, x, parameters, dtype, symmetric=False)
            return self._builder.result(node, spec)

    def quantize_dynamic(
        self,
        x: Operand,
        *,
        axis: int | None = None,
        dtype: npt.DTypeLike = "int8",
        symmetric: bool = False,
        name: str | None = None,
    ) -> tuple[Value, Value, Value]:
        """Floats to integers, by the data's range: the integers, the scales and the zero points."""
        with self._builder.node("quantize", name) as node:
            parameters = (None, 0, axis)
            spec = _ops.quantize(
                node.quantize, self._bind, x, parameters, dtype, symmetric=symmetric
            )
            shape = () if axis is None else (spec.shape or ())[axis:][:1]
            return (
                self._builder.result(node, spec),
                self._builder.further_result(node, "scales", Spec(_dtypes.FLOAT32, shape)),
                self._builder.further_result(node, "zero_points", Spec(_dtypes.INT32, shape)),
            )

    def dequantize(
        self,
        x: Operand,
        scale: Reals | None = None,
        zero_point: Integers = 0,
        axis: int | None = None,
        *,
        dtype: npt.DTypeLike = "float32",
        name: str | None = None,
    ) -> Value:
        """Integers or blocks to floats."""
        with self._builder.node("dequantize", name) as node:
            spec = _ops.dequantize(node.dequantize, self._bind, x, (scale, zero_point, axis), dtype)
            return self._builder.result(node, spec)

    def requantize(
        self,
        x: Operand,
        requantize: Requantize | None = None,
        *,
        bias: Operand | None = None,
        stages: Sequence[Stage] = (),
        name: str | None = None,
    ) -> Value:
        """The output pipeline on int32 sums."""
        with self._builder.node("requantize", name) as node:
            pipeline = Pipeline(bias=bias, requantize=requantize, stages=stages)
            spec = _ops.run_pipeline(node.requantize, self._bind, x, pipeline)
            return self._builder.result(node, spec)

    def map(
        self, x: Operand, *, name: str | None = None, **options: Unpack[PipelineOptions]
    ) -> Value:
        """Output stages on their own. Integers enter them as int32."""
        with self._builder.node(options.get("activation") or "map", name) as node:
            spec = _ops.run_pipeline(node.map, self._bind, x, Pipeline(**options))
            return self._builder.result(node, spec)

    def leaky_relu(self, x: Operand, slope: float = 0.01, *, name: str | None = None) -> Value:
        """The slope times x below 0, and x elsewhere."""
        return self.map(x, activation="leaky_relu", slope=slope, name=name)

    def relu(self, x: Operand, *, name: str | None = None) -> Value:
        """max(x, 0)."""
        return self.map(x, activation="relu", name=name)

    def relu6(self, x: Operand, *, name: str | None = None) -> Value:
        """min(max(x, 0), 6)."""
        return self.map(x, activation="relu6", name=name)

    def sigmoid(self, x: Operand, *, name: str | None = None) -> Value:
        """1 / (1 + exp(-x))."""
        return self.map(x, activation="sigmoid", name=name)

    def tanh(self, x: Operand, *, name: str | None = None) -> Value:
        """The hyperbolic tangent."""
        return self.map(x, activation="tanh", name=name)

    def gelu(self, x: Operand, *, name: str | None = None) -> Value:
        """GELU in its erf form."""
        return self.map(x, activation="gelu", name=name)

    def gelu_tanh(self, x: Operand, *, name: str | None = None) -> Value:
        """The tanh approximation of GELU."""
        return self.map(x, activation="gelu_tanh", name=name)

    def silu(self, x: Operand, *, name: str | None = None) -> Value:
        """SiLU: x * sigmoid(x)."""
        return self.map(x, activation="silu", name=name)

    def hard_swish(self, x: Operand, *, name: str | None = None) -> Value:
        """Hard swish: x * relu6(x + 3) / 6."""
        return self.map(x, activation="hard_swish", name=name)

    def clamp(
        self,
        x: Operand,
        low: float | None = None,
        high: float | None = None,
        *,
        name: str | None = None,
    ) -> Value:
        """min(max(x, low), high), in the type of x."""
        dtype = x.dtype if isinstance(x, Viewable) and x._spec.dtype in _dtypes.EIGHT_BIT else None
        return self.map(x, clamp=(low, high), out_dtype=dtype, name=name)

    def cast(self, x: Operand, dtype: npt.DTypeLike, *, name: str | None = None) -> Value:
        """Floats as other floats; integers as floats, or saturated to other integers."""
        return self.map(x, out_dtype=dtype, name=name)

    def add(
        self,
        a: Operand,
        b: Operand,
        *,
        quantization: BinaryQuantization | None = None,
        name: str | None = None,
    ) -> Value:
        """The broadcast sum. 8-bit operands need the `quantization` of a, b and the result."""
        return self._binary("add", name, a, b, quantization)

    def subtract(
        self,
        a: Operand,
        b: Operand,
        *,
        quantization: BinaryQuantization | None = None,
        name: str | None = None,
    ) -> Value:
        """The broadcast difference."""
        return self._binary("subtract", name, a, b, quantization)

    def multiply(
        self,
        a: Operand,
        b: Operand,
        *,
        quantization: BinaryQuantization | None = None,
        name: str | None = None,
    ) -> Value:
        """The broadcast product, element by element."""
        return self._binary("multiply", name, a, b, quantization)

    def divide(
        self,
        a: Operand,
        b: Operand,
        *,
        quantization: BinaryQuantization | None = None,
        name: str | None = None,
    ) -> Value:
        """The broadcast quotient."""
        return self._binary("divide", name, a, b, quantization)

    def max_pool(
        self,
        x: Operand,
        kernel: Integers,
        *,
        strides: Integers | None = None,
        pads: Pads = 0,
        dilations: Integers = 1,
        ceil_mode: bool = False,
        channels_last: bool = False,
        name: str | None = None,
    ) -> Value:
        """The largest element of each window. `strides` defaults to `kernel`, as in PyTorch."""
        op = _pool(ops_pb2.REDUCTION_MAX, channels_last)
        _slide(
            op, kernel, Window(kernel if strides is None else strides, pads, dilations), ceil_mode
        )
        return self._pool("max_pool", name, x, op)

    def average_pool(
        self,
        x: Operand,
        kernel: Integers,
        *,
        strides: Integers | None = None,
        pads: Pads = 0,
        dilations: Integers = 1,
        ceil_mode: bool = False,
        count_padding: bool = False,
        channels_last: bool = False,
        quantization: PoolQuantization | None = None,
        name: str | None = None,
    ) -> Value:
        """The mean of each window. 8-bit `x` needs the `quantization` of x and of the result."""
        op = _pool(ops_pb2.REDUCTION_AVERAGE, channels_last, quantization)
        op.count_padding = bool(count_padding)
        _slide(
            op, kernel, Window(kernel if strides is None else strides, pads, dilations), ceil_mode
        )
        return self._pool("average_pool", name, x, op)

    def global_max_pool(
        self, x: Operand, *, channels_last: bool = False, name: str | None = None
    ) -> Value:
        """The largest element of each channel. The spatial axes stay, with length 1."""
        return self._pool("global_max_pool", name, x, _pool(ops_pb2.REDUCTION_MAX, channels_last))

    def global_average_pool(
        self,
        x: Operand,
        *,
        channels_last: bool = False,
        quantization: PoolQuantization | None = None,
        name: str | None = None,
    ) -> Value:
        """The mean of each channel. The spatial axes stay, with length 1."""
        op = _pool(ops_pb2.REDUCTION_AVERAGE, channels_last, quantization)
        return self._pool("global_average_pool", name, x, op)

    def concat(self, parts: Sequence[Operand], axis: int = 0, *, name: str | None = None) -> Value:
        """Tensors of one type, joined along an axis."""
        with self._builder.node("concat", name) as node:
            op = node.concat
            op.axis = _fields.integer("axis", axis, 32)
            specs = [self._bind(op.parts.add(), f"parts[{i}]", x) for i, x in enumerate(parts)]
            shape = _shapes.concat([spec.shape for spec in specs], op.axis)
            return self._builder.result(node, Spec(specs[0].dtype, shape) if specs else Spec())

    def softmax(self, x: Operand, axis: int = -1, *, name: str | None = None) -> Value:
        """exp(x) / sum(exp(x)) along an axis."""
        with self._builder.node("softmax", name) as node:
            node.softmax.axis = _fields.integer("axis", axis, 32)
            return self._builder.result(node, self._bind(node.softmax.x, "x", x))

    def layer_norm(
        self,
        x: Operand,
        scale: Operand | None = None,
        bias: Operand | None = None,
        *,
        axis: int = -1,
        epsilon: float = 1e-5,
        name: str | None = None,
    ) -> Value:
        """(x - mean) / sqrt(variance + epsilon) * scale + bias, over the axes from `axis` on."""
        with self._builder.node("layer_norm", name) as node:
            op = node.layer_norm
            op.axis = _fields.integer("axis", axis, 32)
            op.epsilon = _fields.real("epsilon", epsilon)
            if scale is not None:
                self._bind(op.scale, "scale", scale)
            if bias is not None:
                self._bind(op.bias, "bias", bias)
            return self._builder.result(node, self._bind(op.x, "x", x))

    def top_k(
        self, x: Operand, k: int, axis: int = -1, *, smallest: bool = False, name: str | None = None
    ) -> tuple[Value, Value]:
        """The k largest elements along an axis, sorted, and their int64 indices."""
        with self._builder.node("top_k", name) as node:
            op = node.top_k
            op.k, op.axis = _fields.integer("k", k), _fields.integer("axis", axis, 32)
            op.smallest = bool(smallest)
            dtype, shape = self._bind(op.x, "x", x)
            shape = _shapes.with_length(shape, op.axis, op.k)
            indices = self._builder.further_result(node, "indices", Spec(_dtypes.INT64, shape))
            return self._builder.result(node, Spec(dtype, shape)), indices

    def _pool(self, kind: str, name: str | None, x: Operand, op: ops_pb2.Pool) -> Value:
        with self._builder.node(kind, name) as node:
            dtype, shape = self._bind(op.x, "x", x)
            node.pool.CopyFrom(op)
            return self._builder.result(node, Spec(dtype, _shapes.pool(shape, op)))

    def _binary(
        self,
        kind: str,
        name: str | None,
        a: Operand,
        b: Operand,
        quantization: BinaryQuantization | None,
    ) -> Value:
        with self._builder.node(kind, name) as node:
            op = node.binary
            op.op = _OPERATORS[kind]
            left = self._bind(op.a, "a", _typed_like(b, a))
            right = self._bind(op.b, "b", _typed_like(a, b))
            dtype = _dtypes.promote(left.dtype, right.dtype)
            if quantization is not None:
                fields = (op.a_quantization, op.b_quantization, op.result_quantization)
                _write_quantizations(fields, quantization)
                dtype = left.dtype
            spec = Spec(dtype, _shapes.broadcast(left.shape, right.shape))
            return self._builder.result(node, spec)


def _typed_like(other: Operand, operand: Operand) -> Operand:
    """A Python number takes the type of the floats that it meets, as in NumPy."""
    is_number = isinstance(operand, int | float) and not isinstance(operand, np.generic)
    if is_number and isinstance(other, Viewable) and other._spec.dtype in _dtypes.FLOATS:
        return np.array(operand, other.dtype)
    return operand


def _write_quantizations(
    fields: Sequence[ops_pb2.Quantization], given: Sequence[Quantization]
) -> None:
    if len(given) != len(fields) or not all(isinstance(entry, tuple) for entry in given):
        raise invalid(f"quantization must hold {len(fields)} pairs of (scale, zero_point)")
    for field, entry in zip(fields, given, strict=True):
        field.CopyFrom(Quantization(*entry)._message())


def _pool(
    reduction: ops_pb2.Reduction, channels_last: bool, quantization: PoolQuantization | None = None
) -> ops_pb2.Pool:
    op = ops_pb2.Pool(reduction=reduction, channels_last=bool(channels_last))
    if quantization is not None:
        _write_quantizations((op.x_quantization, op.result_quantization), quantization)
    return op


def _slide(op: ops_pb2.Pool, kernel: Integers, window: Window, ceil_mode: bool) -> None:
    op.kernel.extend(_fields.integers("kernel", kernel))
    window.write(op.window)
    op.ceil_mode = bool(ceil_mode)
