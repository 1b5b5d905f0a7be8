"""Ops that reorder, select or join elements. Most become view steps."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from tilewire._lengths import Length
from tilewire.errors import invalid
from tilewire.onnx_import._data import (
    Data,
    along,
    distinct_axes,
    expanded,
    fixed,
    formulas,
    from_front,
    is_negative,
    padded,
    permuted,
    product,
    reshaped,
    type_of,
)
from tilewire.onnx_import._ops.indexing import take
from tilewire.onnx_import._ops.shapes import checked_reshape
from tilewire.onnx_import._rules import Call, rule

_BLOCK_ORDERS = {"mode": ["DCR", "CRD"]}
_NO_END = 2**31 - 1  # Exporters write this or more for a slice without an end.


@rule("Transpose", folded_by="rule")
def _transpose(call: Call) -> Data:
    x = call.data(0)
    return permuted(x, call.get("perm") or range(x.ndim)[::-1])


@rule("Tile", since=6, parameters=[1], folded_by="rule")
def _tile(call: Call) -> Data:
    x, repeats = call.data(0), call.lengths("repeats", 1)
    if len(repeats) != x.ndim or any(map(is_negative, repeats)):
        raise invalid(f"the repeats {repeats} do not suit the shape {x.shape}")
    for axis, count in enumerate(repeats):
        if count != 1:
            before, after = x.shape[:axis], x.shape[axis:]
            spread = reshaped(x, (*before, 1, *after))
            copies = expanded(spread, [*[-1] * axis, count, *[-1] * len(after)])
            x = reshaped(copies, (*before, product([count, after[0]]), *after[1:]))
    return x


@rule("Slice", parameters=[1, 2, 3, 4], folded_by="rule")
def _slice(call: Call) -> Data:
    x, starts, ends = call.data(0), call.lengths("starts", 1), call.lengths("ends", 2)
    axes = distinct_axes(call.setting("axes", 3, range(len(starts))), x.ndim)
    steps = call.setting("steps", 4, [1] * len(starts))
    if not len(starts) == len(ends) == len(axes) == len(steps):
        raise invalid("starts, ends, axes and steps differ in length")
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        if step < 0 and Length.max(start, -1) != start:
            # ONNX moves a start before the first element onto it, where Python takes nothing.
            (length,) = formulas([x.shape[axis]])
            start = 0 if is_negative(start + _NO_END) else Length.max(start, -length)
        stop = None if step > 0 and isinstance(end, int) and end >= _NO_END else end
        if (start, stop, step) != (0, None, 1):
            x = along(x, axis, slice(start, stop, step))
    return x


@rule("Split", since=2, parameters=[1], folded_by="rule")
def _split(call: Call) -> list[Data]:
    x, count = call.data(0), call.output_count
    axis = from_front(call.get("axis", 0), x.ndim)
    sizes = call.lengths("split", 1) if call.has(1) or call.get("split") else []
    if not sizes:
        (length,) = formulas([x.shape[axis]])
        size = (length + count - 1) // count
        sizes = [size] * (count - 1) + [length - size * (count - 1)]
    total = sum(sizes)
    is_uneven = isinstance(x.shape[axis], int) and isinstance(total, int) and total != x.shape[axis]
    is_miscounted = {len(sizes), call.get("num_outputs", count)} != {count}
    if is_uneven or is_miscounted or any(map(is_negative, sizes)):
        raise invalid(f"an axis of {x.shape[axis]} cannot be split into {count} outputs of {sizes}")
    x = checked_reshape(call, x, (*x.shape[:axis], total, *x.shape[axis + 1 :]))
    bounds = itertools.pairwise([0, *itertools.accumulate(sizes)])
    return [along(x, axis, slice(start, stop)) for start, stop in bounds]


@rule("Concat", folded_by="rule")
def _concat(call: Call) -> Data:
    parts, axis = [call.data(i) for i in range(call.operand_count)], call.get("axis", 1)
    arrays = [part for part in parts if isinstance(part, np.ndarray)]
    if len(arrays) == len(parts):
        return np.concatenate(arrays, axis)
    return call.ops.concat([call[i] for i in range(len(parts))], axis)


@rule(
    "Pad",
    since=2,
    parameters=[1, 2, 3],
    only={"mode": ["constant", "edge", "reflect", "wrap"]},
    folded_by="rule",
)
def _pad(call: Call) -> Data:
    x, amounts, mode = call.data(0), call.lengths("pads", 1), call.get("mode", "constant")
    axes = distinct_axes(call.setting("axes", 3, range(x.ndim)), x.ndim)
    value = call.number("value", 2, "" if type_of(x).kind == "O" else 0)
    if len(amounts) != 2 * len(axes):
        raise invalid(f"pads is {amounts}, but needs {2 * len(axes)} entries")
    pads: list[tuple[int | Length, int | Length]] = [(0, 0)] * x.ndim
    for axis, before, after in zip(axes, amounts, amounts[len(axes) :], strict=False):
        pads[axis] = (before, after)
    added: Any = [(Length.max(before, 0), Length.max(after, 0)) for before, after in pads]
    crops: Any = [(Length.min(before, 0), Length.min(after, 0)) for before, after in pads]
    if mode == "constant":
        value = np.array(value, type_of(x)).item()
        if any(isinstance(n, Length) for n in amounts):
            return call[0].pad(pads, value)
        return padded(padded(x, added, value), crops)  # A crop may reach the other end's padding.
    # The other modes repeat only what the crop leaves.
    x = call[0].pad(crops) if any(isinstance(n, Length) for n in amounts) else padded(x, crops)
    for axis, pad in enumerate(added):
        if pad != (0, 0):
            x = _repeated(call, x, axis, pad, mode)
    return x


def _repeated(call: Call, x: Data, axis: int, pad: tuple[Any, Any], mode: Any) -> Data:
    """An axis that is padded with its own elements."""
    (length,), (before, after), ops = formulas([x.shape[axis]]), pad, call.ops
    if all(isinstance(n, int) for n in (length, *pad)):
        return take(call, x, axis, np.pad(np.arange(*fixed([length])), pad, mode))
    places = ops.arange(-before, length + after)
    if mode == "edge":
        sources = ops.minimum(ops.maximum(places, np.int64(0)), call.scalar(length - 1))
    elif mode == "wrap":
        sources = ops.remainder(places, call.scalar(length))
    else:
        period = call.scalar(Length.max(2 * (length - 1), 1))
        phases = ops.remainder(places, period)
        sources = ops.minimum(phases, ops.subtract(period, phases))
    return ops.gather(x, sources, axis)


def _image(call: Call) -> tuple[Data, int, list[int | Length]]:
    """The operand, the size of its blocks, and its channels, height and width."""
    x, size = call.data(0), call.get("blocksize")
    if x.ndim != 4 or size < 1:
        raise invalid(f"blocks of {size} do not suit the shape {x.shape}")
    return x, size, formulas(x.shape[1:])


@rule("DepthToSpace", only=_BLOCK_ORDERS, folded_by="rule")
def _depth_to_space(call: Call) -> Data:
    x, size, (channels, height, width) = _image(call)
    batch, depth = x.shape[0], channels // size**2
    is_crd = call.get("mode") == "CRD"
    split = (depth, size, size) if is_crd else (size, size, depth)
    order = (0, 1, 4, 2, 5, 3) if is_crd else (0, 3, 4, 1, 5, 2)
    blocks = permuted(checked_reshape(call, x, (batch, *split, height, width)), order)
    return reshaped(blocks, (batch, depth, height * size, width * size))


@rule("SpaceToDepth", only=_BLOCK_ORDERS, folded_by="rule")
def _space_to_depth(call: Call) -> Data:
    x, size, (channels, height, width) = _image(call)
    batch, rows, columns = x.shape[0], height // size, width // size
    order = (0, 1, 3, 5, 2, 4) if call.get("mode") == "CRD" else (0, 3, 5, 1, 2, 4)
    blocks = checked_reshape(call, x, (batch, channels, rows, size, columns, size))
    return reshaped(permuted(blocks, order), (batch, channels * size**2, rows, columns))
