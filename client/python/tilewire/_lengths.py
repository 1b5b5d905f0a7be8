"""Lengths that differ from call to call: the named axes of inputs, and arithmetic on them."""

from __future__ import annotations

import operator
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import SupportsIndex, TypeAlias

from tilewire.errors import invalid


@dataclass(frozen=True, order=True)
class _Factor:
    """A name, a quotient, a minimum or a maximum."""

    text: str
    never_negative: bool = field(default=True, compare=False)
    at_most: tuple[Length | int, ...] = field(default=(), compare=False)


_Product: TypeAlias = tuple[_Factor, ...]  # Sorted. The empty product is 1.
_Sum: TypeAlias = Mapping[_Product, int]  # The coefficient of each product.


class Length:
    """A named axis of a graph's inputs, or a formula of such names.

    `Value.shape` holds these, and view steps and `Graph.arange` take them. They combine with each
    other and with integers by + - * // and %, and through `Length.min` and `Length.max`. A result
    that is the same in every call is a plain int. `str` gives the formula that the server gets.
    """

    __slots__ = ("_terms",)

    def __init__(self, name: str) -> None:
        """The length of the input axes that are called `name`."""
        if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise invalid(
                f"the axis name {name!r} must be ASCII letters, digits and underscores, "
                "and not start with a digit"
            )
        self._terms: _Sum = {(_Factor(name),): 1}

    @staticmethod
    def min(a: Length | int, b: Length | int) -> Length | int:
        """The smaller of two lengths."""
        if _is_at_most(a, b) or _is_at_most(b, a):
            return a if _is_at_most(a, b) else b
        return _call("min", a, b, _is_at_most(0, a) and _is_at_most(0, b), at_most=(a, b))

    @staticmethod
    def max(a: Length | int, b: Length | int) -> Length | int:
        """The larger of two lengths."""
        if _is_at_most(a, b) or _is_at_most(b, a):
            return b if _is_at_most(a, b) else a
        return _call("max", a, b, _is_at_most(0, a) or _is_at_most(0, b))

    def __add__(self, other: Length | int) -> Length | int:
        if not _is_length(other):
            return NotImplemented
        return _collect([*self._terms.items(), *_terms(other).items()])

    def __mul__(self, other: Length | int) -> Length | int:
        if not _is_length(other):
            return NotImplemented
        return _collect(
            (tuple(sorted(left + right)), m * n)
            for left, m in self._terms.items()
            for right, n in _terms(other).items()
        )

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Length | int:
        return self * -1

    def __sub__(self, other: Length | int) -> Length | int:
        return self + _collect(_terms(other).items()) * -1 if _is_length(other) else NotImplemented

    def __rsub__(self, other: int) -> Length | int:
        return -self + other if _is_length(other) else NotImplemented

    def __floordiv__(self, other: Length | int) -> Length | int:
        return _quotient(self, other) if _is_length(other) else NotImplemented

    def __rfloordiv__(self, other: int) -> Length | int:
        return _quotient(other, self) if _is_length(other) else NotImplemented

    def __mod__(self, other: Length | int) -> Length | int:
        return self - self // other * other if _is_length(other) else NotImplemented

    def __rmod__(self, other: int) -> Length | int:
        return other - other // self * self if _is_length(other) else NotImplemented

    def __eq__(self, other: object) -> bool:
        """Whether the two are the same formula."""
        return self._terms == other._terms if isinstance(other, Length) else NotImplemented

    def __hash__(self) -> int:
        return hash(frozenset(self._terms.items()))

    def __repr__(self) -> str:
        text = ""
        for product, n in sorted(self._terms.items(), key=lambda t: (t[1] < 0, not t[0], t[0])):
            parts = [str(abs(n))] * (abs(n) != 1 or not product) + [f.text for f in product]
            text += (" - " if n < 0 else " + ") + " * ".join(parts)
        return text[3:] if text[1] == "+" else f"-{text[3:]}"


def is_capped(a: Length | int, b: Length | int) -> bool:
    """Whether `a` is min(b, a positive number)."""
    bounds = _upper_bounds(a)
    return b in bounds and any(isinstance(bound, int) and bound > 0 for bound in bounds)


def _upper_bounds(a: Length | int) -> tuple[Length | int, ...]:
    """The two sides of `a`, if it is a minimum."""
    match list(_terms(a).items()):
        case [((factor,), 1)]:
            return factor.at_most
    return ()


def _is_length(value: object) -> bool:
    return isinstance(value, Length) or (
        isinstance(value, SupportsIndex) and getattr(value, "ndim", 0) == 0
    )


def _terms(value: Length | int) -> _Sum:
    return value._terms if isinstance(value, Length) else {(): operator.index(value)}


def _collect(terms: Iterable[tuple[_Product, int]]) -> Length | int:
    """The sum of the terms, in the one form that makes equal sums compare equal."""
    total: Counter[_Product] = Counter()
    for product, coefficient in terms:
        total[product] += coefficient
    kept = {product: n for product, n in total.items() if n}
    if not any(kept):
        return kept.get((), 0)
    length = Length.__new__(Length)
    length._terms = kept
    return length


def _call(
    function: str,
    a: Length | int,
    b: Length | int,
    never_negative: bool,
    at_most: tuple[Length | int, ...] = (),
) -> Length | int:
    text = f"{function}({', '.join(sorted([str(a), str(b)]))})"
    return _collect([((_Factor(text, never_negative, at_most),), 1)])


def _is_at_most(a: Length | int, b: Length | int) -> bool:
    """Whether a <= b in every call, as far as is plain to see."""
    if all(
        n >= 0 and all(factor.never_negative for factor in product)
        for product, n in _terms(b - a).items()
    ):
        return True
    return any(_is_at_most(bound, b) for bound in _upper_bounds(a))


def _quotient(a: Length | int, b: Length | int) -> Length | int:
    if b == 0:
        raise invalid(f"the length {a} is divided by 0")
    # An exact quotient is cancelled, so that batch * 768 // 64 is still a multiple of the batch.
    divisor, n = next(iter(_terms(b).items()))
    parts = [
        (tuple((Counter(product) - Counter(divisor)).elements()), m // n)
        for product, m in _terms(a).items()
    ]
    for candidate in (_collect(parts), *(_collect([part]) for part in parts)):
        if candidate * b == a:
            return candidate
    left, right = (text if text.isalnum() else f"({text})" for text in (str(a), str(b)))
    never_negative = _is_at_most(0, a) and _is_at_most(0, b)
    return _collect([((_Factor(f"({left} // {right})", never_negative),), 1)])
