"""The stages of an output pipeline: what happens to each sum before it is stored.

Keywords such as `bias=` and `activation=` are shorthand for these; `stages=[...]` takes them in
any order. Where a stage has an `axis`, its lists hold one entry, or one for each index of that
axis of the result: by default a product's columns or a convolution's channels. A list may be
a resident tensor or a value of a graph.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy.typing as npt

from tilewire import _dtypes, _fields, _lists
from tilewire._lists import Bind as Bind
from tilewire._lists import IntegerList, RealList
from tilewire.v1 import output_pb2
from tilewire.views import Operand

Activation: TypeAlias = Literal[
    "relu", "relu6", "leaky_relu", "sigmoid", "tanh", "gelu", "gelu_tanh", "silu", "hard_swish"
]

_ACTIVATIONS = _fields.enum_names(output_pb2.Activation, "ACTIVATION_")


class Stage(ABC):
    """One step of an output pipeline."""

    @abstractmethod
    def _write(self, stage: output_pb2.Stage, bind: Bind) -> None:
        """Fills in the stage's message."""


def _axis(axis: int | None) -> int | None:
    return None if axis is None else _fields.integer("axis", axis, 32)


def _optional_real(name: str, value: float | None) -> float | None:
    return None if value is None else _fields.real(name, value)


@dataclass(frozen=True)
class Scale(Stage):
    """Floats: x * alpha."""

    alpha: float

    def _write(self, stage: output_pb2.Stage, bind: Bind) -> None:
        stage.scale.alpha = _fields.real("alpha", self.alpha)


@dataclass(frozen=True)
class Bias(Stage):
    """Floats or integers: x + values[index on axis]."""

    values: Operand
    axis: int | None = None

    def _write(self, stage: output_pb2.Stage, bind: Bind) -> None:
        stage.bias.CopyFrom(output_pb2.Stage.Bias(axis=_axis(self.axis)))
        bind(stage.bias.values, "bias", self.values)


@dataclass(frozen=True)
class Add(Stage):
    """Floats: x + beta * values, with `values` broadcast to the result's shape."""

    values: Operand
    beta: float = 1.0

    def _write(self, stage: output_pb2.Stage, bind: Bind) -> None:
        stage.add.beta = _fields.real("beta", self.beta)
        bind(stage.add.values, "add", self.values)


@dataclass(frozen=True)
class Multiply(Stage):
    """Floats: x * values, with `values` broadcast to the result's shape."""

    values: Operand

    def _write(self, stage: output_pb2.Stage, bind: Bind) -> None:
        bind(stage.multiply.values, "multiply", self.values)


@dataclass(frozen=True)
class Where(Stage):
    """Floats: x where the bool `condition` is true, or with `invert` false, else `otherwise`.

    Both are broadcast to the result's shape.
    """

    condition: Operand
    otherwise: Operand
    invert: bool = False

    def _write(self, stage: output_pb2.Stage, bind: Bind) -> None:
        stage.where.invert = bool(self.invert)
        bind(stage.where.condition, "condition", self.condition)
        bind(stage.where.otherwise, "otherwise", self.otherwise)


@dataclass(frozen=True)
class Activate(Stage):
    """An activation function. `slope` is leaky ReLU's, 0.01 by default. Integers take only ReLU."""

    function: Activation
    slope: float | None = None

    def _write(self, stage: output_pb2.Stage, bind: Bind) -> None:
        function = _fields.choice("activation", self.function, _ACTIVATIONS)
        slope = _optional_real("slope", self.slope)
        stage.activate.CopyFrom(output_pb2.Stage.Activate(function=function, slope=slope))


@dataclass(frozen=True)
class Clamp(Stage):
    """Floats or integers: min(max(x, low), high). None is no bound."""

    low: float | None = None
    high: float | None = None

    def _write(self, stage: output_pb2.Stage, bind: Bind) -> None:
        low, high = _optional_real("clamp", self.low), _optional_real("clamp", self.high)
        stage.clamp.CopyFrom(output_pb2.Stage.Clamp(low=low, high=high))


@dataclass(frozen=True)
class IntegerScale(Stage):
    """Integers: (x + offset) * multiplier / 2**shift, ties away from zero, as in gemmlowp."""

    offset: IntegerList
    multiplier: IntegerList
    shift: int
    axis: int | None = None

    def _write(self, stage: output_pb2.Stage, bind: Bind) -> None:
        message, shift = stage.integer_scale, _fields.integer("shift", self.shift, 32)
        message.CopyFrom(output_pb2.Stage.IntegerScale(shift=shift, axis=_axis(self.axis)))
        _lists.write_integers(message, "offsets", "offset", self.offset, bind)
        _lists.write_integers(message, "multipliers", "multiplier", self.multiplier, bind)


@dataclass(frozen=True)
class FixedPointTanh(Stage):
    """Integers: zero + amplitude * tanh((x - zero) / amplitude) in gemmlowp's fixed point."""

    zero: int
    amplitude: int

    def _write(self, stage: output_pb2.Stage, bind: Bind) -> None:
        stage.fixed_point_tanh.zero = _fields.integer("zero", self.zero, 32)
        stage.fixed_point_tanh.amplitude = _fields.integer("amplitude", self.amplitude, 32)


@dataclass(frozen=True)
class Dequantize(Stage):
    """Integers to floats: float32(x) * float32(scale)."""

    scale: RealList
    axis: int | None = None

    def _write(self, stage: output_pb2.Stage, bind: Bind) -> None:
        stage.dequantize.CopyFrom(output_pb2.Stage.Dequantize(axis=_axis(self.axis)))
        _lists.write_reals(stage.dequantize, "scales", "scale", self.scale, bind)


@dataclass(frozen=True)
class Quantize(Stage):
    """Floats to integers: x / scale to nearest even, plus the zero point, saturated to `dtype`."""

    scale: float
    zero_point: int = 0
    dtype: npt.DTypeLike = "int8"

    def _write(self, stage: output_pb2.Stage, bind: Bind) -> None:
        stage.quantize.scale = _fields.real("scale", self.scale)
        stage.quantize.zero_point = _fields.integer("zero_point", self.zero_point, 32)


@dataclass(frozen=True)
class Cast(Stage):
    """Sets the result's type, and comes last. Integers saturate unless `truncate` is set."""

    dtype: npt.DTypeLike
    truncate: bool = False

    def _write(self, stage: output_pb2.Stage, bind: Bind) -> None:
        stage.cast.dtype = _dtypes.parse("the result", self.dtype)
        stage.cast.truncate = bool(self.truncate)
