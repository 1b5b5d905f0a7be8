"""A graph's ops that copy, join or make elements without arithmetic."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy.typing as npt

from tilewire import _dtypes, _fields, _ops, _shapes
from tilewire._builder import Value
from tilewire._lengths import Length
from tilewire._shapes import Spec
from tilewire.graph._base import Ops
from tilewire.tiles import Tiling
from tilewire.views import Operand

if TYPE_CHECKING:
    pass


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
        with self._builder.node("arange", name) as node:
            start, stop = (0, start) if stop is None else (start, stop)
            bounds = {
                key: n if isinstance(n, Length) else _fields.integer(key, n)
                for key, n in {"start": start, "stop": stop, "step": step}.items()
            }
            options = {
                key: {"formula": str(n)} if isinstance(n, Length) else {"integer": n}
                for key, n in bounds.items()
            }
            code = _dtypes.parse("dtype", dtype)
            self._builder.named_op(node, "arange", None, dtype={"dtype": code}, **options)
            return self._builder.result(node, Spec(code, _shapes.arange(**bounds)))
