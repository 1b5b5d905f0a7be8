"""The norms, and softmax with its relatives."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto

from tilewire._arrays import Array
from tilewire.errors import invalid
from tilewire.onnx_import._data import (
    Tensor,
    distinct_axes,
    formulas,
    from_front,
    is_half,
    product,
    reshaped,
)
from tilewire.onnx_import._ops.elementwise import as_type, like, widened, working_type
from tilewire.onnx_import._ops.generators import positions
from tilewire.onnx_import._ops.reductions import Reducer
from tilewire.onnx_import._rules import Call, rule

_MOST_CANCELLATION = 256  # Costs 8 of a float32's 24 bits.
_NORM: dict[str, Any] = {"only": {"stash_type": [TensorProto.FLOAT]}, "folded_by": "server"}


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
        y = call.ops.subtract(x, by_channel(norm.mean))
    else:
        offset = norm.offset
    y = call.ops.multiply(y, by_channel(norm.factor))
    return as_type(call, call.ops.add(y, by_channel(offset)), x.dtype)


@rule("Softmax", "LogSoftmax", "Hardmax")
def _softmax(call: Call) -> Tensor:
    x = call[0]
    axis = from_front(call.get("axis", -1 if call.opset >= 13 else 1), x.ndim)
    is_one_axis = call.opset >= 13 or axis == x.ndim - 1
    rows = x if is_one_axis else reshaped(x, (*x.shape[:axis], product(x.shape[axis:])))
    if call.op == "Hardmax":
        best = call.ops.argmax(rows, axis, keep_axes=True)
        is_best = call.ops.equal(best, positions(call, rows.shape[axis], axis, rows.ndim))
        y = as_type(call, is_best, x.dtype)
    else:
        y = (call.ops.softmax if call.op == "Softmax" else call.ops.log_softmax)(rows, axis)
    return y if rows is x else reshaped(y, x.shape)


@rule("LayerNormalization", **_NORM)
def _layer_norm(call: Call) -> list[Tensor]:
    x, epsilon = call[0], call.get("epsilon", 1e-5)
    axis = from_front(call.get("axis", -1), x.ndim)
    y = call.ops.layer_norm(x, call[1], call.optional(2), axis=axis, epsilon=epsilon)
    if not (call.wants(1) or call.wants(2)):
        return [y]
    mean, _, variance = _moments(call, as_type(call, x, "float32"), range(axis, x.ndim))
    deviation = call.ops.sqrt(call.ops.add(variance, np.float32(epsilon)))
    return [y, mean, call.ops.divide(np.float32(1), deviation)]


def _moments(call: Call, x: Tensor, axes: Sequence[int]) -> tuple[Tensor, Tensor, Tensor]:
    """The mean, x without it, and the variance."""
    reducer = Reducer(call, axes, keep_axes=True)
    mean = reducer.mean(x)
    centred = call.ops.subtract(x, mean)
    return mean, centred, reducer.mean(call.ops.multiply(centred, centred))


@rule("MeanVarianceNormalization", folded_by="server")
def _standardize(call: Call) -> Tensor:
    x = widened(call, call[0])
    axes = distinct_axes(call.get("axes", [0, 2, 3]) or range(x.ndim), x.ndim)
    _, centred, variance = _moments(call, x, axes)
    deviation = call.ops.add(call.ops.sqrt(variance), like(x, call.get("epsilon", 1e-9)))
    return as_type(call, call.ops.divide(centred, deviation), call[0].dtype)


@rule("RMSNormalization", **_NORM)
def _rms_norm(call: Call) -> Tensor:
    x, scale = call[0], call[1]
    options = {"axis": call.get("axis", -1), "epsilon": call.get("epsilon", 1e-5)}
    if x.dtype == scale.dtype:
        return call.ops.rms_norm(x, scale, **options)
    return call.ops.multiply(as_type(call, call.ops.rms_norm(x, **options), scale.dtype), scale)


@rule("GroupNormalization", "InstanceNormalization", **_NORM)
def _group_norm(call: Call) -> Tensor:
    x, scale, bias, epsilon = call[0], call[1], call[2], call.get("epsilon", 1e-5)
    if call.op == "InstanceNormalization":
        return call.ops.instance_norm(x, scale, bias, epsilon=epsilon)
    if (groups := call.get("num_groups")) < 1:
        raise invalid(f"num_groups is {groups}")
    if call.opset < 21:  # It then has one scale and bias for each group.
        each = formulas([x.shape[1]])[0] // groups
        scale, bias = (v.reshape(groups, 1).expand(-1, each).reshape(-1) for v in (scale, bias))
    return call.ops.group_norm(x, scale, bias, groups=groups, epsilon=epsilon)


@rule("LpNormalization", only={"p": [1, 2]}, folded_by="server")
def _lp_norm(call: Call) -> Tensor:
    return call.ops.lp_norm(call[0], axis=call.get("axis", -1), p=call.get("p", 2))


@rule("LRN", folded_by="server")
def _local_response_norm(call: Call) -> Tensor:
    x, size, ops = widened(call, call[0]), call.get("size"), call.ops
    squares = reshaped(ops.multiply(x, x), (x.shape[0], 1, x.shape[1], product(x.shape[2:])))
    pads = [((size - 1) // 2, size // 2), (0, 0)]
    means = ops.average_pool(squares, (size, 1), strides=1, pads=pads, count_padding=True)
    base = ops.map(means, alpha=call.get("alpha", 1e-4), add=like(x, call.get("bias", 1.0)))
    divisor = ops.power(base, like(x, call.get("beta", 0.75)))
    return as_type(call, ops.divide(x, reshaped(divisor, x.shape)), call[0].dtype)
