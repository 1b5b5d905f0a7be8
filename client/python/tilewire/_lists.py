"""Writes lists of scales and zero points: as numbers in the request, or else as tensors."""

from __future__ import annotations

from collections.abc import Sized
from typing import Any, Protocol, TypeAlias

from tilewire import _fields
from tilewire._fields import Integers, Reals
from tilewire._shapes import Spec
from tilewire.v1 import tensor_pb2
from tilewire.views import Operand, Viewable

# A list may also be a resident tensor, a view or a value of a graph.
RealList: TypeAlias = Reals | Viewable[Any]
IntegerList: TypeAlias = Integers | Viewable[Any]

_LONGEST = 1 << 18  # Longer lists travel as tensors, which no limit on a request's header touches.


class Bind(Protocol):
    """Makes a field of a request stand for an operand, which errors call `name`."""

    def __call__(self, tensor: tensor_pb2.Tensor, name: str, operand: Operand) -> Spec: ...


def is_tensor(value: Any) -> bool:
    """Whether the list travels as a tensor."""
    if isinstance(value, int | float | Viewable):
        return isinstance(value, Viewable)
    return isinstance(value, Sized) and getattr(value, "ndim", 1) > 0 and len(value) > _LONGEST


def write_reals(message: Any, field: str, name: str, value: Any, bind: Bind) -> None:
    """Fills in `field`, or the tensor that stands in for it."""
    message.SetInParent()
    if is_tensor(value):
        bind(getattr(message, f"{field}_tensor"), name, value)
    else:
        getattr(message, field).extend(_fields.reals(name, value))


def write_integers(message: Any, field: str, name: str, value: Any, bind: Bind) -> None:
    """The same for a list of int32."""
    message.SetInParent()
    if is_tensor(value):
        bind(getattr(message, f"{field}_tensor"), name, value)
    else:
        getattr(message, field).extend(_fields.integers(name, value, 32))
