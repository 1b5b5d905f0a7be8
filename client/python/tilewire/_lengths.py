"""Lengths that differ from call to call: the named axes of inputs, and arithmetic on them."""

from __future__ import annotations

import functools
import itertools
import math
import operator
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import SupportsIndex, TypeAlias

from tilewire.errors import invalid


@dataclass(frozen=True, order=True)
class _Factor:
    """A name, or a function of lengths: one of "//", "min", "max" and "broadcast".

    Attributes:
        least: What it is never below, if that is known.
    """

    text: str
    least: int | None = field(default=0, compare=False)
    function: str = field(default="", compare=False)
    operands: tuple[Length | int, ...] = field(default=(), compare=False)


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
        bounds = _known_least(a, b)
        return _call("min", a, b, min(bounds) if len(bounds) == 2 else None)

    @staticmethod
    def max(a: Length | int, b: Length | int) -> Length | int:
        """The larger of two lengths."""
        if _is_at_most(a, b) or _is_at_most(b, a):
            return b if _is_at_most(a, b) else a
        return _call("max", a, b, max(_known_least(a, b), default=None))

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


def at_least(name: Length, least: int) -> Length:
    """The same name, for a graph that fails on shorter axes. Its formulas come out simpler."""
    return _alone(_Factor(str(name), least))


def names_least(length: Length | int, least: int) -> dict[Length, int]:
    """How long a named axis must be for `length` to reach `least`, if that is plain to see."""
    factor, offset = _factor_and_offset(length)
    if factor is not None and not factor.function:
        return {Length(factor.text): least - offset}
    if factor is not None and factor.function == "//" and isinstance(factor.operands[1], int):
        return names_least(factor.operands[0], (least - offset) * factor.operands[1])
    return {}


def broadcast(a: Length | int, b: Length | int) -> Length | int:
    """The length to which two axes broadcast, if they do."""
    members = {m for n in (a, b) for m in _operands(n, "broadcast") or [n]} - {1}
    # Where a length is another, cut off at a limit, it is 1 only if that one is at least 1.
    members -= {n for n in members if any(_is_capped(n, other) for other in members)}
    if len(members) < 2:
        return next(iter(members), 1)
    ordered = sorted(members, key=str)
    larger, smaller = (functools.reduce(pick, ordered) for pick in (Length.max, Length.min))
    result = larger * Length.min(smaller, 1)  # Only 0 against 1 gives the smaller.
    if result in members:
        return result
    return _alone(_Factor(f"({result})", _least(result) or 0, "broadcast", tuple(ordered)))


def _is_capped(a: Length | int, b: Length | int) -> bool:
    """Whether `a` is min(b, a positive number)."""
    bounds = _operands(a, "min")
    return b in bounds and any(isinstance(bound, int) and bound > 0 for bound in bounds)


def _factor_and_offset(a: Length | int) -> tuple[_Factor | None, int]:
    """The parts of a length that is one factor plus a number."""
    terms = dict(_terms(a))
    offset = terms.pop((), 0)
    match list(terms.items()):
        case [((factor,), 1)]:
            return factor, offset
    return None, offset


def _operands(a: Length | int, function: str) -> tuple[Length | int, ...]:
    """What `a` is that function of, if it is."""
    factor, offset = _factor_and_offset(a)
    return factor.operands if factor and factor.function == function and not offset else ()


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


def _alone(factor: _Factor) -> Length:
    length = Length.__new__(Length)
    length._terms = {(factor,): 1}
    return length


def _call(function: str, a: Length | int, b: Length | int, least: int | None) -> Length:
    text = f"{function}({', '.join(sorted([str(a), str(b)]))})"
    return _alone(_Factor(text, least, function, (a, b)))


