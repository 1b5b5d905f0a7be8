"""The methods that manage resident tensors, as procedures that both clients run."""

from __future__ import annotations

from typing import Any

import numpy as np
from grpc import StatusCode

from tilewire import _compute, _effects, resident, views
from tilewire._compute import Caller
from tilewire._effects import Procedure
from tilewire._request import Request, Upload
from tilewire._results import Out, Target
from tilewire._session import Metadata, Scope, Session
from tilewire._shapes import Spec
from tilewire.blocks import Blocks
from tilewire.errors import Error, invalid, malformed_reply
from tilewire.resident import Resident
from tilewire.v1 import service_pb2
from tilewire.v1.tensor_pb2 import Tensor
from tilewire.views import Operand, View

# Sending less than this is as quick as asking whether the server has it.
_SMALLEST_SKIPPED_UPLOAD = 64 << 10


def put(
    self: Caller,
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
    scope = session.scope(timeout, metadata)
    view = views.as_view("tensor", tensor)
    source: Any = view._source
    if view._steps or not isinstance(source, np.ndarray | Blocks | Resident):
        source = yield from _compute.materialize(self, view, timeout=timeout, metadata=metadata)

    if isinstance(source, Resident):
        stored = source
    else:
        size = (source.data if isinstance(source, Blocks) else source).nbytes
        stored = yield from _effects.over_bytes(
            size, lambda: resident.of_content(source, copy=snapshot)
        )
    yield from session.everywhere(scope, lambda there: upload(session, stored, there))
    if not snapshot and stored is not source:
        stored._snapshot = None
    return stored


def upload(session: Session, tensor: Resident, scope: Scope) -> Procedure[None]:
    """Sees to it that one replica holds a tensor."""
    content = tensor._snapshot
    if content is None or content.nbytes >= _SMALLEST_SKIPPED_UPLOAD:
        try:
            yield from _look_up(session, tensor.handle, scope)
        except Error as error:
            if error.code != StatusCode.NOT_FOUND or content is None:
                raise
        else:
            return
    request = Request(service_pb2.PutTensorRequest())
    tensor._describe_content(request.message.tensor)
    request.uploads.append(Upload(request.message.tensor, content))
    handle = (yield from session.call(request, scope)).message.tensor.handle
    if handle != tensor.handle:
        raise malformed_reply(f"the handle is {handle}; did the array change during the upload?")


def _look_up(session: Session, handle: str, scope: Scope) -> Procedure[Resident]:
    request = Request(service_pb2.GetTensorRequest(handle=handle, info_only=True))
    info = (yield from session.call(request, scope)).message.tensor
    return Resident(info.handle, info.dtype, info.shape)


def look_up(
    self: Caller, handle: str, *, timeout: float | None = None, metadata: Metadata | None = None
) -> Procedure[Resident]:
    """The tensor that someone has put under `handle`, as an operand. It has no snapshot."""
    return _look_up(self._session, _handle_of(handle), self._session.scope(timeout, metadata))


def get(
    self: Caller,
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
    scope = session.scope(timeout, metadata)
    request = Request(service_pb2.GetTensorRequest(handle=_handle_of(tensor)))
    spec = tensor._spec if isinstance(tensor, Resident) else Spec()
    request.targets["result"] = Target(request.message.result, spec, out)
    try:
        return (yield from session.call(request, scope)).results["result"]
    except Error as error:
        if not error.missing_handles or isinstance(tensor, str) or tensor._snapshot is None:
            raise
        content = tensor._snapshot
    yield from upload(session, tensor, scope)
    header = Tensor()
    tensor._describe_content(header)
    return Target(request.message.result, spec, out).finish(header, content, borrowed=True)


def delete(
    self: Caller,
    tensor: Resident | str,
    *,
    timeout: float | None = None,
    metadata: Metadata | None = None,
) -> Procedure[bool]:
    """Drops a tensor at every address, and its snapshot. Returns whether any server held it."""
    session, handle = self._session, _handle_of(tensor)

    def drop(scope: Scope) -> Procedure[bool]:
        request = Request(service_pb2.DeleteTensorRequest(handle=handle))
        return bool((yield from session.call(request, scope)).message.deleted)

    deleted = yield from session.everywhere(session.scope(timeout, metadata), drop)
    if isinstance(tensor, Resident):
        tensor._snapshot = None
    return any(deleted)


def list_tensors(
    self: Caller, *, timeout: float | None = None, metadata: Metadata | None = None
) -> Procedure[list[Resident]]:
    """The caller's resident tensors at all addresses, in the order of their handles."""
    session = self._session

    def read_pages(scope: Scope) -> Procedure[list[service_pb2.TensorInfo]]:
        tensors, request = [], Request(service_pb2.ListTensorsRequest())
        while True:
            page = (yield from session.call(request, scope)).message
            tensors += page.tensors
            if not page.next_page_token:
                return tensors
            request.message.page_token = page.next_page_token

    lists = yield from session.everywhere(session.scope(timeout, metadata), read_pages)
    found = {t.handle: Resident(t.handle, t.dtype, t.shape) for tensors in lists for t in tensors}
    return [found[handle] for handle in sorted(found)]


def info(
    self: Caller, *, timeout: float | None = None, metadata: Metadata | None = None
) -> Procedure[service_pb2.GetInfoResponse]:
    """One server's version, instruction set, threads and limits."""
    request, session = Request(service_pb2.GetInfoRequest()), self._session
    reply = yield from session.call(request, session.scope(timeout, metadata))
    description: service_pb2.GetInfoResponse = reply.message
    return description


def _handle_of(tensor: Resident | str) -> str:
    if not isinstance(tensor, Resident | str):
        raise invalid(f"tensor is a {type(tensor).__name__}, not a resident tensor or a handle")
    return tensor.handle if isinstance(tensor, Resident) else tensor
