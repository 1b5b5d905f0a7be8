"""Models with functions of their own, with weights in other files, and with damage."""

import os

import numpy as np
import onnx
import pytest
from networks import Net
from onnx import parser

import tilewire as tw
from tilewire import onnx_import

X = np.float32([[-2, 4], [6, -8]])
WEIGHTS = np.float32([[1, 2], [3, 4]])


def with_functions(body, functions):
    header = '<ir_version: 10, opset_import: ["": 17, "own": 1]>'
    return parser.parse_model(f"{header} g (float[n, 2] x) => (float[] y) {{ {body} }} {functions}")


def function(text, opsets='"": 17, "own": 1'):
    return f'<domain: "own", opset_import: [{opsets}]> {text}'


LEAKY = function("f <a: float = 0.5> (x) => (y) { y = LeakyRelu <alpha: float = @a> (x) }")


@pytest.mark.parametrize(
    ("body", "functions", "expected"),
    [
        ("y = own.f(x)", LEAKY, [[-1, 4], [6, -4]]),
        ("t = own.f <a = 0.25> (x) y = own.f(t)", LEAKY, [[-0.25, 4], [6, -1]]),
        (
            "t = own.g <b = 2.0> (x) y = Add(t, x)",
            LEAKY + function("g <b> (x) => (y) { t = Neg(x) y = own.f <a: float = @b> (t) }"),
            [[0, -4], [-6, 0]],
        ),
        ("y = own.f(x)", function("f (x) => (x) {}"), X),
        ("y = own.f(x)", function("f (x, low) => (y, z) { z = Clip(x, low) y = Neg(z) }"), -X),
        (
            "y = own.f(x)",
            function("f (x) => (y) { y = Clip <min = 0.0> (x) }", '"": 10'),
            [[0, 4], [6, 0]],
        ),
        (
            "t = Mul(x, x) u = Mul(t, t) y = own.f(u)",
            function("f (x) => (y) { y = com.microsoft.Gelu(x) }", '"com.microsoft": 1'),
            X**4,
        ),
    ],
    ids=["default", "twice", "nested", "empty", "optional", "own opset", "own domain"],
)
def test_local_functions_run(client, body, functions, expected):
    program = client.load_onnx(with_functions(body, functions))
    np.testing.assert_array_equal(program.run({"x": X})["y"], expected)


@pytest.mark.parametrize(
    ("body", "functions", "message"),
    [
        ("y = own.f(x)", function("f (x) => (y) { y = own.f(x) }"), "'f' calls itself"),
        ("y = own.f <b = 1.0> (x)", LEAKY, "'f' has no attribute 'b'"),
        ("y = own.f(x, x)", LEAKY, "more operands or outputs than 'f'"),
        ("y = own.f(x)", function("f (x) => (y) { y = Det(x) }"), "Det: 'f/Det'"),
    ],
)
def test_a_bad_function_is_named(body, functions, message):
    with pytest.raises(tw.Error, match=message):
        onnx_import.convert(with_functions(body, functions))


def save_with_external_weights(folder, *, in_node=False, **place):
    """Writes x @ WEIGHTS as model.onnx and weights.bin. `place` replaces what the model says."""
    net = Net()
    w = net("Constant", value=onnx.numpy_helper.from_array(WEIGHTS)) if in_node else WEIGHTS
    model = net.model({"x": ["n", 2]}, net("MatMul", "x", w))
    tensor = model.graph.node[0].attribute[0].t if in_node else model.graph.initializer[0]
    folder.mkdir(exist_ok=True)
    (folder / "weights.bin").write_bytes(bytes(8) + tensor.raw_data)
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in ({"location": "weights.bin", "offset": 8, "length": 16} | place).items():
        if value is not None:
            tensor.external_data.add(key=key, value=str(value))
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


@pytest.mark.parametrize("in_node", [False, True])
@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_external_weights_are_read_through_links(client, tmp_path, link, in_node):
    save_with_external_weights(tmp_path / "blobs", in_node=in_node)
    (tmp_path / "snapshot").mkdir()
    for blob, name in (("1f", "model.onnx"), ("2e", "weights.bin")):
        link(
            (tmp_path / "blobs" / name).rename(tmp_path / "blobs" / blob),
            tmp_path / "snapshot" / name,
        )
    program = client.load_onnx(tmp_path / "snapshot" / "model.onnx")
    np.testing.assert_array_equal(program.run({"x": X})["y"], X @ WEIGHTS)


@pytest.mark.parametrize("location", ["../weights.bin", "a/../../weights.bin", "{}/weights.bin"])
def test_external_weights_may_not_leave_the_folder_by_name(tmp_path, location):
    save_with_external_weights(tmp_path)
    path = save_with_external_weights(tmp_path / "inner", location=location.format(tmp_path))
    with pytest.raises(tw.Error, match="weights.bin': it lies outside the model's folder"):
        onnx_import.convert(path)


@pytest.mark.parametrize(
    "place",
    [
        {"location": "other/weights.bin"},
        {"offset": 12},
        {"offset": 12, "length": None},
        {"offset": 99, "length": None},
        {"offset": -8},
        {"offset": "eight"},
        {"length": 12},
        {"length": 2**60},
    ],
    ids=str,
)
def test_external_weights_that_are_missing_or_cut_short_are_named(tmp_path, place):
    with pytest.raises(tw.Error, match="weights.bin"):
        onnx_import.convert(save_with_external_weights(tmp_path, **place))


def test_external_weights_need_the_models_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(tw.Error, match="weights.bin.*given by its path"):
        onnx_import.convert(save_with_external_weights(tmp_path).read_bytes())


def test_a_damaged_model_raises_nothing_but_our_error(rng):
    net = Net()
    y = net("Conv", "x", np.ones((2, 1, 1, 1), np.float32), pads=[0] * 4, group=1)
    y = net("BatchNormalization", y, *np.ones((4, 2), np.float32))
    y = net("DequantizeLinear", net("QuantizeLinear", y, X[0, 1], np.int8(0)), X[0, 1], np.int8(0))
    y = net("Reshape", y, net("Concat", net("Shape", y, end=1), [-1], axis=0))
    whole = np.frombuffer(net.model({"x": ["n", 1, 2, 2]}, y).SerializeToString(), np.uint8)
    refused = 0
    for position in range(len(whole)):
        damaged = whole.copy()
        damaged[position] ^= 1 << rng.integers(8)
        try:
            onnx_import.convert(damaged.tobytes())
        except tw.Error:
            refused += 1
    assert refused > len(whole) / 2
