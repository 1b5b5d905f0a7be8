"""A graph's attention and rotary embedding."""

from __future__ import annotations

import math

from tilewire._lengths import Length
from tilewire._value import Value
from tilewire.graph import _inference
from tilewire.graph._base import Ops
from tilewire.views import Operand


class Attention(Ops):
    """The ops that are particular to transformers."""

    def attention(
        self,
        q: Operand,
        k: Operand,
        v: Operand,
        mask: Operand | None = None,
        bias: Operand | None = None,
        *,
        scale: float | None = None,
        causal: bool = False,
        causal_offset: int | Length = 0,
        mask_value: float = -math.inf,
        softcap: float = 0,
        zero_masked_rows: bool = False,
        name: str | None = None,
    ) -> Value:
        """softmax(scores) @ v, block by block, so that the scores are never all in memory.

        The scores are (q @ k.T) * scale. `softcap`, `mask` and `bias` then apply in that order.

        Args:
            q: [..., heads, queries, depth], of float32, float16 or bfloat16.
            k: [..., key heads, keys, depth]. Consecutive query heads may share a key head.
            v: [..., key heads, keys, value depth].
            mask: Bools that broadcast to [..., heads, queries, keys]. True attends.
            bias: Floats that broadcast likewise, and are added to the scores.
            scale: 1 / sqrt(depth) if it is left out.
            causal: Lets query i see only the keys up to i + `causal_offset`.
            causal_offset: The number of keys that come before the first query's own.
            mask_value: The score where `mask` is false.
            softcap: If it is not 0, a score s becomes softcap * tanh(s / softcap).
            zero_masked_rows: Gives 0 instead of NaN where every score is minus infinity.
            name: The node's name.
        """
        with self._named("attention", name) as op:
            queries, keys, values = op.operand("q", q), op.operand("k", k), op.operand("v", v)
            op.optional_operands(mask=mask, bias=bias)
            if scale is not None:
                op.real("scale", scale)
            op.length("causal_offset", causal_offset)
            op.real("mask_value", mask_value)
            op.real("softcap", softcap)
            op.flags(causal=causal, zero_masked_rows=zero_masked_rows)
            shape = _inference.attention(queries.shape, keys.shape, values.shape)
            return op.result(queries.dtype, shape)

    def rotary(
        self,
        x: Operand,
        cos: Operand,
        sin: Operand,
        interleaved: bool = False,
        *,
        name: str | None = None,
    ) -> Value:
        """Turns pairs of elements of the last axis, one pair for each of the n angles there.

        A pair is (i, i + n), or (2i, 2i + 1) if `interleaved`. Elements from 2n on are copied.
        """
        with self._named("rotary", name) as op:
            spec = op.operand("x", x)
            op.operand("cos", cos)
            op.operand("sin", sin)
            op.flags(interleaved=interleaved)
            return op.result(*spec)
