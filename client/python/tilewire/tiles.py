"""Tiled storage, for operands and results."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tilewire import _fields, _shapes
from tilewire._arrays import Array
from tilewire._shapes import Spec
from tilewire.errors import invalid
from tilewire.v1 import tensor_pb2
from tilewire.views import Operand, Stored, View, as_view


@dataclass(frozen=True)
class Tiling:
    """Stores the last two axes [R, C] as [ceil(R / rows), ceil(C / columns), rows, columns].

    Attributes:
        rows: Rows in one tile.
        columns: Columns in one tile.
        transpose_inner: Stores each tile column by column.
        transpose_outer: Orders the tiles column by column.
        outer_shape: Tiles along [R, C], where more are wanted than cover the matrix.
    """

    rows: int
    columns: int
    transpose_inner: bool = False
    transpose_outer: bool = False
    outer_shape: Sequence[int] | None = None

    def _message(self) -> tensor_pb2.Tiling:
        outer = () if self.outer_shape is None else self.outer_shape
        return tensor_pb2.Tiling(
            rows=_fields.integer("tile rows", self.rows),
            columns=_fields.integer("tile columns", self.columns),
            transpose_inner=bool(self.transpose_inner),
            transpose_outer=bool(self.transpose_outer),
            outer_shape=_fields.integers("outer_shape", outer),
        )


class Tiled(Stored):
    """A matrix held as tiles: what `tiled` makes of an array, and what a tiled result is.

    Attributes:
        tiles: The storage, shaped as `Client.pack` returns it.
        tiling: How the matrix lies in it.
    """

    def __init__(self, tiles: Array, shape: Sequence[int], tiling: Tiling) -> None:
        self.tiles = tiles
        self.tiling = tiling
        self._lengths = tuple(shape)
        self._spec = Spec(as_view("tiles", tiles)._spec.dtype, self._lengths)

    def _describe(self, tensor: tensor_pb2.Tensor) -> Array:
        tensor.dtype = self._spec.dtype
        tensor.layout.shape.extend(self._lengths)
        tensor.layout.tiling.CopyFrom(self.tiling._message())
        return np.ascontiguousarray(self.tiles)


def tiled(
    tiles: Operand,
    shape: Sequence[int],
    *,
    transpose_inner: bool = False,
    transpose_outer: bool = False,
) -> Tiled | View:
    """Takes what `Client.pack` made, resident or not, as an operand of its original `shape`."""
    packed = as_view("tiles", tiles)
    lengths = _fields.integers("shape", shape)
    stored = _shapes.known(packed.shape) or ()
    if len(stored) < 4 or len(lengths) + 2 != len(stored) or list(stored[:-4]) != lengths[:-2]:
        raise invalid(f"tiles is {list(stored)}, which is no tiling of shape {lengths}")

    batch = len(stored) - 4
    down, across = (batch + 1, batch) if transpose_outer else (batch, batch + 1)
    row, column = (batch + 3, batch + 2) if transpose_inner else (batch + 2, batch + 3)
    height, width = stored[down] * stored[row], stored[across] * stored[column]
    if not (0 <= lengths[-2] <= height and 0 <= lengths[-1] <= width):
        raise invalid(f"tiles covers [{height},{width}], but shape is {lengths}")

    if isinstance(packed._source, np.ndarray) and not packed._steps:
        outer = (stored[down], stored[across])
        tiling = Tiling(stored[row], stored[column], transpose_inner, transpose_outer, outer)
        return Tiled(packed._source, lengths, tiling)
    # A handle carries no layout, so say the same in steps.
    matrix = packed.permute(*range(batch), down, row, across, column)
    return matrix.reshape(*lengths[:-2], height, width)[..., : lengths[-2], : lengths[-1]]
