"""Checks that turn arguments into field values, with errors that name the argument."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
import numpy.typing as npt

from tilewire._lengths import Length
from tilewire.errors import invalid
from tilewire.v1 import tensor_pb2

T = TypeVar("T")

Integers: TypeAlias = int | Sequence[int] | np.integer[Any] | npt.NDArray[np.integer[Any]]
Reals: TypeAlias = float | Sequence[float] | np.floating[Any] | npt.NDArray[np.floating[Any]]


def integer(name: str, value: Any, bits: int = 64) -> int:
    """A signed integer of the given width."""
    try:
        number = operator.index(value)
    except TypeError:
        raise invalid(f"{name} is {value!r}, which is not an integer") from None
    if not -(1 << (bits - 1)) <= number < 1 << (bits - 1):
        raise invalid(f"{name} is {number}, which does not fit int{bits}")
    return number


def integers(name: str, value: Any, bits: int = 64) -> list[int]:
    """One integer or a list of them, as a list."""
    return [integer(name, entry, bits) for entry in entries(value)]


def real(name: str, value: Any) -> float:
    """A double."""
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        raise invalid(f"{name} is {value!r}, which is not a real number") from None


def reals(name: str, value: Any) -> list[float]:
    """One number or a list of them, as a list."""
    return [real(name, entry) for entry in entries(value)]


def text(name: str, value: Any) -> str:
    """A string."""
    if not isinstance(value, str) or not value.isascii():
        raise invalid(f"{name} is {value!r}, which is not ASCII text")
    return value


def entries(value: Any) -> Sequence[Any]:
    """The entries of a list or an array, or else the value alone."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    return value if isinstance(value, list | tuple | range) else [value]


def pair(name: str, value: Any) -> tuple[Any, Any]:
    """Exactly two entries."""
    items = entries(value)
    if len(items) != 2:
        raise invalid(f"{name} is {value!r}, which is not a pair")
    return items[0], items[1]


def both_ends(name: str, value: Any) -> tuple[Any, Any]:
    """One amount for both ends of an axis, or (before, after)."""
    return (value, value) if isinstance(value, int | np.integer | Length) else pair(name, value)


def padding(name: str, value: Any) -> tensor_pb2.Padding:
    """The same in numbers."""
    before, after = both_ends(name, value)
    return tensor_pb2.Padding(before=integer(name, before), after=integer(name, after))


def scalar(name: str, value: Any) -> tensor_pb2.Scalar:
    """A number, held exactly."""
    if not isinstance(value, int | np.integer | np.bool_):
        return tensor_pb2.Scalar(real=real(name, value))
    if 1 << 63 <= int(value) < 1 << 64:
        return tensor_pb2.Scalar(unsigned_integer=int(value))
    return tensor_pb2.Scalar(integer=integer(name, int(value)))


def choice(name: str, value: Any, choices: Mapping[str, T]) -> T:
    """What `choices` holds under one of its names."""
    if not isinstance(value, str) or value not in choices:
        raise invalid(f"{name} is {value!r}; expected one of {', '.join(choices)}")
    return choices[value]


def enum_names(enum: Any, prefix: str) -> dict[str, Any]:
    """The specified values of a proto enum, by their short lower-case names."""
    return {name.removeprefix(prefix).lower(): number for name, number in enum.items() if number}
