"""Ops that reorder, select or join elements. Most become view steps."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from tilewire._arrays import Array
from tilewire.errors import invalid
from tilewire.onnx_import._data import (
    Data,
    along,
    distinct_axes,
    expanded,
    fixed,
    from_front,
    padded,
    permuted,
    reshaped,
    type_of,
)
from tilewire.onnx_import._rules import Call, rule

_BLOCK_ORDERS = {"mode": ["DCR", "CRD"]}


@rule("Transpose", folded_by="rule")
def _transpose(call: Call) -> Data:
    x = call.data(0)
    return permuted(x, call.get("perm") or range(x.ndim)[::-1])


@rule("Tile", since=6, parameters=[1], folded_by="rule")
def _tile(call: Call) -> Data:
    x, repeats = call.data(0), call.setting("repeats", 1)
    if len(repeats) != x.ndim or min(repeats, default=0) < 0:
        raise invalid(f"the repeats {repeats} do not suit the shape {x.shape}")
    pairs = list(zip(repeats, fixed(x.shape), strict=True))
    spread = reshaped(x, tuple(n for _, length in pairs for n in (1, length)))
    copies = expanded(spread, [n for pair in pairs for n in pair])
    return reshaped(copies, tuple(count * length for count, length in pairs))


@rule("Slice", parameters=[1, 2, 3, 4], folded_by="rule")
def _slice(call: Call) -> Data:
    x, starts, ends = call.data(0), call.setting("starts", 1), call.setting("ends", 2)
    axes = distinct_axes(call.setting("axes", 3, range(len(starts))), x.ndim)
    steps = call.setting("steps", 4, [1] * len(starts))
    if not len(starts) == len(ends) == len(axes) == len(steps):
        raise invalid("starts, ends, axes and steps differ in length")
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        if step < 0 and start < -1:  # Python takes nothing from before the first element.
            start = max(start + fixed([x.shape[axis]])[0], 0)
        is_whole = (start, step) == (0, 1) and end >= 2**31 - 1  # How exporters write "no end".
        x = x if is_whole else along(x, axis, slice(start, end, step))
    return x


@rule("Split", since=2, parameters=[1], folded_by="rule")
def _split(call: Call) -> list[Data]:
    x, count, sizes = call.data(0), call.output_count, call.setting("split", 1)
    axis = from_front(call.get("axis", 0), x.ndim)
    (length,) = fixed([x.shape[axis]])
    if not sizes:
        size = -(-length // count)
        sizes = [size] * (count - 1) + [length - size * (count - 1)]
    if (
        min(sizes) < 0
        or sum(sizes) != length
        or {len(sizes), call.get("num_outputs", count)} != {count}
    ):
        raise invalid(f"an axis of {length} cannot be split into {count} outputs of {sizes}")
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


def _image_shape(call: Call) -> tuple[Data, int, Sequence[int]]:
    """The operand, the size of its blocks, and its channels, height and width."""
    x, size = call.data(0), call.get("blocksize")
    if x.ndim != 4 or size < 1:
        raise invalid(f"blocks of {size} do not suit the shape {x.shape}")
    lengths = fixed(x.shape[1:])
    cut = [(lengths[0], size**2)] if call.op == "DepthToSpace" else [(n, size) for n in lengths[1:]]
    if any(length % part for length, part in cut):
        raise invalid(f"blocks of {size} do not suit the shape {x.shape}")
    return x, size, lengths


@rule("DepthToSpace", only=_BLOCK_ORDERS, folded_by="rule")
def _depth_to_space(call: Call) -> Data:
    x, size, (channels, height, width) = _image_shape(call)
    batch, depth = x.shape[0], channels // size**2
    if call.get("mode") == "CRD":
        split, order = (depth, size, size), (0, 1, 4, 2, 5, 3)
    else:
        split, order = (size, size, depth), (0, 3, 4, 1, 5, 2)
    blocks = permuted(reshaped(x, (batch, *split, height, width)), order)
    return reshaped(blocks, (batch, depth, height * size, width * size))


@rule("SpaceToDepth", only=_BLOCK_ORDERS, folded_by="rule")
def _space_to_depth(call: Call) -> Data:
    x, size, (channels, height, width) = _image_shape(call)
    batch, rows, columns = x.shape[0], height // size, width // size
    order = (0, 1, 3, 5, 2, 4) if call.get("mode") == "CRD" else (0, 3, 5, 1, 2, 4)
    blocks = permuted(reshaped(x, (batch, channels, rows, size, columns, size)), order)
    return reshaped(blocks, (batch, channels * size**2, rows, columns))
