"""The asyncio client.

It awaits gRPC's threaded API. `grpc.aio` would lose the status of a stream that the server refuses
while it is still being written, and report INTERNAL instead.
"""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Concatenate, ParamSpec, TypeVar

import grpc

from tilewire import _channels, _compute, _programs, _store
from tilewire._base import BaseClient
from tilewire._definition import FilePath
from tilewire._effects import Effect, Procedure, Sleep, Stream, Unary, Work, standing_for
from tilewire._ops import Math
from tilewire._session import Metadata
from tilewire.graph import Graph
from tilewire.views import Operand

P = ParamSpec("P")
T = TypeVar("T")


def _awaitable(
    method: Callable[Concatenate[Any, P], Procedure[T]],
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    """A procedure as a coroutine method."""

    async def run(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        result: T = await self._drive(method(self, *args, **kwargs))
        return result

    return standing_for(method, run)


class AsyncProgram(_programs.LoadedProgram):
    """What `AsyncClient.load` returns."""

    run = _awaitable(_programs.run)
    explain = _awaitable(_programs.explain)

    async def _drive(self, procedure: Procedure[T]) -> T:
        client: AsyncClient = self._client
        return await client._drive(procedure)


class AsyncClient(BaseClient):
    """`Client` with coroutines for methods. Cancelling a task cancels its call on the server."""

    matmul = _awaitable(_compute.matmul)
    conv = _awaitable(_compute.conv)
    materialize = _awaitable(_compute.materialize)
    pack = _awaitable(_compute.pack)
    unpack = _awaitable(_compute.unpack)
    quantize = _awaitable(_compute.quantize)
    dequantize = _awaitable(_compute.dequantize)
    requantize = _awaitable(_compute.requantize)
    explain = _awaitable(_compute.explain)

    put = _awaitable(_store.put)
    get = _awaitable(_store.get)
    delete = _awaitable(_store.delete)
    look_up = _awaitable(_store.look_up)
    list_tensors = _awaitable(_store.list_tensors)
    info = _awaitable(_store.info)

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
        scope = self._session.scope(timeout, metadata)
        loading = _programs.load(self._session, source, outputs, math, scope)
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
        await asyncio.to_thread(self._shut_down)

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
                    return await _reply(
                        self._channels.method(effect).future(request, timeout, metadata)
                    )
                case Stream():
                    return await _drained(self._channels.start(effect), effect)
                case Sleep(seconds):
                    return await asyncio.sleep(seconds)
                case Work(function):
                    return await asyncio.to_thread(function)
        except grpc.RpcError as failure:
            error = _channels.to_error(failure)
        raise error


async def _reply(call: Any) -> Any:
    ended: Future[None] = Future()
    ended.set_running_or_notify_cancel()
    call.add_done_callback(lambda _: ended.set_result(None))
    try:
        await asyncio.wrap_future(ended)
    finally:
        call.cancel()
    return call.result()


async def _drained(call: Any, stream: Stream) -> None:
    # In a shared pool, a reply could wait for a thread whose call waits for that reply's memory.
    with ThreadPoolExecutor(1, "tilewire-stream") as reader:
        try:
            await asyncio.wrap_future(reader.submit(_channels.drain, call, stream))
        finally:
            call.cancel()  # So the reader ends within a chunk, and nothing writes to `out` later.
