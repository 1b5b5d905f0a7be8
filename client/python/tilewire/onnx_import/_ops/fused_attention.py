"""ONNX Runtime's ops for attention and rotary embedding, as its CPU provider computes them."""

from __future__ import annotations

from typing import Any, cast

import numpy as np

from tilewire._lengths import Length
from tilewire.errors import invalid
from tilewire.onnx_import._data import Tensor, fixed, formulas, reshaped
from tilewire.onnx_import._ops.attention import merge_heads, split_heads
from tilewire.onnx_import._ops.elementwise import as_type, like
from tilewire.onnx_import._ops.generators import positions
from tilewire.onnx_import._ops.shapes import checked_reshape
from tilewire.onnx_import._rules import Call, rule

_PACKED: dict[str, Any] = {
    "only": {"do_rotary": [0], "past_present_share_buffer": [0]},
    "ignores": ["rotary_embedding_dim"],
    "folded_by": "server",
}
_LOWEST = float(np.finfo(np.float32).min)


def _parts(x: Tensor, sizes: list[int]) -> list[Tensor]:
    """The last axis, cut into q, k and v."""
    if len(sizes) != 3 or sum(sizes) != x.shape[-1]:
        raise invalid(f"the shape {x.shape} does not hold q, k and v of the sizes {sizes}")
    return [x[..., sum(sizes[:i]) : sum(sizes[: i + 1])] for i in range(3)]


def _visible(call: Call, mask: Tensor, k: Tensor) -> Tensor:
    """The keys that count, from 0s and 1s, or from each row's end and then perhaps its start."""
    ops, (batch,) = call.ops, formulas(k.shape[:1])
    if mask.ndim in (2, 3):
        visible = ops.greater(mask, like(mask, 0))
        return reshaped(visible, (mask.shape[0], *[1] * (4 - mask.ndim), *mask.shape[1:]))
    if mask.ndim != 1 or mask.shape == (3 * batch + 2,):
        raise invalid(f"a mask of shape {mask.shape} is not supported")
    keys, bounds = positions(call, k.shape[2], 3, 4), ops.astype(mask, "int64")
    if mask.shape != (2 * batch,):
        return ops.less(keys, bounds.reshape(batch, 1, 1, 1))
    ends, starts = (bounds.reshape(2, batch, 1, 1, 1)[i] for i in (0, 1))
    return ops.bitwise_and(ops.less(keys, ends), ops.greater_equal(keys, starts))


def _attend(call: Call, q: Tensor, k: Tensor, v: Tensor, mask: int, bias: Tensor | None) -> Tensor:
    """`mask` is an operand's position. The keys before the queries' own are the past."""
    ops, fill = call.ops, call.get("mask_filter_value", -10000.0)
    queries, keys = formulas([q.shape[2], k.shape[2]])
    past: int | Length = keys - queries
    options: dict[str, Any] = {"causal": bool(call.get("unidirectional"))}
    if call.has(mask) and fill > _LOWEST:
        added = ops.where(_visible(call, call[mask], k), np.float32(0), np.float32(fill))
        bias = added if bias is None else ops.add(as_type(call, bias, "float32"), added)
    elif call.has(mask):  # A later key then counts as much as a hidden one, in a row with no other.
        visible = _visible(call, call[mask], k)
        if options["causal"]:
            visible = ops.tril(visible.expand(-1, -1, queries, -1), past)
        options = {"causal": False, "mask": visible, "mask_value": fill}
    offset, scale = past if options["causal"] else 0, call.get("scale") or None
    return merge_heads(
        ops.attention(q, k, v, bias=bias, scale=scale, causal_offset=offset, **options)
    )


