"""Comparisons, logic on bool and on bits, and the choice between two tensors."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from tilewire.onnx_import._data import Tensor
from tilewire.onnx_import._ops.elementwise import broadcast_pair, like
from tilewire.onnx_import._rules import Call, rule

# The ops that take two operands and no attribute, each with the graph's name for it.
COMPARISONS = {
    "Equal": "equal",
    "Greater": "greater",
    "GreaterOrEqual": "greater_equal",
    "Less": "less",
    "LessOrEqual": "less_equal",
}
CONNECTIVES = {
    prefix + op: f"bitwise_{op.lower()}"
    for prefix in ("", "Bitwise")
    for op in ("And", "Or", "Xor")
}


@rule(*COMPARISONS, *CONNECTIVES, ignores=["broadcast"])
def _pairwise(call: Call) -> Tensor:
    function: Callable[..., Tensor] = getattr(call.ops, (COMPARISONS | CONNECTIVES)[call.op])
    return function(*broadcast_pair(call))


@rule("Not", "BitwiseNot")
def _not(call: Call) -> Tensor:
    return call.ops.bitwise_xor(call[0], like(call[0], -1))


@rule("BitShift", only={"direction": ["LEFT", "RIGHT"]})
def _shift(call: Call) -> Tensor:
    shift = call.ops.shift_left if call.get("direction") == "LEFT" else call.ops.shift_right
    return shift(call[0], call[1])


@rule("IsNaN")
def _is_nan(call: Call) -> Tensor:
    return call.ops.not_equal(call[0], call[0])


@rule("IsInf")
def _is_infinite(call: Call) -> Tensor:
    x, negative, positive = call[0], call.get("detect_negative", 1), call.get("detect_positive", 1)
    if negative and positive:
        return call.ops.equal(call.ops.abs(x), like(x, np.inf))
    return call.ops.equal(x, like(x, -np.inf if negative else np.inf if positive else np.nan))


@rule("Where")
def _where(call: Call) -> Tensor:
    y = call.ops.where(call[0], call[1], call[2])
    if call.is_constant(0) and len(choices := np.unique(call.constant(0))) == 1:
        chosen = call[1 if choices[0] else 2]  # Exporters leave such guards behind.
        return chosen if chosen.shape == y.shape and None not in y.shape else y
    return y
