"""Attention: softmax(q @ k.T * scale, capped, masked and biased) @ v."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from tilewire._lengths import Length
from tilewire._shapes import Shape
from tilewire.onnx_import._data import Data, broadcast_to, product, reshaped
from tilewire.onnx_import._schemas import attribute_or_default
from tilewire.onnx_import._spellings.masks import Condition, conditions
from tilewire.onnx_import._spellings.patterns import (
    Number,
    Op,
    Operand,
    Pattern,
    Product,
    Through,
)
from tilewire.onnx_import._spellings.table import Match, is_real, is_weights, spelling
from tilewire.onnx_import._spellings.views import (
    RESHAPES,
    before_reshapes,
    is_transposition,
    transposed,
    transposition,
)

# Adding a score to a number below this gives that number, in float32.
_ABSORBING = -1e38
_LARGEST_SCORE = 1e30
_MASKS, _BIASES = ("early", "late"), ("first", "second")


def _is_matrices(x: Any) -> bool:
    return is_real(x) and x.ndim >= 2 and None not in x.shape


def _restated(scores: Pattern) -> Pattern:
    """The scores with other leading axes or in another type. `_keeps_scores` checks which."""
    return Through("Cast Reshape", scores)


def _masked(scores: Pattern, label: str) -> Pattern:
    mask, fill = Operand(f"{label} mask", lambda x: x.dtype == bool), Number("fill")
    attended = Op("Where", mask, scores, fill).called(f"{label} attended")
    return _restated((attended | Op("Where", mask, fill, scores)).called(label)) | scores


def _biased(scores: Pattern, label: str) -> Pattern:
    return _restated(Op("Add", scores, Operand(f"{label} bias", is_real)).called(label)) | scores


_Q, _KT, _V = (Operand(label, _is_matrices) for label in ("q", "kt", "v"))
_PRODUCT = Op("MatMul", Product(_Q, times="q scale"), Product(_KT, times="k scale"))
_SCALED = Product(_restated(_PRODUCT.called("product")), times="scale")
_CAPPED = Product(Op("Tanh", _SCALED), times="cap") | _SCALED
_SCORES = _masked(_biased(_biased(_masked(_restated(_CAPPED), "early"), "first"), "second"), "late")
_SOFTMAX = _restated(Op("Softmax", _SCORES).called("softmax"))
# PyTorch finds a row without keys by its NaNs, and ONNX's own function by its bias.
_LARGEST_BIAS = Op("ReduceMax", Operand("second bias"), Number(-1), keepdims=1)
_IS_EMPTY = Op("IsNaN", _SOFTMAX) | Op("Equal", _LARGEST_BIAS, Number(-np.inf))
_WEIGHTS = _restated(Op("Where", _IS_EMPTY, Number(0), _SOFTMAX).called("guard"))


@spelling(Op("MatMul", (_WEIGHTS | _SOFTMAX).called("weights"), _V))
def _attention(match: Match) -> Data | None:
    scores = match["softmax"].shape
    if attribute_or_default(match.node("softmax"), "axis") not in (-1, len(scores) - 1):
        return None
    if "second bias" in match and "second" not in match:  # The guard reads some other tensor.
        return None
    cap = match.number("cap")
    scale = match.number("q scale") * match.number("k scale") * match.number("scale") * cap
    if not _keeps_scores(match) or cap <= 0 or not 0 < abs(scale) < _LARGEST_SCORE:
        return None
    if (operands := _operands(match)) is None:
        return None
    q, k, v = operands
    options = _Masking(match, (*q.shape[:-2], *scores[-2:])).options()
    softcap = cap if "cap" in match else 0
    y = match.ops.attention(
        q, k, v, scale=scale, softcap=softcap, zero_masked_rows="guard" in match, **options
    )
    return reshaped(y, match.result.shape)


def _inner(match: Match, op: str) -> list[tuple[Any, Any]]:
    """The first operand and the result of each of the match's nodes of that op."""
    nodes = filter(None, map(match.trace.maker, match.found.inner))
    values = match.trace.values
    return [(values[n.inputs[0]], values[n.outputs[0]]) for n in nodes if n.op == op]


def _keeps_scores(match: Match) -> bool:
    """Whether no reshape mixes the rows of scores, and no cast rounds more than the operands do."""
    dtype = match["q"].dtype
    return (
        match["v"].dtype == dtype
        and all(y.dtype in (dtype, np.float32) for _, y in _inner(match, "Cast"))
        and all(x.shape[-2:] == y.shape[-2:] for x, y in _inner(match, "Reshape"))
    )


def _operands(match: Match) -> tuple[Data, Data, Data] | None:
    """q, k and v, such that the leading axes of q are those of the scores."""
    upright = match.within(match.name("kt"), transposition(Operand("k")))
    keys = next(filter(is_transposition, upright), None)
    q, k, v = match["q"], keys["k"] if keys else transposed(match["kt"]), match["v"]
    stages = [match[label].shape for label in ("product", *_MASKS, *_BIASES) if label in match]
    if not _inner(match, "Reshape"):
        shared = _shared_heads(keys, "k") if keys else None, _shared_heads(match, "v")
        q = broadcast_to(q, (*match["softmax"].shape[:-1], q.shape[-1]))
        if shared[0] is not None and shared[1] is not None:
            is_alike = shared[0].shape[-3] == shared[1].shape[-3]
            k, v = (shared[0], shared[1]) if is_alike else (k, v)
        return q, k, v

    # The heads are part of the batch for the products, and have an axis for the masks.
    leading = max(stages, key=len)[:-2]
    counts = {product(shape[:-2]) for shape in (*stages, match["weights"].shape)}
    if len(counts) > 1 or {q.shape[:-2], k.shape[:-2]} != {stages[0][:-2]}:
        return None
    if v.shape[:-2] != match["weights"].shape[:-2] or match["softmax"].shape[-2] != q.shape[-2]:
        return None
    return (
        reshaped(before_reshapes(match, "q"), (*leading, *q.shape[-2:])),
        reshaped(before_reshapes(keys, "k") if keys else k, (*leading, *k.shape[-2:])),
        reshaped(before_reshapes(match, "v"), (*leading, *v.shape[-2:])),
    )


