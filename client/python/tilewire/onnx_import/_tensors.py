"""Decodes a model's tensors, whether their bytes lie in the model or in files beside it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from google.protobuf.message import Message
from onnx import TensorProto, numpy_helper

from tilewire._arrays import Array
from tilewire.errors import invalid
from tilewire.onnx_import._errors import blaming


def to_array(tensor: TensorProto, folder: Path | None) -> Array:
    """The tensor's values. `folder` is the model's, if that came from a file."""
    with blaming(f"tensor {tensor.name!r}"):
        if min(tensor.dims, default=0) < 0:
            raise invalid(f"its shape is {list(tensor.dims)}")
        if tensor.data_location != TensorProto.EXTERNAL:
            return numpy_helper.to_array(tensor)
        place = {entry.key: entry.value for entry in tensor.external_data}
        with blaming(f"the file {place.get('location', '')!r}"):
            content = _read(_path(folder, place.get("location", "")), place)
            inline = TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=content)
            return numpy_helper.to_array(inline)


def locations_in(message: Message) -> Iterator[str]:
    """Where each external tensor of a model, or of a part of one, says that its bytes lie."""
    if isinstance(message, TensorProto):
        if message.data_location == TensorProto.EXTERNAL:
            yield from (entry.value for entry in message.external_data if entry.key == "location")
        return
    for field, value in message.ListFields():
        if field.message_type is not None:
            for child in [value] if isinstance(value, Message) else value:
                yield from locations_in(child)


def relative_path(location: str) -> Path:
    """Only the name must stay inside the folder, since download caches link to files outside it.

    The onnx package's own loader refuses links.
    """
    relative = Path(os.path.normpath(location))
    if relative.anchor or ".." in relative.parts:
        raise invalid("it lies outside the model's folder")
    return relative


def _path(folder: Path | None, location: str) -> Path:
    if folder is None:
        raise invalid("a model with external weights must be given by its path")
    relative = relative_path(location)
    if not (folder / relative).is_file():
        raise invalid(f"there is no such file in {folder}")
    return folder / relative


def _read(path: Path, place: dict[str, str]) -> bytes:
    size, offset = path.stat().st_size, int(place.get("offset", 0))
    length = int(place.get("length", max(size - offset, 0)))
    if min(offset, length) < 0 or offset + length > size:
        raise invalid(f"it has {size} bytes, but the tensor takes {length} from offset {offset}")
    with path.open("rb") as file:
        file.seek(offset)
        return file.read(length)
