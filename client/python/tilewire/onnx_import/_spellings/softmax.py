"""Softmax and its logarithm, spelled as ONNX's own functions spell them."""

from __future__ import annotations

from tilewire.onnx_import._data import Tensor
from tilewire.onnx_import._spellings.norms import reduced_axes
from tilewire.onnx_import._spellings.patterns import Op, Operand
from tilewire.onnx_import._spellings.table import Match, spelling

_X = Operand("x")
_SHIFTED = Op("Sub", _X, Op("ReduceMax", _X, ..., keepdims=1).called("peak"))
_POWERS = Op("Exp", _SHIFTED)
_SUM = Op("ReduceSum", _POWERS, ..., keepdims=1).called("sum")


def _axis(match: Match) -> int | None:
    axes = reduced_axes(match, "peak")
    return axes[0] if len(axes) == 1 and axes == reduced_axes(match, "sum") else None


@spelling(Op("Div", _POWERS, _SUM))
def _softmax(match: Match) -> Tensor | None:
    return None if (axis := _axis(match)) is None else match.ops.softmax(match["x"], axis)


@spelling(Op("Sub", _SHIFTED, Op("Log", _SUM)))
def _log_softmax(match: Match) -> Tensor | None:
    return None if (axis := _axis(match)) is None else match.ops.log_softmax(match["x"], axis)
