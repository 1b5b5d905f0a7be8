"""Makes room in int32 for biases that a quantizer has pushed to its edge.

A channel whose weights are all but zero gets a tiny scale, and so a bias of nearly 2**31. Adding
the sum then overflows, which the server refuses. In units twice as large both fit, and the weights'
lost bit is worth next to nothing beside such a bias.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from tilewire._arrays import Array
from tilewire.onnx_import._model import Model, Node

_BIAS_POSITIONS = {"QLinearConv": 8, "com.microsoft.QGemm": 6}
_WEIGHTS, _SCALE, _ZERO_POINT = 3, 4, 5
_LARGEST_SUM = 2**31 - 1


def make_room_for_biases(model: Model) -> Model:
    """The model with each channel whose bias could make it overflow in coarser units."""
    constants = dict(model.constants)
    nodes = [_with_room(node, constants) or node for node in model.nodes]
    return replace(model, nodes=nodes, constants=constants)


def _with_room(node: Node, constants: dict[str, Array]) -> Node | None:
    if node.op not in _BIAS_POSITIONS:
        return None
    positions = (_WEIGHTS, _SCALE, _BIAS_POSITIONS[node.op])
    if not all(node.input(position) in constants for position in positions):
        return None
    weights, scale, bias = (constants[node.inputs[position]] for position in positions)
    is_large = np.abs(bias.astype(np.int64)) > _LARGEST_SUM // 2
    axis = 0 if node.op == "QLinearConv" or node.attributes.get("transB") else 1
    if not is_large.any() or bias.shape != weights.shape[axis : axis + 1]:
        return None

    channels = np.moveaxis(weights, axis, -1).astype(np.int64)
    zero_point = constants.get(node.input(_ZERO_POINT), 0)
    reach = 255 * np.abs(channels - zero_point).reshape(-1, len(bias)).sum(axis=0)
    divisor = np.where(is_large & (np.abs(bias.astype(np.int64)) + reach > _LARGEST_SUM), 2, 1)
    coarser = (
        np.moveaxis(np.rint((channels - zero_point) / divisor) + zero_point, -1, axis),
        scale * divisor,
        np.rint(bias / divisor),
    )
    inputs = list(node.inputs)
    for position, values in zip(positions, coarser, strict=True):
        inputs[position] = f"{node.outputs[0]}/coarser operand {position}"
        constants[inputs[position]] = values.astype(constants[node.inputs[position]].dtype)
    return replace(node, inputs=tuple(inputs), schema=None)
