"""Corners of ONNX's definitions, with answers worked out from those, and what is refused."""

import grpc
import ml_dtypes
import numpy as np
import pytest
from networks import Net
from onnx import TensorProto, helper

import tilewire as tw
from tilewire import onnx_import

LOWEST = -(2**63)
F16, F32 = np.float16, np.float32
RAMP = F32([0, 1, 2, 3, 4])


def model_of(net, x, y, opset, source="open"):
    """With the input "x" of x's type. `source` says whether it is fixed, open or a constant."""
    shape = ["n", *x.shape[1:]] if source == "open" and x.ndim else x.shape
    code = helper.np_dtype_to_tensor_dtype(x.dtype)
    return net.model({"x": (code, shape)}, y, opset, TensorProto.UNDEFINED)


def run(client, source, opset, op, x, *operands, **attributes):
    net = Net()
    y = net(op, x if source == "constant" else "x", *operands, **attributes)
    return client.load_onnx(model_of(net, x, y, opset, source)).run({"x": x})["y"]


def case(name, opset, op, *operands, gives, **attributes):
    return pytest.param(opset, op, operands, attributes, gives, id=name)


@pytest.mark.parametrize("source", ["fixed", "open", "constant"])
@pytest.mark.parametrize(
    ("opset", "op", "operands", "attributes", "expected"),
    [
        case(
            "softmax of rows",
            11,
            "Softmax",
            np.zeros((1, 2, 2), F32),
            gives=np.full((1, 2, 2), 0.25, F32),
        ),
        case(
            "softmax of an axis",
            13,
            "Softmax",
            np.zeros((1, 2, 2), F32),
            gives=np.full((1, 2, 2), 0.5, F32),
        ),
        case(
            "slice from before the start",
            13,
            "Slice",
            RAMP,
            [-9],
            [LOWEST],
            [0],
            [-1],
            gives=F32([0]),
        ),
        case(
            "slice from past the end",
            13,
            "Slice",
            RAMP,
            [9],
            [LOWEST],
            [0],
            [-2],
            gives=F32([4, 2, 0]),
        ),
        case(
            "slice by a huge step", 13, "Slice", RAMP, [-1], [LOWEST], [0], [LOWEST], gives=F32([4])
        ),
        case("edge crop", 19, "Pad", RAMP, [-1, 2], mode="edge", gives=F32([1, 2, 3, 4, 4, 4])),
        case("reflect crop", 19, "Pad", RAMP, [2, -2], mode="reflect", gives=F32([2, 1, 0, 1, 2])),
        case("wrap crop", 19, "Pad", RAMP, [-3, 3], mode="wrap", gives=F32([3, 4, 3, 4, 3])),
        case("crop into padding", 19, "Pad", RAMP, [-6, 3], F32(7), gives=F32([7, 7])),
        case(
            "space to depth CRD",
            28,
            "SpaceToDepth",
            np.arange(8, dtype=F32).reshape(1, 2, 2, 2),
            blocksize=2,
            mode="CRD",
            gives=np.arange(8, dtype=F32).reshape(1, 8, 1, 1),
        ),
        case(
            "quantize in half",
            23,
            "QuantizeLinear",
            F16([-58.97]),
            F16(0.47),
            np.int8(0),
            gives=np.int8([-126]),
        ),
        case(
            "quantize by a half scale",
            23,
            "QuantizeLinear",
            F32([-58.97]),
            F16(0.47),
            np.int8(0),
            gives=np.int8([-126]),
        ),
        case(
            "quantize at a precision",
            23,
            "QuantizeLinear",
            F16([-58.97]),
            F16(0.47),
            np.int8(0),
            precision=TensorProto.FLOAT,
            gives=np.int8([-125]),
        ),
        case(
            "quantize saturates",
            13,
            "QuantizeLinear",
            F32([1e20, -np.inf]),
            F32(1),
            gives=np.uint8([255, 0]),
        ),
        case(
            "sum of halves",
            13,
            "Sum",
            F16([60000]),
            F16([60000]),
            F16([-60000]),
            gives=F16([60000]),
        ),
        case("mean of halves", 13, "ReduceMean", np.full((1, 4), 60000, F16), gives=F16([[60000]])),
        case(
            "int32 as float64",
            13,
            "Cast",
            np.int32([2**31 - 1, -(2**24) - 1]),
            to=TensorProto.DOUBLE,
            gives=np.float64([2**31 - 1, -(2**24) - 1]),
        ),
        case("clip of infinity", 13, "Clip", F16([np.inf, -1]), F16(0), gives=F16([65504, 0])),
        case(
            "same padding with gaps",
            13,
            "ConvTranspose",
            F32([[[1, 2]]]),
            F32([[[1]]]),
            strides=[2],
            auto_pad="SAME_UPPER",
            gives=F32([[[1, 0, 2, 0]]]),
        ),
        case(
            "same padding is never negative",
            13,
            "MaxPool",
            F32([[[1, 2, 3]]]),
            kernel_shape=[1],
            strides=[3],
            auto_pad="SAME_UPPER",
            gives=F32([[[1]]]),
        ),
        case("clip of int16", 13, "Clip", np.int16([-9, 9]), np.int16(0), gives=np.int16([0, 9])),
        case(
            "old broadcasting",
            6,
            "Add",
            np.zeros((2, 2), F32),
            F32([1, 2]),
            broadcast=1,
            axis=0,
            gives=F32([[1, 1], [2, 2]]),
        ),
        case("unsorted axes", 11, "Unsqueeze", RAMP, axes=[2, 0], gives=RAMP[None, :, None]),
        case(
            "gemm of a stack",
            29,
            "Gemm",
            np.ones((2, 3, 1), F32),
            np.ones((3, 1), F32),
            transA=1,
            gives=np.full((2, 1, 1), 3, F32),
        ),
    ],
)
def test_the_answer_is_the_definitions(client, source, opset, op, operands, attributes, expected):
    actual = run(client, source, opset, op, *operands, **attributes)
    np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize(
    ("op", "expected"), [("LogSoftmax", [-np.log(4)] * 4), ("Hardmax", [1, 0, 0, 0])]
)
def test_constants_fold_under_the_models_opset(client, op, expected):
    actual = run(client, "constant", 11, op, np.zeros((1, 2, 2), F32))
    np.testing.assert_allclose(actual.ravel(), expected, rtol=1e-6)


