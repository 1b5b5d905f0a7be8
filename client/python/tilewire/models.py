"""The models that servers serve by name, from their `--model-dir`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from tilewire import _dtypes, _effects, _fields
from tilewire._effects import Procedure
from tilewire._op_call import HasSession
from tilewire._request import Request
from tilewire._results import UNKNOWN_RESULT, Download, Out
from tilewire._session import Metadata, Session
from tilewire.errors import invalid
from tilewire.v1 import ops_pb2, program_pb2, service_pb2
from tilewire.views import Operand


class Declaration(NamedTuple):
    """An input or an output. A length that may vary is its axis's name, or None without one."""

    dtype: str
    shape: tuple[int | str | None, ...]


@dataclass(frozen=True)
class ModelInfo:
    """One version of a served model: what `Client.models` lists.

    Attributes:
        state: "loading", "ready" or "failed". From `inputs` on, only a ready one is described.
        error: Why its present file could not be loaded. A ready model then serves an earlier one.
        nbytes: The memory that it holds.
    """

    name: str
    version: int
    state: str
    error: str
    inputs: dict[str, Declaration]
    outputs: dict[str, Declaration]
    math: str
    nbytes: int


def _declared(tensor: program_pb2.Input) -> Declaration:
    names = tensor.axis_names or [""] * len(tensor.shape)
    lengths = (n if n >= 0 else name or None for n, name in zip(tensor.shape, names, strict=False))
    return Declaration(_dtypes.name_of(tensor.dtype), tuple(lengths))


def _described(model: service_pb2.ModelInfo) -> ModelInfo:
    return ModelInfo(
        model.name,
        model.version,
        service_pb2.ModelState.Name(model.state).removeprefix("MODEL_STATE_").lower(),
        model.error,
        {tensor.name: _declared(tensor) for tensor in model.inputs},
        {tensor.name: _declared(tensor) for tensor in model.outputs},
        "fast" if model.math == ops_pb2.MATH_FAST else "strict",
        model.bytes,
    )


def list_models(
    self: HasSession, *, timeout: float | None = None, metadata: Metadata | None = None
) -> Procedure[list[ModelInfo]]:
    """The models that one server serves, in the order of their names and versions."""
    request, session = Request(service_pb2.ListModelsRequest()), self._session
    reply = yield from session.send(request, session.begin(timeout, metadata))
    return [_described(model) for model in reply.message.models]


class NamedModel:
    """Only a name, so each call reaches whatever the server has under that name then.

    Attributes:
        version: None stands for the highest that is ready. `CallInfo` says which one answered.
    """

    def __init__(self, client: Any, name: str, version: int | None = None) -> None:
        if not isinstance(name, str):
            raise invalid(f"a model's name is a string, not {name!r}")
        if version is not None and _fields.integer("version", version) < 1:
            raise invalid(f"version is {version}, but versions count from 1")
        self.name = name
        self.version = version
        self._drive = client._drive
        self._session: Session = client._session

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r}, version={self.version})"

    def _request(self, inputs: Mapping[str, Operand]) -> Request:
        model = service_pb2.ModelName(name=self.name, version=self.version)
        request = Request(service_pb2.RunRequest(model=model))
        request.bind_inputs(inputs)
        return request


def _run(
    self: NamedModel,
    inputs: Mapping[str, Operand],
    *,
    out: Mapping[str, Out] | None = None,
    profile: bool = False,
    timeout: float | None = None,
    metadata: Metadata | None = None,
    return_info: bool = False,
) -> Procedure[Any]:
    """Runs the model, and returns {output name: array}. The keywords are those of `Program.run`."""
    context = self._session.begin(timeout, metadata)

    def build() -> Request:
        request = self._request(inputs)
        request.message.profile = bool(profile)
        for name, array in (out or {}).items():
            request.downloads[name] = Download(
                request.message.results[name], *UNKNOWN_RESULT, array
            )
        return request

    if out or not isinstance(inputs, dict):
        reply = yield from self._session.send(build(), context)
    else:
        arguments = (NamedModel, self.name, self.version, profile, *inputs, *inputs.values())
        reply = yield from self._session.call(arguments, build, context)
    return (reply.results, reply.info()) if return_info else reply.results


def _explain(
    self: NamedModel,
    inputs: Mapping[str, Operand],
    *,
    timeout: float | None = None,
    metadata: Metadata | None = None,
) -> Procedure[service_pb2.ExplainResponse]:
    """Plans a run on inputs of these types and shapes, without sending their data."""
    request = self._request(inputs)
    request.explain = True
    reply = yield from self._session.send(request, self._session.begin(timeout, metadata))
    plan: service_pb2.ExplainResponse = reply.message
    return plan


class Model(NamedModel):
    """What `Client.model` returns."""

    run = _effects.blocking(_run)
    explain = _effects.blocking(_explain)


class AsyncModel(NamedModel):
    """What `AsyncClient.model` returns."""

    run = _effects.awaitable(_run)
    explain = _effects.awaitable(_explain)
