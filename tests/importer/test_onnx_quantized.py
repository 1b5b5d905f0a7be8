"""Models as ONNX Runtime's tools quantize them or turn them into float16."""

import re

import numpy as np
import onnx
import onnxruntime
import pytest
from networks import Net, ort_result, ort_session, random_filters
from onnx import TensorProto, numpy_helper
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.float16 import convert_float_to_float16

import tilewire as tw
from tilewire import onnx_import

WIDTH, WORDS = 64, 50
MICROSOFT = {"domain": "com.microsoft"}
IDS = {"ids": (TensorProto.INT64, ["batch", "length"])}


def encoder(rng, opset=17):
    """An embedding, two dense layers and a softmax."""
    net = Net()
    x = net("Gather", rng.standard_normal((WORDS, WIDTH), np.float32), "ids")
    for activation in ("Relu", "Softmax"):
        x = net("MatMul", x, rng.standard_normal((WIDTH, WIDTH), np.float32) / 8)
        x = net(activation, net("Add", x, rng.standard_normal(WIDTH, np.float32) / 8))
    return net.model(IDS, x, opset)


def sentences(rng, *shape):
    return {"ids": rng.integers(0, WORDS, shape)}


def one_program(client, model):
    """It serves all lengths, or `convert` would refuse."""
    return client.load(*onnx_import.convert(model))


def plan_of(program, inputs):
    """The op of each step, with what the plan says of it."""
    plan = program.explain(inputs)
    texts = re.split(r"\n\d+\. ", plan.text)[1:]
    return list(zip((step.op for step in plan.steps), texts, strict=True))


def first(op, plan):
    return next(text for name, text in plan if name == op)


