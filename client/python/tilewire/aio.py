"""The asyncio client.

It awaits gRPC's threaded API. `grpc.aio` would lose the status of a stream that the server refuses
while it is still being written, and report INTERNAL instead.
"""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import grpc

from tilewire import _channels, _compute, _one_node, _programs, _store
from tilewire._base import BaseClient
from tilewire._definition import FilePath
from tilewire._effects import Effect, Procedure, Sleep, Stream, Unary, Work, awaitable
from tilewire._ops import Math
from tilewire._programs import AsyncProgram as AsyncProgram
from tilewire._session import Metadata
from tilewire.graph import Graph
from tilewire.models import AsyncModel, list_models
from tilewire.views import Operand

T = TypeVar("T")


class AsyncClient(BaseClient):
    """`Client` with coroutines for methods. Cancelling a task cancels its call on the server."""

    matmul = awaitable(_compute.matmul)
    conv = awaitable(_compute.conv)
    conv_transpose = awaitable(_one_node.conv_transpose)
    materialize = awaitable(_compute.materialize)
    pack = awaitable(_compute.pack)
    unpack = awaitable(_compute.unpack)
    quantize = awaitable(_compute.quantize)
    dequantize = awaitable(_compute.dequantize)
    requantize = awaitable(_compute.requantize)
    explain = awaitable(_compute.explain)

    put = awaitable(_store.put)
    get = awaitable(_store.get)
    delete = awaitable(_store.delete)
    look_up = awaitable(_store.look_up)
    list_tensors = awaitable(_store.list_tensors)
    list_programs = awaitable(_store.list_programs)
    info = awaitable(_store.info)
    models = awaitable(list_models)

    def model(self, name: str, version: int | None = None) -> AsyncModel:
        """A model that the server serves, by default in its highest version. This makes no call."""
        return AsyncModel(self, name, version)

    async def load(
        self,
        source: Graph | FilePath,
        outputs: Mapping[str, Operand] | None = None,
        *,
        math: Math | None = None,
        timeout: float | None = None,
        metadata: Metadata | None = None,
    ) -> AsyncProgram:
        """As `Client.load`."""
        context = self._session.begin(timeout, metadata)
        loading = _programs.load(self._session, source, outputs, math, context)
        return AsyncProgram(self, *await self._drive(loading))

    async def load_onnx(
        self, model: Any, *, math: Math = "strict", constants: Mapping[str, Any] | None = None
    ) -> AsyncProgram:
        """As `Client.load_onnx`, for models of which one program can serve every call."""
        from tilewire.onnx_import import convert

        converted = await asyncio.to_thread(convert, model, constants)
        return await self.load(converted.graph, converted.outputs, math=math)

    async def close(self) -> None:
        """Cancels the calls in flight and closes the connections."""
        await asyncio.to_thread(self._session.close)

    async def __aenter__(self) -> AsyncClient:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _drive(self, procedure: Procedure[T]) -> T:
        with contextlib.closing(procedure):
            try:
                effect = next(procedure)
                while True:
                    try:
                        outcome = await self._perform(effect)
                    except Exception as error:
                        effect = procedure.throw(error)
                    else:
                        effect = procedure.send(outcome)
            except StopIteration as finished:
                result: T = finished.value
                return result

    async def _perform(self, effect: Effect) -> Any:
        try:
            match effect:
                case Unary(request=request, timeout=timeout, metadata=metadata):
                    rpc = self._session.channels.method(effect).future(request, timeout, metadata)
                    return await _reply(rpc, _channels.longest_wait(effect))
                case Stream():
                    return await _drained(self._session.channels.start(effect), effect)
                case Sleep(seconds):
                    return await asyncio.sleep(seconds)
                case Work(function):
                    return await asyncio.to_thread(function)
        except grpc.RpcError as failure:
            error = _channels.to_error(failure)
        raise error


async def _reply(rpc: Any, timeout: float | None) -> Any:
    ended: Future[None] = Future()
    ended.set_running_or_notify_cancel()
    rpc.add_done_callback(lambda _: ended.set_result(None))
    try:
        await asyncio.wait([asyncio.wrap_future(ended)], timeout=timeout)
        if not rpc.done():
            raise _channels.stuck()
    finally:
        rpc.cancel()
    return rpc.result()


async def _drained(rpc: Any, stream: Stream) -> None:
    # In a shared pool, a reply could wait for a thread whose call waits for that reply's memory.
    with ThreadPoolExecutor(1, "tilewire-stream") as reader:
        try:
            await asyncio.wrap_future(reader.submit(_channels.drain, rpc, stream))
        finally:
            rpc.cancel()  # So the reader ends within a chunk, and nothing writes to `out` later.
