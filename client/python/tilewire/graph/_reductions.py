"""A graph's pooling, reductions, running sums and top-k."""

from __future__ import annotations

from typing import TypeAlias

from tilewire import _dtypes, _fields, _shapes
from tilewire._fields import Integers
from tilewire._ops import Pads, Window
from tilewire._shapes import Spec
from tilewire._value import Value
from tilewire.graph._base import Ops, write_quantizations
from tilewire.quantization import Quantization
from tilewire.v1 import ops_pb2
from tilewire.views import Operand

PoolQuantization: TypeAlias = tuple[Quantization, Quantization]  # x, result.


class Reductions(Ops):
    """The ops that combine the elements of a window or along axes."""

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

    def reduce_max(
        self, x: Operand, axes: Integers = (), *, keep_axes: bool = False, name: str | None = None
    ) -> Value:
        """The largest element along `axes`, or along all. `keep_axes` leaves them with length 1."""
        return self._reduce("reduce_max", name, x, axes, keep_axes)

    def reduce_min(
        self, x: Operand, axes: Integers = (), *, keep_axes: bool = False, name: str | None = None
    ) -> Value:
        """The smallest element along `axes`, or along all."""
        return self._reduce("reduce_min", name, x, axes, keep_axes)

    def reduce_sum(
        self, x: Operand, axes: Integers = (), *, keep_axes: bool = False, name: str | None = None
    ) -> Value:
        """The sum along `axes`, or along all. Integers wrap."""
        return self._reduce("reduce_sum", name, x, axes, keep_axes)

    def reduce_mean(
        self, x: Operand, axes: Integers = (), *, keep_axes: bool = False, name: str | None = None
    ) -> Value:
        """`reduce_sum` over the number of elements. Integers round towards 0."""
        return self._reduce("reduce_mean", name, x, axes, keep_axes)

    def reduce_prod(
        self, x: Operand, axes: Integers = (), *, keep_axes: bool = False, name: str | None = None
    ) -> Value:
        """The product along `axes`, or along all. Integers wrap."""
        return self._reduce("reduce_prod", name, x, axes, keep_axes)

    def argmax(
        self,
        x: Operand,
        axis: int,
        *,
        keep_axes: bool = False,
        last: bool = False,
        name: str | None = None,
    ) -> Value:
        """The int64 index of the first, or `last`, largest element along an axis. NaN wins."""
        return self._find("argmax", name, x, axis, keep_axes, last)

    def argmin(
        self,
        x: Operand,
        axis: int,
        *,
        keep_axes: bool = False,
        last: bool = False,
        name: str | None = None,
    ) -> Value:
        """The int64 index of the first, or `last`, smallest element along an axis. NaN wins."""
        return self._find("argmin", name, x, axis, keep_axes, last)

    def cumsum(
        self,
        x: Operand,
        axis: int,
        *,
        exclusive: bool = False,
        reverse: bool = False,
        name: str | None = None,
    ) -> Value:
        """The running sum along an axis. `exclusive` leaves each element out of its own sum."""
        with self._named("cumsum", name) as op:
            op.integer("axis", axis)
            op.flags(exclusive=exclusive, reverse=reverse)
            return op.result(*op.operand("x", x))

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

    def _reduce(self, kind: str, name: str | None, x: Operand, axes: Integers, keep: bool) -> Value:
        with self._named(kind, name) as op:
            listed = op.integers("axes", axes)
            op.flags(keep_axes=keep)
            dtype, shape = op.operand("x", x)
            return op.result(dtype, _shapes.reduced(shape, listed, keep))

    def _find(
        self, kind: str, name: str | None, x: Operand, axis: int, keep: bool, last: bool
    ) -> Value:
        with self._named(kind, name) as op:
            op.flags(keep_axes=keep, last=last)
            shape = _shapes.reduced(op.operand("x", x).shape, [op.integer("axis", axis)], keep)
            return op.result(_dtypes.INT64, shape)

    def _pool(self, kind: str, name: str | None, x: Operand, op: ops_pb2.Pool) -> Value:
        with self._builder.node(kind, name) as node:
            dtype, shape = self._bind(op.x, "x", x)
            node.pool.CopyFrom(op)
            return self._builder.result(node, Spec(dtype, _shapes.pool(shape, op)))


def _pool(
    reduction: ops_pb2.Reduction, channels_last: bool, quantization: PoolQuantization | None = None
) -> ops_pb2.Pool:
    op = ops_pb2.Pool(reduction=reduction, channels_last=bool(channels_last))
    if quantization is not None:
        write_quantizations((op.x_quantization, op.result_quantization), quantization)
    return op


def _slide(op: ops_pb2.Pool, kernel: Integers, window: Window, ceil_mode: bool) -> None:
    op.kernel.extend(_fields.integers("kernel", kernel))
    window.write(op.window)
    op.ceil_mode = bool(ceil_mode)
