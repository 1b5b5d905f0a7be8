"""Patterns of nodes. Each describes a value by the way in which the model computes it.

    x = Operand("x")
    silu = Product(x, Op("Sigmoid", x))

A pattern yields every way in which it fits, so one that fails further on is tried another way.
"""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import EllipsisType
from typing import Any, NamedTuple

import numpy as np

from tilewire.onnx_import._data import is_integer, precision, type_of
from tilewire.onnx_import._model import Node
from tilewire.onnx_import._schemas import attribute_or_default
from tilewire.onnx_import._trace import Trace

_COMMUTATIVE = ("Add", "And", "Mul")
_DEEPEST_PRODUCT = 4


class Found(NamedTuple):
    """A match in the making.

    Attributes:
        bound: For each label, the name of a value, or a number.
        inner: The values that the match has looked into.
    """

    bound: Mapping[str, Any]
    inner: frozenset[str] = frozenset()

    def binding(self, label: str, value: Any) -> Iterator[Found]:
        """With the label bound, unless it stands for something else already."""
        if self.bound.get(label, value) == value:
            yield self._replace(bound={**self.bound, label: value})

    def inside(self, *names: str) -> Found:
        """With more inner values."""
        return self._replace(inner=self.inner.union(names))


class Pattern(ABC):
    """`a | b` fits where either does, and tries `a` first."""

    @abstractmethod
    def fit(self, trace: Trace, name: str, found: Found) -> Iterator[Found]:
        """Each way in which the value fits."""

    def __or__(self, other: Pattern) -> Pattern:
        return _Either(self, other)

    def called(self, label: str) -> Pattern:
        """The same, with a label for the value."""
        return _Both(self, Operand(label))


class Operand(Pattern):
    """Any value that passes the test. A label that comes twice stands for one value."""

    def __init__(self, label: str, test: Callable[[Any], bool] = lambda _: True) -> None:
        self._label, self._test = label, test

    def fit(self, trace: Trace, name: str, found: Found) -> Iterator[Found]:
        if name and self._test(trace.values[name]):
            yield from found.binding(self._label, trace.origin(name))


class Number(Pattern):
    """A constant whose elements are all one number: the given one, or any, which gets the label."""

    def __init__(self, wanted: float | str) -> None:
        self._wanted = wanted

    def fit(self, trace: Trace, name: str, found: Found) -> Iterator[Found]:
        if (number := trace.uniform(name)) is not None:
            yield from _fit_number(number, self._wanted, 0, found)


class Op(Pattern):
    """The first output of a node with these operands and attributes. `...` allows more operands.

    `ops` may name several, with spaces between.
    """

    def __init__(self, ops: str, *operands: Pattern | EllipsisType, **attributes: Any) -> None:
        self._ops, self._attributes = ops.split(), attributes
        self._operands = [operand for operand in operands if isinstance(operand, Pattern)]
        self._takes_more = ... in operands

    def fit(self, trace: Trace, name: str, found: Found) -> Iterator[Found]:
        node = _maker(trace, name)
        if node is None or node.op not in self._ops:
            return
        if any(node.inputs[len(self._operands) :]) and not self._takes_more:
            return
        if not all(_has(node, key, value) for key, value in self._attributes.items()):
            return
        names = [node.input(position) for position in range(len(self._operands))]
        for order in (names, names[::-1])[: 1 + (node.op in _COMMUTATIVE)]:
            yield from _fit_all(trace, self._operands, order, found.inside(node.outputs[0]))


class Through(Pattern):
    """The pattern, behind any number of these ops, which are followed by their first operand."""

    def __init__(self, ops: str, pattern: Pattern) -> None:
        self._choices = Op(ops, self, ...) | pattern

    def fit(self, trace: Trace, name: str, found: Found) -> Iterator[Found]:
        return self._choices.fit(trace, name, found)


class Shared(Pattern):
    """The pattern, for values that other nodes may read too."""

    def __init__(self, pattern: Pattern) -> None:
        self._pattern = pattern

    def fit(self, trace: Trace, name: str, found: Found) -> Iterator[Found]:
        for result in self._pattern.fit(trace, name, found):
            yield result._replace(inner=found.inner)


