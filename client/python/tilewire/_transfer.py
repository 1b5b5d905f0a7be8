"""One attempt at a call: picks the transport, moves the bytes and collects the results."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from google.protobuf.message import DecodeError

from tilewire import _arrays, _channels, _effects, _wire
from tilewire._arrays import Bytes
from tilewire._effects import Headers, Procedure, Stream, Unary
from tilewire._request import Request, Upload, method_of, part_of
from tilewire._results import AS_IT_COMES, Download
from tilewire._sharing import Sharing
from tilewire.errors import malformed_reply
from tilewire.v1 import service_pb2
from tilewire.v1.tensor_pb2 import Tensor

Transport: TypeAlias = Literal["unary", "stream", "shared_memory"]

_LARGEST_UNARY = (4 << 20) - (64 << 10)  # Leaves room for the rest of a message within 4 MiB.
# Refusing a call costs a server most of what receiving its operands does. So one that is busy is
# asked before it is sent this many bytes.
_SMALLEST_WORTH_ASKING = 128 << 10


@dataclass(frozen=True)
class CallInfo:
    """How a call ran and where its time went: what `return_info=True` adds to the result.

    Attributes:
        address: The address that answered.
        transport: "unary", "stream" or "shared_memory".
        request_id: Finds the call in the server's log.
        algorithm: Of the step with the most arithmetic.
        isa: The instruction set of the kernels.
        operations: Arithmetic by the textbook count: a multiply-add is two.
        batch_size: How many calls ran together as one, this one included.
        steps: Each step's time, if a program was run with `profile=True`.
        model_version: The version that answered, if the call named a model.
    """

    address: str
    transport: Transport
    request_id: str
    algorithm: str
    isa: str
    operations: int
    decode_seconds: float
    queue_seconds: float
    compute_seconds: float
    encode_seconds: float
    batch_size: int
    steps: tuple[service_pb2.StepInfo, ...]
    model_version: int | None = None


class Reply(NamedTuple):
    """A call's reply, with its tensors taken out as `results`."""

    message: Any
    results: dict[str, Any]
    address: str
    transport: Transport

    def info(self) -> CallInfo:
        """How a call that computes ran."""
        info = self.message.info
        return CallInfo(
            self.address,
            self.transport,
            info.request_id,
            info.algorithm,
            info.isa,
            info.operations,
            info.decode_seconds,
            info.queue_seconds,
            info.compute_seconds,
            info.encode_seconds,
            info.batch_size,
            tuple(info.steps),
            info.model_version or None,
        )


class Route(NamedTuple):
    """Where an attempt goes, and on what terms."""

    address: str
    timeout: float | None
    metadata: Headers
    busy: bool = False  # The server has lately refused a call for lack of room.


def send(request: Request, route: Route, sharing: Sharing | None) -> Procedure[Reply]:
    """Makes the attempt. What `sharing` has placed stays off the socket."""
    uploads = [u for i, u in enumerate(request.uploads) if not (sharing and i in sharing.uploads)]
    downloads = {
        n: t for n, t in request.downloads.items() if not (sharing and n in sharing.downloads)
    }
    for download in downloads.values():
        download.ask()
    if request.explain:
        for upload in uploads:
            _lay_out(upload)
        uploads, downloads = [], {}

    payloads = yield from _effects.offload_if_large(
        _gathered_bytes(uploads), lambda: _attach(uploads)
    )
    size = sum(map(len, payloads)) + (len(uploads) - len(payloads)) * _wire.SMALLEST_PAYLOAD
    expected = sum(_LARGEST_UNARY + 1 if t.size is None else t.size for t in downloads.values())
    streamed = (
        request.must_stream
        or max(size, expected) > _LARGEST_UNARY
        or (route.busy and size >= _SMALLEST_WORTH_ASKING)
    )
    outgoing = request.outgoing()
    if streamed:
        message, contents = yield from _stream(outgoing, payloads, downloads, route)
    else:
        encoded = b"".join(_wire.splice(outgoing, payloads))
        method = method_of(outgoing)
        answer = yield Unary(route.address, path_of(method), encoded, route.timeout, route.metadata)
        message, contents = _decode(method, answer)

    def collect() -> dict[str, Any]:
        results = {}
        for name, download in _with_unasked(request.downloads, message).items():
            tensor = _result_tensor(message, name)
            if sharing and name in sharing.downloads:
                results[name] = download.finish(tensor, sharing.downloads[name], borrowed=True)
            else:
                borrowed = not (streamed and tensor.HasField("streamed"))
                content = _content_of(tensor, contents)
                results[name] = download.finish(tensor, content, borrowed=borrowed)
        return results

    total = sum(download.size or 0 for download in request.downloads.values())
    results = {} if request.explain else (yield from _effects.offload_if_large(total, collect))
    transport: Transport = "shared_memory" if sharing else "stream" if streamed else "unary"
    return Reply(message, results, route.address, transport)


