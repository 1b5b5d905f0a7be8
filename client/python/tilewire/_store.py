"""The methods that manage resident tensors, as procedures that both clients run."""

from __future__ import annotations

from typing import Any, Protocol, runtime_checkable

import numpy as np
from grpc import StatusCode

from tilewire import _compute, _effects, resident, views
from tilewire._effects import Procedure
from tilewire._op_call import HasSession
from tilewire._request import Request, Upload
from tilewire._results import UNKNOWN_RESULT, Download, Out
from tilewire._session import CallContext, Metadata, Session
from tilewire.blocks import Blocks
from tilewire.errors import Error, invalid, malformed_reply
from tilewire.resident import Resident
from tilewire.v1 import service_pb2
from tilewire.v1.tensor_pb2 import Tensor
from tilewire.views import Operand, View

# Sending less than this is as quick as asking whether the server has it.
_SMALLEST_SKIPPED_UPLOAD = 64 << 10


def put(
    self: HasSession,
    tensor: Operand,
    *,
    snapshot: bool = True,
    timeout: float | None = None,
    metadata: Metadata | None = None,
) -> Procedure[Resident]:
    """Makes a tensor resident at every address. Content that a server has is not sent again.

    Args:
        tensor: Any operand. Of a view, its elements are stored.
        snapshot: Keeps a copy in the handle, from which calls upload the tensor again after an
            eviction or a restart. Without one, those calls raise NOT_FOUND.
    """
    session = self._session
    context = session.begin(timeout, metadata)
    view = views.as_view("tensor", tensor)
    source: Any = view._source
    if view._steps or not isinstance(source, np.ndarray | Blocks | Resident):
        source = yield from _compute.materialize(self, view, timeout=timeout, metadata=metadata)

    if isinstance(source, Resident):
        stored = source
    else:
        size = (source.data if isinstance(source, Blocks) else source).nbytes
        stored = yield from _effects.offload_if_large(
            size, lambda: resident.of_content(source, copy=snapshot)
        )
    yield from session.on_all(context, lambda there: upload(session, stored, there))
    if not snapshot and stored is not source:
        stored._snapshot = None
    return stored


def upload(session: Session, tensor: Resident, context: CallContext) -> Procedure[None]:
    """Sees to it that one replica holds a tensor."""
    if (content := tensor._snapshot) is None:
        yield from _look_up(session, tensor.handle, context)
        return
    is_large = content.nbytes >= _SMALLEST_SKIPPED_UPLOAD
    if is_large and (yield from _is_held(session, tensor.handle, context)):
        return
    request = Request(service_pb2.PutTensorRequest())
    tensor._describe_content(request.message.tensor)
    request.uploads.append(Upload(request.message.tensor, content))
    handle = (yield from session.send(request, context)).message.tensor.handle
    if handle != tensor.handle:
        raise malformed_reply(f"the handle is {handle}; did the array change during the upload?")


def _is_held(session: Session, handle: str, context: CallContext) -> Procedure[bool]:
    request = Request(service_pb2.GetTensorRequest(handle=handle, info_only=True, missing_ok=True))
    try:
        return bool((yield from session.send(request, context)).message.HasField("tensor"))
    except Error as error:
        if error.code != StatusCode.NOT_FOUND:  # The answer of a server without `missing_ok`.
            raise
    return False


def _look_up(session: Session, handle: str, context: CallContext) -> Procedure[Resident]:
    request = Request(service_pb2.GetTensorRequest(handle=handle, info_only=True))
    info = (yield from session.send(request, context)).message.tensor
    return Resident(info.handle, info.dtype, info.shape)


def look_up(
    self: HasSession, handle: str, *, timeout: float | None = None, metadata: Metadata | None = None
) -> Procedure[Resident]:
    """The tensor that someone has put under `handle`, as an operand. It has no snapshot."""
    return _look_up(self._session, _handle_of(handle), self._session.begin(timeout, metadata))


