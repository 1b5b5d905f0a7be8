"""Turns element-wise work on one tensor of bytes into a look-up among its 256 possible results.

A quantized SiLU, for one, dequantizes x, takes the sigmoid, quantizes that and multiplies it by x.
The same ops on each possible byte give a table with the same bits.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tilewire.onnx_import._data import Data, Tensor, has_open_lengths, is_integer
from tilewire.onnx_import._model import Node
from tilewire.onnx_import._rules import RULES
from tilewire.onnx_import._trace import Trace

_BYTES = np.arange(256)
_ON_BYTES = frozenset(
    {"DequantizeLinear"}
    | {f"com.microsoft.QLinear{op}" for op in ("Add", "LeakyRelu", "Mul", "Sigmoid")}
)
# None of these can fail on a value that the tensor does not hold.
_ON_FLOATS = frozenset(
    {"Abs", "Add", "Clip", "Div", "Erf", "Exp", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu"}
    | {"Max", "Min", "Mul", "Neg", "QuantizeLinear", "Relu", "Sigmoid", "Sub", "Swish", "Tanh"}
)


class Table(NamedTuple):
    """A value as entries[indices]."""

    entries: Data
    indices: Tensor

    @classmethod
    def unchanged(cls, indices: Tensor) -> Table:
        """The bytes themselves."""
        return cls(_BYTES.astype(indices.dtype), indices)

    @property
    def changes_nothing(self) -> bool:
        """Whether the value is known to equal the indices."""
        entries, dtype = self.entries, self.indices.dtype
        if not isinstance(entries, np.ndarray) or entries.dtype != dtype:
            return False
        return np.array_equal(entries, _BYTES.astype(dtype))


class ByteTables:
    """The tables of a model's values, for those that follow from one tensor of bytes."""

    def __init__(self, trace: Trace, compute: Callable[[Node, Sequence[Any]], list[Any]]) -> None:
        self._trace, self._compute = trace, compute
        self._tables: dict[str, Table] = {}

    def add(self, node: Node) -> Table | None:
        """Follows a node that has been built. Returns its table, if that is one of bytes."""
        if node.op not in _ON_BYTES | _ON_FLOATS:
            return None
        operands, indices = [], None
        for position, name in enumerate(node.inputs):
            value = self._trace.values.get(name)
            if isinstance(value, np.ndarray) and value.size == 1 and not has_open_lengths(value):
                value = value.reshape(())
            elif value is not None:
                if position in RULES[node.op].parameters:
                    return None
                table = self._table_of(name, takes_bytes=node.op in _ON_BYTES)
                if table is None or (indices is not None and table.indices is not indices):
                    return None
                value, indices = table
            operands.append(value)
        result = self._trace.values[node.outputs[0]]
        if indices is None or result.shape != indices.shape:
            return None
        attributes = {key: value for key, value in node.attributes.items() if key != "axis"}
        (entries,) = self._compute(replace(node, attributes=attributes), operands)
        table = self._tables[node.outputs[0]] = Table(entries, indices)
        return table if _holds_bytes(result) else None

    def _table_of(self, name: str, takes_bytes: bool) -> Table | None:
        value, known = self._trace.values[name], self._tables.get(self._trace.origin(name))
        if not takes_bytes:
            return None if is_integer(value.dtype) else known
        if isinstance(value, np.ndarray) or not _holds_bytes(value):
            return None
        return known or Table.unchanged(value)


def _holds_bytes(value: Data) -> bool:
    return value.dtype in (np.int8, np.uint8)
