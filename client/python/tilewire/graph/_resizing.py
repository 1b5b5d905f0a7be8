"""A graph's resampling of images and signals."""

from __future__ import annotations

from typing import Literal, TypeAlias

from tilewire._fields import Integers, Reals
from tilewire._value import Value
from tilewire.graph import _inference
from tilewire.graph._base import Ops
from tilewire.views import Lengths, Operand

Mode: TypeAlias = Literal["nearest", "linear", "cubic"]
Rounding: TypeAlias = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
Coordinates: TypeAlias = Literal[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_crop_and_resize",
    "tf_half_pixel_for_nn",
]


class Resizing(Ops):
    """The op that interpolates."""

    def resize(
        self,
        x: Operand,
        axes: Integers,
        sizes: Lengths | None = None,
        scales: Reals | None = None,
        *,
        mode: Mode = "nearest",
        coordinates: Coordinates = "half_pixel",
        rounding: Rounding = "round_prefer_floor",
        cubic_coefficient: float = -0.75,
        exclude_outside: bool = False,
        antialias: bool = False,
        region: Reals | None = None,
        outside_value: float = 0,
        name: str | None = None,
    ) -> Value:
        """Resamples some axes, as ONNX's Resize does.

        Args:
            x: Floats, or any type for "nearest".
            axes: The axes to resample.
            sizes: The new length of each.
            scales: The factor for each, as float32. Without `sizes`, n becomes floor(n * scale).
            mode: How to interpolate.
            coordinates: How a position in the result maps to one in x.
            rounding: How "nearest" picks an element.
            cubic_coefficient: The `a` of the cubic kernel.
            exclude_outside: Gives no weight to positions outside x, instead of repeating its edge.
            antialias: Widens the kernel on an axis that shrinks.
            region: For "tf_crop_and_resize", all starts and then all ends, as fractions of x.
            outside_value: What that mode gives outside x.
            name: The node's name.
        """
        with self._named("resize", name) as op:
            dtype, shape = op.operand("x", x)
            listed = op.integers("axes", axes)
            factors = [] if scales is None else op.reals("scales", scales)
            scaled, must_tell = _inference.scaled_sizes(shape, listed, factors)
            told = scaled if sizes is None and must_tell else sizes
            lengths = scaled if told is None else op.lengths("sizes", told)
            op.text("mode", mode)
            op.text("coordinates", coordinates)
            op.text("rounding", rounding)
            op.real("cubic_coefficient", cubic_coefficient)
            op.flags(exclude_outside=exclude_outside, antialias=antialias)
            if region is not None:
                op.reals("region", region)
            op.real("outside_value", outside_value)
            return op.result(dtype, _inference.resize(shape, listed, lengths))
