"""The ops into which ONNX Runtime's optimizers fuse activations, products and norms."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from onnx import TensorProto

from tilewire.errors import invalid
from tilewire.onnx_import._data import Tensor
from tilewire.onnx_import._ops.elementwise import swish, working_type
from tilewire.onnx_import._ops.generators import positions
from tilewire.onnx_import._ops.layers import WINDOWED, conv_window
from tilewire.onnx_import._rules import RULES, Call, rule

_ACTIVATIONS = ("Clip", "HardSigmoid", "HardSwish", "LeakyRelu", "Relu", "Sigmoid", "Tanh")
_EPSILON = 1e-12  # The default of the norms with a sum.


def _plus(call: Call, x: Tensor, position: int) -> Tensor:
    """x plus an operand that may be left out."""
    return call.ops.add(x, call[position]) if call.has(position) else x


@rule("com.microsoft.BiasGelu", "com.microsoft.FastGelu", folded_by="server")
def _bias_gelu(call: Call) -> Tensor:
    x = _plus(call, call[0], 1)
    return call.ops.gelu(x) if call.op.endswith("BiasGelu") else call.ops.gelu_tanh(x)


@rule("com.microsoft.QuickGelu", folded_by="server")
def _quick_gelu(call: Call) -> Tensor:
    return swish(call, default_alpha=1.702)


def _activated(call: Call, x: Tensor, parameters: Sequence[float | None]) -> Tensor:
    match call.get("activation"), *parameters:
        case (None,):
            return x
        case ("Relu" | "Sigmoid" | "Tanh" as name,):
            return call.ops.map(x, activation=name.lower())
        case "HardSwish", *_:
            return call.ops.hard_swish(x)
        case "LeakyRelu", float(alpha):
            return call.ops.leaky_relu(x, alpha)
        case "Clip", float(low), float(high):
            return call.ops.clamp(x, low, high)
        case "HardSigmoid", float(alpha), float(beta):
            return call.ops.map(x, alpha=alpha, add=np.array(beta, working_type(x)), clamp=(0, 1))
    raise invalid(f"the activation {call.get('activation')} does not take {list(parameters)}")


@rule(
    "com.microsoft.FusedConv",
    only={**WINDOWED["only"], "activation": _ACTIVATIONS},
    folded_by="server",
)
def _fused_conv(call: Call) -> Tensor:
    y = call.ops.conv(call[0], call[1], bias=call.optional(2), **conv_window(call, call[1]))
    return _activated(call, _plus(call, y, 3), call.get("activation_params", []))


@rule("com.microsoft.FusedGemm", only={"activation": _ACTIVATIONS}, folded_by="server")
def _fused_gemm(call: Call) -> Tensor:
    y = RULES["Gemm"].convert(call)
    assert isinstance(y, Tensor)
    parameters = (call.get(f"activation_{name}") for name in ("alpha", "beta"))
    return _activated(call, y, [value for value in parameters if value is not None])


@rule("com.microsoft.FusedMatMul", folded_by="server")
def _fused_matmul(call: Call) -> Tensor:
    def oriented(x: Tensor, side: str) -> Tensor:
        order = list(range(x.ndim))
        if call.get(f"transBatch{side}"):  # The rows come first, before the batch.
            order = [*order[1:-1], 0, order[-1]]
        if call.get(f"trans{side}"):
            order[-2:] = order[-2:][::-1]
        return x if order == sorted(order) else x.permute(order)

    a, b = oriented(call[0], "A"), oriented(call[1], "B")
    return call.ops.matmul(a, b, alpha=call.get("alpha", 1.0))


@rule(
    "SimplifiedLayerNormalization",
    only={"stash_type": [TensorProto.FLOAT]},
    outputs=1,
    folded_by="server",
)
def _simplified_norm(call: Call) -> Tensor:
    y = RULES["RMSNormalization"].convert(call)
    assert isinstance(y, Tensor)
    return y


@rule(
    "com.microsoft.SkipLayerNormalization",
    "com.microsoft.SkipSimplifiedLayerNormalization",
    folded_by="server",
)
def _skip_norm(call: Call) -> list[Tensor]:
    if call.wants(1) or call.wants(2):
        raise invalid("the outputs mean and inv_std_var are for training, which is not supported")
    is_rms, epsilon = "Simplified" in call.op, call.get("epsilon", _EPSILON)
    # The bias comes first, so that both sums join the product before them.
    total = call.ops.add(_plus(call, call[0], 3 if is_rms else 4), call[1])
    if is_rms:
        y = call.ops.rms_norm(total, call[2], epsilon=epsilon)
    else:
        y = call.ops.layer_norm(total, call[2], call.optional(3), epsilon=epsilon)
    return [y, y, y, total]


@rule(
    "com.microsoft.EmbedLayerNormalization",
    "com.microsoft.QEmbedLayerNormalization",
    ignores=["mask_index_type"],
    folded_by="server",
)
def _embed(call: Call) -> list[Tensor]:
    ids, ops, is_quantized = call[0], call.ops, "QEmbed" in call.op
    if ids.ndim != 2:
        raise invalid(f"input_ids has shape {ids.shape}, but must have two axes")

    def weights(position: int, rows: Tensor | None = None) -> Tensor:
        """The five scales follow the mask, and the five zero points follow those."""
        x = call[position] if rows is None else ops.gather(call[position], rows)
        if not is_quantized:
            return x
        return ops.dequantize(x, call.constant(position + 6), call.constant(position + 11))

    places = call[8] if call.has(8) and not is_quantized else positions(call, ids.shape[1], 1, 2)
    total = ops.add(weights(2, ids), weights(3, places))
    if call.has(1) or call.has(4):
        total = ops.add(total, weights(4, call[1]))
    y = ops.layer_norm(total, weights(5), weights(6), epsilon=call.get("epsilon", _EPSILON))
    is_token = ops.equal(call[7], np.int32(1)) if call.has(7) else ops.not_equal(ids, ids)
    return [y, ops.reduce_sum(ops.astype(is_token, "int32"), [1]), total]