def optimized(path):
    """The model with ONNX Runtime's fused ops."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path.with_suffix(".fused.onnx"))
    onnxruntime.InferenceSession(path, options)
    return options.optimized_model_filepath


def unrounded_result(model, inputs):
    """ONNX Runtime would otherwise round the activations of a QDQ product to 8 bits."""
    session = ort_session(model, settings={"session.qdq_matmulnbits_accuracy_level": "1"})
    return session.run(None, inputs)[0]


def ops_in(path):
    return {node.op_type for node in onnx.load(path).graph.node}


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("weights", [QuantType.QInt8, QuantType.QUInt8])
def test_dynamic_quantization_runs_on_integers(client, rng, tmp_path, weights, per_channel, fused):
    path = tmp_path / "dynamic.onnx"
    quantization.quantize_dynamic(encoder(rng), path, weight_type=weights, per_channel=per_channel)
    if fused:
        path = optimized(path)
        assert "DynamicQuantizeMatMul" in ops_in(path)
    program = one_program(client, path)
    for inputs in (sentences(rng, 1, 1), sentences(rng, 3, 7)):
        np.testing.assert_allclose(program.run(inputs)["y"], ort_result(path, inputs), atol=1e-6)
    plan = plan_of(program, inputs)
    assert f"int8[{WORDS},{WIDTH}]" in first("gather", plan)
    products = [text for op, text in plan if op == "matmul"]
    assert len(products) == 2
    assert all("int8" in text and "int32[3,7" not in text for text in products), products


@pytest.mark.parametrize(
    "window",
    [
        {},
        {"pads": [1, 0, 2, 1], "strides": [2, 1], "group": 2},
        {"pads": [2] * 4, "dilations": [2, 2]},
        {"auto_pad": "SAME_UPPER", "strides": [2, 3]},
        {"auto_pad": "SAME_LOWER", "strides": [2, 2]},
    ],
)
def test_a_dynamically_quantized_convolution_is_exact(client, rng, tmp_path, window):
    net, path = Net(), tmp_path / "dynamic.onnx"
    filters = random_filters(rng, 6, 4 // window.get("group", 1), 3, 3)
    y = net("Conv", "x", filters, rng.standard_normal(6, np.float32), **window)
    model = net.model({"x": ["n", 4, "height", "width"]}, y)
    quantization.quantize_dynamic(model, path, weight_type=QuantType.QUInt8)
    assert "ConvInteger" in ops_in(path)
    program = one_program(client, path)
    for shape in [(1, 4, 5, 6), (2, 4, 8, 7)]:
        inputs = {"x": rng.standard_normal(shape, np.float32)}
        np.testing.assert_array_equal(program.run(inputs)["y"], ort_result(path, inputs))


@pytest.mark.parametrize("b_scale", [np.float32(0.5), np.float32([1, -2, 3])])
def test_integers_multiply_to_floats(client, rng, b_scale):
    net, b = Net(), rng.integers(0, 256, (8, 3), np.uint8)
    zeros = np.uint8(7), np.full(b_scale.shape, 100, np.uint8)
    operands = "a", b, np.float32(0.25), b_scale, *zeros, np.float32([1, 2, 3])
    y = net("MatMulIntegerToFloat", *operands, **MICROSOFT)
    model = net.model({"a": (TensorProto.UINT8, ["n", 8])}, y)
    inputs = {"a": rng.integers(0, 256, (2, 8), np.uint8)}
    actual = one_program(client, model).run(inputs)["y"]
    np.testing.assert_array_equal(actual, ort_result(model, inputs))


@pytest.mark.parametrize(
    ("form", "activations", "options", "op", "step"),
    [
        (QuantFormat.QOperator, QuantType.QUInt8, {}, "QLinearSoftmax", 1 / 255),
        (QuantFormat.QDQ, QuantType.QInt8, {}, "QuantizeLinear", 1 / 255),
        (QuantFormat.QDQ, QuantType.QInt16, {}, "QuantizeLinear", 1 / 65535),
        (QuantFormat.QDQ, QuantType.QUInt16, {}, "QuantizeLinear", 1 / 65535),
        (
            QuantFormat.QDQ,
            QuantType.QUInt16,
            {"UseQDQContribOps": True},
            "QuantizeLinear",
            1 / 65535,
        ),
    ],
)
def test_static_quantization_is_within_a_step(
    client, rng, tmp_path, form, activations, options, op, step
):
    inputs, path = sentences(rng, 3, 7), tmp_path / "static.onnx"

    class Sentences(quantization.CalibrationDataReader):
        feeds = iter([inputs])

        def get_next(self):
            return next(self.feeds, None)

    onnx.save(encoder(rng, 17 if options else 21), tmp_path / "float.onnx")
    quantization.quantize_static(
        tmp_path / "float.onnx",
        path,
        Sentences(),
        quant_format=form,
        activation_type=activations,
        reduce_range=True,
        extra_options=options,
    )
    assert op in ops_in(path)
    actual = one_program(client, path).run(inputs)["y"]
    np.testing.assert_allclose(actual, unrounded_result(path, inputs), rtol=0, atol=1.01 * step)


@pytest.mark.parametrize("axis", [None, 0, 1, -1])
def test_a_quantized_table_is_gathered_before_it_is_dequantized(client, rng, axis):
    net, table = Net(), rng.integers(-128, 128, (WORDS, WIDTH), np.int8)
    shape = () if axis is None else table.shape[axis]
    scales, zeros = np.float32(rng.uniform(1, 2, shape)), rng.integers(-9, 9, shape, np.int8)
    floats = net("DequantizeLinear", table, scales, zeros, axis=axis)
    model, inputs = net.model(IDS, net("Gather", floats, "ids")), sentences(rng, 2, 3)
    program = one_program(client, model)
    np.testing.assert_array_equal(program.run(inputs)["y"], ort_result(model, inputs))
    assert f"float32[{WORDS},{WIDTH}]" not in program.explain(inputs).text


def test_a_float16_table_is_gathered_before_it_is_widened(client, rng):
    net, table = Net(), rng.standard_normal((WORDS, WIDTH)).astype(np.float16)
    model = net.model(IDS, net("Gather", net("Cast", table, to=TensorProto.FLOAT), "ids"))
    program, inputs = one_program(client, model), sentences(rng, 2, 3)
    np.testing.assert_array_equal(program.run(inputs)["y"], table[inputs["ids"]])
    assert f"float16[{WORDS},{WIDTH}]" in first("gather", plan_of(program, inputs))


def with_float16_scales(model):
    """The scales that a model in float16 would have."""
    for tensor in model.graph.initializer:
        if tensor.name.endswith("_scales"):
            rounded = np.float32(np.float16(numpy_helper.to_array(tensor)))
            tensor.CopyFrom(numpy_helper.from_array(rounded, tensor.name))
    return model


@pytest.mark.parametrize(
    ("options", "rounds_scales", "stored_as"),
    [
        ({"block_size": 32, "is_symmetric": True}, True, "q4_0"),
        ({"block_size": 64, "is_symmetric": False}, True, "q8_0"),
        ({"block_size": 32, "is_symmetric": True, "bits": 8}, True, "q8_0"),
        ({"block_size": 128, "is_symmetric": True}, True, "q4_0"),
        ({"block_size": 16, "is_symmetric": True}, True, "float32"),
        ({"block_size": 32, "is_symmetric": False}, False, "float32"),
        ({"block_size": 32, "quant_format": QuantFormat.QDQ}, False, "float32"),
        ({"block_size": 16, "op_types_to_quantize": ("MatMul", "Gather")}, False, "float32"),
    ],
)
def test_weights_of_few_bits(client, rng, options, rounds_scales, stored_as):
    quantizer = MatMulNBitsQuantizer(encoder(rng, 21), **options)
    quantizer.process()
    model = with_float16_scales(quantizer.model.model) if rounds_scales else quantizer.model.model
    assert {"MatMulNBits", "DequantizeLinear"} & {node.op_type for node in model.graph.node}
    program, inputs = one_program(client, model), sentences(rng, 3, 7)
    np.testing.assert_allclose(program.run(inputs)["y"], unrounded_result(model, inputs), atol=2e-6)
    assert f"{stored_as}[{WIDTH},{WIDTH}]" in first("matmul", plan_of(program, inputs))


def test_weights_that_do_not_fill_their_blocks_are_refused():
    net = Net()
    operands = np.zeros((2, 1, 8), np.uint8), np.ones(2, np.float32)
    y = net("MatMulNBits", "x", *operands, K=32, N=2, bits=4, block_size=32, **MICROSOFT)
    with pytest.raises(tw.Error, match="MatMulNBits_0.*not 1 blocks of 32"):
        onnx_import.convert(net.model({"x": [1, 32]}, y))


def test_a_float16_model_rounds_where_it_stores_a_value(client, rng):
    model = convert_float_to_float16(encoder(rng), keep_io_types=True)
    inputs, values = sentences(rng, 3, 7), {}
    for tensor in model.graph.initializer:
        values[tensor.name] = numpy_helper.to_array(tensor)
    table, w1, b1, w2, b2 = (x.astype(np.float64) for x in values.values())

    def stored(x):
        return x.astype(np.float16).astype(np.float64)

    hidden = np.maximum(stored(stored(table[inputs["ids"]] @ w1) + b1), 0)
    powers = np.exp(stored(stored(hidden @ w2) + b2))
    expected = stored(powers / powers.sum(-1, keepdims=True))
    actual = one_program(client, model).run(inputs)["y"]
    # A sum in float32 can fall on the other side of a tie, which then shows in its whole row.
    assert (actual == expected).mean() > 0.9
    np.testing.assert_allclose(actual, expected, rtol=4e-3)