def test_weights_of_small_floats_dequantize(client):
    weights = np.array([0.5, 1.5, -0.5, 3], ml_dtypes.float8_e4m3fn)
    assert run(client, "constant", 21, "DequantizeLinear", weights, F32(2)).tolist() == [
        1,
        3,
        -1,
        6,
    ]


@pytest.mark.parametrize("layer", [None, "Conv", "Gemm"])
@pytest.mark.parametrize(("dtype", "mean"), [(F16, 1000), (ml_dtypes.bfloat16, 200), (F32, 1e6)])
def test_batch_norm_keeps_what_a_large_mean_would_cancel(client, layer, dtype, mean):
    net, steps = Net(), np.arange(-1, 3)
    x = (mean + steps).astype(dtype).reshape((4, 1) if layer == "Gemm" else (1, 1, 4))
    y = net(layer, "x", np.ones([1] * x.ndim, dtype)) if layer else "x"
    y = net("BatchNormalization", y, *np.array([[1.3], [0.1], [mean], [1]], dtype), epsilon=0.0)
    actual = client.load_onnx(model_of(net, x, y, 22)).run({"x": x})["y"]
    assert actual.dtype == dtype
    rtol = 2 * float(ml_dtypes.finfo(dtype).eps)
    np.testing.assert_allclose(actual.ravel().astype(float), 1.3 * steps + 0.1, rtol)


def test_a_qdq_group_keeps_the_precision_of_its_division(client):
    net, x, parameters = Net(), np.int8([[-59]]), (F32(0.4703), np.int8(0))
    ones = net("DequantizeLinear", np.int8([[1]]), F32(1), np.int8(0))
    y = net("MatMul", net("DequantizeLinear", "x", F32(1), np.int8(0)), ones)
    y = net("QuantizeLinear", y, *parameters, precision=TensorProto.FLOAT16)
    assert client.load_onnx(model_of(net, x, y, 23)).run({"x": x})["y"].item() == -126


@pytest.mark.parametrize("opset", range(9, 14))
def test_flattening_all_but_the_batch_is_one_program(client, opset):
    net = Net()
    batch = net("Gather", net("Shape", "x"), 0, axis=0)
    batch = net("Unsqueeze", batch, [0]) if opset >= 13 else net("Unsqueeze", batch, axes=[0])
    y = net("Reshape", "x", net("Concat", batch, [-1], axis=0))
    program = client.load(*onnx_import.convert(net.model({"x": ["n", 2, 3]}, y, opset)))
    for rows in (1, 4):
        x = np.arange(rows * 6, dtype=F32).reshape(rows, 2, 3)
        np.testing.assert_array_equal(program.run({"x": x})["y"], x.reshape(rows, 6))


ROWS = np.zeros((2, 4), F32)
IMAGE, FILTER = np.zeros((2, 1, 4, 4), F32), np.zeros((1, 1, 3, 3), F32)


