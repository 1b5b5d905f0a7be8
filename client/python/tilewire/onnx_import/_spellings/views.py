"""Detours through other shapes, which would cost a copy or keep the planner from fusing."""

from __future__ import annotations

from typing import Any

from tilewire.onnx_import._data import Data, Tensor, permuted, product, reshaped
from tilewire.onnx_import._spellings.patterns import Op, Operand, Pattern, Shared, Through
from tilewire.onnx_import._spellings.table import Match, is_real, spelling
from tilewire.views import view

RESHAPES = "Flatten Reshape Squeeze Unsqueeze"


def _is_tensor(x: Any) -> bool:
    return isinstance(x, Tensor)


_X = Operand("x", _is_tensor)


def transposed(x: Data) -> Data:
    """The last two axes in each other's place."""
    return permuted(x, [*range(x.ndim - 2), x.ndim - 1, x.ndim - 2])


def before_reshapes(match: Match, label: str) -> Any:
    """The earliest value that is sure to have the same elements in the same order."""
    count = product(match[label].shape)
    sources = (m["x"] for m in match.within(match.name(label), Through(RESHAPES, Operand("x"))))
    is_same = (x for x in sources if _is_tensor(x) and count and product(x.shape) == count)
    return next(is_same, match[label])


def transposition(x: Pattern) -> Pattern:
    """The two ways to transpose the matrices of x. `is_transposition` must confirm a match.

    Dynamo merges the leading axes first, which no strides can do for the heads of attention.
    """
    merged = Op("Reshape", x.called("upright"), ...).called("merged")
    swapped = Op("Transpose", merged, perm=[0, 2, 1])
    direct = Op("Transpose", x.called("upright"))
    return (Op("Reshape", swapped, ...) | direct).called("transposed")


def is_transposition(match: Match) -> bool:
    """Whether the shapes and the axes of a match are those of a transposition."""
    x: Data = match["upright"]
    if x.ndim < 2:
        return False
    if "merged" not in match:
        order = match.node("transposed").attributes.get("perm") or list(range(x.ndim))[::-1]
        return list(order) == [*range(x.ndim - 2), x.ndim - 1, x.ndim - 2]
    is_merged: bool = match["merged"].shape[1:] == x.shape[-2:]
    return is_merged and match["transposed"].shape == transposed(x).shape


@spelling(Shared(transposition(_X)))
def _transpose(match: Match) -> Data | None:
    return transposed(match["x"]) if "merged" in match and is_transposition(match) else None


_ROWS = Operand("rows", is_real)
_MATRIX = Operand("matrix", lambda x: is_real(x) and x.ndim == 2)
_BIAS = Operand("bias", lambda x: is_real(x) and x.ndim == 1)
_PLAIN: dict[str, Any] = {"transA": 0, "alpha": 1}
_LINEAR = (
    Op("MatMul", _ROWS, _MATRIX)
    | Op("Gemm", _ROWS, _MATRIX, **_PLAIN)
    | Op("Gemm", _ROWS, _MATRIX, _BIAS, beta=1, **_PLAIN)
)


@spelling(Op("Reshape", _LINEAR.called("product"), ...))
def _linear(match: Match) -> Tensor | None:
    """A product of rows that then get several axes. What reads it can now join it."""
    flat, shape = match["product"].shape, match.result.shape
    if len(flat) != 2 or shape[-1:] != flat[-1:] or product(shape[:-1]) != flat[0]:
        return None
    if "bias" in match and match["bias"].shape != flat[-1:]:
        return None
    rows = reshaped(before_reshapes(match, "rows"), (*shape[:-1], match["rows"].shape[-1]))
    matrix, is_transposed = match["matrix"], match.node("product").attributes.get("transB")
    matrix = (matrix if _is_tensor(matrix) else view(matrix)).T if is_transposed else matrix
    return match.ops.matmul(rows, matrix, bias=match.get("bias"))


@spelling(Shared(Op(RESHAPES, Op(RESHAPES, _X, ...), ...).called("last")))
def _reshape(match: Match) -> Data | None:
    """One reshape for several, or none."""
    if match.trace.core(match.result) is not match.result:
        return None
    source = before_reshapes(match, "last")
    return None if source is match.result else reshaped(source, match.result.shape)
