"""ONNX Runtime's ops on weights of 2, 4 or 8 bits that have a scale for each block."""

from __future__ import annotations

import numpy as np

from tilewire._arrays import Array
from tilewire._dtypes import BLOCK_VALUES
from tilewire.blocks import Blocks
from tilewire.errors import invalid
from tilewire.onnx_import._data import Tensor, from_front
from tilewire.onnx_import._ops.elementwise import as_type, widened
from tilewire.onnx_import._rules import Call, rule
from tilewire.views import view

_BITS = {"bits": [2, 4, 8]}


def _unpacked(packed: Array, bits: int) -> Array:
    """The fields of each byte along the last axis, the lowest first."""
    fields = packed[..., None] >> np.arange(0, 8, bits, dtype=np.uint8) & (1 << bits) - 1
    return np.asarray(fields.reshape(*packed.shape[:-1], -1))


# accuracy_level allows a runtime to round the left operand, which here is left to `fast` math.
@rule("com.microsoft.MatMulNBits", parameters=[1, 2, 3, 4], only=_BITS, ignores=["accuracy_level"])
def _matmul_n_bits(call: Call) -> Tensor:
    depth, columns, block = (call.get(name, 0) for name in ("K", "N", "block_size"))
    bits = call.get("bits", 4)
    if min(depth, columns, block) < 1:
        raise invalid(f"K, N and block_size are {depth}, {columns} and {block}")
    count = -(-depth // block)
    codes = _unpacked(call.constant(1).reshape(columns, -1), bits)
    scales = call.constant(2).reshape(columns, count).astype(np.float32)
    if call.constant(1).dtype != np.uint8 or codes.shape[1] != count * block:
        raise invalid(f"the weights are not {count} blocks of {block} for each column, as uint8")
    zeros: Array = np.full((columns, count), 1 << bits - 1)
    if call.has(3):
        zeros = call.constant(3).reshape(columns, -1)
        zeros = (_unpacked(zeros, bits) if zeros.dtype == np.uint8 else zeros)[:, :count]

    groups = call.constant(4)[:depth] if call.has(4) else np.arange(depth) // block
    steps = codes[:, :depth].astype(np.float32) - zeros.astype(np.float32)[:, groups]
    factors = scales[:, groups]
    blocks = _as_blocks(steps, factors)
    weights = view(steps * factors) if blocks is None else blocks
    y = call.ops.matmul(widened(call, call[0]), weights.T, bias=call.optional(5))
    return as_type(call, y, call[0].dtype)


def _as_blocks(steps: Array, factors: Array) -> Blocks | None:
    """The weights steps * factors as q4_0 or q8_0, if one of those holds them exactly."""
    rows, depth = steps.shape
    if depth % BLOCK_VALUES:
        return None
    steps, factors = (x.reshape(-1, BLOCK_VALUES) for x in (steps, factors))
    scales, codes = factors[:, :1].astype(np.float16), steps.astype(np.int8)
    if not (np.isfinite(scales).all() and (factors == scales).all() and (steps == codes).all()):
        return None
    content: Array = codes.view(np.uint8)
    dtype = "q8_0"
    if codes.min() >= -8 and codes.max() < 8:
        low, high = np.split((codes + 8).view(np.uint8), 2, axis=1)
        dtype, content = "q4_0", low | high << 4
    return Blocks(np.hstack([scales.view(np.uint8), content]).reshape(rows, -1), dtype)


@rule("com.microsoft.GatherBlockQuantized", parameters=[0, 2, 3], only=_BITS)
def _gather_blocks(call: Call) -> Tensor:
    codes, scales, bits = call.constant(0), call.constant(2), call.get("bits", 4)
    gathered = from_front(call.get("gather_axis", 0), codes.ndim)
    axis, block = from_front(call.get("quantize_axis", 1), codes.ndim), call.get("block_size", 128)
    zeros = call.constant(3) if call.has(3) else np.zeros(scales.shape, codes.dtype)
    if codes.dtype == np.uint8:
        codes = _unpacked(codes, bits)
        zeros = _unpacked(zeros, bits) if call.has(3) else zeros + (1 << bits - 1)
        zeros = zeros[..., : scales.shape[-1]]
    if axis <= gathered or block < 1:
        raise invalid(f"blocks of {block} along axis {axis} are not supported with axis {gathered}")

    groups = np.arange(codes.shape[axis]) // block
    steps = codes.astype(np.int16) - zeros.astype(np.int16).take(groups, axis)
    table = steps.astype(np.int8) if (steps == steps.astype(np.int8)).all() else steps
    rows, factors = (call.ops.gather(x, call[1], gathered) for x in (table, scales))
    spread = widened(call, call.ops.gather(factors, groups, axis - codes.ndim))
    return as_type(call, call.ops.multiply(call.ops.cast(rows, "float32"), spread), scales.dtype)
