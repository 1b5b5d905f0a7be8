"""Ops that only move elements. All but Concat and some kinds of Pad become view steps."""

from __future__ import annotations

import itertools
import math

import numpy as np

from tilewire._arrays import Array
from tilewire._shapes import Length
from tilewire.errors import invalid
from tilewire.onnx_import._folding import Lengths, NeedsShapesError, lengths_of
from tilewire.onnx_import._rules import (
    Call,
    Tensor,
    along,
    fixed,
    from_front,
    product,
    reshaped,
    rule,
)

_TO_THE_END = 2**31 - 1  # Exporters write this or more for a slice without an end.


@rule("Shape")
def _shape(call: Call) -> Array | Lengths:
    axes = slice(call.get("start"), call.get("end"))
    return lengths_of(call.node.inputs[0], call[0].shape, axes)


@rule("Size")
def _size(call: Call) -> Array:
    return np.array(math.prod(fixed(call[0].shape)), np.int64)


@rule("Reshape", parameters=[1])
def _reshape(call: Call) -> Tensor:
    x = call[0]
    given = call.operands[1] if len(call.operands) > 1 else None
    values = given.values.tolist() if isinstance(given, Lengths) else call.setting("shape", 1)
    sources = given.sources.tolist() if isinstance(given, Lengths) else [None] * len(values)
    for axis, value in enumerate(values):
        if value == 0 and sources[axis] is None and not call.get("allowzero"):
            values[axis] = x.shape[axis]
            sources[axis] = (call.node.inputs[0], axis) if values[axis] is None else None
    target = [None if source else value for value, source in zip(values, sources, strict=True)]

    if -1 in target and None in target:
        # The server infers only one length. The other follows if the open ones are all of x's own.
        own = [(call.node.inputs[0], axis) for axis, n in enumerate(x.shape) if n is None]
        if sorted(filter(None, sources)) != own:
            raise NeedsShapesError
        stated = math.prod(n for n in target if n is not None and n != -1)
        count = math.prod(n for n in x.shape if n is not None)
        if stated == 0 or count % stated:
            raise NeedsShapesError
        target[target.index(-1)] = count // stated
    return reshaped(x, tuple(target))


@rule("Flatten")
def _flatten(call: Call) -> Tensor:
    x, axis = call[0], call.get("axis", 1)
    return reshaped(x, (product(x.shape[:axis]), product(x.shape[axis:])))


@rule("Squeeze", parameters=[1])
def _squeeze(call: Call) -> Tensor:
    x = call[0]
    given = call.setting("axes", 1) or [i for i, n in enumerate(fixed(x.shape)) if n == 1]
    axes = {from_front(axis, x.ndim) for axis in given}
    return reshaped(x, tuple(length for axis, length in enumerate(x.shape) if axis not in axes))


@rule("Unsqueeze", parameters=[1])
def _unsqueeze(call: Call) -> Tensor:
    x, given = call[0], call.setting("axes", 1)
    shape = list(x.shape)
    for axis in sorted(from_front(axis, x.ndim + len(given)) for axis in given):
        shape.insert(axis, 1)
    return reshaped(x, tuple(shape))


@rule("Transpose")
def _transpose(call: Call) -> Tensor:
    return call[0].permute(call.get("perm")) if call.get("perm") else call[0].T


@rule("Expand", parameters=[1])
def _expand(call: Call) -> Tensor:
    x, target = call[0], call.constant(1).tolist()
    pairs = itertools.zip_longest(reversed(x.shape), reversed(target))
    added = len(target) - x.ndim
    shape = [new for _, new in pairs][::-1]
    return x.expand([-1 if n in (1, None) and i >= added else n for i, n in enumerate(shape)])


@rule("Tile", parameters=[1])
def _tile(call: Call) -> Tensor:
    x, repeats = call[0], call.constant(1).tolist()
    pairs = list(zip(repeats, fixed(x.shape), strict=True))
    spread = x.reshape([n for _, length in pairs for n in (1, length)])
    return spread.expand([n for pair in pairs for n in pair]).reshape([a * b for a, b in pairs])


