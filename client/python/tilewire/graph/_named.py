"""A node whose op has no message of its own, and so takes its arguments by name."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy.typing as npt

from tilewire import _dtypes, _fields
from tilewire._builder import Builder
from tilewire._lengths import Length
from tilewire._shapes import Shape, Spec
from tilewire._value import Value
from tilewire.v1 import program_pb2
from tilewire.views import Operand


class NamedNode:
    """Fills in a `NamedOp`. Each method checks one argument, adds it, and returns what it added."""

    def __init__(self, builder: Builder, node: program_pb2.Node, op: str) -> None:
        node.named.name = op
        self._builder = builder
        self._node = node
        self._add = node.named.arguments.add

    def operand(self, name: str, value: Operand) -> Spec:
        """A tensor."""
        return self._builder.bind(self._add(name=name).tensor, name, value)

    def optional_operands(self, **values: Operand | None) -> None:
        """Those tensors that are given."""
        for name, value in values.items():
            if value is not None:
                self.operand(name, value)

    def flags(self, **values: bool) -> None:
        """Options that are true or false."""
        for name, value in values.items():
            self._add(name=name, flag=bool(value))

    def integer(self, name: str, value: Any) -> int:
        """An integer."""
        return self._add(name=name, integer=_fields.integer(name, value)).integer

    def integers(self, name: str, value: Any) -> list[int]:
        """One integer or a list of them."""
        values = _fields.integers(name, value)
        self._add(name=name, integers={"values": values})
        return values

    def real(self, name: str, value: Any) -> None:
        """A real number."""
        self._add(name=name, real=_fields.real(name, value))

    def reals(self, name: str, value: Any) -> list[float]:
        """One real number or a list of them."""
        values = _fields.reals(name, value)
        self._add(name=name, reals={"values": values})
        return values

    def length(self, name: str, value: Any) -> int | Length:
        """An integer or a formula."""
        if not isinstance(value, Length):
            return self.integer(name, value)
        self._add(name=name, formula=str(value))
        return value

    def lengths(self, name: str, value: Any) -> Sequence[int | Length]:
        """A list of integers and formulas."""
        entries = _fields.entries(value)
        if not any(isinstance(n, Length) for n in entries):
            return self.integers(name, entries)
        values = [n if isinstance(n, Length) else _fields.integer(name, n) for n in entries]
        self._add(name=name, formulas={"values": list(map(str, values))})
        return values

    def text(self, name: str, value: Any) -> None:
        """The name of a choice, or an equation."""
        self._add(name=name, text=_fields.text(name, value))

    def dtype(self, name: str, value: npt.DTypeLike) -> _dtypes.Dtype:
        """An element type."""
        return self._add(name=name, dtype=_dtypes.parse(name, value)).dtype

    def result(self, dtype: _dtypes.Dtype, shape: Shape | None) -> Value:
        """The node's output."""
        return self._builder.result(self._node, Spec(dtype, shape))
