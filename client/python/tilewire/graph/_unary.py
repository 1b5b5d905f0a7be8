"""A graph's functions of one element."""

from __future__ import annotations

import numpy.typing as npt

from tilewire._value import Value
from tilewire.graph._base import Ops
from tilewire.views import Operand


class Unary(Ops):
    """The functions of one operand. They take floats, unless they say otherwise."""

    def abs(self, x: Operand, *, name: str | None = None) -> Value:
        """The magnitude of each float or integer."""
        return self._unary("abs", name, x)

    def negative(self, x: Operand, *, name: str | None = None) -> Value:
        """-x, of floats or integers."""
        return self._unary("negative", name, x)

    def sign(self, x: Operand, *, name: str | None = None) -> Value:
        """-1, 0 or 1, of floats or integers. NaN comes through."""
        return self._unary("sign", name, x)

    def floor(self, x: Operand, *, name: str | None = None) -> Value:
        """Each float rounded down."""
        return self._unary("floor", name, x)

    def ceil(self, x: Operand, *, name: str | None = None) -> Value:
        """Each float rounded up."""
        return self._unary("ceil", name, x)

    def round(self, x: Operand, *, name: str | None = None) -> Value:
        """Each float rounded to the nearest whole number, with ties to even."""
        return self._unary("round", name, x)

    def sqrt(self, x: Operand, *, name: str | None = None) -> Value:
        """The square root."""
        return self._unary("sqrt", name, x)

    def exp(self, x: Operand, *, name: str | None = None) -> Value:
        """The exponential of each float."""
        return self._unary("exp", name, x)

    def expm1(self, x: Operand, *, name: str | None = None) -> Value:
        """exp(x) - 1, accurate near 0."""
        return self._unary("expm1", name, x)

    def log(self, x: Operand, *, name: str | None = None) -> Value:
        """The natural logarithm."""
        return self._unary("log", name, x)

    def log1p(self, x: Operand, *, name: str | None = None) -> Value:
        """log(1 + x), accurate near 0."""
        return self._unary("log1p", name, x)

    def softplus(self, x: Operand, *, name: str | None = None) -> Value:
        """log(1 + exp(x)), without overflow."""
        return self._unary("softplus", name, x)

    def erf(self, x: Operand, *, name: str | None = None) -> Value:
        """The error function of each float."""
        return self._unary("erf", name, x)

    def sin(self, x: Operand, *, name: str | None = None) -> Value:
        """The sine, of radians."""
        return self._unary("sin", name, x)

    def cos(self, x: Operand, *, name: str | None = None) -> Value:
        """The cosine, of radians."""
        return self._unary("cos", name, x)

    def tan(self, x: Operand, *, name: str | None = None) -> Value:
        """The tangent, of radians."""
        return self._unary("tan", name, x)

    def asin(self, x: Operand, *, name: str | None = None) -> Value:
        """The inverse sine."""
        return self._unary("asin", name, x)

    def acos(self, x: Operand, *, name: str | None = None) -> Value:
        """The inverse cosine."""
        return self._unary("acos", name, x)

    def atan(self, x: Operand, *, name: str | None = None) -> Value:
        """The inverse tangent."""
        return self._unary("atan", name, x)

    def sinh(self, x: Operand, *, name: str | None = None) -> Value:
        """The hyperbolic sine."""
        return self._unary("sinh", name, x)

    def cosh(self, x: Operand, *, name: str | None = None) -> Value:
        """The hyperbolic cosine."""
        return self._unary("cosh", name, x)

    def asinh(self, x: Operand, *, name: str | None = None) -> Value:
        """The inverse hyperbolic sine."""
        return self._unary("asinh", name, x)

    def acosh(self, x: Operand, *, name: str | None = None) -> Value:
        """The inverse hyperbolic cosine."""
        return self._unary("acosh", name, x)

    def atanh(self, x: Operand, *, name: str | None = None) -> Value:
        """The inverse hyperbolic tangent."""
        return self._unary("atanh", name, x)

    def astype(self, x: Operand, dtype: npt.DTypeLike, *, name: str | None = None) -> Value:
        """Any type as any other. Unlike `cast`, it wraps integers as NumPy does, and never fuses.

        Floats become integers by truncation. They saturate, and NaN gives 0. Bool is x != 0.
        """
        with self._named("astype", name) as op:
            return op.result(op.dtype("dtype", dtype), op.operand("x", x).shape)

    def _unary(self, function: str, name: str | None, x: Operand) -> Value:
        with self._named(function, name) as op:
            return op.result(*op.operand("x", x))
