"""Loading and running programs, as procedures that both clients run."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, Protocol, TypeAlias

from tilewire import _effects, _ops, _store
from tilewire._definition import Definition, FilePath, checksum_of, tensors_in
from tilewire._dtypes import Dtype
from tilewire._effects import Procedure
from tilewire._ops import Math
from tilewire._request import Request
from tilewire._results import UNKNOWN_RESULT, Download, Out
from tilewire._session import CallContext, Metadata, Session
from tilewire._shapes import Spec
from tilewire.errors import invalid
from tilewire.graph import Graph
from tilewire.v1 import service_pb2
from tilewire.v1.tensor_pb2 import Tensor
from tilewire.views import Operand

_Signature: TypeAlias = frozenset[tuple[str, Spec]]
_OutputSpecs: TypeAlias = dict[str, tuple[Dtype, tuple[int, ...]]]

_MOST_REMEMBERED_SHAPES = 256


class _ProgramRequest(Request):
    """Names a program by its handle, until a replica turns out to lack it or its weights."""

    def __init__(self, message: Any, definition: Definition) -> None:
        super().__init__(message)
        self._definition = definition

    def inline_program(self) -> None:
        """Puts the program itself in the message."""
        self.message.program.CopyFrom(self._definition.program)
        for tensor in tensors_in(self.message.program):
            if tensor.handle in self._definition.weights:
                self.refer(tensor, self._definition.weights[tensor.handle])

    def restore(self, missing: Collection[str]) -> bool:
        if self.message.HasField("program"):
            return super().restore(missing)
        lacks_program = self.message.handle in missing
        if lacks_program or not self._definition.weights.keys().isdisjoint(missing):
            self.inline_program()
            self.message.keep = not self.explain
        return super().restore(missing) or lacks_program


class LoadedProgram:
    """A program that servers keep under a handle, and get again from the client if they lose it.

    Attributes:
        handle: A hash of the program, the same on every replica.
    """

    def __init__(self, client: Any, definition: Definition, handle: str) -> None:
        self.handle = handle
        self._drive = client._drive
        self._session: Session = client._session
        self._definition = definition
        self._output_specs: dict[_Signature, _OutputSpecs] = {}

    @property
    def inputs(self) -> list[str]:
        """The names of the inputs."""
        return [entry.name for entry in self._definition.program.inputs]

    @property
    def outputs(self) -> list[str]:
        """The names of the outputs."""
        return [entry.name for entry in self._definition.program.outputs]

    def save(self, path: FilePath) -> None:
        """Writes the program and its weights to a file, for `Client.load` and `tilewire run`."""
        self._definition.save(path)

    def _handles(self) -> list[str]:
        return [self.handle]

    def _remember(self, signature: _Signature, outputs: Mapping[str, Tensor]) -> None:
        if len(self._output_specs) >= _MOST_REMEMBERED_SHAPES:
            self._output_specs.clear()
        specs = {name: (t.dtype, tuple(t.layout.shape)) for name, t in outputs.items()}
        self._output_specs[signature] = specs

    def _request(self, inputs: Mapping[str, Operand]) -> tuple[Request, _Signature]:
        """A call on `inputs`, and their types and shapes."""
        request = _ProgramRequest(service_pb2.RunRequest(handle=self.handle), self._definition)
        return request, frozenset(request.bind_inputs(inputs).items())


def load(
    session: Session,
    source: Graph | FilePath,
    outputs: Mapping[str, Operand] | None,
    math: Math | None,
    context: CallContext,
) -> Procedure[tuple[Definition, str]]:
    """Loads a graph or a program file at every address, and returns it with its handle."""
    if isinstance(source, Graph):
        definition = source._builder.finish(outputs or {}, math or "strict")
    elif outputs is not None:
        raise invalid("outputs is for a graph; a program file names its own")
    else:
        definition = yield from _effects.offload(lambda: Definition.read(source))
        if math is not None:
            definition.program.math = _ops.parse_math(math)
            definition = replace(definition, checksum=checksum_of(definition.program))

    def load_at(there: CallContext) -> Procedure[str]:
        for weight in definition.weights.values():
            yield from _store.upload(session, weight, there)
        message = service_pb2.LoadProgramRequest(checksum=definition.checksum)
        request = _ProgramRequest(message, definition)
        request.inline_program()
        return str((yield from session.send(request, there)).message.handle)

    return definition, (yield from session.on_all(context, load_at))[0]


def run(
    self: LoadedProgram,
    inputs: Mapping[str, Operand],
    *,
    out: Mapping[str, Out] | None = None,
    profile: bool = False,
    timeout: float | None = None,
    metadata: Metadata | None = None,
    return_info: bool = False,
) -> Procedure[Any]:
    """Runs the program, and returns {output name: array}.

    Args:
        inputs: An operand for each input.
        out: Arrays to write some of the outputs to.
        profile: Puts each step's time in the `CallInfo`.
        timeout: Seconds for the call, retries included, instead of the client's.
        metadata: gRPC headers, such as `x-request-id`.
        return_info: Returns (outputs, `CallInfo`).
    """
    context, out = self._session.begin(timeout, metadata), out or {}
    if out and (unknown := sorted(out.keys() - set(self.outputs))):
        raise invalid(f"out names {unknown}, but the outputs are {self.outputs}")
    # The sizes of the results choose the transport. Until they are known, the call is streamed.
    if out and (signature := self._request(inputs)[1]) not in self._output_specs:
        self._remember(signature, (yield from _explain(self, inputs, context)).results)
    new_signatures = []

    def build() -> Request:
        request, signature = self._request(inputs)
        request.message.profile = bool(profile)
        if not (specs := self._output_specs.get(signature, {})):
            new_signatures.append(signature)
        for name in self.outputs:
            options, (dtype, shape) = request.message.results[name], specs.get(name, UNKNOWN_RESULT)
            request.downloads[name] = Download(options, dtype, shape, out.get(name))
        return request

    if out or not isinstance(inputs, dict):
        reply = yield from self._session.send(build(), context)
    else:
        arguments = (self.handle, profile, *inputs, *inputs.values())
        reply = yield from self._session.call(arguments, build, context)
    self.handle = reply.message.handle or self.handle
    for signature in new_signatures:
        self._remember(signature, reply.message.outputs)
    return (reply.results, reply.info()) if return_info else reply.results


def explain(
    self: LoadedProgram,
    inputs: Mapping[str, Operand],
    *,
    timeout: float | None = None,
    metadata: Metadata | None = None,
) -> Procedure[service_pb2.ExplainResponse]:
    """Plans a run on inputs of these types and shapes, without sending their data."""
    return _explain(self, inputs, self._session.begin(timeout, metadata))


def _explain(
    program: LoadedProgram, inputs: Mapping[str, Operand], context: CallContext
) -> Procedure[service_pb2.ExplainResponse]:
    request, _ = program._request(inputs)
    request.explain = True
    plan: service_pb2.ExplainResponse = (yield from program._session.send(request, context)).message
    return plan


class Program(LoadedProgram):
    """What `Client.load` returns."""

    run = _effects.blocking(run)
    explain = _effects.blocking(explain)


class AsyncProgram(LoadedProgram):
    """What `AsyncClient.load` returns."""

    run = _effects.awaitable(run)
    explain = _effects.awaitable(explain)


class Loader(Protocol):
    """What the ONNX importer needs of a `Client`."""

    def load(
        self,
        source: Graph,
        outputs: Mapping[str, Operand],
        *,
        math: Math | None = None,
        timeout: float | None = None,
        metadata: Metadata | None = None,
    ) -> Program: ...
