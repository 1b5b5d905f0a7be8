"""Works out, at import, the nodes whose operands are constants or shapes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import onnx
from onnx import numpy_helper

from tilewire._arrays import Array
from tilewire.errors import invalid
from tilewire.onnx_import._model import Model, Node

# Their results are random, or depend on more than their operands.
_UNFOLDABLE = frozenset(
    {"Bernoulli", "Dropout", "If", "Loop", "Multinomial", "Scan", "SequenceMap"}
    | {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}
)
_REARRANGING = frozenset({"Gather", "Identity", "Reshape", "Slice", "Squeeze", "Unsqueeze"})


class NeedsShapesError(Exception):
    """The graph cannot be built until the lengths of its inputs are known."""


@dataclass(frozen=True)
class Lengths:
    """A part of a shape, of which each call chooses some lengths.

    Attributes:
        values: The lengths, with 0 for the open ones.
        sources: For each open length, the (value's name, axis) that it is; None for the others.
    """

    values: Array
    sources: Array


def is_foldable(node: Node) -> bool:
    """Whether ONNX's reference implementation can stand in for the node."""
    return node.proto is not None and "." not in node.op and node.op not in _UNFOLDABLE


def fold(node: Node, operands: Sequence[Array | None], opsets: dict[str, int]) -> list[Array]:
    """The outputs of a foldable node."""
    if node.op == "Constant" and "value" in node.attributes:
        return [numpy_helper.to_array(node.attributes["value"])]

    from onnx.reference import ReferenceEvaluator  # Slow to import, and many models need none.

    assert node.proto is not None
    proto = onnx.NodeProto()
    proto.CopyFrom(node.proto)
    proto.domain = ""
    proto.input[:] = ["" if x is None else f"operand{i}" for i, x in enumerate(operands)]
    feeds = {name: x for name, x in zip(proto.input, operands, strict=True) if name}
    try:
        results = ReferenceEvaluator(proto, opsets=opsets).run(None, feeds)
        return [np.asarray(result) for result in results]
    except Exception as error:  # It reports a bad node with exceptions of any kind.
        raise invalid(f"node {node.name!r} ({node.op}) cannot be folded: {error}") from None


def fold_constants(model: Model) -> Model:
    """The model without the nodes that read only constants.

    Weights keep their DequantizeLinear, so that they can still go to an integer kernel.
    """
    constants, nodes = dict(model.constants), []
    for node in model.nodes:
        is_constant = all(name in constants for name in node.inputs if name)
        if is_constant and is_foldable(node) and node.op != "DequantizeLinear":
            results = fold(node, [constants.get(name) for name in node.inputs], model.opsets)
            constants.update(pair for pair in zip(node.outputs, results, strict=False) if pair[0])
        else:
            nodes.append(node)
    return replace(model, nodes=nodes, constants=constants)


def lengths_of(name: str, shape: Sequence[int | None], axes: slice) -> Array | Lengths:
    """Some lengths of the value called `name`."""
    sources = np.empty(len(shape), object)
    for axis, length in enumerate(shape):
        sources[axis] = (name, axis) if length is None else None
    values = np.array([length or 0 for length in shape], np.int64)
    return _simplified(values[axes], sources[axes])


def fold_lengths(
    node: Node, operands: Sequence[Array | Lengths | None], opsets: dict[str, int]
) -> Array | Lengths:
    """The output of a node that moves open lengths around. Any other needs their values."""
    if node.op == "Cast" and node.attributes["to"] == onnx.TensorProto.INT64:
        assert isinstance(operands[0], Lengths)
        return operands[0]
    moved = len(operands) if node.op == "Concat" else 1 if node.op in _REARRANGING else 0
    indices = [x for x in operands[moved:] if not isinstance(x, Lengths)]
    if moved + len(indices) != len(operands):
        raise NeedsShapesError

    # The node is run on the entries' positions, which then pick the values and their sources.
    parts = [_as_lengths(x) for x in operands[:moved] if x is not None]
    starts = np.cumsum([0, *(part.values.size for part in parts)])
    positions = [
        start + np.arange(part.values.size).reshape(part.values.shape)
        for start, part in zip(starts, parts, strict=False)
    ]
    picked = fold(node, [*positions, *indices], opsets)[0]
    values = np.concatenate([part.values.ravel() for part in parts])[picked.ravel()]
    sources = np.concatenate([part.sources.ravel() for part in parts])[picked.ravel()]
    return _simplified(values.reshape(picked.shape), sources.reshape(picked.shape))


def _as_lengths(x: Array | Lengths) -> Lengths:
    return x if isinstance(x, Lengths) else Lengths(x, np.full(x.shape, None))


def _simplified(values: Array, sources: Array) -> Array | Lengths:
    return Lengths(values, sources) if any(sources.flat) else values