def _least(a: Length | int) -> int | None:
    """What `a` is never below, as far as is plain to see.

    Each factor is its own least value plus an excess. It is plain if no excess counts negatively.
    """
    excesses: Counter[_Product] = Counter()
    for product, n in _terms(a).items():
        choices = []
        for factor in product:
            if factor.least is None:
                return None
            choices.append([((factor,), 1), ((), factor.least)][: 2 if factor.least else 1])
        for chosen in itertools.product(*choices):
            kept = tuple(factor for part, _ in chosen for factor in part)
            excesses[kept] += n * math.prod(m for _, m in chosen)
    least = excesses.pop((), 0)
    return least if all(n >= 0 for n in excesses.values()) else None


def _least_without_rounding(a: Length | int) -> int | None:
    """The same, with each quotient at the worse end of its range. It shows that n % 2 >= 0."""
    for product, n in _terms(a).items():
        if len(product) == 1 and product[0].function == "//":
            numerator, divisor = product[0].operands
            if isinstance(divisor, int):
                worst = numerator - (divisor - 1) * (n > 0)
                rest = a - _alone(product[0]) * n
                least = _least_without_rounding(rest * divisor + worst * n)
                return None if least is None else -(-least // divisor)
    return _least(a)


def _known_least(*lengths: Length | int) -> list[int]:
    return [least for least in map(_least, lengths) if least is not None]


def _is_at_most(a: Length | int, b: Length | int) -> bool:
    """Whether a <= b in every call, as far as is plain to see."""
    if (least := _least(b - a)) is not None and least >= 0:
        return True
    if (least := _least_without_rounding(b - a)) is not None and least >= 0:
        return True
    return any(_is_at_most(bound, b) for bound in _operands(a, "min")) or any(
        _is_at_most(a, bound) for bound in _operands(b, "max")
    )


def _quotient(a: Length | int, b: Length | int) -> Length | int:
    if b == 0:
        raise invalid(f"the length {a} is divided by 0")
    # An exact quotient is cancelled, so that batch * 768 // 64 is still a multiple of the batch.
    if (exact := _exact_quotient(a, b)) is not None:
        return exact
    if isinstance(b, Length):
        return _floor(a, b, 0 if _is_at_most(0, a) and _is_at_most(0, b) else None)
    return _by_number(a, int(b)) if b > 0 else _by_number(-a, -int(b))


def _exact_quotient(a: Length | int, b: Length | int) -> Length | int | None:
    """Long division of polynomials, if it leaves no remainder."""

    def leading(x: Length | int) -> tuple[_Product, int]:
        return max(_terms(x).items(), key=lambda term: (len(term[0]), term[0][::-1]))

    divisor, n = leading(b)
    quotient: Length | int = 0
    while a != 0:
        product, m = leading(a)
        if m % n or not Counter(divisor) <= Counter(product):
            return None
        part = _collect([(tuple((Counter(product) - Counter(divisor)).elements()), m // n)])
        quotient, a = quotient + part, a - part * b
    return quotient


def _by_number(a: Length | int, b: int) -> Length | int:
    """a // b in one form, so that a chain of strided layers has a short formula."""
    terms = _terms(a).items()
    whole = _collect((product, n // b) for product, n in terms if n % b == 0 or not product)
    terms = _terms(a - whole * b).items()
    common = math.gcd(b, *(n for product, n in terms if product))
    rest, b = _collect((product, n // common) for product, n in terms), b // common
    if isinstance(rest, int):
        return whole
    inner, offset = _factor_and_offset(rest)
    if inner is not None and inner.function == "//" and isinstance(inner.operands[1], int):
        numerator, divisor = inner.operands
        return whole + (numerator + offset * divisor) // (divisor * b)
    least = _least(rest)
    return whole + _floor(rest, b, None if least is None else least // b)


def _floor(a: Length | int, b: Length | int, least: int | None) -> Length:
    left, right = (text if text.isalnum() else f"({text})" for text in (str(a), str(b)))
    return _alone(_Factor(f"({left} // {right})", least, "//", (a, b)))
