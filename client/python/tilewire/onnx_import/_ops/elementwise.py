"""Functions of each element, arithmetic and casts."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto

from tilewire._arrays import Array
from tilewire.errors import invalid
from tilewire.graph import Graph
from tilewire.onnx_import._data import (
    Data,
    Tensor,
    expanded,
    formulas,
    from_front,
    is_half,
    is_integer,
    limits,
    reshaped,
    type_of,
)
from tilewire.onnx_import._model import numpy_type
from tilewire.onnx_import._rules import Call, rule

# The ops that take one operand and no attribute, each with the graph's name for it.
FUNCTIONS = {
    **{op: op.lower() for op in ("Abs", "Ceil", "Floor", "Round", "Sign", "Sqrt")},
    **{op: op.lower() for op in ("Erf", "Exp", "Expm1", "Log", "Log1p", "Sigmoid", "Softplus")},
    **{op: op.lower() for op in ("Sin", "Cos", "Tan", "Asin", "Acos", "Atan")},
    **{op: op.lower() for op in ("Sinh", "Cosh", "Tanh", "Asinh", "Acosh", "Atanh")},
    "HardSwish": "hard_swish",
    "Neg": "negative",
    "com.microsoft.Gelu": "gelu",
}
_POWER_ERROR = 2.0**-46  # A bound on the relative one of a float64 power below 2**63.
_CAST_TYPES = (
    *(TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16, TensorProto.BFLOAT16),
    *(TensorProto.INT8, TensorProto.INT16, TensorProto.INT32, TensorProto.INT64),
    *(TensorProto.UINT8, TensorProto.UINT16, TensorProto.UINT32, TensorProto.UINT64),
    TensorProto.BOOL,
)


def as_type(call: Call, x: Tensor, dtype: np.dtype[Any] | str) -> Tensor:
    """x in another type, as ONNX's Cast gives it."""
    if x.dtype == dtype:
        return x
    is_stage = not is_integer(dtype) and not is_integer(x.dtype)  # A stage can join a product.
    if is_stage or (x.dtype == np.int32 and np.dtype(dtype) == np.float32):
        return call.ops.cast(x, dtype)
    return call.ops.astype(x, dtype)


def working_type(x: Tensor) -> np.dtype[Any]:
    """The type for the steps of one op, which may round only its result to 16 bits."""
    return np.dtype(np.float32 if is_half(x.dtype) else x.dtype)


def widened(call: Call, x: Tensor) -> Tensor:
    """x in its working type."""
    return as_type(call, x, working_type(x))


def as_reals(call: Call, x: Tensor) -> Tensor:
    """The same, but with integers as float64."""
    return as_type(call, x, "float64") if is_integer(x.dtype) else widened(call, x)


def like(x: Tensor, number: float) -> Array:
    """A number in the type of x."""
    return np.array(number).astype(x.dtype)


def broadcast_pair(call: Call) -> tuple[Tensor, Tensor]:
    """Both operands. Before opset 7, the second lined up with the first from `axis` on."""
    a, b = call[0], call[1]
    if call.get("axis") is None:
        return a, b
    trailing = a.ndim - from_front(call.get("axis"), a.ndim) - b.ndim
    return a, reshaped(b, (*b.shape, *[1] * trailing))


@rule(*FUNCTIONS)
def _function(call: Call) -> Tensor:
    if call.op == "Erf" and is_integer(call[0].dtype):  # Opset 9 allows that.
        return as_type(call, call.ops.erf(as_type(call, call[0], "float32")), call[0].dtype)
    function: Callable[[Tensor], Tensor] = getattr(call.ops, FUNCTIONS[call.op])
    return function(call[0])


@rule("Reciprocal")
def _reciprocal(call: Call) -> Tensor:
    return call.ops.divide(like(call[0], 1), call[0])


_OPERATORS = {"Add": Graph.add, "Sub": Graph.subtract, "Mul": Graph.multiply, "Div": Graph.divide}


@rule(*_OPERATORS, ignores=["broadcast"])
def _arithmetic(call: Call) -> Tensor:
    a, b = broadcast_pair(call)
    if call.op == "Div" and is_integer(a.dtype):  # A divisor of 0 then fails the run.
        return call.ops.truncate_divide(a, b)
    return _OPERATORS[call.op](call.graph, a, b, name=call.name())


@rule("Mod", only={"fmod": [0, 1]})
def _mod(call: Call) -> Tensor:
    return (call.ops.fmod if call.get("fmod") else call.ops.remainder)(call[0], call[1])


@rule("Pow", ignores=["broadcast"])
def _power(call: Call) -> Tensor:
    x, exponent = broadcast_pair(call)
    if call.is_constant(1) and exponent.ndim <= x.ndim and call.constant(1).ravel().tolist() == [2]:
        return call.ops.multiply(x, x)
    dtype = x.dtype
    if exponent.dtype != dtype and is_integer(dtype):
        dtype = np.dtype(np.int64 if is_integer(exponent.dtype) else np.float64)
    elif exponent.dtype != dtype:
        dtype = np.dtype(np.float64) if exponent.dtype == np.float64 else working_type(x)
    y = call.ops.power(as_type(call, x, dtype), as_type(call, exponent, dtype))
    if is_integer(x.dtype) and not is_integer(dtype):  # 728.9999999999999 must not become 728.
        whole = call.ops.round(y)
        error = call.ops.abs(call.ops.divide(call.ops.subtract(y, whole), y))
        y = call.ops.where(call.ops.less(error, _POWER_ERROR), whole, y)
    return as_type(call, y, x.dtype)


