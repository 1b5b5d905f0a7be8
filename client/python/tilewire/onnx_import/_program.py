"""An imported model: one program if that can serve every call, else one for each kind of call."""

from __future__ import annotations

import threading
import time
from collections import OrderedDict
from collections.abc import Hashable, Mapping
from typing import Any, TypeAlias

import numpy.typing as npt

from tilewire._arrays import as_array
from tilewire._definition import FilePath
from tilewire._ops import Math
from tilewire._programs import Loader, Program
from tilewire._shapes import Shape
from tilewire.errors import invalid
from tilewire.onnx_import._check import check, parameter_inputs
from tilewire.onnx_import._convert import Converted, build
from tilewire.onnx_import._errors import NeedsShapesError
from tilewire.onnx_import._model import Model
from tilewire.onnx_import._reading import ModelSource, read
from tilewire.views import Operand, as_view

Constants: TypeAlias = Mapping[str, npt.ArrayLike]

_LEAST_TIMEOUT = 1e-6  # Seconds. A call takes only a positive one.
_KEPT_PROGRAMS = 8  # Each holds a snapshot of the weights.


def convert(model: ModelSource, constants: Constants | None = None) -> Converted:
    """The model as a `Graph` and its outputs. It needs no server.

    Raises:
        Error: If the model has unsupported parts, or one graph cannot serve all of its calls.
    """
    checked = _read_checked(model, constants)
    if (converted := _for_every_call(checked)) is None:
        raise invalid(_why_specialized(checked))
    return converted


def load(
    client: Loader, model: ModelSource, *, math: Math = "strict", constants: Constants | None = None
) -> OnnxProgram:
    """What `Client.load_onnx` does."""
    return OnnxProgram(client, _read_checked(model, constants), math)


class OnnxProgram:
    """A model that is ready to run. Threads may share it.

    Some models take scales, shapes or the like as inputs, or do more with their open lengths than a
    formula can. Such a model is converted when it runs, for the values and shapes of that call.

    Attributes:
        inputs: The names of what each call supplies. Inputs that nothing reads may be left out.
        outputs: The keys of what `run` returns.
    """

    def __init__(self, client: Loader, model: Model, math: Math) -> None:
        self.inputs = list(model.inputs)
        self.outputs = list(model.outputs)
        self._unread = model.unread_inputs
        self._client = client
        self._math: Math = math
        self._lock = threading.Lock()
        self._specialized: OrderedDict[Hashable, Program] = OrderedDict()
        converted = _for_every_call(model)
        self._source: Program | Model = model if converted is None else self._load(converted, {})

    def run(self, inputs: Mapping[str, Operand], **options: Any) -> Any:
        """Runs the model, and returns {output name: array}. The options are `Program.run`'s."""
        program, operands = self._program_for(inputs, options)
        return program.run(operands, **options)

    def explain(self, inputs: Mapping[str, Operand], **options: Any) -> Any:
        """The server's plan for these inputs, as `Program.explain` gives it."""
        program, operands = self._program_for(inputs, options)
        return program.explain(operands, **options)

    def save(self, path: FilePath, inputs: Mapping[str, Operand] | None = None) -> None:
        """Writes the program file. A model that is converted for each call needs its `inputs`."""
        if isinstance(self._source, Model) and inputs is None:
            raise invalid(f"{_why_specialized(self._source)}, or give save() one call's inputs")
        self._program_for(inputs or {}, {})[0].save(path)

    def _load(self, converted: Converted, options: dict[str, Any]) -> Program:
        """Loads a graph within the timeout of a call's `options`, and leaves them the rest."""
        timeout, metadata, start = options.get("timeout"), options.get("metadata"), time.monotonic()
        program = self._client.load(*converted, math=self._math, timeout=timeout, metadata=metadata)
        if timeout is not None:
            options["timeout"] = max(timeout - (time.monotonic() - start), _LEAST_TIMEOUT)
        return program

    def _program_for(
        self, inputs: Mapping[str, Operand], options: dict[str, Any]
    ) -> tuple[Program, Mapping[str, Operand]]:
        inputs = {name: x for name, x in inputs.items() if name not in self._unread}
        if not isinstance(model := self._source, Model):
            return model, inputs
        if set(inputs) != set(model.inputs):
            raise invalid(f"the model's inputs are {list(model.inputs)}, not {list(inputs)}")
        values = {
            name: as_array(f"input {name!r}", inputs[name]) for name in parameter_inputs(model)
        }
        operands = {name: inputs[name] for name in model.inputs if name not in values}
        shapes = {name: as_view(name, operand).shape for name, operand in operands.items()}
        model.check_shapes(shapes)
        key = (*shapes.values(), *((x.dtype, x.shape, x.tobytes()) for x in values.values()))
        with self._lock:
            if key not in self._specialized:
                converted = _for_call(model.with_constants(values), shapes)
                self._specialized[key] = self._load(converted, options)
                if len(self._specialized) > _KEPT_PROGRAMS:
                    self._specialized.popitem(last=False)
            self._specialized.move_to_end(key)
            return self._specialized[key], operands


def _read_checked(source: ModelSource, constants: Constants | None) -> Model:
    model = read(source).with_constants(constants or {})
    check(model)
    return model


def _for_every_call(model: Model) -> Converted | None:
    try:
        return None if parameter_inputs(model) else build(model, {})
    except NeedsShapesError:
        return None


def _for_call(model: Model, shapes: Mapping[str, Shape]) -> Converted:
    try:
        return build(model, shapes)
    except NeedsShapesError:
        raise invalid("the model's graph depends on values that only running it gives") from None


def _why_specialized(model: Model) -> str:
    if names := parameter_inputs(model):
        return f"the graph depends on the values of the inputs {names}; pass them as constants="
    return "the graph depends on lengths that the model's inputs leave open; fix those in the model"
