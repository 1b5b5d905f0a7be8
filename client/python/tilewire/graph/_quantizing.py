"""A graph's conversions between floats and quantized integers."""

from __future__ import annotations

from collections.abc import Sequence

import numpy.typing as npt

from tilewire import _dtypes, _ops
from tilewire._lists import IntegerList, RealList
from tilewire._pipeline import Pipeline
from tilewire._shapes import Spec
from tilewire._value import Value
from tilewire.graph._base import Ops
from tilewire.quantization import Requantize
from tilewire.stages import Stage
from tilewire.views import Operand


class Quantizing(Ops):
    """The ops that take scales and zero points."""

    def quantize(
        self,
        x: Operand,
        scale: RealList,
        zero_point: IntegerList = 0,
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
        scale: RealList | None = None,
        zero_point: IntegerList = 0,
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
