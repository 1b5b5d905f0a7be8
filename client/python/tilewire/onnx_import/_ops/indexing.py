"""Ops that read or write elements at given indices."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from tilewire._arrays import Array
from tilewire.errors import invalid
from tilewire.onnx_import._data import Data, Tensor, along, expanded, formulas, from_front, reshaped
from tilewire.onnx_import._ops.elementwise import as_type, working_type
from tilewire.onnx_import._ops.generators import positions
from tilewire.onnx_import._rules import Call, rule

_COMBINATIONS: dict[str, Any] = {
    "none": "replace",
    "add": "add",
    "mul": "multiply",
    "max": "maximum",
    "min": "minimum",
}
_MOST_RUNS = 4  # So few slices are copied faster than single elements are gathered.


@rule("Gather", folded_by="rule")
def _gather(call: Call) -> Data:
    x = call.data(0)
    axis = from_front(call.get("axis", 0), x.ndim)
    if not call.is_constant(1):
        return call.ops.gather(call[0], call[1], axis)
    return take(call, x, axis, call.constant(1).astype(np.int64))


def take(call: Call, x: Data, axis: int, indices: Array) -> Data:
    """The entries of an axis at constant indices, which may count from the end."""
    length = x.shape[axis]
    if not isinstance(length, int):
        # A classifier reads one end of its sequence. As a view, that shows the planner what it
        # can leave out.
        if indices.shape == () and int(indices) in (0, -1):
            return x[(slice(None),) * axis + (int(indices),)]
        return call.ops.gather(x, indices, axis)
    if (outside := indices[(indices < -length) | (indices >= length)]).size:
        raise invalid(f"index {outside[0]} is outside axis {axis}, of length {length}")
    listed = np.where(indices < 0, indices + length, indices).ravel()
    if isinstance(x, np.ndarray):
        taken: Data = x.take(listed, axis)
    elif 0 < len(runs := list(islice(_runs(listed), _MOST_RUNS + 1))) <= _MOST_RUNS:
        parts = [_run_of(x, axis, *run) for run in runs]
        taken = call.ops.concat(parts, axis) if len(parts) > 1 else parts[0]
    else:
        return call.ops.gather(x, indices, axis)
    return reshaped(taken, (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))


def _runs(indices: Array) -> Iterator[tuple[int, int, int]]:
    """The list as evenly spaced runs, each given by its first index, its step and its count."""
    values, start = indices.tolist(), 0
    while start < len(values):
        end = start + 1
        step = values[end] - values[start] if end < len(values) else 1
        while end < len(values) and values[end] - values[end - 1] == step:
            end += 1
        yield values[start], step, end - start
        start = end


def _run_of(x: Tensor, axis: int, first: int, step: int, count: int) -> Data:
    if step == 0:
        entry = along(x, axis, slice(first, first + 1))
        return expanded(entry, [count if i == axis else -1 for i in range(x.ndim)])
    stop = first + step * count
    return along(x, axis, slice(first, stop if stop >= 0 else None, step))


@rule("GatherElements")
def _gather_elements(call: Call) -> Tensor:
    return call.ops.gather_elements(call[0], call[1], call.get("axis", 0))


@rule("GatherND")
def _gather_nd(call: Call) -> Tensor:
    return call.ops.gather_nd(call[0], call[1], call.get("batch_dims", 0))


@rule("Scatter", folded_by="server")  # The reference no longer has it.
@rule("ScatterElements", "ScatterND", only={"reduction": _COMBINATIONS})
def _scatter(call: Call) -> Tensor:
    x, updates, combine = call[0], call[2], _COMBINATIONS[call.get("reduction", "none")]
    if combine != "replace":  # Sums of bool are counts, which cannot overflow an int64.
        dtype = np.dtype(np.int64) if x.dtype == bool else working_type(x)
        x, updates = as_type(call, x, dtype), as_type(call, updates, dtype)
    if call.op == "ScatterND":
        y = call.ops.scatter_nd(x, call[1], updates, combine=combine)
    else:
        y = call.ops.scatter_elements(x, call[1], updates, call.get("axis", 0), combine=combine)
    return as_type(call, y, call[0].dtype)


@rule("TensorScatter", only={"mode": ["linear", "circular"]})
def _write_cache(call: Call) -> Tensor:
    cache, update = call[0], call[1]
    if (axis := from_front(call.get("axis", -2), cache.ndim)) == 0:
        raise invalid("axis 0 is the batch")
    places = positions(call, update.shape[axis], axis, cache.ndim)
    if call.has(2):
        places = call.ops.add(places, _on_axis(call[2], 0, cache.ndim))
    if call.get("mode") == "circular":
        places = call.ops.remainder(places, call.scalar(cache.shape[axis]))
    return call.ops.scatter_elements(cache, places.expand(formulas(update.shape)), update, axis)


@rule("ReverseSequence", only={"batch_axis": [0, 1], "time_axis": [0, 1]})
def _reverse_sequences(call: Call) -> Tensor:
    x, time, batch = call[0], call.get("time_axis", 0), call.get("batch_axis", 1)
    if time == batch:
        raise invalid(f"time_axis and batch_axis are both {time}")
    steps, ends = positions(call, x.shape[time], time, x.ndim), _on_axis(call[1], batch, x.ndim)
    mirrored = call.ops.subtract(call.ops.subtract(ends, np.int64(1)), steps)
    sources = call.ops.where(call.ops.less(steps, ends), mirrored, steps)
    return call.ops.gather_elements(x, sources.expand(formulas(x.shape)), time)


def _on_axis(vector: Tensor, axis: int, rank: int) -> Tensor:
    return vector.reshape([-1 if i == axis else 1 for i in range(rank)])


@rule("Trilu", parameters=[1], computable=[1])
def _triangle(call: Call) -> Tensor:
    x, is_upper = call[0], call.get("upper", 1)
    if not call.has(1) or isinstance(call.data(1), np.ndarray):
        (diagonal,) = call.lengths("k", 1) if call.has(1) else [0]
        return (call.ops.triu if is_upper else call.ops.tril)(x, diagonal)
    rows, columns = (positions(call, x.shape[axis - 2], axis, 2) for axis in (0, 1))
    compare = call.ops.greater_equal if is_upper else call.ops.less_equal
    kept = compare(call.ops.subtract(columns, rows), call[1].reshape(()))
    return call.ops.where(kept, x, np.zeros((), x.dtype))
