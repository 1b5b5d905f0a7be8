"""Scales and zero points that travel as tensors: long lists, resident ones and a graph's values."""

import numpy as np
import pytest

import tilewire as tw
from tilewire import stages

MANY = 1_100_000


@pytest.fixture
def tall(rng):
    """Operands with very many rows, and their exact product."""
    a = rng.integers(0, 256, (MANY, 4), np.uint8)
    b = rng.integers(-128, 128, (4, 2), np.int8)
    return a, b, a.astype(np.int32) @ b.astype(np.int32)


@pytest.mark.parametrize("form", ["array", "list", "resident"])
def test_a_scale_for_each_of_a_million_rows(client, rng, tall, form):
    a, b, sums = tall
    scales = rng.random(MANY, np.float32)
    given = {"array": np.asarray, "list": np.ndarray.tolist, "resident": client.put}[form](scales)
    y = client.matmul(b.T, a.T, dequantize=given)
    np.testing.assert_array_equal(y, sums.T.astype(np.float32) * scales, strict=True)


def test_a_zero_point_and_a_requantizing_scale_for_each_of_a_million_rows(client, rng, tall):
    a, b, _ = tall
    zero_points, scales = rng.integers(0, 256, MANY), rng.random(MANY, np.float32) / 100
    y = client.matmul(a, b, a_zero_point=zero_points, requantize=tw.Requantize(scales, axis=0))
    sums = (a - zero_points[:, None]) @ b
    expected = np.rint(sums.astype(np.float32) * scales[:, None]).clip(-128, 127)
    np.testing.assert_array_equal(y, expected.astype(np.int8), strict=True)


def test_quantizing_and_dequantizing_by_a_million_scales(client, rng):
    x = rng.standard_normal((MANY, 2), np.float32)
    quantized = client.quantize(x, axis=0)
    scales, zero_points = (np.asarray(v)[:, None] for v in quantized[1:3])
    expected = (quantized.values - zero_points).astype(np.float32) * scales.astype(np.float32)
    np.testing.assert_array_equal(client.dequantize(*quantized), expected, strict=True)
    np.testing.assert_array_equal(client.quantize(x, *quantized[1:]).values, quantized.values)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("count", [1, 37])
def test_a_resident_list_gives_the_bits_of_the_same_numbers(client, rng, axis, count):
    a = rng.integers(0, 256, (37, 300), np.uint8)
    b = rng.integers(-128, 128, (300, 37), np.int8)
    scales = rng.random(count) / 3000
    points, exponents = rng.integers(-128, 256, count), rng.integers(-14, -9, count)
    multipliers = rng.integers(1 << 30, 1 << 31, count)
    cases = [
        lambda f: {"a_zero_point" if axis == 0 else "b_zero_point": f(points)},
        lambda f: {"stages": [stages.Dequantize(f(scales), axis)]},
        lambda f: {"stages": [stages.IntegerScale(f(points), f(exponents), 3, axis)]},
        lambda f: {"requantize": tw.Requantize(f(scales), rounding="double", axis=axis)},
        lambda f: {"requantize": tw.Requantize(f(scales), rounding="single", axis=axis)},
        lambda f: {"requantize": tw.Requantize.fixed(f(multipliers), f(exponents), axis=axis)},
        lambda f: {"requantize": tw.Requantize.fixed(f(multipliers), -11, axis=axis)},
    ]
    for case in cases:
        expected = client.matmul(a, b, **case(np.ndarray.tolist))
        np.testing.assert_array_equal(
            client.matmul(a, b, **case(client.put)), expected, strict=True
        )


def test_a_graph_uses_the_scales_that_it_has_just_measured(client, rng):
    x, w = rng.standard_normal((5, 16), np.float32), rng.integers(-128, 128, (16, 3), np.int8)
    g = tw.Graph()
    q, scales, zero_points = g.quantize_dynamic(g.input("x", "float32", (None, 16)), axis=0)
    y = g.matmul(q, w, a_zero_point=zero_points, stages=[stages.Dequantize(scales, 0)])
    results = client.load(g, {"y": y, "x": g.dequantize(q, scales, zero_points, 0)}).run({"x": x})

    quantized = client.quantize(x, axis=0)
    rescale = [stages.Dequantize(quantized.scale, 0)]
    expected = client.matmul(quantized.values, w, a_zero_point=quantized.zero_point, stages=rescale)
    np.testing.assert_array_equal(results["y"], expected, strict=True)
    np.testing.assert_array_equal(results["x"], client.dequantize(*quantized), strict=True)


@pytest.mark.parametrize(
    ("keyword", "values", "cause"),
    [
        ("dequantize", [1.0, np.nan], "scale nan must be finite"),
        ("dequantize", [1.0, 2.0, 3.0], "scales has 3 entries"),
        ("dequantize", [[1.0, 2.0]], "must be a scalar or a vector"),
        ("a_zero_point", [0, 256], "holds 256"),
        ("a_zero_point", [0, 1 << 40], "outside int32"),
        ("b_zero_point", [0.0, 1.0], "must hold integers"),
    ],
)
def test_a_wrong_list_is_refused_with_its_cause(client, keyword, values, cause):
    ones = np.ones((2, 2), np.int8)
    with pytest.raises(tw.Error, match=cause) as caught:
        client.matmul(ones, ones, **{keyword: tw.view(np.array(values))})
    assert caught.value.code.name == "INVALID_ARGUMENT"