def _attend_packed(
    call: Call, packed: Tensor, mask: int, past: int, bias: Tensor | None
) -> list[Tensor]:
    """For q, k and v in one tensor, and a past that holds both keys and values."""
    sizes = call.get("qkv_hidden_sizes") or [fixed(packed.shape[-1:])[0] // 3] * 3
    q, k, v = (split_heads(call, x, call.get("num_heads")) for x in _parts(packed, sizes))
    if call.has(past):
        k, v = (call.ops.concat([call[past][i], x], 2) for i, x in enumerate((k, v)))
    y = _attend(call, q, k, v, mask, bias)
    return [y, call.ops.concat([k[None], v[None]], 0)] if call.wants(1) else [y]


@rule("com.microsoft.Attention", **_PACKED)
def _attention(call: Call) -> list[Tensor]:
    packed = call.ops.matmul(call[0], call[1], bias=call.optional(2))
    return _attend_packed(call, packed, 3, 4, call.optional(5))


@rule("com.microsoft.QAttention", **_PACKED)
def _quantized_attention(call: Call) -> list[Tensor]:
    ops = call.ops
    zeros = {
        f"{side}_zero_point": ops.cast(call[position].reshape(-1), "int32")
        for side, position in (("a", 6), ("b", 7))
        if call.has(position)
    }
    sums = ops.cast(ops.matmul(call[0], call[1], **cast("Any", zeros)), "float32")
    packed = ops.add(ops.multiply(sums, ops.multiply(call[3], call[4])), call[2])
    return _attend_packed(call, as_type(call, packed, call[2].dtype), 5, 8, None)


@rule("com.microsoft.MultiHeadAttention", outputs=3, folded_by="server")
def _multi_head_attention(call: Call) -> list[Tensor]:
    if not call.has(2) or call[0].ndim != 3 or {call[1].ndim, call[2].ndim} not in ({3}, {4}):
        raise invalid("packed queries, keys and values are not supported")
    operands = [call[0], call[1], call[2]]
    if call.has(3):  # Keys and values that come in heads have their bias already.
        width, (whole,) = fixed(call[0].shape[2:])[0], fixed(call[3].shape)
        biases = _parts(call[3], [width, width, whole - 2 * width])
        pairs = zip(operands, biases, strict=True)
        operands = [call.ops.add(x, bias) if x.ndim == 3 else x for x, bias in pairs]
    q, k, v = (split_heads(call, x, call.get("num_heads")) for x in operands)
    if call.get("unidirectional") and q.shape[2] != k.shape[2]:
        raise invalid("unidirectional needs as many new keys as queries")
    if call.has(6) or call.has(7):
        k, v = (call.ops.concat([call[i], x], 2) for i, x in ((6, k), (7, v)))
    return [_attend(call, q, k, v, 4, call.optional(5)), k, v]


def _turned(call: Call, x: Tensor, places: Tensor, tables: int, *, interleaved: bool) -> Tensor:
    """`places` is [batch, length], and `tables` the position of the cosines, before the sines."""
    cos, sin = (call.ops.gather(call[i], places[:, None]) for i in (tables, tables + 1))
    if turned := call.get("rotary_embedding_dim"):
        cos, sin = cos[..., : turned // 2], sin[..., : turned // 2]
    return call.ops.rotary(x, cos, sin, interleaved=interleaved)


@rule(
    "com.microsoft.RotaryEmbedding",
    only={"is_packed_batching": [0], "scale": [1.0]},
    folded_by="server",
)
def _rotary(call: Call) -> Tensor:
    heads, places = call.get("num_heads"), call[1]
    if call[0].ndim == 3 and not heads:  # The tables then span a whole head.
        width, pairs = fixed([call[0].shape[2], call[2].shape[1]])
        heads = width // (2 * pairs)
    x = split_heads(call, call[0], heads)
    if places.ndim < 2:  # It is the first position.
        first = checked_reshape(call, places, (1, 1))
        places = call.ops.add(positions(call, x.shape[2], 1, 2), first)
    y = _turned(call, x, places, 2, interleaved=bool(call.get("interleaved")))
    return y if call[0].ndim == 4 else merge_heads(y)


@rule(
    "com.microsoft.GroupQueryAttention",
    parameters=[6],
    only={"smooth_softmax": [-1, 0], "qk_output": [0], "causal": [1]},
    outputs=3,
    folded_by="server",
)
def _group_query_attention(call: Call) -> list[Tensor]:
    """Each row of the batch has a past of its own length, which the new keys follow."""
    ops, counts = call.ops, [call.get("num_heads"), *[call.get("kv_num_heads")] * 2]
    if call.has(1):
        operands = [call[0], call[1], call[2]]
    else:
        depth = fixed(call[0].shape[-1:])[0] // sum(counts)
        operands = _parts(call[0], [count * depth for count in counts])
    q, k, v = (split_heads(call, x, count) for x, count in zip(operands, counts, strict=True))
    length, (total,) = q.shape[2], call.lengths("total_sequence_length", 6)
    last = ops.astype(call[5], "int64").reshape(-1, 1)
    past = ops.maximum(ops.subtract(last, call.scalar(formulas([length])[0] - 1)), np.int64(0))
    places = ops.add(past, positions(call, length, 1, 2))
    is_interleaved = bool(call.get("rotary_interleaved"))
    if call.get("do_rotary"):
        turns = call[9] if call.has(9) else places
        q, k = (_turned(call, x, turns, 7, interleaved=is_interleaved) for x in (q, k))
    k, v = (_cached(call, call.optional(i), x, places, total) for i, x in ((3, k), (4, v)))

    behind = ops.subtract(places[:, None, :, None], positions(call, k.shape[2], 3, 4))
    mask = ops.greater_equal(behind, np.int64(0))
    if (window := call.get("local_window_size", -1)) >= 0:
        mask = ops.bitwise_and(mask, ops.less(behind, np.int64(window)))
    options = {"scale": call.get("scale") or None, "softcap": call.get("softcap", 0.0)}
    return [merge_heads(ops.attention(q, k, v, mask, call.optional(10), **options)), k, v]


def _cached(
    call: Call, past: Tensor | None, x: Tensor, places: Tensor, total: int | Length
) -> Tensor:
    """Keys or values at their places between the past and zeros, in at least `total` places."""
    if past is None:
        return x
    room = Length.max(total - formulas(past.shape[2:3])[0], 0)
    indices = places[:, None, :, None].expand(formulas(x.shape))
    cache = past.pad([0, 0, (0, room), 0])
    is_past = call.ops.less(positions(call, cache.shape[2], 2, 4), places[:, None, :1, None])
    return call.ops.scatter_elements(call.ops.where(is_past, cache, like(x, 0)), indices, x, 2)
