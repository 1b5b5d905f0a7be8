"""An imported model: one program if that can serve every call, else one for each kind of call."""

from __future__ import annotations

import contextlib
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeAlias

import grpc
import numpy as np
import numpy.typing as npt

from tilewire._arrays import Array, as_array
from tilewire._definition import FilePath
from tilewire._ops import Math
from tilewire._programs import Loader, Program
from tilewire._shapes import Shape
from tilewire.errors import Error, invalid
from tilewire.onnx_import._check import check, parameter_inputs
from tilewire.onnx_import._convert import Converted, build
from tilewire.onnx_import._errors import NeedsShapesError
from tilewire.onnx_import._model import Model
from tilewire.onnx_import._reading import ModelSource, read
from tilewire.views import Operand, as_view

Constants: TypeAlias = Mapping[str, npt.ArrayLike]

_LEAST_TIMEOUT = 1e-6  # Seconds. A call takes only a positive one.
_KEPT_SHAPES = 1024
_KEPT_PROGRAMS = 8  # Each holds a snapshot of the weights.


def convert(
    model: ModelSource, constants: Constants | None = None, *, keep_unread_inputs: bool = False
) -> Converted:
    """The model as a `Graph` and its outputs. It needs no server.

    With `keep_unread_inputs`, the graph takes the inputs that other runtimes ask their callers for.

    Raises:
        Error: If the model has unsupported parts, or one graph cannot serve all of its calls.
    """
    checked = _read_checked(model, constants)
    if (converted := _for_every_call(checked)) is None:
        raise invalid(_why_specialized(checked))
    for name, (dtype, shape) in checked.unread_inputs.items() if keep_unread_inputs else ():
        # One whose type or rank no graph can declare is left out.
        if dtype is not None and shape is not None:
            with contextlib.suppress(Error):
                converted.graph.input(
                    name, dtype, [n if isinstance(n, int) else None for n in shape]
                )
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
        self._parameters = parameter_inputs(model)
        self._client = client
        self._math: Math = math
        self._lock = threading.Lock()
        self._variants: OrderedDict[Hashable, Program | None] = OrderedDict()
        self._fitting: set[Hashable] = set()  # Shapes that the one program has been seen to take.
        converted = _for_every_call(model)
        self._program = None if converted is None else self._load(converted, {})
        # It holds the weights, so it is kept only if a call may need another conversion.
        self._model = model if converted is None or model.shares_axis_names() else None

    def run(self, inputs: Mapping[str, Operand], **options: Any) -> Any:
        """Runs the model, and returns {output name: array}. The options are `Program.run`'s."""
        shapes = tuple([(name, x.shape) for name, x in inputs.items() if type(x) is np.ndarray])
        if self._program is not None and len(shapes) == len(inputs) and shapes in self._fitting:
            read = {name: x for name, x in inputs.items() if name not in self._unread}
            return self._program.run(read, **options)
        with self._program_for(inputs, options) as (program, operands):
            outputs = program.run(operands, **options)
        are_all = len(shapes) == len(inputs)
        if program is self._program and are_all and len(self._fitting) < _KEPT_SHAPES:
            self._fitting.add(shapes)
        return outputs

    def explain(self, inputs: Mapping[str, Operand], **options: Any) -> Any:
        """The server's plan for these inputs, as `Program.explain` gives it."""
        with self._program_for(inputs, options) as (program, operands):
            return program.explain(operands, **options)

    def _handles(self) -> list[str]:
        with self._lock:
            programs = [self._program, *self._variants.values()]
        return [program.handle for program in programs if program is not None]

    def save(self, path: FilePath, inputs: Mapping[str, Operand] | None = None) -> None:
        """Writes the program file. A model that is converted for each call needs its `inputs`."""
        if inputs:
            with self._program_for(inputs, {}) as (program, _):
                program.save(path)
        elif self._program is not None:
            self._program.save(path)
        else:
            assert self._model is not None
            raise invalid(f"{_why_specialized(self._model)}, or give save() one call's inputs")

    def _load(self, converted: Converted, options: dict[str, Any]) -> Program:
        """Loads a graph within the timeout of a call's `options`, and leaves them the rest."""
        timeout, metadata, start = options.get("timeout"), options.get("metadata"), time.monotonic()
        program = self._client.load(*converted, math=self._math, timeout=timeout, metadata=metadata)
        if timeout is not None:
            options["timeout"] = max(timeout - (time.monotonic() - start), _LEAST_TIMEOUT)
        return program

    @contextmanager
    def _program_for(
        self, inputs: Mapping[str, Operand], options: dict[str, Any]
    ) -> Iterator[tuple[Program, Mapping[str, Operand]]]:
        """The program for a call and its operands, for the time in which the call is made."""
        inputs = {name: x for name, x in inputs.items() if name not in self._unread}
        if (model := self._model) is None:
            assert self._program is not None
            yield self._program, inputs
            return
        if set(inputs) != set(model.inputs):
            raise invalid(f"the model's inputs are {list(model.inputs)}, not {list(inputs)}")
        values = {name: as_array(f"input {name!r}", inputs[name]) for name in self._parameters}
        operands = {name: inputs[name] for name in model.inputs if name not in values}
        shapes = {name: as_view(name, operand).shape for name, operand in operands.items()}

        # Exporters often give one name to axes that may differ, so such a call is still tried.
        mismatch = model.check_shapes(shapes)
        try:
            program = self._program
            if program is not None and mismatch:
                program = self._variant(
                    "axes apart", lambda: _for_every_call(model.with_axes_apart()), options
                )
            yield program or self._specialized(model, values, shapes, options), operands
        except Error as error:
            if mismatch and error.code == grpc.StatusCode.INVALID_ARGUMENT:
                raise replace(error, message=f"{mismatch}: {error.message}") from None
            raise

    def _specialized(
        self,
        model: Model,
        values: Mapping[str, Array],
        shapes: Mapping[str, Shape],
        options: dict[str, Any],
    ) -> Program:
        key = (*shapes.values(), *((x.dtype, x.shape, x.tobytes()) for x in values.values()))
        program = self._variant(
            key, lambda: _for_call(model.with_constants(values), shapes), options
        )
        assert program is not None
        return program

    def _variant(
        self, key: Hashable, make: Callable[[], Converted | None], options: dict[str, Any]
    ) -> Program | None:
        """Another conversion of the model, which is made and loaded unless it is still kept."""
        with self._lock:
            if key not in self._variants:
                converted = make()
                self._variants[key] = None if converted is None else self._load(converted, options)
                if len(self._variants) > _KEPT_PROGRAMS:
                    self._variants.popitem(last=False)
            self._variants.move_to_end(key)
            return self._variants[key]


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
