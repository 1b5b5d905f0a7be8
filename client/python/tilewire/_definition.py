"""A finished program with its weights, and the file that holds the two."""

from __future__ import annotations

import contextlib
import os
import secrets
import stat
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, TypeAlias

import numpy as np
from google.protobuf.message import DecodeError, Message

from tilewire import _dtypes, resident
from tilewire.errors import Error, invalid
from tilewire.resident import Resident
from tilewire.v1 import program_pb2, tensor_pb2

FilePath: TypeAlias = str | os.PathLike[str]

_MAGIC = b"TILEWIRE"
_VERSION = 1
_PREFIX = struct.Struct("<8sQ")  # The magic, and the length of the header.


def tensors_in(message: Message) -> Iterator[tensor_pb2.Tensor]:
    """Every tensor of a program, or of a part of one."""
    if isinstance(message, tensor_pb2.Tensor):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type is not None:
            for child in [value] if isinstance(value, Message) else value:
                yield from tensors_in(child)


@dataclass(frozen=True)
class Definition:
    """A program, and the tensors that it names by handle."""

    program: program_pb2.Program
    weights: dict[str, Resident]

    def save(self, path: FilePath) -> None:
        """Writes the program file. A failure leaves an existing file as it was."""
        header = program_pb2.SavedProgram(version=_VERSION, program=self.program)
        contents = []
        for index, weight in enumerate(self.weights.values()):
            if weight._snapshot is None:
                raise invalid(f"cannot save {weight!r}: the client holds no snapshot of it")
            tensor = header.tensors.add(streamed={"id": index, "size": weight.nbytes})
            weight._describe_content(tensor)
            contents.append(weight._snapshot.data)

        encoded = header.SerializeToString(deterministic=True)
        with _replacing(Path(path)) as file:
            file.writelines([_PREFIX.pack(_MAGIC, len(encoded)), encoded, *contents])

    @classmethod
    def read(cls, path: FilePath) -> Definition:
        """Reads a program file."""
        with Path(path).open("rb") as file:
            try:
                header = _read_header(file)
                weights = [_read_weight(file, tensor) for tensor in header.tensors]
                named = {tensor.handle for tensor in tensors_in(header.program)}
                if any(weight.handle not in named for weight in weights):
                    raise invalid("a tensor is damaged: its hash is none that the program names")
            except Error as error:
                raise invalid(f"{os.fspath(path)}: {error.message}") from None
        return cls(header.program, {weight.handle: weight for weight in weights})


@contextlib.contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole. A device or a pipe is written to.

    A link keeps pointing at the file, and the file keeps its mode and, if allowed, its owner.
    """
    try:
        old = path.stat()
    except FileNotFoundError:
        old = None
    if old and not stat.S_ISREG(old.st_mode):
        with path.open("wb") as device:
            yield device
        return
    path = path.resolve()
    partial = path.with_name(f"tilewire-{secrets.token_hex(8)}.partial")
    mode = 0o600 if old else 0o666  # Nobody may open it who could not open the old file.
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
        if old:
            if hasattr(os, "chown"):
                with contextlib.suppress(OSError):
                    os.chown(partial, -1, old.st_gid)
                    os.chown(partial, old.st_uid, -1)
            partial.chmod(stat.S_IMODE(old.st_mode))
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _read(file: BinaryIO, size: int) -> bytes:
    if size > os.fstat(file.fileno()).st_size - file.tell():
        raise invalid("the file is truncated")
    return file.read(size)


def _read_header(file: BinaryIO) -> program_pb2.SavedProgram:
    if file.read(len(_MAGIC)) != _MAGIC:
        raise invalid("not a Tilewire program file")
    file.seek(0)
    _, size = _PREFIX.unpack(_read(file, _PREFIX.size))
    try:
        header = program_pb2.SavedProgram.FromString(_read(file, size))
    except DecodeError:
        raise invalid("the header is damaged") from None
    if header.version != _VERSION:
        raise invalid(f"the format's version is {header.version}; this client reads {_VERSION}")
    return header


def _read_weight(file: BinaryIO, tensor: tensor_pb2.Tensor) -> Resident:
    shape, size = list(tensor.layout.shape), tensor.streamed.size
    if min(shape, default=0) < 0 or size != _dtypes.size_in_bytes(tensor.dtype, shape):
        raise invalid(f"a tensor of shape {shape} cannot have {size} bytes")
    return resident.of_bytes(tensor.dtype, shape, np.frombuffer(_read(file, size), np.uint8))
