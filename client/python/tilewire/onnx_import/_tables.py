"""Keeps embedding tables in their small types, by gathering rows before they are widened."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from onnx import TensorProto

from tilewire._arrays import Array
from tilewire.onnx_import._model import Model, Node, Wiring, numpy_type

_SMALL_TYPES = ("int8", "uint8", "int16", "uint16", "float16", "bfloat16")


def gather_before_widening(model: Model) -> Model:
    """The model with each Gather of a Cast or a DequantizeLinear of a constant turned around."""
    rewriter = _Rewriter(model)
    nodes = [new for node in model.nodes for new in rewriter.rewrite(node) or [node]]
    return replace(model, nodes=nodes, constants=model.constants | rewriter.added).pruned()


class _Rewriter:
    def __init__(self, model: Model) -> None:
        self.added: dict[str, Array] = {}
        self._wiring, self._constants = Wiring(model), model.constants

    def rewrite(self, gather: Node) -> list[Node] | None:
        if gather.op != "Gather" or gather.attributes.get("axis", 0) != 0:
            return None
        widen = self._wiring.maker(gather.inputs[0])
        if widen is None or (table := self._constant(widen.input(0))) is None:
            return None
        if table.dtype.name not in _SMALL_TYPES:
            return None
        if widen.op == "Cast":
            is_wider = widen.attributes["to"] in (TensorProto.FLOAT, TensorProto.DOUBLE)
            return _exchanged(gather, widen) if is_wider else None
        if widen.op != "DequantizeLinear" or widen.attributes.get("block_size"):
            return None
        if (scale := self._constant(widen.inputs[1])) is None:
            return None
        axis = widen.attributes.get("axis", 1)
        if scale.size == 1:
            return _exchanged(gather, widen)
        if 0 < abs(axis) < table.ndim:  # Counted from the end, it is the same axis of the rows.
            attributes = {**widen.attributes, "axis": axis % table.ndim - table.ndim}
            return _exchanged(gather, replace(widen, attributes=attributes))
        is_by_row = axis in (0, -table.ndim) and scale.shape == table.shape[:1]
        return self._by_row(gather, widen, table, scale) if is_by_row else None

    def _by_row(self, gather: Node, widen: Node, table: Array, scale: Array) -> list[Node] | None:
        """Each row has its own scale and zero point, so those are gathered too."""
        zero = self._constant(widen.inputs[2]) if widen.input(2) else np.zeros_like(scale)
        stated = numpy_type(widen.attributes.get("output_dtype", 0)) or scale.dtype
        if zero is None or zero.shape != scale.shape or not stated == scale.dtype == np.float32:
            return None
        stem, name = gather.outputs[0], gather.name
        rows, floats, steps, zeros, scales = (
            f"{stem}#{part}" for part in ("rows", "floats", "steps", "zeros", "scales")
        )
        nodes = [_gathering(gather, widen.inputs[0], rows)]
        for taken, values in ((zeros, zero), (scales, scale)):
            self.added[f"all {taken}"] = np.float32(values).reshape(-1, *[1] * (table.ndim - 1))
            nodes.append(_gathering(gather, f"all {taken}", taken))
        return [
            *nodes,
            Node.standard("Cast", name, [rows], [floats], to=TensorProto.FLOAT),
            Node.standard("Sub", name, [floats, zeros], [steps]),
            Node.standard("Mul", name, [steps, scales], gather.outputs),
        ]

    def _constant(self, name: str) -> Array | None:
        maker = self._wiring.maker(name)
        if maker is not None and maker.op == "Constant":
            return maker.attributes.get("value")
        return self._constants.get(name)


def _gathering(gather: Node, table: str, rows: str) -> Node:
    return replace(gather, inputs=(table, gather.inputs[1]), outputs=(rows,))


def _exchanged(gather: Node, widen: Node) -> list[Node]:
    rows = f"{gather.outputs[0]}#rows"
    after = replace(widen, inputs=(rows, *widen.inputs[1:]), outputs=gather.outputs)
    return [_gathering(gather, widen.inputs[0], rows), after]
