"""Ops that reduce some axes to one element or to the best few, and running sums."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from tilewire.onnx_import._data import Tensor, distinct_axes, is_integer, reshaped
from tilewire.onnx_import._ops.elementwise import as_reals, as_type, like, widened
from tilewire.onnx_import._rules import Call, rule


class Reducer:
    """The reductions over some axes. With none, each leaves its operand as it is."""

    def __init__(self, call: Call, axes: Sequence[int], *, keep_axes: bool) -> None:
        self._call, self._ops = call, call.ops
        self._axes, self._keep_axes = sorted(axes), keep_axes

    def sum(self, x: Tensor) -> Tensor:
        return self._by("reduce_sum", x)

    def product(self, x: Tensor) -> Tensor:
        return self._by("reduce_prod", x)

    def max(self, x: Tensor) -> Tensor:
        return self._by("reduce_max", as_type(self._call, x, "uint8") if x.dtype == bool else x)

    def min(self, x: Tensor) -> Tensor:
        if x.dtype != bool:
            return self._by("reduce_min", x)
        return self._ops.equal(self.max(self._ops.logical_not(x)), np.uint8(0))

    def mean(self, x: Tensor) -> Tensor:
        is_spatial = x.ndim in (4, 5) and self._axes == list(range(2, x.ndim))
        if not is_spatial or is_integer(x.dtype):
            return self._by("reduce_mean", x)
        pooled = self._ops.global_average_pool(x)  # It reads a convolution's own layout.
        return pooled if self._keep_axes else reshaped(pooled, x.shape[:2])

    def l1(self, x: Tensor) -> Tensor:
        return self.sum(self._ops.abs(x))

    def sum_of_squares(self, x: Tensor) -> Tensor:
        x = widened(self._call, x)
        return self.sum(self._ops.multiply(x, x))

    def l2(self, x: Tensor) -> Tensor:
        return self._ops.sqrt(self.sum_of_squares(as_reals(self._call, x)))

    def log_sum(self, x: Tensor) -> Tensor:
        return self._ops.log(self.sum(as_reals(self._call, x)))

    def log_sum_exp(self, x: Tensor) -> Tensor:
        x, ops = as_reals(self._call, x), self._ops
        peak = Reducer(self._call, self._axes, keep_axes=True).max(x)
        peak = ops.where(ops.less(ops.abs(peak), like(x, np.inf)), peak, like(x, 0))
        logarithm = self.log_sum(ops.exp(ops.subtract(x, peak)))
        return ops.add(logarithm, reshaped(peak, logarithm.shape))

    def _by(self, op: str, x: Tensor) -> Tensor:
        return getattr(self._ops, op)(x, self._axes, keep_axes=self._keep_axes) if self._axes else x


REDUCTIONS: dict[str, Callable[[Reducer, Tensor], Tensor]] = {
    "ReduceL1": Reducer.l1,
    "ReduceL2": Reducer.l2,
    "ReduceLogSum": Reducer.log_sum,
    "ReduceLogSumExp": Reducer.log_sum_exp,
    "ReduceMax": Reducer.max,
    "ReduceMean": Reducer.mean,
    "ReduceMin": Reducer.min,
    "ReduceProd": Reducer.product,
    "ReduceSum": Reducer.sum,
    "ReduceSumSquare": Reducer.sum_of_squares,
}


@rule(*REDUCTIONS, parameters=[1])
def _reduce(call: Call) -> Tensor:
    x = call[0]
    default = () if call.get("noop_with_empty_axes") else range(x.ndim)
    axes = distinct_axes(call.setting("axes", 1) or default, x.ndim)
    reducer = Reducer(call, axes, keep_axes=bool(call.get("keepdims", 1)))
    return as_type(call, REDUCTIONS[call.op](reducer, x), x.dtype)


@rule("ArgMax", "ArgMin")
def _position(call: Call) -> Tensor:
    find = call.ops.argmax if call.op == "ArgMax" else call.ops.argmin
    keep_axes, last = bool(call.get("keepdims", 1)), bool(call.get("select_last_index"))
    return find(call[0], call.get("axis", 0), keep_axes=keep_axes, last=last)


@rule("CumSum", parameters=[1])
def _running_sum(call: Call) -> Tensor:
    exclusive, reverse = bool(call.get("exclusive")), bool(call.get("reverse"))
    return call.ops.cumsum(call[0], call.number("axis", 1), exclusive=exclusive, reverse=reverse)


@rule("TopK", parameters=[1], ignores=["sorted"])
def _top_k(call: Call) -> tuple[Tensor, Tensor]:
    k, smallest = call.number("k", 1), not call.get("largest", 1)
    return call.ops.top_k(call[0], k, call.get("axis", -1), smallest=smallest)
