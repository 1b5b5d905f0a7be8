"""Sends a call from the bytes of an earlier one, if only the contents of its arrays differ.

Checking and encoding a small call takes Python longer than the server takes to compute it.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np

from tilewire import _arrays, _effects, _transfer, _wire
from tilewire._arrays import Array
from tilewire._effects import Procedure
from tilewire._request import Request, method_of
from tilewire._transfer import Reply, Route
from tilewire.resident import Resident
from tilewire.views import View

_MOST_REMEMBERED = 256
_LONGEST_TUPLE = 32


class _UnusualError(Exception):
    """An argument may change without its key showing it, or is costly to look through."""


class Signature(NamedTuple):
    """A call's arrays, and a key that is equal for calls that differ only in their contents."""

    key: Hashable
    arrays: list[Array]


def _key_of(values: Iterable[Any], arrays: list[Array]) -> tuple[Hashable, ...]:
    keys: list[Any] = []
    for value in values:
        kind = type(value)
        if value is None or kind is str or kind is type:
            keys.append(value)
        elif kind is np.ndarray and value.flags.c_contiguous:
            arrays.append(value)
            keys.append((value.dtype, value.shape, _position(value, arrays)))
        elif kind is int or kind is bool or kind is float:
            keys.append((kind, repr(value)))  # 1, 1.0 and True are equal, and so are both zeros.
        elif kind is tuple and len(value) <= _LONGEST_TUPLE:
            keys.append(_key_of(value, arrays))
        elif kind is Resident:
            keys.append((kind, value.handle, value._spec))
        elif kind is View:
            steps = [step.SerializeToString() for step in value._steps]
            keys.append((kind, _key_of([value._source], arrays), *steps))
        else:
            raise _UnusualError
    return tuple(keys)


def _position(array: Array, arrays: list[Array]) -> int:
    """Where the very array first comes, or -1."""
    for position, other in enumerate(arrays):
        if other is array:
            return position
    return -1


def signature_of(arguments: Iterable[Any]) -> Signature | None:
    """None unless all the arguments are of plain kinds."""
    arrays: list[Array] = []
    try:
        return Signature(_key_of(arguments, arrays), arrays)
    except _UnusualError:
        return None


class Repeat:
    """An encoded unary request, with a gap for each array.

    Attributes:
        largest_tensor: The bytes of the largest operand or result.
    """

    def __init__(self, request: Request, arrays: list[Array]) -> None:
        self.largest_tensor = request.largest_tensor()
        self._method = method_of(request.message)
        self._downloads = request.downloads
        for download in request.downloads.values():
            download.ask()
        for tensor, array in request.uploads:
            tensor.streamed.id = _position(array, arrays)
        payloads = [_arrays.bytes_of(array).data for array in arrays]
        positions = {id(payload): position for position, payload in enumerate(payloads)}
        self._pieces: list[Any] = []  # Each is bytes, or the position of an array.
        pieces = _wire.splice(request.message, payloads)
        for is_gap, run in itertools.groupby(pieces, lambda piece: id(piece) in positions):
            same = list(run)
            self._pieces += [positions[id(piece)] for piece in same] if is_gap else [b"".join(same)]

    @staticmethod
    def suits(request: Request, arrays: list[Array]) -> bool:
        """Whether it is small, and each array is an operand as it is, not a list in the message."""
        sizes = [download.size for download in request.downloads.values() if download.out is None]
        return (
            not request.explain
            and len(request.uploads) == len(arrays)
            and all(_position(upload.array, arrays) >= 0 for upload in request.uploads)
            and all(array.dtype.isbuiltin == 1 for array in arrays)  # Others have no buffer.
            and len(sizes) == len(request.downloads)
            and None not in sizes
            and sum(size or 0 for size in sizes) < _effects.SMALLEST_OFFLOADED
            and sum(array.nbytes for array in arrays) < _effects.SMALLEST_OFFLOADED
        )

    def send(self, arrays: list[Any], route: Route) -> Procedure[Reply]:
        """Makes one attempt with these arrays."""
        encoded = b"".join(
            [arrays[piece] if type(piece) is int else piece for piece in self._pieces]
        )
        return _transfer.send_encoded(self._method, encoded, self._downloads, route)


class Repeats:
    """The calls that a client has lately made more than once."""

    def __init__(self) -> None:
        self._known: dict[Hashable, Repeat | None] = {}

    def find(self, signature: Signature, build: Callable[[], Request]) -> Repeat | None:
        """Returns None for a call that is new, or does not suit."""
        key, arrays = signature
        if repeat := self._known.get(key):
            return repeat
        if key in self._known and Repeat.suits(request := build(), arrays):
            repeat = Repeat(request, arrays)
        if len(self._known) >= _MOST_REMEMBERED:
            self._known.clear()
        self._known[key] = repeat
        return repeat
