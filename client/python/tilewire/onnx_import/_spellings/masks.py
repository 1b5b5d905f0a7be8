"""Masks: their broadcasts, the index arithmetic with which exporters copy them, and causality.

Without that arithmetic a mask stays as small as the model's input, and the batch's rows stay apart.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto

from tilewire._lengths import Length
from tilewire._shapes import Shape
from tilewire.onnx_import._data import Data, Tensor, has_open_lengths, product, reshaped, type_of
from tilewire.onnx_import._schemas import attribute_or_default
from tilewire.onnx_import._spellings.patterns import Number, Op, Operand, Shared, Through
from tilewire.onnx_import._spellings.table import Match, spelling
from tilewire.onnx_import._spellings.views import RESHAPES, before_reshapes


def _is_length(x: Any) -> bool:
    return (
        isinstance(x, np.ndarray) and x.size == 1 and type_of(x) == np.int64 and None not in x.flat
    )


_X, _A, _B = (Operand(label, lambda x: not has_open_lengths(x)) for label in "xab")
_MOVES = f"Expand {RESHAPES}"
_RANGE = Op("Range", Operand("start", _is_length), Operand("stop"), Number(1)).called("range")
_COUNTING = Through(_MOVES, _RANGE)
_SHIFTED = Through(_MOVES, Op("Add", _COUNTING, Operand("shift", _is_length))) | _COUNTING


@spelling(Op("Expand", _X, ...))
def _expand(match: Match) -> Data:
    return match.spread(match.core("x"))


@spelling(Op("ConstantOfShape", ...).called("filled"))
def _fill(match: Match) -> Data:
    value = match.node("filled").attributes.get("value", np.float32(0))
    return match.spread(np.reshape(value, ()))


@spelling(Op("Gather", _A, _X, axis=0))
def _lookup(match: Match) -> Data | None:
    """Each row of a table is looked up once, however often its index is repeated."""
    indices = match.core("x")
    return None if indices is match["x"] else match.spread(match.ops.gather(match["a"], indices))


@spelling(Op("And", Number(True), _X))
def _and_true(match: Match) -> Data:
    return match["x"] if match["x"].shape == match.result.shape else match.spread(match.core("x"))


class _Positions(NamedTuple):
    """Integers that count along one axis, which is given from the end."""

    axis: int
    start: int | Length
    length: int | Length


def _positions(match: Match, label: str) -> _Positions | None:
    shape = match.core(label).shape
    axes = [axis for axis in range(-len(shape), 0) if shape[axis] != 1]
    for found in match.within(match.name(label), _SHIFTED):
        if len(axes) == 1 and found["range"].shape == (shape[axes[0]],):
            shift = found["shift"].item() if "shift" in found else 0
            return _Positions(axes[0], found["start"].item() + shift, shape[axes[0]])
    return None


@spelling(Op("GreaterOrEqual", _X, Number(0)))
def _never_negative(match: Match) -> Data | None:
    positions = _positions(match, "x")
    is_true = positions is not None and Length.max(positions.start, 0) == positions.start
    return match.spread(np.array(True)) if is_true else None


def _grid(match: Match, rank: int) -> Shape | None:
    """The shape in which a and b count rows and columns from 0, if they do."""
    rows, columns = _positions(match, "a"), _positions(match, "b")
    if rows is None or columns is None or rows.start != 0 or columns.start != 0:
        return None
    lengths = {rows.axis: rows.length, columns.axis: columns.length}
    return tuple(lengths.get(i, 1) for i in range(-rank, 0)) if rows.axis < columns.axis else None


def _lengths(grid: Shape) -> Shape:
    return tuple(n for n in grid if n != 1)


@spelling(Shared(Op("GatherND", _X, Op("Concat", _A, _B).called("pairs"), batch_dims=0)))
def _copy(match: Match) -> Data | None:
    """x[rows, columns], for all of its rows and columns."""
    rank = match["pairs"].ndim
    grid = _grid(match, rank)
    if grid is None or match.node("pairs").attributes["axis"] not in (-1, rank - 1):
        return None
    is_whole = (
        grid[-1] == 1 and match["x"].shape == _lengths(grid) and match["pairs"].shape[-1] == 2
    )
    return match.spread(reshaped(match["x"], grid[:-1])) if is_whole else None


_FLAT_INDICES = Op("Add", Op("Mul", _A, Operand("width", _is_length)), _B).called("indices")


@spelling(Shared(Op("Gather", _X, _FLAT_INDICES, axis=0)))
def _flat_copy(match: Match) -> Data | None:
    """The same, as x.flatten()[rows * width + columns]."""
    if (grid := _grid(match, match["indices"].ndim)) is None:
        return None
    (height, width), (count, *rest) = _lengths(grid), match["x"].shape
    if match["width"].item() != width or count != product([height, width]):
        return None
    return match.spread(reshaped(before_reshapes(match, "x"), (*grid, *rest)))


class Condition(NamedTuple):
    """One of the conditions under which a query attends to a key.

    Attributes:
        holds: What the value must be.
        offset: If the condition is causality, how far ahead of itself a query sees.
    """

    value: Tensor
    holds: bool
    offset: int | Length | None


_IS_FALSE = Op("Not", _X) | Op("Equal", _X, Number(0))
_SAME_TRUTH = Op("Expand", _X, ...) | Op("Cast", _X, to=TensorProto.BOOL)
_TRIANGLE = Op("Trilu", Number("fill"), Operand("k", _is_length)) | Op("Trilu", Number("fill"))
# For each comparison of a with b, whether it is about a < b, and whether it takes in a == b.
_ORDERS = {
    "Less": (True, False),
    "LessOrEqual": (True, True),
    "Greater": (False, False),
    "GreaterOrEqual": (False, True),
}


def conditions(match: Match, name: str, holds: bool, scores: Shape) -> Iterator[Condition]:
    """What it takes for a mask's elements to be `holds`, as a list that must all be met."""
    if (uniform := match.trace.uniform(name)) is not None and bool(uniform) == holds:
        return
    steps = [(_SAME_TRUTH, "x", holds), (_IS_FALSE, "x", not holds)]
    for pattern, labels, wanted in (*steps, (Op("And" if holds else "Or", _A, _B), "ab", holds)):
        for found in match.within(name, pattern):
            for label in labels:
                yield from conditions(match, found.name(label), wanted, scores)
            return
    value = match.trace.values[name]
    offset = _causal_offset(match, name, holds) if value.shape[-2:] == scores[-2:] else None
    yield Condition(match.trace.core(value), holds, offset)


def _causal_offset(match: Match, name: str, holds: bool) -> int | Length | None:
    """The n for which the value is `holds` just where column <= row + n."""
    matrix = match.trace.values[name].shape[-2:]
    for found in match.within(name, Through(_MOVES, _TRIANGLE.called("triangle"))):
        is_upper = bool(attribute_or_default(found.node("triangle"), "upper"))
        if found["triangle"].shape[-2:] == matrix and found.number("fill") and is_upper != holds:
            return (found["k"].item() if "k" in found else 0) - is_upper
    for found in match.within(name, Through(_MOVES, Op(" ".join(_ORDERS), _A, _B).called("test"))):
        is_less, takes_equal = (fact == holds for fact in _ORDERS[found.node("test").op])
        keys, queries = (_positions(found, label) for label in ("ab" if is_less else "ba"))
        if keys is None or queries is None or (queries.axis, keys.axis) != (-2, -1):
            continue
        if (queries.length, keys.length) == matrix:
            return queries.start - keys.start - (not takes_equal)
    return None
