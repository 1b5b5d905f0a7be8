"""Graphs: chains of ops, written like array code, that the server runs in one call."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy.typing as npt

from tilewire._builder import Builder
from tilewire._definition import FilePath
from tilewire._lengths import Length
from tilewire._ops import Math
from tilewire._value import Value
from tilewire.graph._attention import Attention
from tilewire.graph._elementwise import BinaryQuantization, Elementwise
from tilewire.graph._indexing import Indexing
from tilewire.graph._movement import Movement
from tilewire.graph._norms import Norms
from tilewire.graph._pairwise import Pairwise
from tilewire.graph._products import Products
from tilewire.graph._quantizing import Quantizing
from tilewire.graph._reductions import PoolQuantization, Reductions
from tilewire.graph._resizing import Resizing
from tilewire.graph._unary import Unary
from tilewire.views import Operand

__all__ = ["BinaryQuantization", "Graph", "PoolQuantization", "Value"]


class Graph(
    Products,
    Attention,
    Elementwise,
    Unary,
    Pairwise,
    Reductions,
    Norms,
    Indexing,
    Movement,
    Resizing,
    Quantizing,
):
    """Builds a program for `Client.load`.

    An operand is a `Value` of this graph or anything that a `Client` takes. Arrays are copied when
    they are used, and become resident when the program is loaded. Every op takes a `name`, which
    errors, plans and timings then use. The ops that a `Client` has too mean the same here.
    """

    def __init__(self) -> None:
        self._builder = Builder(self)
        self._bind = self._builder.bind

    def input(
        self, name: str, dtype: npt.DTypeLike, shape: Sequence[int | str | Length | None]
    ) -> Value:
        """A tensor that each call supplies.

        An axis that may differ between calls is None or has a name, as in ("batch", "length", 768).
        Axes of one name must be equally long, and `Value.shape` gives each as a `Length`.
        """
        return self._builder.input(name, dtype, shape)

    def save(
        self, path: FilePath, outputs: Mapping[str, Operand], *, math: Math = "strict"
    ) -> None:
        """Writes the program and its weights to a file, for `Client.load` and `tilewire run`."""
        self._builder.finish(outputs, math).save(path)
