"""A graph's ops that read or write elements by their indices."""

from __future__ import annotations

from typing import Literal, TypeAlias

from tilewire._lengths import Length
from tilewire._value import Value
from tilewire.graph import _inference
from tilewire.graph._base import Ops, typed_like
from tilewire.graph._named import NamedNode
from tilewire.views import Operand

Combine: TypeAlias = Literal["replace", "add", "multiply", "maximum", "minimum"]


class Indexing(Ops):
    """Gathers, scatters and triangles, as ONNX defines them.

    Indices are int32, int64, int8 or uint8. A negative one counts from the end, and one that is
    out of range fails the run.
    """

    def gather(
        self, x: Operand, indices: Operand, axis: int = 0, *, name: str | None = None
    ) -> Value:
        """The slices of x along an axis that `indices` name, as numpy.take gives them."""
        with self._named("gather", name) as op:
            table, picks = op.operand("x", x), op.operand("indices", indices)
            shape = _inference.gather(table.shape, picks.shape, op.integer("axis", axis))
            return op.result(table.dtype, shape)

    def gather_elements(
        self, x: Operand, indices: Operand, axis: int = 0, *, name: str | None = None
    ) -> Value:
        """One element of x for each index, as torch.gather gives them."""
        with self._named("gather_elements", name) as op:
            op.integer("axis", axis)
            return op.result(op.operand("x", x).dtype, op.operand("indices", indices).shape)

    def gather_nd(
        self, x: Operand, indices: Operand, batch_axes: int = 0, *, name: str | None = None
    ) -> Value:
        """The slices of x whose coordinates lie along the last axis of `indices`.

        The first `batch_axes` axes are common to both, and the coordinates start after them.
        """
        with self._named("gather_nd", name) as op:
            table, picks = op.operand("x", x), op.operand("indices", indices)
            skipped = op.integer("batch_axes", batch_axes)
            return op.result(table.dtype, _inference.gather_nd(table.shape, picks.shape, skipped))

    def scatter_nd(
        self,
        x: Operand,
        indices: Operand,
        updates: Operand,
        combine: Combine = "replace",
        *,
        name: str | None = None,
    ) -> Value:
        """A copy of x, with `updates` applied in order where `gather_nd` would read."""
        with self._named("scatter_nd", name) as op:
            return _scatter(op, x, indices, updates, combine)

    def scatter_elements(
        self,
        x: Operand,
        indices: Operand,
        updates: Operand,
        axis: int = 0,
        combine: Combine = "replace",
        *,
        name: str | None = None,
    ) -> Value:
        """A copy of x, with `updates` applied in order where `gather_elements` would read."""
        with self._named("scatter_elements", name) as op:
            op.integer("axis", axis)
            return _scatter(op, x, indices, updates, combine)

    def tril(self, x: Operand, diagonal: int | Length = 0, *, name: str | None = None) -> Value:
        """The last two axes with zeros above a diagonal. A positive one lies above the main one."""
        return self.triangle(x, diagonal, name=name)

    def triu(self, x: Operand, diagonal: int | Length = 0, *, name: str | None = None) -> Value:
        """The last two axes with zeros below a diagonal."""
        return self.triangle(x, diagonal, upper=True, name=name)

    def triangle(
        self,
        x: Operand,
        diagonal: int | Length = 0,
        upper: bool = False,
        *,
        name: str | None = None,
    ) -> Value:
        """`triu` if `upper`, and otherwise `tril`."""
        with self._named("triangle", name) as op:
            op.length("diagonal", diagonal)
            op.flags(upper=upper)
            return op.result(*op.operand("x", x))


def _scatter(
    op: NamedNode, x: Operand, indices: Operand, updates: Operand, combine: Combine
) -> Value:
    spec = op.operand("x", x)
    op.operand("indices", indices)
    op.operand("updates", typed_like(x, updates))
    op.text("combine", combine)
    return op.result(*spec)