@rule("Sum", "Mean")
def _sum(call: Call) -> Tensor:
    total, count = call[0], call.operand_count
    if count > 2 or call.op == "Mean":
        total = widened(call, total)
    for position in range(1, count):
        total = call.ops.add(total, call[position])
    if call.op == "Mean":
        total = call.ops.divide(total, like(total, count))
    return as_type(call, total, call[0].dtype)


@rule("Max", "Min")
def _extreme(call: Call) -> Tensor:
    best = call[0]
    for position in range(1, call.operand_count):
        best = (call.ops.maximum if call.op == "Max" else call.ops.minimum)(best, call[position])
    return best


@rule("PRelu")
def _prelu(call: Call) -> Tensor:
    x, slope = call[0], call[1]
    if call.opset < 7 and slope.ndim == 1:  # It then has one slope, or one for each channel.
        slope = reshaped(slope, (*slope.shape, *[1] * (x.ndim - 2)))
    return call.ops.prelu(x, slope)


@rule("Swish")
def swish(call: Call, default_alpha: float = 1.0) -> Tensor:
    """x * sigmoid(alpha * x)."""
    if (alpha := call.get("alpha", default_alpha)) == 1:
        return call.ops.silu(call[0])
    x = widened(call, call[0])
    gate = call.ops.map(x, alpha=alpha, activation="sigmoid")
    return as_type(call, call.ops.multiply(x, gate), call[0].dtype)


@rule("Relu")
def _relu(call: Call) -> Tensor:
    x = call[0]
    return call.ops.maximum(x, like(x, 0)) if is_integer(x.dtype) else call.ops.relu(x)


@rule("Shrink")  # ONNX's function for it would cut the bias to an integer.
def _shrink(call: Call) -> Tensor:
    x, ops = as_reals(call, call[0]), call.ops
    bias, limit = like(x, call.get("bias", 0.0)), like(x, call.get("lambd", 0.5))
    above = ops.where(ops.greater(x, limit), ops.subtract(x, bias), like(x, 0))
    return as_type(call, ops.where(ops.less(x, -limit), ops.add(x, bias), above), call[0].dtype)


@rule("LeakyRelu")
def _leaky_relu(call: Call) -> Tensor:
    return call.ops.leaky_relu(call[0], call.get("alpha", 0.01))


@rule("Gelu", only={"approximate": ["none", "tanh"]})
def _gelu(call: Call) -> Tensor:
    gelu = call.ops.gelu_tanh if call.get("approximate") == "tanh" else call.ops.gelu
    return gelu(call[0])


@rule("HardSigmoid")
def _hard_sigmoid(call: Call) -> Tensor:
    alpha, offset = call.get("alpha", 0.2), np.array(call.get("beta", 0.5), working_type(call[0]))
    return call.ops.map(call[0], alpha=alpha, add=offset, clamp=(0, 1))


@rule("Clip", parameters=[1, 2], computable=[1, 2], folded_by="rule")
def _clip(call: Call) -> Data:
    dtype = type_of(call.data(0))
    lowest, highest = limits(dtype)
    if call.is_constant(1, 2):
        high = call.number("max", 2, highest)
        low = min(call.number("min", 1, lowest), high)  # Crossed bounds give the upper one.
        if call.is_constant(0):
            return np.asarray(np.clip(call.constant(0), low, high), dtype)
        if not is_integer(dtype):
            return call.ops.map(call[0], clamp=(low, high))
    floor, ceiling = (
        reshaped(call[position], ()) if call.has(position) else np.array(limit, dtype)
        for position, limit in ((1, lowest), (2, highest))
    )
    return call.ops.minimum(call.ops.maximum(call[0], floor), ceiling)


# The attributes that it ignores are for casts to floats of 8 bits.
@rule("Cast", "CastLike", since=6, only={"to": _CAST_TYPES}, ignores=["saturate", "round_mode"])
def _cast(call: Call) -> Data:
    dtype = numpy_type(call.get("to")) if call.op == "Cast" else type_of(call.data(1))
    if dtype is None:
        raise invalid(f"there is no type {call.get('to')}")
    return call.constant(0).astype(dtype) if call.is_constant(0) else as_type(call, call[0], dtype)


@rule("Identity", folded_by="rule")
def _identity(call: Call) -> Data:
    return call.data(0)


@rule(
    "Dropout",
    parameters=[2],
    only={"is_test": [1]},
    ignores=["ratio", "seed", 1],
    note="inference only",
    folded_by="rule",
)
def _dropout(call: Call) -> list[Data]:
    if call.number("training_mode", 2):
        raise invalid("training_mode is set")
    x = call.data(0)
    if not call.wants(1):
        return [x]
    return [x, expanded(np.ones((), bool if call.opset >= 10 else type_of(x)), formulas(x.shape))]
