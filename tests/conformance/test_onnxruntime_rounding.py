"""The `float` rounding, Quantize and Dequantize equal ONNX Runtime's, bit for bit.

Its u8 × s8 kernels saturate on AVX2, so full-range operands are compared as u8 × u8.
"""

import numpy as np
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from reference import assert_same, assert_same_bits, full_range, normal

import tilewire as tw


def run_op(op_type, first, *constants, outputs=1, **attributes):
    names = [f"c{index}" for index in range(len(constants))]
    results = [f"y{index}" for index in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op_type, ["x", *names], results, **attributes)],
        op_type,
        [helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(first.dtype), None)],
        [helper.make_empty_tensor_value_info(name) for name in results],
        [numpy_helper.from_array(np.asarray(c), n) for c, n in zip(constants, names, strict=True)],
    )
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    values = onnxruntime.InferenceSession(model.SerializeToString(), options).run(
        None, {"x": first}
    )
    return values[0] if outputs == 1 else values


def operands(rng, kind, a_shape, b_shape):
    """Two operands with their zero points, and a scale for b that spreads the results."""
    if kind == "extreme":
        a, b = full_range(rng, a_shape, np.uint8), full_range(rng, b_shape, np.uint8)
        return a, np.uint8(rng.integers(120, 136)), b, np.uint8(rng.integers(120, 136)), 2**-10
    dtype = np.uint8 if kind == "small u8 × s8" else np.int8
    a, b = rng.integers(0, 16, a_shape, dtype), rng.integers(-3, 4, b_shape, np.int8)
    return a, dtype(7), b, np.int8(0), 0.25  # A power of two makes ties.


def scales(rng, typical, channels):
    """For each trial: those of a, of b and of the result."""
    yield np.float32(0.5), np.float32(typical), np.float32(0.5)
    for count in ((), channels, channels):
        b_scale = np.float32(typical * rng.uniform(0.5, 2, count))
        yield np.float32(rng.uniform(0.02, 0.04)), b_scale, np.float32(rng.uniform(0.02, 0.04))


KINDS = ["extreme", "small u8 × s8", "small s8 × s8"]


@pytest.mark.parametrize("kind", KINDS)
def test_qlinear_matmul(client, rng, kind):
    a, a_zero, b, b_zero, typical = operands(rng, kind, (67, 45), (45, 83))
    y_zero = a.dtype.type(101 if a.dtype == np.uint8 else -3)
    for a_scale, b_scale, y_scale in scales(rng, typical, 83):
        b_zeros = np.full(b_scale.shape, b_zero)
        expected = run_op("QLinearMatMul", a, a_scale, a_zero, b, b_scale, b_zeros, y_scale, y_zero)
        requantize = tw.Requantize.like("onnxruntime", a_scale, b_scale, y_scale, y_zero, a.dtype)
        assert len(np.unique(expected)) > 50
        actual = client.matmul(
            a, b, a_zero_point=a_zero, b_zero_point=b_zero, requantize=requantize
        )
        assert_same(actual, expected)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("groups", [1, 12])
def test_qlinear_conv(client, rng, kind, groups):
    x, x_zero, w, w_zero, typical = operands(rng, kind, (2, 12, 11, 14), (24, 12 // groups, 3, 3))
    bias = rng.integers(-50, 50, 24, np.int32)
    y_zero = x.dtype.type(101 if x.dtype == np.uint8 else -3)
    for x_scale, w_scale, y_scale in scales(rng, typical, 24):
        constants = (x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero, bias)
        expected = run_op("QLinearConv", x, *constants, group=groups, pads=[1, 0, 1, 2])
        actual = client.conv(
            x,
            w,
            pads=[(1, 1), (0, 2)],
            groups=groups,
            x_zero_point=x_zero,
            w_zero_point=w_zero,
            bias=bias,
            requantize=tw.Requantize.like(
                "onnxruntime", x_scale, w_scale, y_scale, y_zero, x.dtype
            ),
        )
        assert_same(actual, expected)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16])
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_quantize_and_dequantize(client, rng, dtype, axis):
    x = np.concatenate([normal(rng, (30, 37)) * 20, np.float32(rng.integers(-99, 99, (7, 37)) / 8)])
    count = () if axis is None else 37
    scale = np.float32(rng.choice([0.25, 0.1, 0.037], count))
    zero = np.asarray(rng.integers(0, 100, count), dtype)
    attributes = {} if axis is None else {"axis": axis}

    quantized = client.quantize(x, scale, zero, axis, dtype=dtype)
    assert_same(quantized.values, run_op("QuantizeLinear", x, scale, zero, **attributes))
    expected = run_op("DequantizeLinear", quantized.values, scale, zero, **attributes)
    assert_same_bits(client.dequantize(*quantized), expected)


@pytest.mark.parametrize("shift", [-9, 0, 1, 9])
def test_parameters_from_the_range(client, rng, shift):
    x = normal(rng, (40, 50)) + shift
    values, scale, zero = run_op("DynamicQuantizeLinear", x, outputs=3)
    quantized = client.quantize(x, dtype="uint8")
    assert (quantized.scale, quantized.zero_point) == (scale, zero)
    assert_same(quantized.values, values)
