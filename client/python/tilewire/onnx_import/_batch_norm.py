"""Folds batch normalization into the weights of the layer before it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from tilewire._arrays import Array
from tilewire.onnx_import._layers import batch_norm_terms
from tilewire.onnx_import._model import Model, Node, Wiring


def fold_batch_norms(model: Model) -> Model:
    """The model with each batch norm that can be folded replaced by its layer, rescaled."""
    wiring, constants = Wiring(model), dict(model.constants)
    nodes = [_folded(node, wiring, constants) or node for node in model.nodes]
    return replace(model, nodes=nodes, constants=constants).pruned()


def _folded(norm: Node, wiring: Wiring, constants: dict[str, Array]) -> Node | None:
    layer = wiring.private_maker(norm.input(0)) if norm.op == "BatchNormalization" else None
    if layer is None or layer.op not in ("Conv", "ConvTranspose", "Gemm"):
        return None
    if not all(name in constants for name in (*norm.inputs[1:], *layer.inputs[1:]) if name):
        return None
    parameters = [constants[name] for name in norm.inputs[1:]]
    factor, offset = batch_norm_terms(parameters, norm.attributes.get("epsilon", 1e-5))
    weights = constants[layer.inputs[1]]
    bias = constants.get(layer.input(2), np.zeros(())) * np.float64(layer.attributes.get("beta", 1))

    names = [f"{norm.outputs[0]}/folded {role}" for role in ("weights", "bias")]
    constants[names[0]] = _scaled(layer, weights, factor).astype(weights.dtype)
    constants[names[1]] = (bias * factor + offset).astype(weights.dtype)
    attributes = {name: value for name, value in layer.attributes.items() if name != "beta"}
    return Node(layer.op, layer.name, (layer.inputs[0], *names), norm.outputs[:1], attributes)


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
