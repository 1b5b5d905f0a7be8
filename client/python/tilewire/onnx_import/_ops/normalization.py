"""Batch norm, layer norm and softmax."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from tilewire._arrays import Array
from tilewire.errors import invalid
from tilewire.onnx_import._data import Tensor, fixed, from_front, is_half, product, reshaped
from tilewire.onnx_import._ops.elementwise import as_type, working_type
from tilewire.onnx_import._rules import Call, rule

_MOST_CANCELLATION = 256  # Costs 8 of a float32's 24 bits.


class BatchNorm(NamedTuple):
    """(x - mean) * factor + bias, with float64 terms for each channel.

    Attributes:
        cancels: The mean is so large beside the results that x * factor + offset would lose them.
    """

    mean: Array
    factor: Array
    bias: Array
    cancels: bool

    @classmethod
    def of(cls, parameters: Sequence[Array], epsilon: float) -> BatchNorm:
        """From the op's scale, bias, mean and variance."""
        scale, bias, mean, variance = (values.astype(np.float64) for values in parameters)
        factor = scale / np.sqrt(variance + epsilon)
        limit = _MOST_CANCELLATION * np.abs([scale, bias]).max(initial=0)
        return cls(mean, factor, bias, not (np.abs(mean * factor) <= limit).all())

    @property
    def offset(self) -> Array:
        """The result for x = 0."""
        return np.asarray(self.bias - self.mean * self.factor)


@rule(
    "BatchNormalization",
    parameters=[1, 2, 3, 4],
    only={"training_mode": [0], "spatial": [1], "is_test": [1]},
    ignores=["momentum"],
    outputs=1,
    folded_by="server",
)
def _batch_norm(call: Call) -> Tensor:
    x, parameters = call[0], [call.constant(position) for position in range(1, 5)]
    if call.output_count > 1:
        raise invalid("it has the outputs of training, which is not supported")
    channels = x.shape[1] if x.ndim > 1 else 1
    if isinstance(channels, int) and any(values.shape != (channels,) for values in parameters):
        raise invalid(f"its operands must have one value for each of {channels} channels")
    norm = BatchNorm.of(parameters, call.get("epsilon", 1e-5))

    def by_channel(values: Array) -> Array:
        return values.astype(working_type(x)).reshape(-1, *[1] * (x.ndim - 2))

    y, offset = x, norm.bias
    if norm.cancels or is_half(x.dtype):
        y = call.graph.subtract(x, by_channel(norm.mean), name=call.name())
    else:
        offset = norm.offset
    y = call.graph.multiply(y, by_channel(norm.factor), name=call.name())
    return as_type(call, call.graph.add(y, by_channel(offset), name=call.name()), x.dtype)


@rule("Softmax")
def _softmax(call: Call) -> Tensor:
    x = call[0]
    axis = from_front(call.get("axis", -1 if call.opset >= 13 else 1), x.ndim)
    if call.opset >= 13 or axis == x.ndim - 1:
        return call.graph.softmax(x, axis, name=call.name())
    rows = reshaped(x, (*x.shape[:axis], product(x.shape[axis:])))
    return reshaped(call.graph.softmax(rows, name=call.name()), x.shape)


@rule("LayerNormalization", only={"stash_type": [TensorProto.FLOAT]}, folded_by="server")
def _layer_norm(call: Call) -> list[Tensor]:
    x, epsilon = call[0], call.get("epsilon", 1e-5)
    axis = from_front(call.get("axis", -1), x.ndim)
    y = call.graph.layer_norm(
        x, call[1], call.optional(2), axis=axis, epsilon=epsilon, name=call.name()
    )
    if not (call.wants(1) or call.wants(2)):
        return [y]
    rows = reshaped(x, (product(x.shape[:axis]), 1, product(x.shape[axis:])))
    rows = as_type(call, rows, "float32")
    mean = call.graph.global_average_pool(rows, name=call.name())
    centred = call.graph.subtract(rows, mean, name=call.name())
    shape = (*x.shape[:axis], *[1] * (x.ndim - axis))
    return [y, reshaped(mean, shape), reshaped(_inverse_deviation(call, centred, epsilon), shape)]


def _inverse_deviation(call: Call, centred: Tensor, epsilon: float) -> Tensor:
    """1 / sqrt(variance + epsilon) of each row.

    No op takes a root, but a layer norm divides by one. Each row gets two more elements, +probe and
    -probe, whose squares add up to epsilon's share. What the norm makes of them gives the divisor.
    """
    if epsilon <= 0:
        raise invalid(f"epsilon is {epsilon}, but the output InvStdDev needs a positive one")
    (count,) = fixed(centred.shape[2:])
    probe, one_more = math.sqrt(count * epsilon / 2), [(0, 0), (0, 0), (0, 1)]
    probed = centred.pad(one_more, probe).pad(one_more, -probe)
    normal = call.graph.layer_norm(probed, epsilon=0, name=call.name())
    spread = call.graph.subtract(normal[..., -2:-1], normal[..., -1:], name=call.name())
    factor = math.sqrt(count / (count + 2)) / (2 * probe)
    return call.graph.map(spread, alpha=factor, name=call.name())
