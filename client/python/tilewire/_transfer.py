"""One attempt at a call: picks the transport, moves the bytes and collects the results."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from google.protobuf.message import DecodeError

from tilewire import _arrays, _effects, _wire
from tilewire._arrays import Bytes
from tilewire._effects import Headers, Procedure, Stream, Unary
from tilewire._request import Request, Upload, method_of, part_of
from tilewire._results import Target
from tilewire._sharing import Sharing
from tilewire.errors import malformed_reply
from tilewire.v1 import service_pb2
from tilewire.v1.tensor_pb2 import Tensor

Transport: TypeAlias = Literal["unary", "stream", "shared_memory"]

_LARGEST_UNARY = (4 << 20) - (64 << 10)  # Leaves room for the rest of a message within 4 MiB.
# Refusing a call costs a server most of what receiving its operands does. So one that is busy is
# asked before it is sent this many bytes.
_SMALLEST_WORTH_ASKING = 128 << 10


class Reply(NamedTuple):
    """A call's reply, with its tensors taken out as `results`."""

    message: Any
    results: dict[str, Any]
    address: str
    transport: Transport


class Route(NamedTuple):
    """Where an attempt goes, and on what terms."""

    address: str
    timeout: float | None
    metadata: Headers
    busy: bool = False  # The server has lately refused a call for lack of room.


def send(request: Request, route: Route, sharing: Sharing | None) -> Procedure[Reply]:
    """Makes the attempt. What `sharing` has placed stays off the socket."""
    uploads = [u for i, u in enumerate(request.uploads) if not (sharing and i in sharing.uploads)]
    targets = {n: t for n, t in request.targets.items() if not (sharing and n in sharing.targets)}
    for target in targets.values():
        target.ask()
    if request.explain:
        for upload in uploads:
            _lay_out(upload)
        uploads, targets = [], {}

    payloads = yield from _effects.over_bytes(_gathered_bytes(uploads), lambda: _attach(uploads))
    size = sum(map(len, payloads)) + (len(uploads) - len(payloads)) * _wire.SMALLEST_PAYLOAD
    expected = sum(_LARGEST_UNARY + 1 if t.size is None else t.size for t in targets.values())
    streamed = max(size, expected) > _LARGEST_UNARY or (
        route.busy and size >= _SMALLEST_WORTH_ASKING
    )
    try:
        if streamed:
            message, contents = yield from _stream(request.outgoing(), payloads, targets, route)
        else:
            message, contents = yield from _unary(request.outgoing(), payloads, route)
    except DecodeError as error:
        raise malformed_reply(str(error)) from error

    def collect() -> dict[str, Any]:
        results = {}
        for name, target in request.targets.items():
            tensor = _result_tensor(message, name)
            if sharing and name in sharing.targets:
                results[name] = target.finish(tensor, sharing.targets[name], borrowed=True)
            elif tensor.HasField("streamed"):
                content = contents[tensor.streamed.id]
                results[name] = target.finish(tensor, content, borrowed=not streamed)
            else:
                content = np.frombuffer(tensor.data, np.uint8)
                results[name] = target.finish(tensor, content, borrowed=True)
        return results

    total = sum(target.size or 0 for target in request.targets.values())
    results = {} if request.explain else (yield from _effects.over_bytes(total, collect))
    transport: Transport = "shared_memory" if sharing else "stream" if streamed else "unary"
    return Reply(message, results, route.address, transport)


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


def _unary(
    message: Any, payloads: Sequence[memoryview], route: Route
) -> Procedure[tuple[Any, dict[int, Bytes]]]:
    method = method_of(message)
    encoded = _wire.encode(message, payloads)
    answer = yield Unary(route.address, method, encoded, route.timeout, route.metadata)
    reply, contents = _wire.decode(getattr(service_pb2, f"{method}Response"), answer)
    return reply, {index: np.frombuffer(data, np.uint8) for index, data in enumerate(contents)}


def _stream(
    message: Any, payloads: Sequence[memoryview], targets: Mapping[str, Target], route: Route
) -> Procedure[tuple[Any, dict[int, Bytes]]]:
    receiver = _Receiver(part_of(message), targets)
    requests = _wire.encode_stream(part_of(message), message, payloads)
    ask_first = route.busy and bool(payloads)
    yield Stream(
        route.address, requests, receiver.receive, route.timeout, route.metadata, ask_first
    )
    return receiver.finish()


class _Receiver:
    """Assembles the reply of an Execute stream, with each chunk copied to its final place."""

    def __init__(self, part: str, targets: Mapping[str, Target]) -> None:
        self._part = part
        self._targets = targets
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
        for name, target in self._targets.items():
            tensor = _result_tensor(self._reply, name)
            if tensor.HasField("streamed"):
                self._contents[tensor.streamed.id] = target.storage(tensor.streamed.size)
        self._unfilled = dict(self._contents)

    def _store(self, index: int, data: memoryview) -> None:
        rest = self._unfilled.get(index)
        if rest is None or len(data) > rest.size:
            raise malformed_reply(f"tensor {index} has more bytes than its header gave")
        rest[: len(data)] = np.frombuffer(data, np.uint8)
        self._unfilled[index] = rest[len(data) :]
