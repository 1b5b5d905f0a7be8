"""Layer, RMS and group norm. A scale and a bias join a norm when their own nodes come up."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tilewire._arrays import Array
from tilewire.onnx_import._data import Data, Tensor, permuted, product
from tilewire.onnx_import._schemas import attribute_or_default
from tilewire.onnx_import._spellings.patterns import Number, Op, Operand, Pattern, Product
from tilewire.onnx_import._spellings.table import Match, is_real, is_weights, spelling

_X = Operand("x", is_real)
_SCALE, _BIAS = Operand("scale", is_weights), Operand("bias", is_weights)


def _mean(x: Pattern, label: str) -> Pattern:
    return Op("ReduceMean", x, ..., keepdims=1).called(label)


def _normalized(x: Pattern, *scale: Pattern) -> Pattern:
    """x / sqrt(mean(x * x) + epsilon), and perhaps a scale."""
    variance = Op("Add", _mean(Product(x, x), "square"), Number("epsilon"))
    root = Op("Sqrt", variance) | Op("Pow", variance, Number(0.5))
    return Product(x, *scale, over=[root]) | Product(x, *scale, Op("Pow", variance, Number(-0.5)))


def _affine(plain: Pattern, scaled: Pattern) -> Pattern:
    return Op("Add", scaled | plain, _BIAS) | scaled | plain


_CENTRED = Op("Sub", _X, _mean(_X, "mean"))


@spelling(_affine(_normalized(_CENTRED), _normalized(_CENTRED, _SCALE)))
def _layer_norm(match: Match) -> Data | None:
    is_one_norm = reduced_axes(match, "mean") == reduced_axes(match, "square")
    return _norm(match, match.ops.layer_norm) if is_one_norm else None


@spelling(_normalized(_X, _SCALE) | _normalized(_X))
def _rms_norm(match: Match) -> Data | None:
    return _norm(match, match.ops.rms_norm)


def reduced_axes(match: Match, label: str) -> list[int]:
    """Those of a reduction. A node that lists none gives none."""
    node = match.node(label)
    axes = match.trace.values[node.input(1)] if node.input(1) else node.attributes.get("axes", ())
    return sorted(int(axis) % match[label].ndim for axis in axes)


def _weights(match: Match) -> dict[str, Array] | None:
    """The scale and the bias with as many axes as x, unless they would broadcast x."""
    shape, weights = match["x"].shape, {}
    for label in ("scale", "bias"):
        if label in match:
            values = match[label].reshape(
                (1,) * (len(shape) - match[label].ndim) + match[label].shape
            )
            pairs = zip(values.shape, shape, strict=False)
            if values.ndim > len(shape) or any(n not in (1, own) for n, own in pairs):
                return None
            weights[label] = values
    return weights


def _norm(match: Match, norm: Callable[..., Tensor]) -> Data | None:
    x, axes, weights = match["x"], reduced_axes(match, "square"), _weights(match)
    if not axes or weights is None or not 0 <= match.number("epsilon") < np.inf:
        return None
    order = [axis for axis in range(x.ndim) if axis not in axes] + axes  # The op takes the last.
    is_moved = order != sorted(order)
    options: dict[str, Any] = {
        label: _without_leading_ones(values.transpose(order), len(axes))
        for label, values in weights.items()
    }
    x = permuted(x, order) if is_moved else x
    y = norm(x, axis=-len(axes), epsilon=match.number("epsilon"), **options)
    return permuted(y, np.argsort(order).tolist()) if is_moved else y


def _without_leading_ones(values: Array, least_rank: int) -> Array:
    while values.ndim > least_rank and len(values) == 1:
        values = values[0]
    return values


_GROUPS = Op("InstanceNormalization", Op("Reshape", _X, ...), Number(1), Number(0)).called("groups")
_UNGROUPED = Op("Reshape", _GROUPS, ...)


@spelling(_affine(_UNGROUPED, Op("Mul", _UNGROUPED, _SCALE)))
def _group_norm(match: Match) -> Tensor | None:
    x, (batch, groups, *_), weights = match["x"], match["groups"].shape, _weights(match)
    if weights is None or x.ndim < 2 or x.shape != match.result.shape or batch != x.shape[0]:
        return None
    channels = x.shape[1]
    if not isinstance(channels, int) or not isinstance(groups, int) or not groups:
        return None
    if channels % groups or any(product(w.shape) != w.shape[1] for w in weights.values()):
        return None
    options: dict[str, Any] = {
        label: np.broadcast_to(values.ravel(), channels) for label, values in weights.items()
    }
    epsilon = attribute_or_default(match.node("groups"), "epsilon")
    return match.ops.group_norm(x, groups=groups, epsilon=epsilon, **options)