def read_reply(
    method: str, answer: bytes, downloads: Mapping[str, Download], address: str
) -> Reply:
    """Takes apart the reply to a small unary call."""
    message, contents = _decode(method, answer)
    results = {}
    for name, download in _with_unasked(downloads, message).items():
        tensor = _result_tensor(message, name)
        results[name] = download.finish(tensor, _content_of(tensor, contents), borrowed=True)
    return Reply(message, results, address, "unary")


def _with_unasked(downloads: Mapping[str, Download], reply: Any) -> Mapping[str, Download]:
    """A call to a served model names only the outputs that it places, and takes all."""
    if type(reply) is not service_pb2.RunResponse or len(reply.outputs) <= len(downloads):
        return downloads
    return {**dict.fromkeys(sorted(reply.outputs), AS_IT_COMES), **downloads}


def _content_of(tensor: Tensor, contents: Mapping[int, Bytes]) -> Bytes:
    if tensor.HasField("streamed"):
        return contents[tensor.streamed.id]
    return np.frombuffer(tensor.data, np.uint8)


def _gathered_bytes(uploads: Sequence[Upload]) -> int:
    """At most how much must be copied to close the gaps in the operands."""
    return sum(upload.array.nbytes for upload in uploads if not upload.array.flags.forc)


def _lay_out(upload: Upload) -> _arrays.Array:
    dense = _arrays.densify(upload.array)
    upload.set_layout(dense.strides, dense.offset)
    return dense.core


def _attach(uploads: Sequence[Upload]) -> list[memoryview]:
    """Puts small operands in the message, and returns the others as its payloads."""
    payloads: list[memoryview] = []
    for upload in uploads:
        core = _lay_out(upload)
        if core.nbytes < _wire.SMALLEST_PAYLOAD:
            upload.tensor.data = core.tobytes()
        else:
            upload.tensor.streamed.id, upload.tensor.streamed.size = len(payloads), core.nbytes
            payloads.append(_arrays.bytes_of(np.ascontiguousarray(core)).data)
    return payloads


def _result_tensor(message: Any, name: str) -> Tensor:
    is_run = isinstance(message, service_pb2.RunResponse)
    if not (name in message.outputs if is_run else message.HasField("result")):
        raise malformed_reply(f"it lacks {name!r}")
    tensor: Tensor = message.outputs[name] if is_run else message.result
    return tensor


def path_of(method: str) -> str:
    """The path of one of the service's RPCs."""
    return f"{_channels.SERVICE}/{method}"


def _decode(method: str, answer: bytes) -> tuple[Any, dict[int, Bytes]]:
    try:
        reply, contents = _wire.decode(getattr(service_pb2, f"{method}Response"), answer)
    except DecodeError as error:
        raise malformed_reply(str(error)) from error
    return reply, {index: np.frombuffer(data, np.uint8) for index, data in enumerate(contents)}


def _stream(
    message: Any, payloads: Sequence[memoryview], downloads: Mapping[str, Download], route: Route
) -> Procedure[tuple[Any, dict[int, Bytes]]]:
    receiver = _Receiver(part_of(message), downloads)
    requests = _wire.encode_stream(part_of(message), message, payloads)
    ask_first = route.busy and bool(payloads)
    try:
        yield Stream(
            route.address, requests, receiver.receive, route.timeout, route.metadata, ask_first
        )
    except DecodeError as error:
        raise malformed_reply(str(error)) from error
    return receiver.finish()


class _Receiver:
    """Assembles the reply of an Execute stream, with each chunk copied to its final place."""

    def __init__(self, part: str, downloads: Mapping[str, Download]) -> None:
        self._part = part
        self._targets = downloads
        self._reply: Any = None
        self._contents: dict[int, Bytes] = {}
        self._unfilled: dict[int, Bytes] = {}

    def receive(self, encoded: bytes) -> None:
        if (chunk := _wire.decode_chunk(encoded)) is not None:
            self._store(*chunk)
            return
        response = service_pb2.ExecuteResponse.FromString(encoded)
        if self._reply is None:
            self._open(response)
        elif response.HasField("info") and hasattr(self._reply, "info"):
            self._reply.info.CopyFrom(response.info)

    def finish(self) -> tuple[Any, dict[int, Bytes]]:
        if self._reply is None or any(rest.size for rest in self._unfilled.values()):
            raise malformed_reply("the stream ended early")
        return self._reply, self._contents

    def _open(self, response: service_pb2.ExecuteResponse) -> None:
        if response.WhichOneof("part") != self._part:
            raise malformed_reply(f"the stream does not start with {self._part}")
        self._reply = getattr(response, self._part)
        for name, download in _with_unasked(self._targets, self._reply).items():
            tensor = _result_tensor(self._reply, name)
            if tensor.HasField("streamed"):
                self._contents[tensor.streamed.id] = download.storage(tensor.streamed.size)
        self._unfilled = dict(self._contents)

    def _store(self, index: int, data: memoryview) -> None:
        rest = self._unfilled.get(index)
        if rest is None or len(data) > rest.size:
            raise malformed_reply(f"tensor {index} has more bytes than its header gave")
        rest[: len(data)] = np.frombuffer(data, np.uint8)
        self._unfilled[index] = rest[len(data) :]
