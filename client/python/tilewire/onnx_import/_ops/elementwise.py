"""Functions of each element, arithmetic and casts."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto

from tilewire._lengths import Length
from tilewire.errors import invalid
from tilewire.graph import Graph
from tilewire.onnx_import._data import (
    Data,
    Tensor,
    formulas,
    from_front,
    has_open_lengths,
    is_half,
    is_integer,
    lengths_array,
    limits,
    reshaped,
    type_of,
)
from tilewire.onnx_import._errors import NeedsShapesError
from tilewire.onnx_import._model import numpy_type, type_name
from tilewire.onnx_import._rules import Call, rule
from tilewire.stages import Cast

# The ops that take one operand and no attribute.
FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "Abs": Graph.abs,
    "Erf": Graph.erf,
    "Exp": Graph.exp,
    "HardSwish": Graph.hard_swish,
    "Sigmoid": Graph.sigmoid,
    "Tanh": Graph.tanh,
    "com.microsoft.Gelu": Graph.gelu,
}
_CAST_TYPES = (
    *(TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16, TensorProto.BFLOAT16),
    *(TensorProto.INT8, TensorProto.UINT8, TensorProto.INT16, TensorProto.INT32, TensorProto.INT64),
)


def as_type(call: Call, x: Tensor, dtype: np.dtype[Any] | str) -> Tensor:
    """Floats in another type, if they are not in that one."""
    return x if x.dtype == dtype else call.graph.cast(x, dtype, name=call.name())


def working_type(x: Tensor) -> np.dtype[Any]:
    """The type for the steps of one op, which may round only its result to 16 bits."""
    return np.dtype(np.float32 if is_half(x.dtype) else x.dtype)


@rule(*FUNCTIONS)
def _function(call: Call) -> Tensor:
    return FUNCTIONS[call.op](call.graph, call[0], name=call.name())


def _quotient(a: int | Length, b: int | Length) -> int | Length:
    """ONNX's integer division rounds towards zero, and a formula's rounds down."""
    if Length.max(b, 0) != b:
        raise NeedsShapesError
    return Length.max(a, 0) // b - Length.max(-a, 0) // b


# For each, the graph's op and the same on lengths.
_OPERATORS: dict[str, tuple[Callable[..., Tensor], Callable[[Any, Any], Any]]] = {
    "Add": (Graph.add, operator.add),
    "Sub": (Graph.subtract, operator.sub),
    "Mul": (Graph.multiply, operator.mul),
    "Div": (Graph.divide, _quotient),
}


@rule(*_OPERATORS, ignores=["broadcast"])
def _arithmetic(call: Call) -> Data:
    on_tensors, on_lengths = _OPERATORS[call.op]
    operands = call.data(0), call.data(1)
    if call.get("axis") is None and all(isinstance(x, np.ndarray) for x in operands):
        combine = np.frompyfunc(lambda a, b: on_lengths(*formulas([a, b])), 2, 1)
        return lengths_array(combine(*(np.asarray(x, object) for x in operands)))
    a, b = call[0], call[1]
    if call.get("axis") is not None:  # Before opset 7, b lined up with a from this axis on.
        trailing = a.ndim - from_front(call.get("axis"), a.ndim) - b.ndim
        b = reshaped(b, (*b.shape, *[1] * trailing))
    return on_tensors(call.graph, a, b, name=call.name())


@rule("Sum")
def _sum(call: Call) -> Tensor:
    total = call[0]
    if call.operand_count > 2:
        total = as_type(call, total, working_type(total))
    for position in range(1, call.operand_count):
        total = call.graph.add(total, call[position], name=call.name())
    return as_type(call, total, call[0].dtype)


@rule("Neg")
def _negate(call: Call) -> Tensor:
    return call.graph.multiply(call[0], np.array(-1, call[0].dtype), name=call.name())


@rule("Swish", only={"alpha": [1.0]})
def _swish(call: Call) -> Tensor:
    return call.graph.silu(call[0], name=call.name())


@rule("Relu")
def _relu(call: Call) -> Tensor:
    if is_integer(call[0].dtype):
        return call.graph.map(call[0], clamp=(0, None), out_dtype=call[0].dtype, name=call.name())
    return call.graph.relu(call[0], name=call.name())


@rule("LeakyRelu")
def _leaky_relu(call: Call) -> Tensor:
    return call.graph.leaky_relu(call[0], call.get("alpha", 0.01), name=call.name())


@rule("Gelu", only={"approximate": ["none", "tanh"]})
def _gelu(call: Call) -> Tensor:
    gelu = call.graph.gelu_tanh if call.get("approximate") == "tanh" else call.graph.gelu
    return gelu(call[0], name=call.name())


@rule("HardSigmoid")
def _hard_sigmoid(call: Call) -> Tensor:
    alpha, offset = call.get("alpha", 0.2), np.array(call.get("beta", 0.5), working_type(call[0]))
    return call.graph.map(call[0], alpha=alpha, add=offset, clamp=(0, 1), name=call.name())


@rule("Clip", parameters=[1, 2], folded_by="rule")
def _clip(call: Call) -> Data:
    x, dtype = call.data(0), type_of(call.data(0))
    lowest, highest = limits(dtype)
    high = call.number("max", 2, highest)
    low = min(call.number("min", 1, lowest), high)  # Crossed bounds give the upper one everywhere.
    if isinstance(x, np.ndarray):
        return np.asarray(np.clip(call.constant(0), low, high), dtype)
    out_dtype = dtype if is_integer(dtype) else None
    return call.graph.map(x, clamp=(low, high), out_dtype=out_dtype, name=call.name())


# The attributes that it ignores are for casts to floats of 8 bits.
@rule("Cast", "CastLike", since=6, only={"to": _CAST_TYPES}, ignores=["saturate", "round_mode"])
def _cast(call: Call) -> Data:
    dtype = numpy_type(call.get("to")) if call.op == "Cast" else type_of(call.data(1))
    if dtype is None:
        raise invalid(f"there is no type {call.get('to')}")
    if has_open_lengths(call.data(0)) and dtype == np.int64:
        return call.data(0)
    x = call[0]
    if x.dtype == np.int32 and dtype == np.float64:
        return _int32_as_float64(call, x)
    if dtype == x.dtype or not is_integer(dtype):
        return as_type(call, x, dtype)
    if not is_integer(x.dtype) or dtype == np.int64:
        raise invalid(f"a cast from {x.dtype} to {type_name(dtype)} is not supported")
    return call.graph.map(x, stages=[Cast(dtype, truncate=True)], name=call.name())


def _int32_as_float64(call: Call, x: Tensor) -> Tensor:
    """The server's casts pass through float32, which holds each half of an int32 exactly."""
    graph, unit = call.graph, np.int32(1 << 16)
    high = graph.multiply(graph.divide(x, unit, name=call.name()), unit, name=call.name())
    low = graph.subtract(x, high, name=call.name())
    return graph.add(*(as_type(call, half, "float64") for half in (high, low)), name=call.name())


@rule("Identity", folded_by="rule")
def _identity(call: Call) -> Data:
    return call.data(0)


@rule(
    "Dropout",
    parameters=[2],
    only={"is_test": [1]},
    ignores=["ratio", "seed", 1],
    outputs=1,
    folded_by="rule",
)
def _dropout(call: Call) -> Data:
    if call.number("training_mode", 2):
        raise invalid("training_mode is set")
    return call.data(0)
