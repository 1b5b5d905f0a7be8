"""What the groups of a graph's ops share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from tilewire import _dtypes, views
from tilewire._builder import Builder
from tilewire._lists import Bind
from tilewire.errors import invalid
from tilewire.graph._named import NamedNode
from tilewire.quantization import Quantization
from tilewire.v1 import ops_pb2
from tilewire.views import Operand, Viewable


class Ops:
    """One group of the methods of `Graph`."""

    _builder: Builder
    _bind: Bind

    @contextmanager
    def _named(self, op: str, name: str | None) -> Iterator[NamedNode]:
        """A node of an op that is sent by name."""
        with self._builder.node(op, name) as node:
            yield NamedNode(self._builder, node, op)


def typed_like(other: Operand, operand: Operand) -> Operand:
    """A Python number takes the type of the tensor that it meets, as in NumPy."""
    if not _is_number(operand):
        return operand
    if _is_number(other):
        return float(operand) if isinstance(other, float) else operand
    dtype = (other if isinstance(other, Viewable) else views.view(other))._spec.dtype
    if dtype in _dtypes.INTEGERS and isinstance(operand, int):
        limits = np.iinfo(_dtypes.to_numpy(dtype))
        if not limits.min <= operand <= limits.max:
            raise invalid(f"{operand} does not fit {_dtypes.name_of(dtype)}")
    elif dtype not in _dtypes.FLOATS:
        return operand
    return np.array(operand, _dtypes.to_numpy(dtype))


def _is_number(operand: Operand) -> bool:
    return isinstance(operand, int | float) and not isinstance(operand, np.generic)


def write_quantizations(
    fields: Sequence[ops_pb2.Quantization], given: Sequence[Quantization]
) -> None:
    """Fills in one message for each operand and result of an 8-bit op."""
    if len(given) != len(fields) or not all(isinstance(entry, tuple) for entry in given):
        raise invalid(f"quantization must hold {len(fields)} pairs of (scale, zero_point)")
    for field, entry in zip(fields, given, strict=True):
        field.CopyFrom(Quantization(*entry)._message())