def get(
    self: HasSession,
    tensor: Resident | View | str,
    *,
    out: Out | None = None,
    timeout: float | None = None,
    metadata: Metadata | None = None,
) -> Procedure[Any]:
    """Downloads a resident tensor, given as itself, as a view of it or as its handle."""
    if isinstance(tensor, View):
        return (
            yield from _compute.materialize(
                self, tensor, out=out, timeout=timeout, metadata=metadata
            )
        )
    session = self._session
    context = session.begin(timeout, metadata)
    request = Request(service_pb2.GetTensorRequest(handle=_handle_of(tensor)))
    dtype, shape = (
        (tensor._spec.dtype, tensor._lengths) if isinstance(tensor, Resident) else UNKNOWN_RESULT
    )
    request.downloads["result"] = Download(request.message.result, dtype, shape, out)
    try:
        return (yield from session.send(request, context)).results["result"]
    except Error as error:
        if not error.missing_handles or isinstance(tensor, str) or tensor._snapshot is None:
            raise
        content = tensor._snapshot
    yield from upload(session, tensor, context)
    header = Tensor()
    tensor._describe_content(header)
    return Download(request.message.result, dtype, shape, out).finish(
        header, content, borrowed=True
    )


@runtime_checkable
class Deletable(Protocol):
    """A program, which may be loaded under several handles."""

    def _handles(self) -> list[str]: ...


def delete(
    self: HasSession,
    tensor: Resident | Deletable | str,
    *,
    timeout: float | None = None,
    metadata: Metadata | None = None,
) -> Procedure[bool]:
    """Drops a tensor or a program at every address. Returns whether any server held it.

    A tensor also loses its snapshot. A program's weights stay until they are evicted, since other
    programs may share them, and running the program loads it again.
    """
    session = self._session
    handles = tensor._handles() if isinstance(tensor, Deletable) else [_handle_of(tensor)]

    def drop(context: CallContext) -> Procedure[bool]:
        was_held = False
        for handle in handles:
            request = Request(service_pb2.DeleteTensorRequest(handle=handle))
            was_held |= (yield from session.send(request, context)).message.deleted
        return was_held

    deleted = yield from session.on_all(session.begin(timeout, metadata), drop)
    if isinstance(tensor, Resident):
        tensor._snapshot = None
    return any(deleted)


def _list(session: Session, message: Any, field: str, context: CallContext) -> Procedure[list[Any]]:
    """The entries of every page at every address, in the order of their handles."""

    def read_pages(there: CallContext) -> Procedure[list[Any]]:
        entries, request = [], Request(message())
        while True:
            page = (yield from session.send(request, there)).message
            entries += getattr(page, field)
            if not page.next_page_token:
                return entries
            request.message.page_token = page.next_page_token

    lists = yield from session.on_all(context, read_pages)
    found = {entry.handle: entry for entries in lists for entry in entries}
    return [found[handle] for handle in sorted(found)]


def list_tensors(
    self: HasSession, *, timeout: float | None = None, metadata: Metadata | None = None
) -> Procedure[list[Resident]]:
    """The caller's resident tensors at all addresses, in the order of their handles."""
    context = self._session.begin(timeout, metadata)
    tensors = yield from _list(self._session, service_pb2.ListTensorsRequest, "tensors", context)
    return [Resident(tensor.handle, tensor.dtype, tensor.shape) for tensor in tensors]


def list_programs(
    self: HasSession, *, timeout: float | None = None, metadata: Metadata | None = None
) -> Procedure[list[service_pb2.ProgramInfo]]:
    """The caller's loaded programs at all addresses, each with its size and its last use."""
    context = self._session.begin(timeout, metadata)
    return _list(self._session, service_pb2.ListProgramsRequest, "programs", context)


def info(
    self: HasSession, *, timeout: float | None = None, metadata: Metadata | None = None
) -> Procedure[service_pb2.GetInfoResponse]:
    """One server's version, instruction set, threads and limits."""
    request, session = Request(service_pb2.GetInfoRequest()), self._session
    reply = yield from session.send(request, session.begin(timeout, metadata))
    description: service_pb2.GetInfoResponse = reply.message
    return description


def _handle_of(tensor: Resident | str) -> str:
    if not isinstance(tensor, Resident | str):
        raise invalid(f"tensor is a {type(tensor).__name__}, not a resident tensor or a handle")
    return tensor.handle if isinstance(tensor, Resident) else tensor
