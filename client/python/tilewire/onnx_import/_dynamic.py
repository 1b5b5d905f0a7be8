"""Rewrites what `quantize_dynamic` makes of a product as one op, whose sums end as floats."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from onnx import TensorProto

from tilewire.onnx_import._model import Model, Node, Wiring


def fuse_dynamic_scales(model: Model) -> Model:
    """The model with each Cast(MatMulInteger) * (a_scale * b_scale) as MatMulIntegerToFloat."""
    wiring = Wiring(model)
    nodes = [_fused(node, wiring, model) or node for node in model.nodes]
    return replace(model, nodes=nodes).pruned()


def _fused(multiply: Node, wiring: Wiring, model: Model) -> Node | None:
    if multiply.op != "Mul" or "axis" in multiply.attributes:
        return None
    for floats, scales in (multiply.inputs, multiply.inputs[::-1]):
        cast, both = wiring.private_maker(floats), wiring.maker(scales)
        if cast is None or cast.op != "Cast" or cast.attributes["to"] != TensorProto.FLOAT:
            continue
        sums = wiring.private_maker(cast.inputs[0])
        if sums is None or sums.op != "MatMulInteger" or both is None or both.op != "Mul":
            continue
        for a_scale, b_scale in (both.inputs, both.inputs[::-1]):
            source, values = wiring.maker(a_scale), model.constants.get(b_scale)
            is_dynamic = source is not None and source.op == "DynamicQuantizeLinear"
            if is_dynamic and values is not None and values.ndim < 2 and values.dtype == np.float32:
                inputs = (*sums.inputs[:2], a_scale, b_scale, sums.input(2), sums.input(3))
                op = "com.microsoft.MatMulIntegerToFloat"
                return Node(op, sums.name, inputs, multiply.outputs, opset=1)
    return None
