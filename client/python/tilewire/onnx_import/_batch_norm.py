"""Folds batch normalization into the weights of the layer before it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from tilewire._arrays import Array
from tilewire.onnx_import._model import Model, Node, Wiring
from tilewire.onnx_import._ops.normalization import BatchNorm


def fold_batch_norms(model: Model) -> Model:
    """The model with each batch norm that can be folded replaced by its layer, rescaled."""
    wiring, constants = Wiring(model), dict(model.constants)
    nodes = [
        _folded(node, wiring, constants) or _folded_factor(node, wiring, constants) or node
        for node in model.nodes
    ]
    return replace(model, nodes=nodes, constants=constants).pruned()


def _folded(norm: Node, wiring: Wiring, constants: dict[str, Array]) -> Node | None:
    layer = wiring.private_maker(norm.input(0)) if norm.op == "BatchNormalization" else None
    if layer is None or layer.op not in ("Conv", "ConvTranspose", "Gemm"):
        return None
    if not all(name in constants for name in (*norm.inputs[1:], *layer.inputs[1:]) if name):
        return None
    parameters, weights = [constants[name] for name in norm.inputs[1:]], constants[layer.inputs[1]]
    if len(norm.outputs) > 1 or not _can_take(layer, weights, parameters):
        return None
    terms = BatchNorm.of(parameters, norm.attributes.get("epsilon", 1e-5))
    if terms.cancels:
        return None
    beta = np.float64(layer.attributes.get("beta", 1))
    bias = constants[layer.input(2)] * beta if layer.input(2) and beta else 0

    names = [f"{norm.outputs[0]}/folded {role}" for role in ("weights", "bias")]
    constants[names[0]] = _scaled(layer, weights, terms.factor).astype(weights.dtype)
    constants[names[1]] = (bias * terms.factor + terms.offset).astype(weights.dtype)
    attributes = {name: value for name, value in layer.attributes.items() if name != "beta"}
    inputs = (layer.inputs[0], *names)
    return replace(layer, inputs=inputs, outputs=norm.outputs, attributes=attributes)


def _folded_factor(multiply: Node, wiring: Wiring, constants: dict[str, Array]) -> Node | None:
    """A frozen batch norm, as detectors have, is a Mul and an Add. The planner fuses the Add."""
    conv = wiring.private_maker(multiply.input(0)) if multiply.op == "Mul" else None
    if conv is None or conv.op != "Conv" or conv.input(2) or multiply.attributes:
        return None
    weights, factor = constants.get(conv.input(1)), constants.get(multiply.input(1))
    if weights is None or factor is None or not weights.dtype == factor.dtype == np.float32:
        return None
    by_channel = (len(weights), *[1] * (weights.ndim - 2))
    if factor.shape not in (by_channel, (1, *by_channel)) or not np.isfinite(factor).all():
        return None
    name = f"{multiply.outputs[0]}/folded weights"
    constants[name] = _scaled(conv, weights, factor.ravel())
    return replace(conv, inputs=(conv.inputs[0], name), outputs=multiply.outputs)


def _can_take(layer: Node, weights: Array, parameters: list[Array]) -> bool:
    """Whether the norm's channels are the layer's, and its weights are wide enough to hold it."""
    if weights.dtype not in (np.float32, np.float64) or weights.ndim < 2:
        return False
    if layer.op == "ConvTranspose":
        channels = weights.shape[1] * layer.attributes.get("group", 1)
    elif layer.op == "Gemm":
        if layer.opset >= 29:  # Its result may have any rank, and the norm works on axis 1.
            return False
        channels = weights.shape[0 if layer.attributes.get("transB") else 1]
    else:
        channels = len(weights)
    return all(values.shape == (channels,) for values in parameters)


def _scaled(layer: Node, weights: Array, factor: Array) -> Array:
    """The weights with each output channel multiplied by its factor."""
    if layer.op == "ConvTranspose":  # [groups * inputs, outputs, ...kernel]
        groups = layer.attributes.get("group", 1)
        grouped = weights.reshape(groups, len(weights) // groups, weights.shape[1], -1)
        scaled: Array = grouped * factor.reshape(groups, 1, weights.shape[1], 1)
    elif layer.op == "Gemm" and not layer.attributes.get("transB"):
        scaled = weights * factor
    else:
        scaled = weights.reshape(len(weights), -1) * factor[:, None]
    return scaled.reshape(weights.shape)
