"""The `tilewire-convert` command, which turns an ONNX model into a program file."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

import tilewire
from tilewire import _dtypes, _files
from tilewire._definition import Definition
from tilewire._lengths import Length
from tilewire._shapes import Spec
from tilewire._value import Value
from tilewire.errors import Error, invalid
from tilewire.v1 import program_pb2
from tilewire.views import as_view

if TYPE_CHECKING:
    import onnx

_NAME = "tilewire-convert"

# The importer's advice is for Python callers.
_ADVICE = {
    "pass them as constants=": "fix them with --constant NAME=VALUE",
    "fix those in the model": "fix those with --shape NAME=LENGTHS",
    "constants holds": "--constant names",
}


def main() -> int:
    """Returns 0 for success and 1 for a failure. A wrong command line exits with 2."""
    arguments = _parser().parse_args()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _exit_on_signal)
    try:
        with contextlib.redirect_stdout(sys.stderr):  # Standard output may be the program file.
            if arguments.list_weights:
                parts = _weight_files(arguments.model)
            else:
                with _showing_time(f"converting {_printable(arguments.model)}"):
                    parts = _convert(arguments).encode()
    except Exception as error:  # A damaged model brings exceptions of every kind.
        return _report(arguments.model, error)
    try:
        _write(parts, arguments.output, arguments.model)
    except (Error, OSError) as error:
        return _report(arguments.output, error)
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        _NAME, description="Turns an ONNX model into a Tilewire program file.", allow_abbrev=False
    )
    parser.add_argument("model", help="an ONNX file, with any external weights beside it")
    parser.add_argument(
        "-o", "--output", required=True, metavar="FILE", help="- is standard output"
    )
    parser.add_argument(
        "--math",
        choices=["strict", "fast"],
        default="strict",
        help="strict, the default, gives the same bits everywhere",
    )
    parser.add_argument(
        "--shape",
        action="append",
        default=[],
        type=_shape,
        metavar="NAME=LENGTHS",
        help="fix an input's open lengths, as in pixels=_,3,224,224, where _ changes nothing",
    )
    parser.add_argument(
        "--constant",
        action="append",
        default=[],
        type=_named,
        metavar="NAME=VALUE",
        help="fix an input to a .npy file, or to a number or list in JSON",
    )
    parser.add_argument(
        "--list-weights",
        action="store_true",
        help="write only the names of the external weight files, each ending in a zero byte",
    )
    parser.add_argument("--version", action="version", version=tilewire.__version__)
    return parser


def _named(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} does not start with NAME=")
    return name, value


def _shape(text: str) -> tuple[str, list[int | None]]:
    name, value = _named(text)
    words = [word.strip() for word in value.split(",")] if value else []
    if not all(word == "_" or (word.isdecimal() and int(word) < 1 << 63) for word in words):
        raise argparse.ArgumentTypeError(f"{value!r} is not lengths with commas between them")
    return name, [None if word == "_" else int(word) for word in words]


def _exit_on_signal(number: int, _: object) -> NoReturn:
    """Unwinds the stack, which removes a partial file."""
    sys.exit(128 + number)


def _convert(arguments: argparse.Namespace) -> Definition:
    from tilewire import onnx_import  # Its error says how to install the onnx package.

    constants = {name: _constant(name, text) for name, text in arguments.constant}
    model = arguments.model
    if arguments.shape:
        model = _with_shapes(model, dict(arguments.shape))
    graph, outputs = onnx_import.convert(model, constants, keep_unread_inputs=True)
    definition = graph._builder.finish(outputs, arguments.math)
    specs = {
        name: x._spec if isinstance(x, Value) else as_view(name, x)._spec
        for name, x in outputs.items()
    }
    if any(dtype == _dtypes.UNKNOWN or shape is None for dtype, shape in specs.values()):
        return definition
    return replace(definition, outputs=tuple(_declaration(*item) for item in specs.items()))


def _declaration(name: str, spec: Spec) -> program_pb2.Input:
    shape = spec.shape or ()
    return program_pb2.Input(
        name=name,
        dtype=spec.dtype,
        shape=[n if isinstance(n, int) else -1 for n in shape],
        axis_names=[
            str(n) if isinstance(n, Length) and str(n).isidentifier() else "" for n in shape
        ],
    )


def _weight_files(model: str) -> list[bytes | memoryview]:
    """A further zero byte ends the list, so that a reader knows that it is whole."""
    from tilewire.onnx_import._reading import weight_files

    return [*(os.fsencode(name) + b"\0" for name in weight_files(model)), b"\0"]


@contextlib.contextmanager
def _showing_time(label: str) -> Iterator[None]:
    """On a terminal, counts the seconds of work that takes more than a moment."""
    start, done = time.monotonic(), threading.Event()

    def draw() -> None:
        if not sys.stderr.isatty() or done.wait(0.3):
            return None
        while True:
            print(
                f"\r{label}  {time.monotonic() - start:.1f} s", end="", file=sys.stderr, flush=True
            )
            if done.wait(0.1):
                return print(file=sys.stderr)

    drawing = threading.Thread(target=draw)
    drawing.start()
    try:
        yield
    finally:
        done.set()
        drawing.join()


def _constant(name: str, text: str) -> Any:
    try:
        return np.load(text, allow_pickle=False) if text.endswith(".npy") else json.loads(text)
    except (EOFError, OSError, ValueError) as error:
        raise invalid(f"--constant {name}: {text!r} is no .npy file or JSON: {error}") from None


def _with_shapes(path: str, shapes: Mapping[str, Sequence[int | None]]) -> onnx.ModelProto:
    """The model with some lengths of its inputs fixed."""
    import onnx

    model = onnx.load(path)
    inputs = {value.name: value.type.tensor_type for value in model.graph.input}
    for name, lengths in shapes.items():
        if name not in inputs:
            raise invalid(f"--shape names {name!r}; the inputs are {list(inputs)}")
        if not inputs[name].HasField("shape"):
            inputs[name].shape.CopyFrom(onnx.TensorShapeProto(dim=[{} for _ in lengths]))
        axes = inputs[name].shape.dim
        if len(axes) != len(lengths):
            raise invalid(f"--shape gives {name!r} {len(lengths)} axes, but it has {len(axes)}")
        for index, (axis, length) in enumerate(zip(axes, lengths, strict=True)):
            if length is None:
                continue
            if axis.HasField("dim_value") and 0 <= axis.dim_value != length:
                raise invalid(f"axis {index} of {name!r} is {axis.dim_value}, not {length}")
            axis.dim_value = length
    return model


def _write(parts: list[bytes | memoryview], output: str, model: str) -> None:
    if output == "-":
        with open(sys.stdout.fileno(), "wb", closefd=False) as file:
            file.writelines(parts)
    elif Path(output).exists() and Path(output).samefile(model):
        raise invalid("the output is the model itself")
    else:
        with _files.replacing(Path(output)) as file:
            file.writelines(parts)


def _report(path: str, error: Exception) -> int:
    """Prints one line that names the file and the cause, and returns the exit status."""
    if isinstance(error, Error):
        cause = error.message
    elif isinstance(error, OSError | ImportError):
        cause = getattr(error, "strerror", None) or str(error)
    else:
        cause = f"{type(error).__name__}: {error}"
    for theirs, ours in _ADVICE.items():
        cause = cause.replace(theirs, ours)
    if not cause.startswith(f"{path} "):
        cause = f"{path}: {cause}"
    line = " ".join(part.strip() for part in cause.splitlines())
    print(f"{_NAME}: {_printable(line)}", file=sys.stderr)
    return 1


def _printable(text: str) -> str:
    """A model's names must not reach a terminal as control characters."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
