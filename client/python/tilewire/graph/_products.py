"""A graph's matrix products and convolutions."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tilewire import _dtypes, _ops
from tilewire._fields import Integers
from tilewire._lists import IntegerList
from tilewire._ops import Math, Pads, Window
from tilewire._pipeline import Pipeline, PipelineOptions
from tilewire._value import Value
from tilewire.graph import _inference
from tilewire.graph._base import Ops
from tilewire.views import Operand

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Products(Ops):
    """The ops that sum products."""

    def matmul(
        self,
        a: Operand,
        b: Operand,
        *,
        a_zero_point: IntegerList = 0,
        b_zero_point: IntegerList = 0,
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
            spec = _ops.conv_transpose(
                node.conv_transpose,
                self._bind,
                (x, w),
                Pipeline(**options),
                math,
                window=Window(strides, pads, dilations),
                output_padding=output_padding,
                groups=groups,
                channels_last=channels_last,
            )
            return self._builder.result(node, spec)

    def einsum(self, equation: str, *operands: Operand, name: str | None = None) -> Value:
        """Sums of products of floats, in the notation of numpy.einsum."""
        with self._named("einsum", name) as op:
            op.text("equation", equation)
            specs = [op.operand("operands", x) for x in operands]
            dtype = specs[0].dtype if specs else _dtypes.UNKNOWN
            return op.result(dtype, _inference.einsum(equation, [spec.shape for spec in specs]))
