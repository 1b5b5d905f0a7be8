"""ONNX's Attention and RotaryEmbedding."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import cast

import numpy as np
from onnx import TensorProto

from tilewire._lengths import Length
from tilewire.errors import invalid
from tilewire.onnx_import._bodies import Body
from tilewire.onnx_import._data import Tensor, formulas, product, reshaped
from tilewire.onnx_import._ops.elementwise import as_type
from tilewire.onnx_import._ops.generators import positions
from tilewire.onnx_import._ops.inlined import definition
from tilewire.onnx_import._ops.shapes import checked_reshape
from tilewire.onnx_import._rules import Call, rule

_MASK, _PAST_KEYS, _PAST_VALUES, _KEY_COUNTS = 3, 4, 5, 6
_SCORES = 3  # An output.


def split_heads(call: Call, x: Tensor, heads: int | None) -> Tensor:
    """[batch, length, heads * size] as [batch, heads, length, size]. Four axes stay as they are."""
    if x.ndim == 4:
        return x
    if x.ndim != 3 or not heads or heads < 0:
        raise invalid(f"the shape {x.shape} cannot be split into {heads} heads")
    split = checked_reshape(call, x, (*x.shape[:2], heads, formulas(x.shape[2:])[0] // heads))
    return cast("Tensor", split).permute(0, 2, 1, 3)


def merge_heads(x: Tensor) -> Tensor:
    """The inverse of `split_heads`."""
    batch, heads, length, size = x.shape
    return reshaped(x.permute(0, 2, 1, 3), (batch, length, product([heads, size])))


@rule(
    "Attention",
    ignores=["qk_matmul_output_mode"],
    folded_by="server",
    note="memory grows with the square of the length for windows, for causal "
    "`nonpad_kv_seqlen`, in float64 and with output 3",
)
def _attention(call: Call) -> list[Tensor] | Body:
    is_double = call[0].dtype == np.float64 or call.get("softmax_precision") == TensorProto.DOUBLE
    if call.wants(_SCORES) or is_double or call[0].dtype != call[2].dtype:
        return definition(call)
    if call.has(_PAST_KEYS) != call.has(_PAST_VALUES):
        raise invalid("past_key and past_value must be given together")
    if call.has(_PAST_KEYS) and call.has(_KEY_COUNTS):
        raise invalid("past_key and nonpad_kv_seqlen exclude each other")
    q = split_heads(call, call[0], call.get("q_num_heads"))
    k, v = (split_heads(call, call[i], call.get("kv_num_heads")) for i in (1, 2))
    past: int | Length = 0
    if call.has(_PAST_KEYS):
        (past,) = formulas(call[_PAST_KEYS].shape[2:3])
        k, v = (call.ops.concat([call[i], x], 2) for i, x in ((_PAST_KEYS, k), (_PAST_VALUES, v)))

    masks, bias = list(_position_masks(call, q, k, past)), None
    if call.has(_MASK) and (given := _full_mask(call, k)).dtype == bool:
        masks.append(given)
    elif call.has(_MASK):
        bias = given
    y = call.ops.attention(
        q,
        k,
        v,
        mask=functools.reduce(lambda a, b: call.ops.bitwise_and(a, b), masks) if masks else None,
        bias=bias,
        scale=call.get("scale"),
        causal=bool(call.get("is_causal")) and not call.has(_KEY_COUNTS),
        causal_offset=past if call.get("is_causal") else 0,
        softcap=max(call.get("softcap", 0.0), 0.0),
        zero_masked_rows=True,
    )
    return [y if call[0].ndim == 4 else merge_heads(y), k, v]


def _full_mask(call: Call, k: Tensor) -> Tensor:
    """The node's mask. From opset 24 on it may be short, and then hides the last keys."""
    mask = call[_MASK]
    if mask.dtype != bool:
        mask = as_type(call, mask, k.dtype)
    if call.opset < 24 or not mask.ndim:
        return mask
    own, count = formulas([mask.shape[-1], k.shape[2]])
    if (missing := Length.max(count - own, 0)) == 0:
        return mask
    return mask.pad([*[0] * (mask.ndim - 1), (0, missing)], 0 if mask.dtype == bool else -np.inf)


def _position_masks(call: Call, q: Tensor, k: Tensor, past: int | Length) -> Iterator[Tensor]:
    """What the windows and the counts of keys allow, and with the latter, causality."""
    left, right = call.get("left_window_size", -1), call.get("right_window_size", -1)
    if min(left, right) < -1:
        raise invalid(f"the window sizes are {left} and {right}")
    if left < 0 and right < 0 and not call.has(_KEY_COUNTS):
        return
    ops, keys, first = call.ops, positions(call, k.shape[2], 3, 4), call.scalar(past)
    if call.has(_KEY_COUNTS):
        counts = call[_KEY_COUNTS].reshape(-1, 1, 1, 1)
        first = ops.subtract(counts, call.scalar(q.shape[2]))
        right = 0 if call.get("is_causal") else right
        yield ops.less(keys, counts)
    queries = ops.add(positions(call, q.shape[2], 2, 4), first)
    if left >= 0:
        yield ops.greater_equal(keys, ops.subtract(queries, np.int64(left)))
    if right >= 0:
        yield ops.less_equal(keys, ops.add(queries, np.int64(right)))


@rule("RotaryEmbedding")
def _rotary(call: Call) -> Tensor:
    x, tables = split_heads(call, call[0], call.get("num_heads")), [call[1], call[2]]
    if call.has(3):
        tables = [call.ops.gather(table, call[3]) for table in tables]
    turned = call.get("rotary_embedding_dim") or formulas(x.shape[3:])[0]
    cos, sin = (checked_reshape(call, t, (t.shape[0], 1, t.shape[1], turned // 2)) for t in tables)
    y = call.ops.rotary(x, cos, sin, interleaved=bool(call.get("interleaved")))
    return y if call[0].ndim == 4 else merge_heads(y)
