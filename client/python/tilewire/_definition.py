"""A finished program with its weights, and the file that `SavedProgram` describes for the two."""

from __future__ import annotations

import hashlib
import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
from google.protobuf.message import DecodeError, Message

from tilewire import _dtypes, _files, resident
from tilewire._arrays import Bytes
from tilewire.errors import Error, invalid
from tilewire.resident import Resident
from tilewire.v1 import program_pb2, tensor_pb2

FilePath: TypeAlias = str | os.PathLike[str]

_MAGIC = b"TILEWIRE"
_VERSION = 2
_PREFIX = struct.Struct("<8sQ")  # The magic, and the length of the header.
_ALIGNMENT = 64


def tensors_in(message: Message) -> Iterator[tensor_pb2.Tensor]:
    """Every tensor of a program, or of a part of one."""
    if isinstance(message, tensor_pb2.Tensor):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type is not None:
            for child in [value] if isinstance(value, Message) else value:
                yield from tensors_in(child)


def checksum_of(program: program_pb2.Program) -> str:
    """What lets a server tell that a program has reached it unchanged."""
    encoded = program.SerializeToString(deterministic=True)
    return hashlib.sha256(b"tilewire.program.v1" + encoded).hexdigest()


@dataclass(frozen=True)
class Definition:
    """A program, and the tensors that it names by handle."""

    program: program_pb2.Program
    weights: dict[str, Resident]
    checksum: str = ""  # Of the program, if it came from a file that has one.
    outputs: tuple[program_pb2.Input, ...] = ()  # Their types and shapes, if the file is to say.

    def save(self, path: FilePath) -> None:
        """Writes the program file. A failure leaves an existing file as it was."""
        parts = self.encode()
        with _files.replacing(Path(path)) as file:
            file.writelines(parts)

    def encode(self) -> list[bytes | memoryview]:
        """The parts of the program file, in order."""
        header = program_pb2.SavedProgram(
            version=_VERSION,
            program=self.program,
            program_checksum=checksum_of(self.program),
            outputs=self.outputs,
        )
        for handle, weight in self.weights.items():
            weight._describe_content(header.tensors.add(handle=handle))
        encoded = header.SerializeToString(deterministic=True)
        front = _PREFIX.pack(_MAGIC, len(encoded)) + encoded
        parts: list[bytes | memoryview] = [front, hashlib.sha256(front).digest()]
        position = sum(map(len, parts))
        for weight in self.weights.values():
            if (content := weight._snapshot) is None:
                raise invalid(f"cannot save {weight!r}: the client holds no snapshot of it")
            padding = _padding_at(position)
            parts += [padding, content.data]
            position += len(padding) + content.nbytes
        return parts

    @classmethod
    def read(cls, path: FilePath) -> Definition:
        """Maps a program file, and checks all that its version allows: from 2 on, every byte."""
        reader = _Reader(_files.MappedFile(Path(path)))
        try:
            header = reader.header()
            weights = [reader.weight(tensor, header.version) for tensor in header.tensors]
            _check_hashes(weights, header)
            reader.finish()
        except Error as error:
            raise invalid(f"{os.fspath(path)}: {error.message}") from None
        by_handle = {weight.handle: weight for weight in weights}
        return cls(header.program, by_handle, header.program_checksum, tuple(header.outputs))


def _padding_at(position: int) -> bytes:
    return bytes(-position % _ALIGNMENT)


def _check_hashes(weights: list[Resident], header: program_pb2.SavedProgram) -> None:
    # Version 1 has a weight's handle only where the program uses it.
    used = {t.handle for t in tensors_in(header.program)} if header.version == 1 else set()
    for index, (weight, tensor) in enumerate(zip(weights, header.tensors, strict=True)):
        if weight.handle != tensor.handle and weight.handle not in used:
            raise invalid(f"tensor {index} is damaged: its hash does not match")


class _MappedWeight(Resident):
    """A weight whose snapshot lies in a file, and serves only while that is unchanged."""

    def __init__(self, weight: Resident, file: _files.MappedFile) -> None:
        super().__init__(weight.handle, weight._spec.dtype, weight._lengths, weight._snapshot)
        self._file = file

    @property
    def _snapshot(self) -> Bytes | None:
        return self._content if self._file.is_unchanged() else None

    @_snapshot.setter
    def _snapshot(self, content: Bytes | None) -> None:
        self._content = content


class _Reader:
    """Takes the parts of a program file from its front."""

    def __init__(self, file: _files.MappedFile) -> None:
        self._file = file
        self._content = file.content
        self._position = 0

    def header(self) -> program_pb2.SavedProgram:
        if self._content[: len(_MAGIC)] != _MAGIC:
            raise invalid("not a Tilewire program file")
        _, size = _PREFIX.unpack(self._take(_PREFIX.size))
        try:
            header = program_pb2.SavedProgram.FromString(bytes(self._take(size)))
        except (DecodeError, UnicodeDecodeError):
            raise invalid("the header is damaged") from None
        if not 1 <= header.version <= _VERSION:
            raise invalid(
                f"the format's version is {header.version}, and only versions 1 to {_VERSION} are "
                "known: the file is damaged, or from a later release"
            )
        if header.version > 1:
            checksum = hashlib.sha256(self._content[: self._position]).digest()
            self._expect(checksum, "the header is damaged: its checksum does not match")
        elif header.program_checksum:
            raise invalid("the header is damaged: version 1 has no checksum")
        return header

    def weight(self, tensor: tensor_pb2.Tensor, version: int) -> Resident:
        shape = list(tensor.layout.shape)
        if min(shape, default=0) < 0:
            raise invalid(f"the header is damaged: a tensor has shape {shape}")
        size = _dtypes.size_in_bytes(tensor.dtype, shape)
        if version > 1:
            self._expect(_padding_at(self._position), "the padding before a tensor is damaged")
        elif size != tensor.streamed.size:
            raise invalid(f"a tensor of shape {shape} cannot have {tensor.streamed.size} bytes")
        content = np.frombuffer(self._take(size), np.uint8)
        if version == 1:  # Its weights are not aligned.
            return resident.of_bytes(tensor.dtype, shape, content.copy())
        return _MappedWeight(resident.of_bytes(tensor.dtype, shape, content), self._file)

    def finish(self) -> None:
        if left := len(self._content) - self._position:
            raise invalid(f"the file is damaged: {left} bytes follow its end")

    def _take(self, size: int) -> memoryview:
        start, self._position = self._position, self._position + size
        if self._position > len(self._content):
            raise invalid("the file is truncated")
        return self._content[start : self._position]

    def _expect(self, expected: bytes, otherwise: str) -> None:
        if self._take(len(expected)) != expected:
            raise invalid(otherwise)
