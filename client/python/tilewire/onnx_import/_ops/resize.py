"""Ops that sample an image between its elements."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

import numpy as np

from tilewire._lengths import Length
from tilewire.errors import invalid
from tilewire.onnx_import._data import Tensor, distinct_axes, fixed, formulas, product, reshaped
from tilewire.onnx_import._ops.elementwise import as_type, like, widened
from tilewire.onnx_import._rules import Call, rule
from tilewire.views import Operand

_COORDINATES = (
    *("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "tf_half_pixel_for_nn"),
    *("align_corners", "asymmetric", "tf_crop_and_resize"),
)
_LARGEST_DENOMINATOR = 64  # Of a scale that a float32 holds exactly, as it does not hold 0.7.


@rule(
    "Resize",
    parameters=[1, 2, 3],
    only={
        "mode": ["nearest", "linear", "cubic"],
        "coordinate_transformation_mode": _COORDINATES,
        "nearest_mode": ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"],
        "keep_aspect_ratio_policy": ["stretch", "not_larger", "not_smaller"],
    },
    ignores=[1],  # Only tf_crop_and_resize reads the region.
    folded_by="server",
    note="integers only in the mode nearest",
)
def _resize(call: Call) -> Tensor:
    if call.opset < 11:
        return _upsample(call)
    x, coordinates = call[0], call.get("coordinate_transformation_mode", "half_pixel")
    axes = distinct_axes(call.get("axes") or range(x.ndim), x.ndim)
    options: dict[str, Any] = {
        "mode": call.get("mode", "nearest"),
        "coordinates": coordinates,
        "rounding": call.get("nearest_mode", "round_prefer_floor"),
        "cubic_coefficient": call.get("cubic_coeff_a", -0.75),
        "exclude_outside": bool(call.get("exclude_outside")),
        "antialias": bool(call.get("antialias")),
        "outside_value": call.get("extrapolation_value", 0.0),
    }
    targets = _targets(call, axes)
    if coordinates == "tf_crop_and_resize":
        region = call.setting("roi", 1) or [0] * len(axes) + [1] * len(axes)
        return call.ops.resize(x, axes, region=region, **targets, **options)

    unchanged: dict[str, Any] = {
        "sizes": [x.shape[axis] for axis in axes],
        "scales": [1] * len(axes),
    }
    changed = [
        i for i in range(len(axes)) if any(targets[key][i] != unchanged[key][i] for key in targets)
    ]
    targets = {key: [values[i] for i in changed] for key, values in targets.items()}
    return call.ops.resize(x, [axes[i] for i in changed], **targets, **options) if changed else x


def _targets(call: Call, axes: list[int]) -> dict[str, Any]:
    """The keywords for the sizes, the scales or both."""
    scales, sizes = call.setting("scales", 2), call.lengths("sizes", 3) if call.has(3) else []
    if bool(scales) == bool(sizes) or len(scales or sizes) != len(axes):
        raise invalid(f"it needs either scales or sizes, for each of {len(axes)} axes")
    policy = call.get("keep_aspect_ratio_policy", "stretch")
    if scales and call.get("coordinate_transformation_mode") == "align_corners":
        # The corners are those of the result, so the scales matter only for its lengths.
        pairs = zip(formulas(call[0].shape[axis] for axis in axes), scales, strict=True)
        return {"sizes": [_scaled(length, scale) for length, scale in pairs]}
    if scales or policy == "stretch":
        return {"scales": scales} if scales else {"sizes": sizes}
    lengths = np.array(fixed([call[0].shape[axis] for axis in axes]))
    scale = (min if policy == "not_larger" else max)(fixed(sizes) / lengths)
    return {"sizes": (scale * lengths + 0.5).astype(int).tolist(), "scales": [scale] * len(axes)}


def _scaled(length: int | Length, scale: float) -> int | Length:
    numerator, denominator = scale.as_integer_ratio()
    if denominator <= _LARGEST_DENOMINATOR:
        return length * numerator // denominator
    return int(np.float32(*fixed([length])) * np.float32(scale))


@rule("Upsample", since=7, parameters=[1], only={"mode": ["nearest", "linear"]}, folded_by="server")
def _upsample(call: Call) -> Tensor:
    x, scales, mode = call[0], call.setting("scales", 1), call.get("mode", "nearest")
    if len(scales) != x.ndim or mode == "cubic":
        raise invalid(f"the scales {scales} in the mode {mode} do not suit the shape {x.shape}")
    options: dict[str, Any] = {"mode": mode, "coordinates": "asymmetric"}
    # As in ONNX Runtime, the nearest element lies below when an axis grows, and else above.
    for options["rounding"], grows in (("ceil", False), ("floor", True)):
        if axes := [i for i, scale in enumerate(scales) if scale != 1 and (scale > 1) == grows]:
            x = call.ops.resize(x, axes, scales=[scales[i] for i in axes], **options)
    return x


class _Tap(NamedTuple):
    """One neighbour of each point: its place in the flattened image, and its weight."""

    offset: Tensor
    weight: Tensor


@rule(
    "GridSample",
    only={
        "mode": ["linear", "bilinear", "nearest"],
        "padding_mode": ["zeros", "border", "reflection"],
    },
)
def _grid_sample(call: Call) -> Tensor:
    x, grid, ops = widened(call, call[0]), widened(call, call[1]), call.ops
    (batch, channels), image, points = x.shape[:2], formulas(x.shape[2:]), grid.shape[1:-1]
    if grid.ndim != x.ndim or grid.shape[-1] != len(image):
        raise invalid(f"a grid of shape {grid.shape} does not suit the shape {x.shape}")
    grid = reshaped(grid, (grid.shape[0], 1, product(points), len(image)))
    by_axis = [
        _taps(call, grid[..., -1 - axis], length, call.scalar(product(image[axis + 1 :])))
        for axis, length in enumerate(image)
    ]
    flat, total = reshaped(x, (batch, channels, product(image))), None
    for (index, weight), *others in itertools.product(*by_axis):
        for other in others:
            index, weight = ops.add(index, other.offset), ops.multiply(weight, other.weight)
        values = ops.gather_elements(flat, index.expand(formulas([-1, channels, -1])), 2)
        term = ops.multiply(values, weight)
        total = term if total is None else ops.add(total, term)
    assert total is not None
    return as_type(call, reshaped(total, (batch, channels, *points)), call[0].dtype)


def _taps(call: Call, grid: Tensor, length: int | Length, stride: Tensor) -> list[_Tap]:
    """The neighbours along one axis, for coordinates that run from -1 to 1."""
    ops, padding = call.ops, call.get("padding_mode", "zeros")
    zero, one, last = like(grid, 0), like(grid, 1), call.scalar(length - 1, grid.dtype)
    is_aligned = bool(call.get("align_corners"))
    if padding == "reflection":
        phase = ops.remainder(ops.add(grid, like(grid, 3)), like(grid, 4))
        mirrored = ops.subtract(ops.abs(ops.subtract(phase, like(grid, 2))), one)
        grid = ops.where(ops.greater(ops.abs(grid), one), mirrored, grid)
    place = ops.multiply(ops.add(grid, one), call.scalar(length - is_aligned, grid.dtype))
    place = ops.multiply(place if is_aligned else ops.subtract(place, one), like(grid, 0.5))

    neighbours: list[tuple[Tensor, Operand]] = [(ops.round(place), one)]
    if call.get("mode") != "nearest":
        below = ops.floor(place)
        share = ops.subtract(place, below)
        neighbours = [(below, ops.subtract(one, share)), (ops.add(below, one), share)]
    taps = []
    for at, weight in neighbours:
        inside = ops.minimum(ops.maximum(at, zero), last)
        counted = ops.equal(at, inside if padding == "zeros" else at)
        index = ops.multiply(ops.astype(inside, "int64"), stride)
        taps.append(_Tap(index, ops.where(counted, weight, zero)))
    return taps