class Product(Pattern):
    """Floats that are the factors times a number, divided by those `over`.

    They may be multiplied and divided in any order, and a square or a cube may be a power.
    """

    def __init__(
        self, *factors: Pattern, times: float | str = 1, over: Sequence[Pattern] = ()
    ) -> None:
        self._factors, self._times, self._over = factors, times, over

    def fit(self, trace: Trace, name: str, found: Found) -> Iterator[Found]:
        if not name or is_integer(dtype := type_of(trace.values[name])):
            return
        # Exporters round each constant to the type of the values.
        tolerance = precision(dtype)
        patterns = [*self._factors, *self._over]
        for terms in _expansions(trace, name, _DEEPEST_PRODUCT):
            if (len(terms.factors), len(terms.over)) != (len(self._factors), len(self._over)):
                continue
            orders = itertools.product(*map(_orders, (terms.factors, terms.over)))
            for (factors, over), start in itertools.product(
                orders, _fit_number(terms.number, self._times, tolerance, found)
            ):
                yield from _fit_all(trace, patterns, factors + over, start.inside(*terms.inner))


class _Either(Pattern):
    def __init__(self, *choices: Pattern) -> None:
        self._choices = choices

    def fit(self, trace: Trace, name: str, found: Found) -> Iterator[Found]:
        for choice in self._choices:
            yield from choice.fit(trace, name, found)


class _Both(Pattern):
    def __init__(self, *patterns: Pattern) -> None:
        self._patterns = patterns

    def fit(self, trace: Trace, name: str, found: Found) -> Iterator[Found]:
        return _fit_all(trace, self._patterns, [name] * len(self._patterns), found)


def _maker(trace: Trace, name: str) -> Node | None:
    """The node whose first output it is, unless that broadcasts as before opset 7."""
    node = trace.maker(name)
    if node is None or node.outputs[0] != trace.origin(name):
        return None
    return None if {"axis", "broadcast"} <= node.attributes.keys() else node


def _has(node: Node, attribute: str, wanted: Any) -> bool:
    value = attribute_or_default(node, attribute)
    return bool(value == (np.float32(wanted) if isinstance(wanted, float) else wanted))


def _fit_all(
    trace: Trace, patterns: Sequence[Pattern], names: Sequence[str], found: Found
) -> Iterator[Found]:
    if not patterns:
        yield found
        return
    for partial in patterns[0].fit(trace, names[0], found):
        yield from _fit_all(trace, patterns[1:], names[1:], partial)


def _fit_number(
    number: float, wanted: float | str, tolerance: float, found: Found
) -> Iterator[Found]:
    if isinstance(wanted, str):
        yield from found.binding(wanted, number)
    elif number == wanted or abs(number - wanted) < tolerance * abs(wanted):
        yield found


def _orders(names: tuple[str, ...]) -> list[tuple[str, ...]]:
    return list(dict.fromkeys(itertools.permutations(names)))


class _Terms(NamedTuple):
    """A value as number * factors / over."""

    number: float = 1
    factors: tuple[str, ...] = ()
    over: tuple[str, ...] = ()
    inner: tuple[str, ...] = ()

    def times(self, other: _Terms) -> _Terms:
        return _Terms(
            self.number * other.number,
            self.factors + other.factors,
            self.over + other.over,
            self.inner + other.inner,
        )

    def inverse(self) -> _Terms:
        return _Terms(1 / self.number, self.over, self.factors, self.inner)


def _expansions(trace: Trace, name: str, depth: int) -> Iterator[_Terms]:
    """The ways to see a value as a product, from the finest to the value by itself."""
    number = trace.uniform(name)
    if number and np.isfinite(number):
        yield _Terms(number)
    elif depth and (node := _maker(trace, name)):
        own = _Terms(inner=node.outputs[:1])
        yield from map(own.times, _expansions_of_node(trace, node, depth - 1))
    yield _Terms(factors=(trace.origin(name),))


def _expansions_of_node(trace: Trace, node: Node, depth: int) -> Iterator[_Terms]:
    if node.op in ("Mul", "Div"):
        for a, b in itertools.product(*(_expansions(trace, x, depth) for x in node.inputs)):
            yield a.times(b if node.op == "Mul" else b.inverse())
    elif node.op == "Reciprocal":
        yield from (terms.inverse() for terms in _expansions(trace, node.inputs[0], depth))
    elif node.op == "Pow" and (exponent := trace.uniform(node.inputs[1])) in (2, 3):
        yield _Terms(factors=(trace.origin(node.inputs[0]),) * int(exponent))
