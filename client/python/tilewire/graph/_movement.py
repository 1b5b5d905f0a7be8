"""A graph's ops that copy, join or make elements without arithmetic."""

from __future__ import annotations

from collections.abc import Sequence

import numpy.typing as npt

from tilewire import _fields, _ops, _shapes
from tilewire._lengths import Length
from tilewire._shapes import Spec
from tilewire._value import Value
from tilewire.graph._base import Ops
from tilewire.tiles import Tiling
from tilewire.views import Operand


class Movement(Ops):
    """The ops that put elements in place."""

    def materialize(self, x: Operand, *, name: str | None = None) -> Value:
        """A copy of a view."""
        return self._builder.materialize(x, name)

    def pack(
        self,
        x: Operand,
        tile: Sequence[int],
        *,
        transpose_inner: bool = False,
        transpose_outer: bool = False,
        pad_value: float = 0,
        outer_shape: Sequence[int] | None = None,
        name: str | None = None,
    ) -> Value:
        """The last two axes cut into tiles."""
        with self._builder.node("pack", name) as node:
            rows, columns = _fields.pair("tile", tile)
            tiling = Tiling(rows, columns, transpose_inner, transpose_outer, outer_shape)
            spec = _ops.pack(node.pack, self._bind, x, tiling, pad_value)
            return self._builder.result(node, spec)

    def unpack(
        self,
        x: Operand,
        shape: Sequence[int],
        *,
        transpose_inner: bool = False,
        transpose_outer: bool = False,
        name: str | None = None,
    ) -> Value:
        """The inverse of `pack`."""
        with self._builder.node("unpack", name) as node:
            spec = _ops.unpack(
                node.unpack,
                self._bind,
                x,
                shape,
                transpose_inner=transpose_inner,
                transpose_outer=transpose_outer,
            )
            return self._builder.result(node, spec)

    def concat(self, parts: Sequence[Operand], axis: int = 0, *, name: str | None = None) -> Value:
        """Tensors of one type, joined along an axis."""
        with self._builder.node("concat", name) as node:
            op = node.concat
            op.axis = _fields.integer("axis", axis, 32)
            specs = [self._bind(op.parts.add(), f"parts[{i}]", x) for i, x in enumerate(parts)]
            shape = _shapes.concat([spec.shape for spec in specs], op.axis)
            return self._builder.result(node, Spec(specs[0].dtype, shape) if specs else Spec())

    def arange(
        self,
        start: int | Length,
        stop: int | Length | None = None,
        step: int | Length = 1,
        *,
        dtype: npt.DTypeLike = "int64",
        name: str | None = None,
    ) -> Value:
        """The integers of Python's `range` with the same arguments, as a vector."""
        with self._named("arange", name) as op:
            start, stop = (0, start) if stop is None else (start, stop)
            bounds = op.length("start", start), op.length("stop", stop), op.length("step", step)
            return op.result(op.dtype("dtype", dtype), _shapes.arange(*bounds))
