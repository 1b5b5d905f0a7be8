"""Serializers that move tensor bytes past the protobuf runtime, which would copy them twice more.

The bytes on the wire stay ordinary protobuf. In memory, a large tensor is marked `streamed` and its
elements wait beside the message as a payload; these functions splice payloads in and lift them out.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

from google.protobuf.message import DecodeError, Message

from tilewire.v1.service_pb2 import Chunk, ExecuteRequest, ExecuteResponse
from tilewire.v1.tensor_pb2 import StreamedData, Tensor

M = TypeVar("M", bound=Message)
Pieces: TypeAlias = list[bytes | memoryview]

# Below this, copying bytes is quicker than stepping around them in Python.
SMALLEST_PAYLOAD = 32 << 10

# Just under 1 MiB, so that a framed chunk is no larger than that.
_CHUNK_BYTES = (1 << 20) - 64

_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5


class _Field(NamedTuple):
    number: int
    encoded: memoryview  # With its tag.
    value: memoryview


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def _read_varint(buffer: memoryview, position: int) -> tuple[int, int]:
    """The number, and the position after it."""
    number = 0
    for count, byte in enumerate(buffer[position : position + 10]):
        number |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return number, position + count + 1
    raise DecodeError("a number is cut off")


def _delimited(number: int, pieces: Pieces) -> Pieces:
    return [_varint(number << 3 | _DELIMITED) + _varint(sum(map(len, pieces))), *pieces]


def _fields(buffer: memoryview) -> Iterator[_Field]:
    start = 0
    while start < len(buffer):
        tag, value = _read_varint(buffer, start)
        if tag & 7 == _DELIMITED:
            size, value = _read_varint(buffer, value)
            end = value + size
        elif tag & 7 == _VARINT:
            end = _read_varint(buffer, value)[1]
        elif tag & 7 in (_FIXED32, _FIXED64):
            end = value + (4 if tag & 7 == _FIXED32 else 8)
        else:
            raise DecodeError(f"unknown wire type {tag & 7}")
        if end > len(buffer):
            raise DecodeError("a field is cut off")
        yield _Field(tag >> 3, buffer[start:end], buffer[value:end])
        start = end


def _rewrite(buffer: memoryview, descriptor: Any, edit: Callable[[_Field], Pieces]) -> Pieces:
    """A serialized message, with `edit` applied to each field of each tensor in it."""
    pieces: Pieces = []
    for field in _fields(buffer):
        declared = descriptor.fields_by_number.get(field.number)
        if descriptor is Tensor.DESCRIPTOR:
            pieces += edit(field)
        elif declared is None or declared.message_type is None:
            pieces.append(field.encoded)
        else:
            pieces += _delimited(field.number, _rewrite(field.value, declared.message_type, edit))
    return pieces


def splice(message: Message, payloads: Sequence[memoryview]) -> Pieces:
    """The pieces of a unary request. Each `streamed` id is a position in `payloads`."""

    def edit(field: _Field) -> Pieces:
        if field.number != Tensor.STREAMED_FIELD_NUMBER:
            return [field.encoded]
        payload = payloads[StreamedData.FromString(bytes(field.value)).id]
        return _delimited(Tensor.DATA_FIELD_NUMBER, [payload])

    header = message.SerializeToString()
    return _rewrite(memoryview(header), message.DESCRIPTOR, edit) if payloads else [header]


def decode(kind: type[M], encoded: bytes) -> tuple[M, list[memoryview]]:
    """Parses a unary reply. The payloads point into `encoded`."""
    payloads: list[memoryview] = []

    def lift(field: _Field) -> Pieces:
        if field.number != Tensor.DATA_FIELD_NUMBER:
            return [field.encoded]
        marker = StreamedData(id=len(payloads), size=len(field.value))
        payloads.append(field.value)
        return _delimited(Tensor.STREAMED_FIELD_NUMBER, [marker.SerializeToString()])

    if len(encoded) >= SMALLEST_PAYLOAD:
        encoded = b"".join(_rewrite(memoryview(encoded), kind.DESCRIPTOR, lift))
    return kind.FromString(encoded), payloads


def first_payload(kind: type[Message], encoded: bytes) -> tuple[int, int] | None:
    """The start and the end of a tensor's data, if a reply's first field ends with them."""
    descriptor: Any = kind.DESCRIPTOR
    first = last = next(_fields(memoryview(encoded)))
    while descriptor is not Tensor.DESCRIPTOR:
        descriptor = getattr(descriptor.fields_by_number.get(last.number), "message_type", None)
        if descriptor is None or not last.value:
            return None
        *_, last = _fields(last.value)
    end = len(first.encoded)
    return (end - len(last.value), end) if last.number == Tensor.DATA_FIELD_NUMBER else None


def encode_stream(part: str, message: Message, payloads: Sequence[memoryview]) -> Iterator[bytes]:
    """The messages of an Execute stream whose header is the field `part`, made as they are sent."""
    number = ExecuteRequest.DESCRIPTOR.fields_by_name[part].number
    header = b"".join(_delimited(number, [message.SerializeToString()]))

    def messages() -> Iterator[bytes]:
        yield header
        for index, payload in enumerate(payloads):
            label = Chunk(id=index).SerializeToString()
            for start in range(0, len(payload), _CHUNK_BYTES):
                data = _delimited(Chunk.DATA_FIELD_NUMBER, [payload[start : start + _CHUNK_BYTES]])
                yield b"".join(_delimited(ExecuteRequest.CHUNK_FIELD_NUMBER, [label, *data]))

    return messages()


def decode_chunk(encoded: bytes) -> tuple[int, memoryview] | None:
    """The id and the bytes of an ExecuteResponse that is a chunk."""
    for part in _fields(memoryview(encoded)):
        if part.number == ExecuteResponse.CHUNK_FIELD_NUMBER:
            values = {field.number: field.value for field in _fields(part.value)}
            label = values.get(Chunk.ID_FIELD_NUMBER)
            data = values.get(Chunk.DATA_FIELD_NUMBER, memoryview(b""))
            return 0 if label is None else _read_varint(label, 0)[0], data
    return None
