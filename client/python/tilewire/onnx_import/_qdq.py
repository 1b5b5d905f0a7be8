"""Rewrites DequantizeLinear -> op -> QuantizeLinear as the op on integers.

A group that does not fit an integer op stays as it is, and runs in floats.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from onnx import TensorProto, helper

from tilewire._arrays import Array
from tilewire.onnx_import._model import Model, Node, Wiring

_PRODUCTS = {"Conv": "QLinearConv", "MatMul": "QLinearMatMul", "Gemm": "com.microsoft.QGemm"}
_RESCALING = frozenset({"Add", "Mul", "AveragePool", "GlobalAveragePool"})
# They pass elements on unchanged, so they need no floats where both sides are quantized alike.
_SELECTING = frozenset(
    {"DepthToSpace", "Expand", "Flatten", "GlobalMaxPool", "Identity", "MaxPool", "Reshape"}
    | {"Gather", "Slice", "SpaceToDepth", "Squeeze", "Transpose", "Unsqueeze"}
)


class _Quantized(NamedTuple):
    """The integers on the far side of a QuantizeLinear or a DequantizeLinear."""

    names: tuple[str, str, str]  # Of the integers, the scale and the zero point.
    scale: Array
    zero_point: Array
    axis: int | None  # None for one scale.

    @property
    def is_bytes(self) -> bool:
        return self.zero_point.dtype in (np.int8, np.uint8)

    def is_like(self, other: _Quantized) -> bool:
        return self.zero_point.dtype == other.zero_point.dtype and bool(
            np.array_equal(self.scale.ravel(), other.scale.ravel())
            and np.array_equal(self.zero_point.ravel(), other.zero_point.ravel())
        )


def fuse_qdq(model: Model) -> Model:
    """The model with each QuantizeLinear that ends such a group replaced by the integer op."""
    rewriter = _Rewriter(model)
    nodes = [
        new
        for node in model.nodes
        for new in rewriter.before_concat(node) or [rewriter.rewrite(node) or node]
    ]
    return replace(model, nodes=nodes).pruned()


def _is_plain(node: Node, zero_point: Array) -> bool:
    """Whether a QuantizeLinear or a DequantizeLinear asks for nothing that fusing would drop."""
    own_type = zero_point.dtype if node.op == "QuantizeLinear" else np.dtype(np.float32)
    harmless = {
        "block_size": [0],
        "output_dtype": [0, helper.np_dtype_to_tensor_dtype(own_type)],
        "precision": [0, TensorProto.FLOAT],
    }
    return all(
        name in ("axis", "saturate") or value in harmless.get(name, [])
        for name, value in node.attributes.items()
    )


class _Rewriter:
    def __init__(self, model: Model) -> None:
        self._wiring = Wiring(model)
        self._constants = model.constants

    def rewrite(self, quantize: Node) -> Node | None:
        if quantize.op != "QuantizeLinear" or not quantize.input(2):
            return None
        y = self._parameters(quantize, quantize.outputs[0])
        node = self._wiring.private_maker(quantize.inputs[0])
        if y is None or y.axis is not None or not y.is_bytes or node is None:
            return None
        bounds = None
        if node.op in ("Relu", "Clip"):
            bounds = self._bounds(node, y)
            node = self._wiring.private_maker(node.inputs[0])
            if bounds is None or node is None or node.op in _SELECTING:
                return None
        x = self._dequantized(node.input(0))
        if x is None or x.axis is not None or not x.is_bytes:
            return None

        if node.op in _PRODUCTS:
            op, inputs = _PRODUCTS[node.op], self._product_inputs(node, x, y)
        elif node.op in _RESCALING:
            op, inputs = f"com.microsoft.QLinear{node.op}", self._rescaling_inputs(node, y)
        elif node.op in _SELECTING and x.is_like(y):
            op, inputs = node.op, (x.names[0], *node.inputs[1:])
        else:
            return None
        if inputs is None:
            return None
        # The rules for the products refuse these, which change nothing here.
        attributes = {k: v for k, v in node.attributes.items() if k not in ("beta", "broadcast")}
        return Node(op, node.name, inputs, quantize.outputs, attributes, node.opset, bounds=bounds)

    def before_concat(self, quantize: Node) -> list[Node] | None:
        """Quantizes the dequantized parts of a Concat one by one, which makes each a table."""
        if quantize.op != "QuantizeLinear":
            return None
        y = self._parameters(quantize, quantize.outputs[0])
        concat = self._wiring.private_maker(quantize.inputs[0])
        if y is None or y.axis is not None or concat is None or concat.op != "Concat":
            return None
        if not all(map(self._dequantized, concat.inputs)):
            return None
        parts = [
            replace(
                quantize,
                inputs=(part, *quantize.inputs[1:]),
                outputs=(f"{quantize.outputs[0]}#part {i}",),
            )
            for i, part in enumerate(concat.inputs)
        ]
        inputs = tuple(part.outputs[0] for part in parts)
        return [*parts, replace(concat, inputs=inputs, outputs=quantize.outputs)]

    def _parameters(self, node: Node, integers: str) -> _Quantized | None:
        scale, zero_point = (self._constants.get(node.input(position)) for position in (1, 2))
        if not node.input(2) and integers in self._constants:
            zero_point = np.zeros((), self._constants[integers].dtype)
        if scale is None or zero_point is None or scale.dtype != np.float32:
            return None
        if not _is_plain(node, zero_point) or not (np.isfinite(scale) & (scale > 0)).all():
            return None
        if scale.ndim > 1 or zero_point.size not in (1, scale.size):
            return None
        axis = node.attributes.get("axis", 1) if scale.size > 1 else None
        return _Quantized((integers, node.input(1), node.input(2)), scale, zero_point, axis)

    def _dequantized(self, name: str) -> _Quantized | None:
        node = self._wiring.maker(name)
        if node is None or node.op != "DequantizeLinear":
            return None
        return self._parameters(node, node.inputs[0])

    def _bounds(self, activation: Node, y: _Quantized) -> tuple[int, int] | None:
        """Quantizing keeps order, so bounds on the floats are bounds on the integers."""
        limits = [0.0, np.inf]
        if activation.op == "Clip":
            if not all(name in self._constants for name in activation.inputs[1:] if name):
                return None
            limits = [
                self._constants[name].item() if name else activation.attributes.get(key, default)
                for name, key, default in (
                    (activation.input(1), "min", -np.inf),
                    (activation.input(2), "max", np.inf),
                )
            ]
        span = np.iinfo(y.zero_point.dtype)
        steps = np.rint(np.array(limits, np.float32) / y.scale.ravel())
        low, high = np.clip(steps + y.zero_point.item(), span.min, span.max)
        return int(min(low, high)), int(high)

    def _product_inputs(self, node: Node, x: _Quantized, y: _Quantized) -> tuple[str, ...] | None:
        w = self._dequantized(node.input(1))
        if w is None or not w.is_bytes or not self._has_scales_by_output(node, w):
            return None
        if (node.attributes.get("alpha", 1), node.attributes.get("beta", 1)) != (1, 1):
            return None
        bias = self._bias(node.input(2), x, w) if node.input(2) else ""
        if bias is None:
            return None
        if node.op == "Gemm":
            return (*x.names, *w.names, bias, *y.names[1:])
        return (*x.names, *w.names, *y.names[1:], bias)

    def _has_scales_by_output(self, node: Node, w: _Quantized) -> bool:
        if w.axis is None:
            return True
        if (weights := self._constants.get(w.names[0])) is None or weights.ndim < 2:
            return False
        leads = node.op == "Conv" or node.attributes.get("transB")
        return w.axis in ((0, -weights.ndim) if leads else (-1, weights.ndim - 1))

    def _bias(self, name: str, x: _Quantized, w: _Quantized) -> str | None:
        """The int32 vector behind `name`, if it is in the units of the sums."""
        bias = self._dequantized(name)
        if bias is None or (values := self._constants.get(bias.names[0])) is None:
            return None
        if values.dtype != np.int32 or values.ndim != 1 or bias.zero_point.any():
            return None
        unit = (x.scale * w.scale).ravel()
        return bias.names[0] if np.allclose(bias.scale.ravel(), unit, rtol=1e-6, atol=0) else None

    def _rescaling_inputs(self, node: Node, y: _Quantized) -> tuple[str, ...] | None:
        names: list[str] = []
        for operand in map(self._dequantized, node.inputs):
            if operand is None or operand.axis is not None:
                return None
            if operand.zero_point.dtype != y.zero_point.dtype:
                return None
            names += operand.names
        return (*names, *y.names[1:])
