"""Arithmetic, activations and casts."""

from __future__ import annotations

from typing import Any

import numpy as np
from onnx import TensorProto

from tilewire.errors import invalid
from tilewire.onnx_import._model import numpy_type
from tilewire.onnx_import._rules import Call, Tensor, from_front, reshaped, rule
from tilewire.stages import Activation, Cast

_OPERATORS = {"Add": "add", "Sub": "subtract", "Mul": "multiply", "Div": "divide"}
_ACTIVATIONS: dict[str, Activation] = {
    "HardSwish": "hard_swish",
    "Sigmoid": "sigmoid",
    "Swish": "silu",
    "Tanh": "tanh",
    "com.microsoft.Gelu": "gelu",
}
_CAST_TYPES = (
    *(TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16, TensorProto.BFLOAT16),
    *(TensorProto.INT8, TensorProto.UINT8, TensorProto.INT16, TensorProto.INT32, TensorProto.INT64),
)


def _is_integer(dtype: np.dtype[Any] | str) -> bool:
    return np.dtype(dtype).kind in "iub"


@rule(*_OPERATORS)
def _arithmetic(call: Call) -> Tensor:
    a, b = call[0], call[1]
    if call.get("axis") is not None:  # Before opset 7, b lined up with a from this axis on.
        trailing = a.ndim - from_front(call.get("axis"), a.ndim) - b.ndim
        b = reshaped(b, (*b.shape, *[1] * trailing))
    result: Tensor = getattr(call.graph, _OPERATORS[call.node.op])(a, b, name=call.name())
    return result


@rule("Sum")
def _sum(call: Call) -> Tensor:
    total = call[0]
    for term in call.all()[1:]:
        total = call.graph.add(total, term, name=call.name())
    return total


@rule("Neg")
def _negate(call: Call) -> Tensor:
    return call.graph.multiply(call[0], np.array(-1, call[0].dtype), name=call.name())


@rule(*_ACTIVATIONS, only={"alpha": [1.0]})
def _activation(call: Call) -> Tensor:
    return call.graph.map(call[0], activation=_ACTIVATIONS[call.node.op], name=call.name())


@rule("Relu")
def _relu(call: Call) -> Tensor:
    if _is_integer(call[0].dtype):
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
    alpha, offset = call.get("alpha", 0.2), np.array(call.get("beta", 0.5), call[0].dtype)
    return call.graph.map(call[0], alpha=alpha, add=offset, clamp=(0, 1), name=call.name())


@rule("Clip", parameters=[1, 2])
def _clip(call: Call) -> Tensor:
    low, high = (np.asarray(call.setting(name, i)).item() for name, i in (("min", 1), ("max", 2)))
    if low is not None and high is not None:
        low = min(low, high)  # Crossed bounds give the upper one everywhere.
    return call.graph.clamp(call[0], low, high, name=call.name())


@rule("Cast", "CastLike", only={"to": _CAST_TYPES})
def _cast(call: Call) -> Tensor:
    x = call[0]
    dtype = numpy_type(call.get("to", 0)) if call.node.op == "Cast" else np.dtype(call[1].dtype)
    if dtype is None:
        raise invalid("the attribute 'to' is missing")
    if dtype == x.dtype:
        return x
    if not _is_integer(dtype):
        return call.graph.cast(x, dtype, name=call.name())
    if not _is_integer(x.dtype) or dtype == np.int64:
        raise invalid(f"a cast from {x.dtype} to {dtype} is not supported")
    return call.graph.map(x, stages=[Cast(dtype, truncate=True)], name=call.name())


@rule("Identity")
def _identity(call: Call) -> Tensor:
    return call[0]


@rule("Dropout", parameters=[2], outputs=1)
def _dropout(call: Call) -> Tensor:
    if call.constant(2, False):
        raise invalid("training_mode is set")
    return call[0]
