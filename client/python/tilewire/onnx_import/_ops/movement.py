"""Ops that reorder, select or join elements. Most become view steps."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from tilewire._arrays import Array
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
    x, count, sizes = call.data(0), call.output_count, call.setting("split", 1)
    axis = from_front(call.get("axis", 0), x.ndim)
    if not sizes:
        (length,) = fixed([x.shape[axis]])
        size = -(-length // count)
        sizes = [size] * (count - 1) + [length - size * (count - 1)]
    is_uneven = isinstance(x.shape[axis], int) and sum(sizes) != x.shape[axis]
    if is_uneven or min(sizes) < 0 or {len(sizes), call.get("num_outputs", count)} != {count}:
        raise invalid(f"an axis of {x.shape[axis]} cannot be split into {count} outputs of {sizes}")
    x = checked_reshape(call, x, (*x.shape[:axis], sum(sizes), *x.shape[axis + 1 :]))
    bounds = itertools.pairwise([0, *itertools.accumulate(sizes)])
    return [along(x, axis, slice(start, stop)) for start, stop in bounds]


@rule("Concat", folded_by="rule")
def _concat(call: Call) -> Data:
    parts, axis = [call.data(i) for i in range(call.operand_count)], call.get("axis", 1)
    arrays = [part for part in parts if isinstance(part, np.ndarray)]
    if len(arrays) == len(parts):
        return np.concatenate(arrays, axis)
    return call.graph.concat([call[i] for i in range(len(parts))], axis, name=call.name())


@rule("Gather", constants=[1], folded_by="rule")
def _gather(call: Call) -> Data:
    x, indices = call.data(0), call.constant(1)
    axis = from_front(call.get("axis", 0), x.ndim)
    taken = _take(call, x, axis, indices.ravel().astype(np.int64))
    return reshaped(taken, (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))


def _take(call: Call, x: Data, axis: int, indices: Array) -> Data:
    """The entries of an axis at a list of indices, which may count from the end."""
    length = x.shape[axis]
    if isinstance(length, int):
        if (outside := indices[(indices < -length) | (indices >= length)]).size:
            raise invalid(f"index {outside[0]} is outside axis {axis}, of length {length}")
        indices = np.where(indices < 0, indices + length, indices)
    if isinstance(x, np.ndarray):
        return x.take(indices, axis)
    if not indices.size:
        return along(x, axis, slice(0))

    # On an open axis, an index past the end gives an empty slice, which the server refuses to
    # expand. It then names the concat, so there is one even for a single index.
    is_open = not isinstance(length, int)
    parts = []
    for first, step, count in ((i, 0, 1) for i in indices.tolist()) if is_open else _runs(indices):
        if step == 0:
            entry = along(x, axis, slice(first, first + 1 or None))
            parts.append(expanded(entry, [count if i == axis else -1 for i in range(x.ndim)]))
        else:
            stop = first + step * count
            parts.append(along(x, axis, slice(first, stop if stop >= 0 else None, step)))
    if len(parts) == 1 and not is_open:
        return parts[0]
    return call.graph.concat(parts, axis, name=call.name())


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


@rule(
    "Pad",
    since=2,
    parameters=[1, 2, 3],
    only={"mode": ["constant", "edge", "reflect", "wrap"]},
    folded_by="rule",
)
def _pad(call: Call) -> Data:
    x, amounts, mode = call.data(0), call.setting("pads", 1), call.get("mode", "constant")
    axes = distinct_axes(call.setting("axes", 3, range(x.ndim)), x.ndim)
    value = call.number("value", 2, "" if type_of(x).kind == "O" else 0)
    if len(amounts) != 2 * len(axes):
        raise invalid(f"pads is {amounts}, but needs {2 * len(axes)} entries")
    pads = [(0, 0)] * x.ndim
    for axis, before, after in zip(axes, amounts, amounts[len(axes) :], strict=False):
        pads[axis] = (before, after)
    added = [(max(before, 0), max(after, 0)) for before, after in pads]
    crops = [(min(before, 0), min(after, 0)) for before, after in pads]
    if mode == "constant":  # A crop may reach into the other end's padding.
        return padded(padded(x, added, np.array(value, type_of(x)).item()), crops)
    x = padded(x, crops)  # The other modes repeat only what the crop leaves.
    for axis, pad in enumerate(added):
        if any(pad):
            x = _take(call, x, axis, np.pad(np.arange(*fixed([x.shape[axis]])), pad, mode))
    return x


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
