"""The blocking client."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import grpc

from tilewire import _channels, _compute, _one_node, _programs, _store
from tilewire._base import BaseClient
from tilewire._definition import FilePath
from tilewire._effects import Effect, Procedure, Sleep, Stream, Unary, Work, blocking
from tilewire._ops import Math
from tilewire._programs import Program as Program
from tilewire._session import Metadata
from tilewire.graph import Graph
from tilewire.models import Model, list_models
from tilewire.views import Operand

if TYPE_CHECKING:
    from tilewire.onnx_import import OnnxProgram

T = TypeVar("T")


class Client(BaseClient):
    """Calls Tilewire servers. One client can serve many threads, and failures raise `Error`.

    An operand is a NumPy or CPU DLPack array of any strides, a resident tensor or a view of either.
    """

    matmul = blocking(_compute.matmul)
    conv = blocking(_compute.conv)
    conv_transpose = blocking(_one_node.conv_transpose)
    materialize = blocking(_compute.materialize)
    pack = blocking(_compute.pack)
    unpack = blocking(_compute.unpack)
    quantize = blocking(_compute.quantize)
    dequantize = blocking(_compute.dequantize)
    requantize = blocking(_compute.requantize)
    explain = blocking(_compute.explain)

    put = blocking(_store.put)
    get = blocking(_store.get)
    delete = blocking(_store.delete)
    look_up = blocking(_store.look_up)
    list_tensors = blocking(_store.list_tensors)
    list_programs = blocking(_store.list_programs)
    info = blocking(_store.info)
    models = blocking(list_models)

    def model(self, name: str, version: int | None = None) -> Model:
        """A model that the server serves, by default in its highest version. This makes no call."""
        return Model(self, name, version)

    def load(
        self,
        source: Graph | FilePath,
        outputs: Mapping[str, Operand] | None = None,
        *,
        math: Math | None = None,
        timeout: float | None = None,
        metadata: Metadata | None = None,
    ) -> Program:
        """Loads a graph with its named `outputs`, or a program file, and uploads its weights.

        `math` applies to the ops that do not choose. It defaults to "strict", or to the file's.
        """
        context = self._session.begin(timeout, metadata)
        return Program(
            self, *self._drive(_programs.load(self._session, source, outputs, math, context))
        )

    def load_onnx(
        self, model: Any, *, math: Math = "strict", constants: Mapping[str, Any] | None = None
    ) -> OnnxProgram:
        """Loads an ONNX model, given as a path or a `ModelProto`. `constants` fixes some inputs."""
        from tilewire.onnx_import import load

        return load(self, model, math=math, constants=constants)

    def close(self) -> None:
        """Cancels the calls in flight and closes the connections."""
        self._session.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _drive(self, procedure: Procedure[T]) -> T:
        try:
            effect = next(procedure)
            while True:
                try:
                    outcome = self._perform(effect)
                except Exception as error:
                    effect = procedure.throw(error)
                else:
                    effect = procedure.send(outcome)
        except StopIteration as finished:
            result: T = finished.value
            return result
        finally:
            procedure.close()

    def _perform(self, effect: Effect) -> Any:
        try:
            match effect:
                case Unary():
                    return self._session.channels.exchange(effect)
                case Stream():
                    return _channels.drain(self._session.channels.start(effect), effect)
                case Sleep(seconds):
                    return time.sleep(seconds)
                case Work(function):
                    return function()
        except grpc.RpcError as failure:
            error = _channels.to_error(failure)
        raise error  # Out here it holds no reference to gRPC's, which cannot be pickled.
