"""Ops that reduce some axes to one element, or to the best few."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tilewire.graph import Graph
from tilewire.onnx_import._data import Tensor, distinct_axes, product, reshaped
from tilewire.onnx_import._rules import Call, rule


def _mean(graph: Graph, x: Tensor, axes: Sequence[int], *, keep_axes: bool, name: str) -> Tensor:
    """A global pooling, of an image whose spatial axes are the reduced ones."""
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    image = x
    if kept != [0, 1] or not 1 <= len(axes) <= 3:
        lengths = (product([x.shape[axis] for axis in group]) for group in (kept, [], axes))
        image = reshaped(x.permute([*kept, *axes]), tuple(lengths))
    shape = [x.shape[i] if i in kept else 1 for i in range(x.ndim) if keep_axes or i in kept]
    return reshaped(graph.global_average_pool(image, name=name), tuple(shape))


# Each is called as `Graph.reduce_max` is.
REDUCTIONS: dict[str, Callable[..., Tensor]] = {
    "ReduceMax": Graph.reduce_max,
    "ReduceMean": _mean,
    "ReduceMin": Graph.reduce_min,
}


@rule(*REDUCTIONS, parameters=[1])
def _reduce(call: Call) -> Tensor:
    x, given, keep_axes = call[0], call.setting("axes", 1), bool(call.get("keepdims", 1))
    if call.get("noop_with_empty_axes") and not given:
        return x
    axes = sorted(distinct_axes(given or range(x.ndim), x.ndim))
    return REDUCTIONS[call.op](call.graph, x, axes, keep_axes=keep_axes, name=call.name())


@rule("TopK", parameters=[1], ignores=["sorted"])
def _top_k(call: Call) -> tuple[Tensor, Tensor]:
    k, smallest = call.number("k", 1), not call.get("largest", 1)
    return call.graph.top_k(call[0], k, call.get("axis", -1), smallest=smallest, name=call.name())
