"""Sends a call from the bytes of an earlier one, if only the contents of its arrays differ.

Python takes longer to check, encode and decode a small call than the server takes to compute it.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from tilewire import _arrays, _effects, _transfer, _wire
from tilewire._arrays import Array
from tilewire._request import Request, method_of
from tilewire._transfer import Reply
from tilewire.resident import Resident
from tilewire.v1.service_pb2 import RunResponse
from tilewire.views import View

_MOST_REMEMBERED = 256
_LONGEST_TUPLE = 32
_PLAIN_KINDS = frozenset({type(None), str, type, int, bool})


class _UnusualError(Exception):
    """An argument may change without its key showing it, or is costly to look through."""


def _key_of(values: Iterable[Any], arrays: list[Array]) -> Hashable:
    """Equal for calls that differ only in the contents of their arrays, which it lists."""
    keys = list(values)
    kinds = tuple(map(type, keys))  # They tell 1, 1.0 and True apart.
    for index, kind in enumerate(kinds):
        if kind in _PLAIN_KINDS:
            continue
        value = keys[index]
        if kind is np.ndarray and value.flags.c_contiguous:
            arrays.append(value)
            keys[index] = value.dtype, value.shape, _position(value, arrays)
        elif kind is float:
            keys[index] = value if abs(value) > 0 else repr(value)  # Both zeros are equal.
        elif kind is tuple and len(value) <= _LONGEST_TUPLE:
            keys[index] = value and _key_of(value, arrays)
        elif kind is Resident:
            keys[index] = value.handle, value._spec
        elif kind is View:
            steps = [step.SerializeToString() for step in value._steps]
            keys[index] = _key_of([value._source], arrays), *steps
        else:
            raise _UnusualError
    return kinds, *keys


def _position(array: Array, arrays: list[Array]) -> int:
    """Where the very array first comes, or -1."""
    for position, other in enumerate(arrays):
        if other is array:
            return position
    return -1


class _Pattern(NamedTuple):
    """A reply that is `head`, then the elements of its one array, and then small fields."""

    kind: Any
    head: bytes
    end: int
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]

    @staticmethod
    def of(reply: Reply, answer: bytes) -> _Pattern | None:
        if len(reply.results) != 1:
            return None
        [(name, result)], kind = reply.results.items(), type(reply.message)
        is_plain = type(result) is np.ndarray and result.flags.c_contiguous
        start, end = _wire.first_payload(kind, answer) or (0, -1)
        if not is_plain or end - start != result.nbytes:
            return None
        return _Pattern(kind, answer[:start], end, name, result.dtype, result.shape)

    def read(self, answer: bytes, address: str, *, wants_message: bool) -> Reply | None:
        """None unless the answer is like the first. The reply's message lacks the array."""
        kind, head, end, name, dtype, shape = self
        if len(answer) < end or not answer.startswith(head):
            return None
        message = None
        if wants_message:
            try:
                message = kind.FromString(answer[end:])
            except DecodeError:
                return None
            if kind is RunResponse and message.outputs:  # A served model may gain an output.
                return None
        result = np.ndarray(shape, dtype, answer, len(head)).copy()
        return Reply(message, {name: result}, address, "unary")


class Repeat:
    """An encoded unary request, with a gap for each array.

    Attributes:
        path: Of the RPC.
        largest_tensor: The bytes of the largest operand or result.
    """

    def __init__(self, request: Request, arrays: list[Array]) -> None:
        self.largest_tensor = request.largest_tensor()
        self._method = method_of(request.message)
        self.path = _transfer.path_of(self._method)
        self._downloads = request.downloads
        self._pattern: _Pattern | None = None
        self._is_first = True
        for download in request.downloads.values():
            download.ask()
        for tensor, array in request.uploads:
            tensor.streamed.id = _position(array, arrays)
        payloads = [_arrays.bytes_of(array).data for array in arrays]
        positions = {id(payload): position for position, payload in enumerate(payloads)}
        self._pieces: list[Any] = []
        self._gaps: list[tuple[int, int]] = []  # Each is a piece's index, and its array's position.
        for piece in _wire.splice(request.message, payloads):
            if id(piece) in positions:
                self._gaps.append((len(self._pieces), positions[id(piece)]))
            self._pieces.append(b"" if id(piece) in positions else piece)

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

    def encode(self, arrays: list[Any]) -> bytes:
        """The request with these arrays."""
        pieces = self._pieces.copy()
        for index, position in self._gaps:
            pieces[index] = arrays[position]
        return b"".join(pieces)

    def read(self, answer: bytes, address: str, *, wants_message: bool) -> Reply:
        """Takes a reply apart. Its message may be None unless that is wanted."""
        pattern = self._pattern
        if pattern and (reply := pattern.read(answer, address, wants_message=wants_message)):
            return reply
        reply = _transfer.read_reply(self._method, answer, self._downloads, address)
        if self._is_first:
            self._is_first, self._pattern = False, _Pattern.of(reply, answer)
        return reply


class Repeats:
    """The calls that a client has lately made more than once."""

    def __init__(self) -> None:
        self._known: dict[Hashable, Repeat | None] = {}

    def find(
        self, arguments: Iterable[Any], build: Callable[[], Request], arrays: list[Array]
    ) -> Repeat | None:
        """Lists the call's `arrays`. Returns None for a call that is new, or does not suit."""
        try:
            key = _key_of(arguments, arrays)
        except _UnusualError:
            return None
        if repeat := self._known.get(key):
            return repeat
        if key in self._known and Repeat.suits(request := build(), arrays):
            repeat = Repeat(request, arrays)
        if len(self._known) >= _MOST_REMEMBERED:
            self._known.clear()
        self._known[key] = repeat
        return repeat