_REPEATED = Op("Reshape", Op("Expand", Operand("single"), ...).called("copies"), ...)


def _shared_heads(match: Match, label: str) -> Data | None:
    """The heads of keys or values, before each was repeated for several heads of queries."""
    for found in match.within(match.name(label), _REPEATED):
        if match[label].ndim < 3 or found["copies"].ndim != match[label].ndim + 1:
            return None
        *batch, heads, repeats, length, depth = found["copies"].shape
        is_repeated = found["single"].shape == (*batch, heads, 1, length, depth)
        if is_repeated and match[label].shape == (*batch, product([heads, repeats]), length, depth):
            single: Data = before_reshapes(found, "single")
            return reshaped(single, (*batch, heads, length, depth))
    return None


_CHOICE = Op("Where", Operand("mask"), Operand("kept"), Number("fill")).called("attended") | Op(
    "Where", Operand("mask"), Number("fill"), Operand("kept")
)
_FROM_TABLE = Through(f"Transpose {RESHAPES}", Op("Gather", Operand("table", is_weights), ...))


class _Masking:
    """Turns the masks and the biases of a match into the op's options, all unexpanded."""

    def __init__(self, match: Match, scores: Shape) -> None:
        self._match, self._ops, self._scores = match, match.ops, scores
        self._conditions: list[Condition] = []
        self._biases: list[Data] = []
        self._fill = match.number("fill", -np.inf)

        labels = [label for label in _BIASES if label in match]
        masks = [label for label in _MASKS if label in match]
        for label in masks:
            self._add_mask(match.name(f"{label} mask"), f"{label} attended" in match, label)
        for label in labels:
            name = match.name(f"{label} bias")
            if masks or len(labels) > 1 or not self._add_as_mask(name, label):
                self._add_bias(name, label)

    def options(self) -> dict[str, Any]:
        bias = self._biases[0] if self._biases else None
        if len(self._biases) > 1:
            bias = self._ops.add(*self._biases)
        if bias is not None and "late" in self._match:  # The op adds to masked scores too.
            late = self._placed(self._match.core("late mask"), "late")
            choices = (bias, np.zeros((), bias.dtype))
            bias = self._ops.where(late, *choices[:: 1 if "late attended" in self._match else -1])
        options: dict[str, Any] = {"bias": bias, "mask_value": self._fill}

        remaining = self._conditions
        causal = next((c for c in remaining if c.offset is not None), None)
        if causal is not None and self._hides_like_causality(causal):
            options.update(causal=True, causal_offset=causal.offset)
            remaining = [c for c in remaining if c is not causal]
        if masks := list(map(self._truth, remaining)):
            options["mask"] = functools.reduce(lambda a, b: self._ops.bitwise_and(a, b), masks)
        return options

    def _hides_like_causality(self, causal: Condition) -> bool:
        """A finite fill gives the later keys some weight in a row that has no other key."""
        if self._fill == -np.inf:
            return True
        assert causal.offset is not None
        sees_a_key = len(self._conditions) == 1 and Length.max(causal.offset, 0) == causal.offset
        return self._fill < _ABSORBING and sees_a_key and not self._biases

    def _add_mask(self, name: str, attends: bool, stage: str) -> None:
        for condition in conditions(self._match, name, attends, self._scores):
            self._conditions.append(condition._replace(value=self._placed(condition.value, stage)))

    def _add_bias(self, name: str, stage: str) -> None:
        trace = self._match.trace
        if trace.uniform(name) != 0:
            self._biases.append(self._placed(trace.core(trace.values[name]), stage))

    def _add_as_mask(self, name: str, stage: str) -> bool:
        """Adding where(mask, kept, fill) is masking, if the fill absorbs any score and `kept`."""
        for choice in self._match.within(name, _CHOICE):
            if choice.number("fill") < _ABSORBING and _is_moderate(choice, "kept"):
                self._fill = choice.number("fill")
                self._add_mask(choice.name("mask"), "attended" in choice, stage)
                self._add_bias(choice.name("kept"), stage)
                return True
        return False

    def _truth(self, condition: Condition) -> Data:
        x = condition.value
        if x.dtype == bool and condition.holds:
            return x
        compare = self._ops.not_equal if condition.holds else self._ops.equal
        return compare(x, np.zeros((), x.dtype))

    def _placed(self, x: Any, stage: str) -> Any:
        """An operand of that stage of the scores, for the leading axes that the op has."""
        own = self._match[stage].shape
        first = next((axis for axis, n in enumerate(x.shape) if n != 1), x.ndim)
        spanned = x.ndim - first
        if not _inner(self._match, "Reshape") or own == self._scores:
            return x
        if own[len(own) - spanned :] == self._scores[len(self._scores) - spanned :]:
            return reshaped(x, x.shape[first:])
        matrix = (1, 1, *x.shape)[-2:]
        return reshaped(broadcast_to(x, (*own[:-2], *matrix)), (*self._scores[:-2], *matrix))


def _is_moderate(match: Match, label: str) -> bool:
    """Whether the value is sure to be no larger than scores are."""
    tables = (found["table"] for found in match.within(match.name(label), _FROM_TABLE))
    values = next(tables, match.core(label))
    return is_weights(values) and bool((np.abs(values) < _LARGEST_SCORE).all())
