"""What the groups of a graph's ops share."""

from __future__ import annotations

from collections.abc import Sequence

from tilewire._builder import Builder
from tilewire._lists import Bind
from tilewire.errors import invalid
from tilewire.quantization import Quantization
from tilewire.v1 import ops_pb2


class Ops:
    """One group of the methods of `Graph`."""

    _builder: Builder
    _bind: Bind


def write_quantizations(
    fields: Sequence[ops_pb2.Quantization], given: Sequence[Quantization]
) -> None:
    """Fills in one message for each operand and result of an 8-bit op."""
    if len(given) != len(fields) or not all(isinstance(entry, tuple) for entry in given):
        raise invalid(f"quantization must hold {len(fields)} pairs of (scale, zero_point)")
    for field, entry in zip(fields, given, strict=True):
        field.CopyFrom(Quantization(*entry)._message())