@pytest.mark.parametrize("source", ["fixed", "open", "constant"])
@pytest.mark.parametrize(
    ("opset", "op", "operands", "attributes", "cause"),
    [
        case("gather past the end", 13, "Gather", ROWS, [0, 4], axis=1, gives="index 4"),
        case("gather before the start", 13, "Gather", ROWS, [0, -5], axis=1, gives="index -5"),
        case("gather past the batch", 13, "Gather", ROWS, [0, 2], gives=""),
        case("gather one past the batch", 13, "Gather", ROWS, 2, gives=""),
        case("squeeze a long axis", 13, "Squeeze", ROWS, [1], gives="length 1"),
        case("reshape to another count", 13, "Reshape", ROWS, [0, 2], gives=""),
        case("split into too little", 13, "Split", ROWS, [3], axis=1, gives="cannot be split"),
        case("slice an axis twice", 13, "Slice", ROWS, [0, 1], [2, 2], [1, -1], gives="twice"),
        case("negative repeats", 13, "Tile", ROWS, [1, -1], gives="repeats"),
        case("negative length", 13, "Expand", ROWS, [-1, 4], gives="negative"),
        case("flatten too far", 13, "Flatten", ROWS, axis=3, gives="axis 3"),
        case("ragged blocks", 13, "SpaceToDepth", IMAGE, blocksize=3, gives=""),
        case(
            "another kernel", 13, "Conv", IMAGE, FILTER, kernel_shape=[2, 2], gives="kernel_shape"
        ),
        case("too few strides", 13, "Conv", IMAGE, FILTER, strides=[2], gives="strides"),
        case(
            "two paddings", 13, "Conv", IMAGE, FILTER, pads=[1] * 4, auto_pad="VALID", gives="both"
        ),
        case("unknown attribute", 13, "Relu", ROWS, slope=0.5, gives="attribute slope"),
        case(
            "later attribute",
            13,
            "SpaceToDepth",
            IMAGE,
            blocksize=2,
            mode="CRD",
            gives="attribute mode",
        ),
        case("attribute of another kind", 13, "LeakyRelu", ROWS, alpha="big", gives="alpha"),
        case("unknown mode", 28, "SpaceToDepth", IMAGE, blocksize=2, mode="RCD", gives="mode=RCD"),
        case("extra operand", 13, "Relu", ROWS, ROWS, gives="2 operands"),
        case("mixed types", 13, "Add", ROWS, F16(1), gives="float16, but must be float32"),
        case("forbidden type", 13, "Sigmoid", np.int32([1]), gives="int32"),
        case("op before its opset", 13, "Gelu", ROWS, gives="Gelu of opset 13"),
        case("future opset", 99, "Relu", ROWS, gives="opset 99"),
        case("training", 6, "Dropout", ROWS, gives="is_test=0"),
        case(
            "foreign attribute",
            13,
            "Gelu",
            ROWS,
            domain="com.microsoft",
            fast=1,
            gives="attribute fast",
        ),
        case("foreign operand", 13, "Gelu", ROWS, ROWS, domain="com.microsoft", gives="operand 1"),
    ],
)
def test_the_refusal_names_node_and_cause(client, source, opset, op, operands, attributes, cause):
    with pytest.raises(tw.Error) as raised:
        run(client, source, opset, op, *operands, **attributes)
    assert raised.value.code == grpc.StatusCode.INVALID_ARGUMENT
    assert f"{op}_0" in raised.value.message
    assert cause in raised.value.message


def test_zero_points_for_each_matrix_of_a_stack_are_not_taken_for_rows(client):
    a, zeros = np.ones((2, 2, 2), np.uint8), np.uint8([[[0]], [[1]]])
    with pytest.raises(tw.Error, match=r"operand 2 has shape \(2, 1, 1\)"):
        run(client, "fixed", 13, "MatMulInteger", a, a, zeros)


@pytest.mark.parametrize("k", [1.5, 2**70, "two"])
def test_a_constant_is_not_forced_into_its_type(client, k):
    net = Net()
    model = net.model({"x": [1], "k": (TensorProto.INT64, [1])}, net("Tile", "x", "k"))
    with pytest.raises(tw.Error, match="input 'k'"):
        client.load_onnx(model, constants={"k": [k]})


@pytest.mark.parametrize("end", [0, -1])
def test_one_end_of_an_open_axis_spares_the_work_on_the_rest(client, rng, end):
    net, w = Net(), rng.integers(-4, 5, (16, 8)).astype(F32)
    y = net("Gather", net("MatMul", "x", w), np.int64(end), axis=1)
    model = net.model({"x": (TensorProto.FLOAT, ["batch", "length", 16])}, y, 17)
    x = rng.integers(-4, 5, (3, 50, 16)).astype(F32)
    program = client.load_onnx(model)
    outputs, info = program.run({"x": x}, return_info=True)
    np.testing.assert_array_equal(outputs["y"], x[:, end] @ w)
    assert info.operations == 2 * 3 * 16 * 8
    with pytest.raises(tw.Error, match="INVALID_ARGUMENT"):
        program.run({"x": x[:, :0]})
