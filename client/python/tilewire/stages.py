"""The stages of an output pipeline: what happens to each sum before it is stored.

Keywords such as `bias=` and `activation=` are shorthand for these; `stages=[...]` takes them in
any order. Where a stage has an `axis`, its lists hold one entry, or one for each index of that
axis of the result: by default a product's columns or a convolution's channels.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal, Protocol, TypeAlias

import numpy.typing as npt

from tilewire import _dtypes, _fields
from tilewire._fields import Integers, Reals
from tilewire._shapes import Spec
from tilewire.v1 import output_pb2, tensor_pb2
from tilewire.views import Operand

Activation: TypeAlias = Literal[
    "relu", "relu6", "leaky_relu", "sigmoid", "tanh", "gelu", "gelu_tanh", "silu", "hard_swish"
]

_ACTIVATIONS = _fields.enum_names(output_pb2.Activation, "ACTIVATION_")


class Bind(Protocol):
    """Makes a field of a request stand for an operand, which errors call `name`."""

    def __call__(self, tensor: tensor_pb2.Tensor, name: str, operand: Operand) -> Spec: ...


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

    offset: Integers
    multiplier: Integers
    shift: int
    axis: int | None = None

    def _write(self, stage: output_pb2.Stage, bind: Bind) -> None:
        message = output_pb2.Stage.IntegerScale(
            offsets=_fields.integers("offset", self.offset, 32),
            multipliers=_fields.integers("multiplier", self.multiplier, 32),
            shift=_fields.integer("shift", self.shift, 32),
            axis=_axis(self.axis),
        )
        stage.integer_scale.CopyFrom(message)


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

    scale: Reals
    axis: int | None = None

    def _write(self, stage: output_pb2.Stage, bind: Bind) -> None:
        scales = _fields.reals("scale", self.scale)
        stage.dequantize.CopyFrom(output_pb2.Stage.Dequantize(scales=scales, axis=_axis(self.axis)))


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
