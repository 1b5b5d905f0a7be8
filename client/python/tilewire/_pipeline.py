"""Lowers the keywords of an op to the stages of its output pipeline."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

import numpy.typing as npt

from tilewire import _dtypes, _fields
from tilewire._lists import Bind, RealList
from tilewire.errors import invalid
from tilewire.quantization import Requantize
from tilewire.stages import (
    Activate,
    Activation,
    Add,
    Bias,
    Cast,
    Clamp,
    Dequantize,
    Quantize,
    Scale,
    Stage,
)
from tilewire.views import Operand, Viewable, as_view


class PipelineOptions(TypedDict, total=False):
    """The fields of `Pipeline`, as the type of `**options`."""

    dequantize: RealList | None
    alpha: float
    bias: Operand | None
    bias_axis: int | None
    add: Operand | None
    beta: float
    activation: Activation | None
    slope: float | None
    requantize: Requantize | None
    clamp: tuple[float | None, float | None] | None
    stages: Sequence[Stage]
    out_dtype: npt.DTypeLike | None


@dataclass
class Pipeline:
    """The keywords that describe an op's output pipeline, in the order in which they apply."""

    dequantize: RealList | None = None
    alpha: float = 1.0
    bias: Operand | None = None
    bias_axis: int | None = None
    add: Operand | None = None
    beta: float = 1.0
    activation: Activation | None = None
    slope: float | None = None
    requantize: Requantize | None = None
    clamp: tuple[float | None, float | None] | None = None
    stages: Sequence[Stage] = ()
    out_dtype: npt.DTypeLike | None = None

    def write(self, messages: Any, bind: Bind, sums: _dtypes.Dtype) -> _dtypes.Dtype:
        """Appends the stages to `messages`, and returns the type that they make of `sums`."""
        self._check()
        dtype, owed = sums, None  # `owed` is the cast that must end the pipeline.
        for stage in (*self._shorthand(sums), *self.stages):
            if not isinstance(stage, Stage):
                raise invalid(f"stages holds {stage!r}, which is not one of tilewire.stages")
            stage._write(messages.add(), bind)
            if isinstance(stage, Requantize) and (stage.min, stage.max) != (None, None):
                Clamp(stage.min, stage.max)._write(messages.add(), bind)
            if isinstance(stage, Requantize | Quantize):
                owed = stage.dtype
            elif isinstance(stage, Dequantize):
                dtype, owed = _dtypes.FLOAT32, None
            elif isinstance(stage, Cast):
                dtype, owed = _dtypes.parse("the result", stage.dtype), None

        if (final := self._final_type(owed)) is None:
            return dtype
        Cast(final)._write(messages.add(), bind)
        return _dtypes.parse("out_dtype", final)

    def _check(self) -> None:
        if self.slope is not None and self.activation != "leaky_relu":
            raise invalid(f"slope is for leaky_relu, but activation is {self.activation!r}")
        if self.requantize is None:
            return
        if not isinstance(self.requantize, Requantize):
            raise invalid(f"requantize is {self.requantize!r}, not a tilewire.Requantize")
        if self.dequantize is not None:
            raise invalid("requantize and dequantize exclude each other")
        if self.activation not in (None, "relu"):
            raise invalid(
                f"activation is {self.activation!r}, but with requantize only 'relu' is valid; "
                "give other bounds as Requantize's min and max"
            )

    def _shorthand(self, sums: _dtypes.Dtype) -> Iterator[Stage]:
        bias = None if self.bias is None else Bias(self.bias, self.bias_axis)
        if (scale := self._dequantization_scale(sums)) is not None:
            if bias is not None and not _is_float(bias.values):  # It is in the units of the sums.
                yield bias
                bias = None
            yield Dequantize(scale)
        if _fields.real("alpha", self.alpha) != 1:
            yield Scale(self.alpha)
        if bias is not None:
            yield bias
        if self.add is not None:
            yield Add(self.add, self.beta)
        if self.activation is not None:
            yield Activate(self.activation, self.slope)
        if self.requantize is not None:
            yield self.requantize
        if self.clamp is not None:
            yield Clamp(*_fields.pair("clamp", self.clamp))

    def _dequantization_scale(self, sums: _dtypes.Dtype) -> RealList | None:
        """Asking for floats of integer sums dequantizes them, by 1 if no scale is given."""
        if self.dequantize is not None or sums != _dtypes.INT32 or self.out_dtype is None:
            return self.dequantize
        wants_floats = _dtypes.parse("out_dtype", self.out_dtype) in _dtypes.FLOATS
        return 1.0 if wants_floats and not self.stages and self.requantize is None else None

    def _final_type(self, owed: npt.DTypeLike | None) -> npt.DTypeLike | None:
        if self.out_dtype is None:
            return owed
        asked = _dtypes.parse("out_dtype", self.out_dtype)
        if owed is not None and (given := _dtypes.parse("dtype", owed)) != asked:
            raise invalid(
                f"out_dtype is {_dtypes.name_of(asked)}, but the pipeline quantizes to "
                f"{_dtypes.name_of(given)}; set that stage's dtype instead"
            )
        return self.out_dtype


def _is_float(bias: Operand) -> bool:
    tensor = bias if isinstance(bias, Viewable) else as_view("bias", bias)
    return tensor._spec.dtype in _dtypes.FLOATS
