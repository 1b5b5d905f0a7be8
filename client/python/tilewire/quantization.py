"""What integers stand for, and how int32 sums become small integers again."""

from __future__ import annotations

import math
from dataclasses import KW_ONLY, dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt

from tilewire import _dtypes, _fields, _lists
from tilewire._arrays import Array
from tilewire._fields import Integers, Reals
from tilewire._lists import Bind, IntegerList, RealList
from tilewire.errors import invalid
from tilewire.stages import Stage
from tilewire.v1 import ops_pb2, output_pb2

Rounding: TypeAlias = Literal["float", "double", "single"]
Runtime: TypeAlias = Literal["gemmlowp", "tflite", "xnnpack", "onnxruntime"]

_ROUNDINGS = _fields.enum_names(output_pb2.Rounding, "ROUNDING_")
_RUNTIME_ROUNDINGS: dict[str, Rounding] = {
    "gemmlowp": "double",
    "tflite": "double",
    "xnnpack": "float",
    "onnxruntime": "float",
}
_ACTIVATION_RANGES = {"relu": (0.0, None), "relu6": (0.0, 6.0), "relu_n1_to_1": (-1.0, 1.0)}


class Quantization(NamedTuple):
    """An integer stands for scale * (integer - zero_point): one pair, or one for each index."""

    scale: Reals
    zero_point: Integers = 0
    axis: int | None = None

    def _message(self) -> ops_pb2.Quantization:
        return ops_pb2.Quantization(
            scales=_fields.reals("scale", self.scale),
            zero_points=_fields.integers("zero_point", self.zero_point, 32),
            axis=None if self.axis is None else _fields.integer("axis", self.axis, 32),
        )


class Quantized(NamedTuple):
    """What `Client.quantize` returns. `Client.dequantize(*quantized)` undoes it."""

    values: Array
    scale: Reals
    zero_point: Integers
    axis: int | None


@dataclass(frozen=True)
class Requantize(Stage):
    """Turns int32 sums into `dtype`: round(x * scale) + zero_point, clamped to [min, max].

    Attributes:
        scale: One, or one for each channel. For a product it is a_scale * b_scale / out_scale.
        zero_point: The result's.
        dtype: int8, uint8, int16 or int32.
        rounding: "float" as in ONNX Runtime, "double" as in gemmlowp, or TFLite's "single".
        min: The least result, if above the type's.
        max: The greatest result, if below the type's.
        axis: The result's axis that per-channel scales run along, if not the default one.
        exponent: Set by `fixed`, and then `scale` holds integer multipliers.
    """

    scale: RealList | IntegerList
    zero_point: int = 0
    dtype: npt.DTypeLike = "int8"
    rounding: Rounding = "float"
    min: int | None = None
    max: int | None = None
    _: KW_ONLY
    axis: int | None = None
    exponent: IntegerList | None = None

    @classmethod
    def fixed(
        cls,
        multiplier: IntegerList,
        exponent: IntegerList,
        zero_point: int = 0,
        dtype: npt.DTypeLike = "int8",
        rounding: Rounding = "double",
        min: int | None = None,
        max: int | None = None,
        *,
        axis: int | None = None,
    ) -> Requantize:
        """From the fixed-point scale multiplier * 2**(exponent - 31)."""
        return cls(multiplier, zero_point, dtype, rounding, min, max, axis=axis, exponent=exponent)

    @classmethod
    def like(
        cls,
        runtime: Runtime,
        a_scale: Reals,
        b_scale: Reals,
        out_scale: float,
        zero_point: int = 0,
        dtype: npt.DTypeLike = "int8",
        *,
        activation: Literal["relu", "relu6", "relu_n1_to_1"] | None = None,
        rounding: Rounding | None = None,
        axis: int | None = None,
    ) -> Requantize:
        """From the scales of the operands and the result, as `runtime` combines them.

        A fused `activation` becomes the bounds that the runtime would use. `rounding` replaces the
        runtime's usual one. "tflite" is that runtime's own kernels,
        and "xnnpack" its default delegate.
        """
        usual = _fields.choice("runtime", runtime, _RUNTIME_ROUNDINGS)
        a, b = _float32_scales("a_scale", a_scale), _float32_scales("b_scale", b_scale)
        out = _float32_scales("out_scale", _fields.real("out_scale", out_scale))[0]
        if out == 0:
            raise invalid(f"out_scale is {out_scale}, but must be positive as a float32")
        if a.size != b.size and 1 not in (a.size, b.size):
            raise invalid(f"a_scale has {a.size} entries but b_scale has {b.size}")
        scale = a.astype(np.float64) * b / float(out) if runtime == "tflite" else a * b / out

        low = high = None
        if activation is not None:
            low, high = (
                None if bound is None else _quantize_bound(bound, out, zero_point, runtime)
                for bound in _fields.choice("activation", activation, _ACTIVATION_RANGES)
            )
        limits = np.iinfo(_dtypes.to_numpy(_integer_type(dtype)))
        high = None if high is None or high > limits.max else high
        low = None if low is None or low < limits.min else low
        return cls(scale.tolist(), zero_point, dtype, rounding or usual, low, high, axis=axis)

    def _write(self, stage: output_pb2.Stage, bind: Bind) -> None:
        _integer_type(self.dtype)
        message = stage.requantize
        message.zero_point = _fields.integer("requantize.zero_point", self.zero_point, 32)
        message.rounding = _fields.choice("requantize.rounding", self.rounding, _ROUNDINGS)
        if self.axis is not None:
            message.axis = _fields.integer("requantize.axis", self.axis, 32)
        if self.exponent is None:
            _lists.write_reals(message, "scales", "requantize.scale", self.scale, bind)
            return
        _lists.write_integers(message, "multipliers", "requantize.multiplier", self.scale, bind)
        _lists.write_integers(message, "exponents", "requantize.exponent", self.exponent, bind)
        count = max(len(message.multipliers), len(message.exponents))
        for numbers in (message.multipliers, message.exponents):
            if len(numbers) == 1:
                numbers.extend([numbers[0]] * (count - 1))


def _integer_type(dtype: npt.DTypeLike) -> _dtypes.Dtype:
    code = _dtypes.parse("requantize.dtype", dtype)
    allowed = dict.fromkeys(("int8", "uint8", "int16", "int32"), code)
    return _fields.choice("requantize.dtype", _dtypes.name_of(code), allowed)


def _float32_scales(name: str, value: Reals) -> npt.NDArray[np.float32]:
    scales = np.array(_fields.reals(name, value), np.float32)
    if not (np.isfinite(scales) & (scales >= 0)).all():
        raise invalid(f"{name} is {value}, but scales must be finite and not negative")
    return scales


def _quantize_bound(bound: float, scale: np.float32, zero_point: int, runtime: Runtime) -> int:
    """The runtimes differ only at ties."""
    steps = np.float32(bound) / scale
    if runtime == "onnxruntime":
        return round(float(steps)) + zero_point
    if runtime == "xnnpack":
        return round(float(steps + np.float32(zero_point)))
    return int(float(steps) + math.copysign(0.5, steps)) + zero_point
