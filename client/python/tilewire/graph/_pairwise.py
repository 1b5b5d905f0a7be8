"""A graph's functions of two elements, its comparisons and its logic."""

from __future__ import annotations

from tilewire import _dtypes, _shapes
from tilewire._shapes import Spec
from tilewire._value import Value
from tilewire.graph._base import Ops, typed_like
from tilewire.graph._named import NamedNode
from tilewire.views import Operand


class Pairwise(Ops):
    """The ops that broadcast two operands of one type. A Python number takes the other's type."""

    def maximum(self, a: Operand, b: Operand, *, name: str | None = None) -> Value:
        """The larger of each pair. NaN comes through."""
        return self._pairwise("maximum", name, a, b)

    def minimum(self, a: Operand, b: Operand, *, name: str | None = None) -> Value:
        """The smaller of each pair. NaN comes through."""
        return self._pairwise("minimum", name, a, b)

    def power(self, a: Operand, b: Operand, *, name: str | None = None) -> Value:
        """The power a ** b. Integers wrap, and a negative integer exponent truncates."""
        return self._pairwise("power", name, a, b)

    def prelu(self, a: Operand, b: Operand, *, name: str | None = None) -> Value:
        """The product a * b where a is below 0, and a elsewhere."""
        return self._pairwise("prelu", name, a, b)

    def truncate_divide(self, a: Operand, b: Operand, *, name: str | None = None) -> Value:
        """The quotient of integers, rounded towards 0. A divisor of 0 fails the run."""
        return self._pairwise("truncate_divide", name, a, b)

    def remainder(self, a: Operand, b: Operand, *, name: str | None = None) -> Value:
        """Python's a % b, which has the sign of b."""
        return self._pairwise("remainder", name, a, b)

    def fmod(self, a: Operand, b: Operand, *, name: str | None = None) -> Value:
        """C's remainder, which has the sign of a."""
        return self._pairwise("fmod", name, a, b)

    def bitwise_and(self, a: Operand, b: Operand, *, name: str | None = None) -> Value:
        """The bits that both integers have, or the logical and of bools."""
        return self._pairwise("bitwise_and", name, a, b)

    def bitwise_or(self, a: Operand, b: Operand, *, name: str | None = None) -> Value:
        """The bits that either integer has, or the logical or of bools."""
        return self._pairwise("bitwise_or", name, a, b)

    def bitwise_xor(self, a: Operand, b: Operand, *, name: str | None = None) -> Value:
        """The bits in which two integers or bools differ."""
        return self._pairwise("bitwise_xor", name, a, b)

    def shift_left(self, a: Operand, b: Operand, *, name: str | None = None) -> Value:
        """The integers a << b."""
        return self._pairwise("shift_left", name, a, b)

    def shift_right(self, a: Operand, b: Operand, *, name: str | None = None) -> Value:
        """The integers a >> b."""
        return self._pairwise("shift_right", name, a, b)

    def equal(self, a: Operand, b: Operand, *, name: str | None = None) -> Value:
        """Whether a == b."""
        return self._pairwise("equal", name, a, b, _dtypes.BOOL)

    def not_equal(self, a: Operand, b: Operand, *, name: str | None = None) -> Value:
        """Whether a != b."""
        return self._pairwise("not_equal", name, a, b, _dtypes.BOOL)

    def less(self, a: Operand, b: Operand, *, name: str | None = None) -> Value:
        """Whether a < b."""
        return self._pairwise("less", name, a, b, _dtypes.BOOL)

    def less_equal(self, a: Operand, b: Operand, *, name: str | None = None) -> Value:
        """Whether a <= b."""
        return self._pairwise("less_equal", name, a, b, _dtypes.BOOL)

    def greater(self, a: Operand, b: Operand, *, name: str | None = None) -> Value:
        """Whether a > b."""
        return self._pairwise("greater", name, a, b, _dtypes.BOOL)

    def greater_equal(self, a: Operand, b: Operand, *, name: str | None = None) -> Value:
        """Whether a >= b."""
        return self._pairwise("greater_equal", name, a, b, _dtypes.BOOL)

    def logical_not(self, x: Operand, *, name: str | None = None) -> Value:
        """The opposite of each bool."""
        return self.equal(x, False, name=name)

    def where(
        self, condition: Operand, a: Operand, b: Operand, *, name: str | None = None
    ) -> Value:
        """The element of a where the bool `condition` holds, and that of b elsewhere."""
        with self._named("where", name) as op:
            chooser = op.operand("condition", condition)
            dtype, shape = _bind_pair(op, a, b)
            return op.result(dtype, _shapes.broadcast(chooser.shape, shape))

    def _pairwise(
        self,
        function: str,
        name: str | None,
        a: Operand,
        b: Operand,
        dtype: _dtypes.Dtype | None = None,
    ) -> Value:
        with self._named(function, name) as op:
            pair = _bind_pair(op, a, b)
            return op.result(dtype or pair.dtype, pair.shape)


def _bind_pair(op: NamedNode, a: Operand, b: Operand) -> Spec:
    left, right = op.operand("a", typed_like(b, a)), op.operand("b", typed_like(a, b))
    return Spec(left.dtype, _shapes.broadcast(left.shape, right.shape))