@rule("Slice", parameters=[1, 2, 3, 4])
def _slice(call: Call) -> Tensor:
    x, starts, ends = call[0], call.setting("starts", 1), call.setting("ends", 2)
    axes = call.setting("axes", 3, range(len(starts)))
    steps = call.setting("steps", 4, [1] * len(starts))
    ranges = [slice(None)] * x.ndim
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        stop = None if step > 0 and end >= _TO_THE_END else end
        ranges[from_front(axis, x.ndim)] = slice(start, stop, step)
    return x[tuple(ranges)]


@rule("Split", parameters=[1])
def _split(call: Call) -> list[Tensor]:
    x, count = call[0], len(call.node.outputs)
    axis = from_front(call.get("axis", 0), x.ndim)
    sizes = call.setting("split", 1) or [-(-fixed([x.shape[axis]])[0] // count)] * count
    bounds = itertools.pairwise([0, *itertools.accumulate(sizes)])
    return [along(x, axis, slice(start, stop)) for start, stop in bounds]


@rule("Gather", constants=[1])
def _gather(call: Call) -> Tensor:
    x, indices = call[0], call.constant(1)
    axis = from_front(call.get("axis", 0), x.ndim)
    parts = [along(x, axis, slice(i, i + 1 or None)) for i in indices.ravel().tolist()]
    joined = parts[0] if len(parts) == 1 else call.graph.concat(parts, axis, name=call.name())
    return reshaped(joined, (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))


@rule("Concat")
def _concat(call: Call) -> Tensor:
    return call.graph.concat(call.all(), call.get("axis", 1), name=call.name())


@rule("Pad", parameters=[1, 2, 3], only={"mode": ["constant", "edge", "reflect", "wrap"]})
def _pad(call: Call) -> Tensor:
    x, amounts = call[0], call.setting("pads", 1)
    axes = [from_front(axis, x.ndim) for axis in call.setting("axes", 3, range(x.ndim))]
    pads = dict(
        zip(axes, zip(amounts[: len(axes)], amounts[len(axes) :], strict=True), strict=True)
    )
    if call.get("mode", "constant") == "constant":
        value = np.asarray(call.setting("value", 2, 0)).item()
        return x.pad([pads.get(axis, 0) for axis in range(x.ndim)], value)
    for axis, (before, after) in pads.items():
        if before or after:
            x = _pad_from_within(call, x, axis, before, after)
    return x


def _pad_from_within(call: Call, x: Tensor, axis: int, before: int, after: int) -> Tensor:
    mode, (length,) = call.get("mode"), fixed([x.shape[axis]])
    most = {"edge": math.inf, "reflect": length - 1, "wrap": length}[mode]
    if min(before, after) < 0 or max(before, after) > most:
        raise invalid(
            f"{mode} padding of ({before}, {after}) on an axis of {length} is unsupported"
        )
    if mode == "edge":
        left, right = (
            along(x, axis, edge).expand([n if i == axis else -1 for i in range(x.ndim)])
            for edge, n in ((slice(1), before), (slice(-1, None), after))
        )
    elif mode == "reflect":
        left, right = (
            along(x, axis, slice(before, 0, -1)),
            along(x, axis, slice(-2, -2 - after, -1)),
        )
    else:
        left, right = along(x, axis, slice(length - before, None)), along(x, axis, slice(after))
    return call.graph.concat([left, x, right], axis, name=call.name())


@rule("DepthToSpace", only={"mode": ["DCR", "CRD"]})
def _depth_to_space(call: Call) -> Tensor:
    x, size = call[0], call.get("blocksize")
    batch: Length = x.shape[0]
    channels, height, width = fixed(x.shape[1:])
    depth = channels // size**2
    if call.get("mode") == "CRD":
        blocks = reshaped(x, (batch, depth, size, size, height, width)).permute(0, 1, 4, 2, 5, 3)
    else:
        blocks = reshaped(x, (batch, size, size, depth, height, width)).permute(0, 3, 4, 1, 5, 2)
    return reshaped(blocks, (batch, depth, height * size, width * size))


@rule("SpaceToDepth")
def _space_to_depth(call: Call) -> Tensor:
    x, size = call[0], call.get("blocksize")
    batch: Length = x.shape[0]
    channels, height, width = fixed(x.shape[1:])
    rows, columns = height // size, width // size
    blocks = reshaped(x, (batch, channels, rows, size, columns, size)).permute(0, 3, 5, 1, 2, 4)
    return reshaped(blocks, (batch, channels * size**2, rows, columns))
