"""ONNX Runtime on a graph of one operator, with its inputs and output bound ahead."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnxruntime
from onnx import NodeProto, helper, numpy_helper

from .pairing import Contestant, looped
from .work import OUTPUT_ZERO_POINT, Array, Layer, Product, Work, aligned, split_q4

MICROSOFT = "com.microsoft"

Graph = tuple[list[NodeProto], dict[str, Array]]


def _single(operator: str, inputs: dict[str, Array], **attributes: Any) -> Graph:
    return [helper.make_node(operator, list(inputs), ["result"], **attributes)], inputs


def _product(work: Work, shape: Product, kind: str) -> Graph:
    first, second = work.operands["first"], work.operands["second"]
    if work.dtype == "f32":
        return _single("MatMul", work.operands)
    if work.dtype == "q4_0":
        codes, scales = split_q4(second)
        pairs = codes[..., 0::2] | codes[..., 1::2] << 4
        inputs = {"first": first, "pairs": pairs, "scales": scales.astype(np.float32).ravel()}
        level = 4 if kind == "fast" else 1
        layout = {"K": shape.k, "N": shape.n, "bits": 4, "block_size": 32}
        return _single("MatMulNBits", inputs, domain=MICROSOFT, accuracy_level=level, **layout)
    if kind != "exact":
        return _single("MatMulInteger", work.operands)
    zero_points = {"first_zero": np.array(0, np.uint8), "second_zero": np.array(128, np.uint8)}
    unsigned = np.bitwise_xor(second.view(np.uint8), 128, out=aligned(second.shape, np.uint8))
    return _single("MatMulInteger", {"first": first, "second": unsigned, **zero_points})


def _convolution(work: Work, layer: Layer) -> Graph:
    rank = len(layer.image)
    window: dict[str, Any] = {
        "strides": [layer.stride] * rank,
        "dilations": [layer.dilation] * rank,
        "pads": [layer.pad] * 2 * rank,
        "group": layer.groups,
    }
    if work.dtype == "int8":
        one = np.array(1, np.float32)
        inputs = {
            "first": work.operands["first"],
            "first_scale": one,
            "first_zero": np.array(0, np.uint8),
            "second": work.operands["second"],
            "scales": work.operands["scales"],
            "second_zero": np.zeros(layer.outputs, np.int8),
            "result_scale": one,
            "result_zero": np.array(OUTPUT_ZERO_POINT, np.uint8),
            "bias": work.operands["bias"],
        }
        if layer.channels_last:
            window |= {"domain": MICROSOFT, "channels_last": 1}
        return _single("QLinearConv", inputs, **window)
    if not layer.channels_last:
        return _single("Conv", work.operands, **window)
    # The optimizer merges these transposes into its own reorders.
    nodes = [
        helper.make_node("Transpose", ["first"], ["x"], perm=[0, rank + 1, *range(1, rank + 1)]),
        helper.make_node("Conv", ["x", "second", "bias"], ["y"], **window),
        helper.make_node("Transpose", ["y"], ["result"], perm=[0, *range(2, rank + 2), 1]),
    ]
    return nodes, work.operands


def _serialize(graph: Graph, fed: list[str], result: Array) -> bytes:
    nodes, arrays = graph

    def declare(name: str, array: Array) -> Any:
        element = helper.np_dtype_to_tensor_dtype(array.dtype)
        return helper.make_tensor_value_info(name, element, array.shape)

    constants = [numpy_helper.from_array(arrays[name], name) for name in arrays if name not in fed]
    inputs = [declare(name, arrays[name]) for name in fed]
    model = helper.make_model(
        helper.make_graph(nodes, "work", inputs, [declare("result", result)], constants),
        opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid(MICROSOFT, 1)],
        ir_version=9,
    )
    return bytes(model.SerializeToString())


def enter(name: str, kind: str, work: Work, resident: bool, threads: int) -> Contestant:
    """Resident weights are constants of the graph, which ONNX Runtime packs when it loads them."""
    shape = work.shape
    graph = _convolution(work, shape) if isinstance(shape, Layer) else _product(work, shape, kind)
    fed = ["first"] if resident else ["first", "second"]
    result = aligned(shape.shapes[2], work.result_type)

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    options.add_session_config_entry("session.intra_op.spin_duration_us", "1000")
    session = onnxruntime.InferenceSession(
        _serialize(graph, fed, result), options, providers=["CPUExecutionProvider"]
    )
    binding = session.io_binding()
    values = {key: onnxruntime.OrtValue.ortvalue_from_numpy(graph[1][key]) for key in fed}
    for key, value in values.items():
        binding.bind_ortvalue_input(key, value)
    binding.bind_ortvalue_output("result", onnxruntime.OrtValue.ortvalue_from_numpy(result))

    # The binding only borrows the inputs.
    def call(_inputs: object = values) -> None:
        session.run_with_iobinding(binding)

    return Contestant(
        name,
        looped(call),
        kind=kind,
        check=lambda: work.check(result.ravel()[work.positions], kind),
    )
