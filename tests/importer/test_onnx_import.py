"""What the importer folds, specializes and refuses."""

import grpc
import numpy as np
import pytest
from networks import Net, ort_result, random_filters, random_norm
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator

import tilewire as tw
from tilewire import onnx_import


def check(client, model, inputs, atol=1e-5):
    """Compares with ONNX Runtime, and returns the ops of the plan."""
    program = client.load_onnx(model)
    actual, expected = program.run(inputs)["y"], ort_result(model, inputs)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=atol)
    return [step.op for step in program.explain(inputs).steps]


def floats(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def test_one_error_lists_every_unsupported_op_and_attribute(client):
    net = Net()
    x = net("Det", net("NonZero", net("NonZero", net("Relu", "x"))))
    x = net("Pad", net("Frobnicate", x, domain="example"), [0, 1], mode="mirror")
    x = net("Add", net("Tile", x, net("ArgMax", x)), "text")
    with pytest.raises(tw.Error) as raised:
        client.load_onnx(net.model({"x": [4], "text": (TensorProto.STRING, [1])}, x))
    assert raised.value.code == grpc.StatusCode.INVALID_ARGUMENT
    assert raised.value.message.splitlines()[1:] == [
        "  Det: 'Det_3' (it is not implemented)",
        "  NonZero: 'NonZero_1', 'NonZero_2' (its shape depends on data)",
        "  Pad with mode=mirror: 'Pad_5'",
        "  Tile with operand 1 known only at run time: 'Tile_7'",
        "  an input of type string: 'text'",
        "  example.Frobnicate: 'Frobnicate_4' (it is not implemented)",
    ]


@pytest.mark.parametrize("content", [b"", b"not a model at all"])
def test_a_file_that_is_no_model_is_named(client, tmp_path, content):
    (tmp_path / "broken.onnx").write_bytes(content)
    with pytest.raises(tw.Error, match="broken.onnx"):
        client.load_onnx(tmp_path / "broken.onnx")


def test_a_malformed_node_is_named(client):
    net = Net()
    with pytest.raises(tw.Error, match="'Relu_0' reads 'nowhere'"):
        client.load_onnx(net.model({"x": [4]}, net("Relu", "nowhere")))
    net = Net()
    with pytest.raises(tw.Error, match="kernel_shape: 'MaxPool_0'"):
        client.load_onnx(net.model({"x": [1, 1, 4]}, net("MaxPool", "x")))


def test_any_op_on_constants_is_folded_and_unread_nodes_are_ignored(client, rng):
    net = Net()
    net("NonZero", "x")
    ramp = net("Sqrt", net("Range", np.float32(0), np.float32(4), np.float32(1)))
    model = net.model({"x": [2, 4]}, net("Mul", "x", ramp))
    assert check(client, model, {"x": floats(rng, 2, 4)}) == ["binary"]


@pytest.mark.parametrize(
    ("op", "weights", "image", "attributes"),
    [
        ("Conv", (6, 2, 3, 3), (5, 5), {"group": 2}),
        ("ConvTranspose", (4, 3, 3, 2), (5, 4), {"group": 2, "strides": [2, 3]}),
        ("Gemm", (4, 6), (), {"alpha": 0.5, "beta": 2.0}),
        ("Gemm", (6, 4), (), {"transB": 1}),
    ],
)
def test_batch_norm_is_folded_into_its_layer(client, rng, op, weights, image, attributes):
    net = Net()
    y = net(op, "x", random_filters(rng, *weights), floats(rng, 6), **attributes)
    model = net.model({"x": ["n", 4, *image]}, net("BatchNormalization", y, *random_norm(rng, 6)))
    assert len(check(client, model, {"x": floats(rng, 3, 4, *image)})) == 1


def test_batch_norm_leaves_a_shared_layer_alone(client, rng):
    net = Net()
    y = net("Conv", "x", random_filters(rng, 6, 4, 1, 1))
    y = net("Add", y, net("BatchNormalization", y, *random_norm(rng, 6)))
    assert check(client, net.model({"x": [2, 4, 3, 3]}, y), {"x": floats(rng, 2, 4, 3, 3)})


def test_an_open_batch_passes_through_shape_arithmetic(client, rng):
    net = Net()
    leading = net("Slice", net("Shape", "x"), [0], [2])
    heads = net("Reshape", "x", net("Concat", leading, [2, -1], axis=0))
    y = net("Reshape", net("Softmax", net("Transpose", heads, perm=[0, 2, 1, 3])), [0, -1])
    model = net.model({"x": ["batch", 3, 8]}, y)
    onnx_import.convert(model)  # One graph serves all calls.
    for batch in (1, 5):
        check(client, model, {"x": floats(rng, batch, 3, 8)})


def attention_heads(net):
    """Adds a class token and positions to x, and merges its heads with the batch."""
    batch, length = (net("Shape", "x", start=axis, end=axis + 1) for axis in (0, 1))
    token = net("Expand", np.ones((1, 1, 8), np.float32), net("Concat", batch, [1, 1], axis=0))
    length = net("Add", length, [1])
    positions = net("Slice", np.arange(96, dtype=np.float32).reshape(12, 8) / 96, [0], length)
    y = net("Add", net("Concat", token, "x", axis=1), positions)
    y = net("Transpose", net("Reshape", y, [0, 0, 2, -1]), perm=[0, 2, 1, 3])
    y = net("Reshape", y, net("Concat", net("Mul", batch, [2]), length, [-1], axis=0))
    return net("Softmax", net("MatMul", y, net("Transpose", y, perm=[0, 2, 1])))


@pytest.mark.parametrize("axes", [("batch", "length"), (None, None), ("?", "?"), ("a b", "a+b")])
def test_one_program_serves_several_open_axes(client, rng, axes):
    net = Net()
    model = net.model({"x": [*axes, 8]}, attention_heads(net))
    program = client.load(*onnx_import.convert(model))
    for shape in [(1, 1, 8), (3, 5, 8), (2, 11, 8)]:
        inputs = {"x": floats(rng, *shape)}
        np.testing.assert_allclose(program.run(inputs)["y"], ort_result(model, inputs), atol=1e-5)


@pytest.mark.parametrize("for_each_shape", [False, True])
def test_axes_of_one_name_may_differ_and_are_named_if_the_model_then_fails(
    client, rng, for_each_shape
):
    net = Net()
    y = net("Add", "a", "b")
    if for_each_shape:
        y = net("Div", y, net("Cast", net("Size", y), to=TensorProto.FLOAT))
    model = net.model({"a": ["batch", "length"], "b": ["batch", "length"]}, y)
    program = client.load_onnx(model)
    for rows in (2, 1, 2):
        inputs = {"a": floats(rng, 2, 3), "b": floats(rng, rows, 3)}
        np.testing.assert_allclose(program.run(inputs)["y"], ort_result(model, inputs), atol=1e-6)
    with pytest.raises(tw.Error, match="axis length is 3 in 'a' but 2 in 'b': .*Add_0"):
        program.run({"a": floats(rng, 2, 3), "b": floats(rng, 2, 2)})


def test_an_image_whose_sides_share_a_name_need_not_be_square(client, rng):
    net = Net()
    y = net("Reshape", "x", net("Concat", net("Shape", "x", start=1), [-1], axis=0))
    check(client, net.model({"x": ["side", "side"]}, y), {"x": floats(rng, 2, 3)})


@pytest.mark.parametrize("less", [1, 2, 3])
def test_a_computed_length_of_0_or_minus_1_keeps_its_meaning(client, rng, less):
    net = Net()
    rows = net("Sub", net("Shape", "x", end=1), [less])
    y = net("Reshape", "x", net("Concat", rows, [8 if less == 1 else 4], axis=0))
    check(client, net.model({"x": ["n", 4]}, y), {"x": floats(rng, 2, 4)})


def test_an_op_without_a_rule_may_follow_a_constant_cut_to_an_open_length(client, rng):
    net = Net()
    steps = net("Slice", np.arange(9), [0], net("Shape", "x"))
    y = net("Add", "x", net("Sqrt", net("Cast", steps, to=TensorProto.FLOAT)))
    check(client, net.model({"x": ["length"]}, y), {"x": floats(rng, 5)})


def test_a_model_whose_shapes_have_no_formulas_is_converted_for_each_shape(client, rng, tmp_path):
    net = Net()
    count = net("Cast", net("ReduceProd", net("Shape", "x")), to=TensorProto.FLOAT)
    side = net("Cast", net("Sqrt", count), to=TensorProto.INT64)
    model = net.model({"x": ["rows", "columns"]}, net("Slice", "x", [0], side))
    program = client.load_onnx(model)
    for rows in [*range(1, 12), 1]:
        x = floats(rng, rows, 3)
        np.testing.assert_array_equal(program.run({"x": x})["y"], x[: int(np.sqrt(x.size))])

    with pytest.raises(tw.Error, match=r"has shape \(3,\)"):
        program.run({"x": floats(rng, 3)})
    with pytest.raises(tw.Error, match="lengths that the model's inputs leave open"):
        program.save(tmp_path / "model.tw")
    program.save(tmp_path / "model.tw", {"x": x})
    np.testing.assert_array_equal(client.load(tmp_path / "model.tw").run({"x": x})["y"], x)


def test_inputs_that_shape_the_graph_may_change_or_be_fixed(client, rng):
    net = Net()
    model = net.model({"x": [6], "shape": (TensorProto.INT64, [2])}, net("Reshape", "x", "shape"))
    x, program = floats(rng, 6), client.load_onnx(model)
    for shape in ([2, 3], [3, 2]):
        np.testing.assert_array_equal(program.run({"x": x, "shape": shape})["y"], x.reshape(shape))
    with pytest.raises(tw.Error, match="the model's inputs are"):
        program.run({"x": x})

    program = client.load_onnx(model, constants={"shape": [1, 6]})
    assert program.inputs == ["x"]
    np.testing.assert_array_equal(program.run({"x": x})["y"], x[None])
    with pytest.raises(tw.Error, match="constants holds 'size'"):
        client.load_onnx(model, constants={"size": 1})


@pytest.mark.parametrize(
    ("op", "operands", "attributes", "opset"),
    [
        ("Gelu", [], {}, 20),
        ("Gelu", [], {"approximate": "tanh"}, 20),
        ("Gelu", [], {"domain": "com.microsoft"}, 17),
        ("Softmax", [], {"axis": 1}, 11),
        ("Gather", [np.array(-1)], {"axis": 1}, 17),
        ("Gather", [np.array([[2, 0], [1, 1]])], {"axis": 2}, 17),
        ("ReduceMean", [[-1, -2]], {"keepdims": 0}, 18),
        ("Pad", [[1, 2], "", [2]], {"mode": "wrap"}, 19),
        ("Clip", [np.float32(1), np.float32(-1)], {}, 17),
    ],
)
def test_forms_that_the_vectors_lack(client, rng, op, operands, attributes, opset):
    net = Net()
    model = net.model({"x": ["n", 3, 4, 5]}, net(op, "x", *operands, **attributes), opset)
    check(client, model, {"x": floats(rng, 2, 3, 4, 5)})


def qdq(net, x, scale, zero_point):
    parameters = (np.float32(scale), np.uint8(zero_point))
    return net("DequantizeLinear", net("QuantizeLinear", x, *parameters), *parameters)


@pytest.mark.parametrize(
    ("axis", "bias_scale", "on_integers"), [(0, 1 / 512, True), (0, 1 / 64, False), (1, 0, False)]
)
def test_a_qdq_group_runs_on_integers_only_where_that_is_right(
    client, rng, axis, bias_scale, on_integers
):
    # Scales are powers of two, so floats and integers round alike.
    net = Net()
    scales = np.float32([1, 2, 1, 4]) / 32
    codes = rng.integers(-30, 30, (4, 4, 3, 3), np.int8)
    operands = [net("DequantizeLinear", codes, scales, np.zeros(4, np.int8), axis=axis)]
    if bias_scale:
        bias = rng.integers(-99, 99, 4, np.int32)
        operands.append(net("DequantizeLinear", bias, scales * 32 * bias_scale, axis=0))
    y = net("Conv", qdq(net, "x", 1 / 16, 120), *operands, pads=[1] * 4)
    y = qdq(net, net("Clip", y, np.float32(-1), np.float32(6)), 1 / 8, 100)
    model = net.model({"x": [2, 4, 5, 5]}, y, opset=21)
    x = floats(rng, 2, 4, 5, 5)

    ops = [step.op for step in client.load_onnx(model).explain({"x": x}).steps]
    assert (ops == ["quantize", "conv", "dequantize"]) == on_integers
    (expected,) = ReferenceEvaluator(model).run(None, {"x": x})
    np.testing.assert_array_equal(client.load_onnx(model).run({"x": x})["y"], expected)


def test_onnx_runtimes_other_integer_ops(client, rng):
    net, extension = Net(), {"domain": "com.microsoft"}
    wide, narrow = (np.float32(1 / 16), np.uint8(128)), (np.float32(1 / 200), np.uint8(10))
    x = net("QuantizeLinear", "x", *wide)
    gate = net("QLinearSigmoid", x, *wide, *narrow, **extension)
    gated = net("QLinearMul", x, *wide, gate, *narrow, *wide, **extension)
    leaky = net("QLinearLeakyRelu", x, *wide, *wide, alpha=0.3, **extension)
    joined = net("QLinearConcat", *wide, gated, *wide, leaky, *wide, axis=1, **extension)
    pooled = net("QLinearAveragePool", joined, *wide, *wide, kernel_shape=[3, 3], **extension)
    model = net.model({"x": [2, 3, 5, 5]}, net("DequantizeLinear", pooled, *wide))
    check(client, model, {"x": floats(rng, 2, 3, 5, 5)}, atol=1 / 16)


@pytest.mark.parametrize("op", ["QLinearConv", "QGemm"])
def test_a_bias_at_the_edge_of_int32_does_not_overflow(client, op):
    net, one, zero = Net(), np.float32(1), np.uint8(0)
    w, bias = np.int8([[127] * 8, [3] * 8]), np.int32([2**31 - 9, -6000])
    weights = (np.float32([2**-25, 1]), np.zeros(2, np.int8))
    if op == "QGemm":
        x, attributes = np.full((1, 8), 255, np.uint8), {"domain": "com.microsoft"}
        y = net(op, "x", one, zero, w.T, *weights, bias, one, zero, **attributes)
    else:
        x = np.full((1, 8, 1), 255, np.uint8)
        y = net(op, "x", one, zero, w[..., None], *weights, one, zero, bias)
    model = net.model({"x": (TensorProto.UINT8, x.shape)}, y, output_type=TensorProto.UINT8)
    assert client.load_onnx(model).run({"x": x})["y"].ravel().tolist() == [64, 120]
