"""Rotary embedding, as x * cos + concat(-second half, first half) * sin."""

from __future__ import annotations

import numpy as np

from tilewire.onnx_import._data import Tensor, along
from tilewire.onnx_import._spellings.patterns import Number, Op, Operand, Pattern
from tilewire.onnx_import._spellings.table import Match, is_real, spelling

_X, _COS, _SIN = (Operand(label, is_real) for label in ("x", "cos", "sin"))


def _half(label: str) -> Pattern:
    bounds = Number(f"{label} start"), Operand(f"{label} end"), Number(f"{label} axis")
    return (Op("Slice", _X, *bounds, Number(1)) | Op("Slice", _X, *bounds)).called(label)


_TURNED = Op("Concat", Op("Neg", _half("second")), _half("first")).called("turned")


@spelling(Op("Add", Op("Mul", _X, _COS), Op("Mul", _TURNED, _SIN)))
def _rotary(match: Match) -> Tensor | None:
    x = match["x"]
    if not isinstance(depth := x.shape[-1], int) or match["turned"].shape != x.shape:
        return None
    half = depth // 2
    axes = match.number("first axis"), match.number("second axis")
    if {axis % x.ndim for axis in (*axes, match.node("turned").attributes["axis"])} != {x.ndim - 1}:
        return None
    if (match.number("first start"), match.number("second start")) != (0, half):
        return None
    if match["first"].shape[-1] * 2 != depth or x.shape != match.result.shape:
        return None
    if not all(_has_equal_halves(match, match.name(label), depth) for label in ("cos", "sin")):
        return None
    cos, sin = (along(t, t.ndim - 1, slice(half)) for t in map(match.core, ("cos", "sin")))
    return match.ops.rotary(x, cos, sin)


_SOURCE = Operand("source")
_DOUBLED = Op("Concat", Operand("angles"), Operand("angles")).called("doubled")
_ELEMENTWISE = Op("Cast Cos Expand Reshape Sin Unsqueeze", _SOURCE, ...)
_ROWS = Op("Gather", Operand("source", lambda x: x.ndim > 1), ..., axis=0)


def _has_equal_halves(match: Match, name: str, depth: int) -> bool:
    """Whether both elements of each pair get the same factor, as the op has it."""
    x = match.trace.values[name]
    if x.shape[-1:] != (depth,):
        return False
    if isinstance(x, np.ndarray):
        return np.array_equal(x[..., : depth // 2], x[..., depth // 2 :])
    for found in match.within(name, _DOUBLED):
        return found.node("doubled").attributes["axis"] in (-1, x.ndim - 1)
    for found in match.within(name, _ELEMENTWISE | _ROWS | Op("Mul", _SOURCE, Number("factor"))):
        return _has_equal_halves(match, found.name("source"), depth)
    return False
