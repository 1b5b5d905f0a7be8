"""ONNX's own vectors for products and convolutions, as direct calls to a server."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from networks import ort_result
from onnx import helper, numpy_helper
from reference import assert_same

import tilewire as tw

DATA = Path("/usr/share/libonnx-testdata/data")
PATTERNS = [
    "node/test_basic_conv*",
    "node/test_conv_*",
    "node/test_convinteger*",
    "node/test_gemm_*",
    "node/test_matmul*",
    "node/test_qlinearconv*",
    "node/test_qlinearmatmul*",
    "node/test_quantizelinear*",
    "node/test_dequantizelinear*",
    "pytorch-converted/test_Conv[123]d*",
    "pytorch-converted/test_Linear*",
]
# Debian 13 adds vectors with blocks, float8 and 4-bit integers, which these calls do not take.
BEYOND_CALLS = re.compile(r"_(blocked|e4m3|e5m2|u?int4)")
# Their stored answers wrap around, where ONNX Runtime and later releases of onnx saturate.
OUTDATED = "test_qlinearmatmul_?D_int8_*"
CASES = sorted(
    folder
    for pattern in PATTERNS
    for folder in DATA.glob(pattern)
    if not BEYOND_CALLS.search(folder.name)
)


def window(strides=1, dilations=1, group=1, pads=None, auto_pad=b"NOTSET", kernel_shape=None):
    if auto_pad != b"NOTSET":
        pads = auto_pad.decode().lower()
    elif pads is not None:
        pads = np.reshape(pads, (2, -1)).T
    return {
        "strides": strides,
        "dilations": dilations,
        "groups": group,
        "pads": 0 if pads is None else pads,
    }


def gemm(c, a, b, add=None, *, alpha=1.0, beta=1.0, transA=0, transB=0, broadcast=0):
    return c.matmul(a.T if transA else a, b.T if transB else b, alpha=alpha, add=add, beta=beta)


def conv(c, x, w, bias=None, **attributes):
    return c.conv(x, w, bias=bias, **window(**attributes))


def matmul_integer(c, a, b, a_zero=0, b_zero=0):
    return c.matmul(a, b, a_zero_point=a_zero, b_zero_point=b_zero)


def conv_integer(c, x, w, x_zero=0, w_zero=0, **attributes):
    return c.conv(x, w, x_zero_point=int(x_zero), w_zero_point=w_zero, **window(**attributes))


def like_onnx(a_scale, b_scale, y_scale, y_zero):
    return tw.Requantize.like(
        "onnxruntime", a_scale, b_scale, y_scale.item(), y_zero.item(), y_zero.dtype
    )


def qlinear_matmul(c, a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero):
    requantize = like_onnx(a_scale, b_scale, y_scale, y_zero)
    return c.matmul(a, b, a_zero_point=a_zero, b_zero_point=b_zero, requantize=requantize)


def qlinear_conv(c, x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero, **attributes):
    requantize = like_onnx(x_scale, w_scale, y_scale, y_zero)
    zero_points = {"x_zero_point": x_zero.item(), "w_zero_point": w_zero}
    return c.conv(x, w, requantize=requantize, **zero_points, **window(**attributes))


def quantize(c, x, scale, zero, axis=1):
    return c.quantize(x, scale, zero, axis if scale.ndim else None, dtype=zero.dtype).values


def dequantize(c, x, scale, zero, axis=1):
    return c.dequantize(x, scale, zero, axis if scale.ndim else None)


OPS = {
    "Conv": conv,
    "ConvInteger": conv_integer,
    "DequantizeLinear": dequantize,
    "Gemm": gemm,
    "MatMul": lambda c, a, b: c.matmul(a, b),
    "MatMulInteger": matmul_integer,
    "QLinearConv": qlinear_conv,
    "QLinearMatMul": qlinear_matmul,
    "QuantizeLinear": quantize,
    "Transpose": lambda c, x, perm: tw.view(x).permute(perm),
}


def read(files):
    return [numpy_helper.to_array(onnx.load_tensor(file)) for file in sorted(files)]


def evaluate(client, graph, inputs):
    values = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    names = [entry.name for entry in graph.input if entry.name not in values]
    values.update(zip(names, inputs, strict=True))
    for node in graph.node:
        attributes = {entry.name: helper.get_attribute_value(entry) for entry in node.attribute}
        operands = [values[name] for name in node.input]
        values[node.output[0]] = OPS[node.op_type](client, *operands, **attributes)
    return values[graph.output[0].name]


@pytest.mark.parametrize("pattern", PATTERNS)
def test_the_vectors_are_installed(pattern):
    assert list(DATA.glob(pattern)), "install Debian's libonnx-testdata"


def test_the_server_runs_its_best_kernels(client):
    info = client.info()
    assert info.isa != "portable" or list(info.supported_isas) == ["portable"]


@pytest.mark.parametrize("folder", CASES, ids=lambda folder: folder.name)
def test_vector(client, folder):
    data = folder / "test_data_set_0"
    model, inputs = onnx.load(folder / "model.onnx"), read(data.glob("input_*.pb"))
    actual = evaluate(client, model.graph, inputs)
    (expected,) = read(data.glob("output_*.pb"))
    if folder.match(OUTDATED):
        names = [entry.name for entry in model.graph.input]
        expected = ort_result(model, dict(zip(names, inputs, strict=True)))
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6, strict=True)
    else:
        assert_same(actual, expected)
