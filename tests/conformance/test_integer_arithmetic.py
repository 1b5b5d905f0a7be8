"""8-bit products and convolutions against 64-bit arithmetic, and their requantization."""

import grpc
import numpy as np
import pytest
import reference
from reference import PAIRINGS, assert_same, assert_same_bits, full_range, normal, scrambled

import tilewire as tw
from tilewire import stages

ROUNDINGS = ["double", "single", "float"]
ONE = np.ones((1, 1), np.int8)


def zero_points(rng, count, dtype):
    """One for the tensor, or `count` of them."""
    return full_range(rng, rng.choice([1, count]), dtype).astype(np.int64)


@pytest.mark.parametrize(("left", "right"), PAIRINGS)
def test_random_products_are_exact(client, rng, left, right):
    for _ in range(50):
        m, n = rng.choice([1, 1, 2, 6, 7, 16, 17, 50, 131], 2)
        k = rng.choice([0, 1, 2, 3, 4, 5, 31, 64, 257, 2500])
        a = full_range(rng, (*rng.integers(1, 3, rng.integers(2)), m, k), left)
        b = full_range(rng, (k, n), right)
        a_zero, b_zero = zero_points(rng, m, left), zero_points(rng, n, right)
        actual = client.matmul(
            scrambled(rng, a),
            client.put(b) if rng.integers(2) else scrambled(rng, b),
            a_zero_point=a_zero,
            b_zero_point=b_zero,
            out_layout=rng.choice(["row_major", "column_major"]),
        )
        assert_same(actual, ((a - a_zero[:, None]) @ (b - b_zero)).astype(np.int32))


@pytest.mark.parametrize(("left", "right"), PAIRINGS)
@pytest.mark.parametrize("channels_last", [False, True])
def test_random_convolutions_are_exact(client, rng, left, right, channels_last):
    for _ in range(30):
        x_shape, w_shape, options = reference.random_conv(rng)
        x, w = full_range(rng, x_shape, left), full_range(rng, w_shape, right)
        x_zero, w_zero = int(full_range(rng, (), left)), zero_points(rng, w_shape[0], right)
        centred = x.astype(np.int64) - x_zero, (w.T - w_zero).T
        expected = reference.conv(*centred, **options).astype(np.int32)
        if channels_last:
            x, expected = np.moveaxis(x, 1, -1).copy(), np.moveaxis(expected, 1, -1)
        actual = client.conv(
            x,
            client.put(w) if rng.integers(2) else w,
            x_zero_point=x_zero,
            w_zero_point=w_zero,
            channels_last=channels_last,
            **options,
        )
        assert_same(actual, expected)


def test_a_product_takes_zero_points_beyond_the_type(client, rng):
    a, b = full_range(rng, (5, 9), np.uint8), full_range(rng, (9, 4), np.int8)
    expected = (a.astype(np.int64) + 30000) @ (b.astype(np.int64) - 1000)
    assert_same(client.matmul(a, b, a_zero_point=-30000, b_zero_point=1000), np.int32(expected))


def test_only_real_overflow_is_refused(client):
    a = np.full((1, 40000), 255, np.uint8)
    b = a.T.copy()
    with pytest.raises(tw.Error) as failure:
        client.matmul(a, b)
    assert (failure.value.code, failure.value.reason) == (grpc.StatusCode.OUT_OF_RANGE, "overflow")
    b[33025:] = 0
    assert client.matmul(a, b).item() == 33025 * 255 * 255
    with pytest.raises(tw.Error, match="OUT_OF_RANGE"):
        client.matmul(ONE, ONE, bias=np.int32([2**31 - 1]))
    assert client.matmul(ONE, -ONE, bias=np.int32([2**31 - 1])).item() == 2**31 - 2


@pytest.mark.parametrize(
    ("total", "scale", "zero_point", "expected"),
    [
        (5, 0.25, 0, [2, 1, 1]),
        (-10, 0.25, 0, [-3, -2, -2]),
        (-3, 0.5, 0, [-1, -1, -2]),
        (7984, 1583594044 * 2.0**-40, 0, [12, 11, 11]),
        (25, float(np.float32(0.1)), 0, [3, 3, 2]),
        (5, 0.5, 1, [4, 4, 3]),
    ],
)
def test_the_three_roundings_differ_as_documented(client, total, scale, zero_point, expected):
    for rounding, value in zip(ROUNDINGS, expected, strict=True):
        requantize = tw.Requantize(scale, zero_point, rounding=rounding)
        assert client.requantize(np.int32([[total]]), requantize).item() == value
        assert client.matmul(ONE, ONE, bias=[total - 1], requantize=requantize).item() == value


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16])
def test_requantizing_any_sums(client, rng, rounding, dtype):
    sums = full_range(rng, (60, 37), np.int32) >> rng.integers(0, 31, (60, 1), np.int32)
    scales = rng.choice([1, 1.5, *rng.uniform(1, 2, 4)], 37) * 2.0 ** rng.integers(-34, 3, 37)
    scales[:2] = 0, 2.0**29
    zero_point = int(full_range(rng, (), dtype))
    expected = reference.requantize(sums, scales, zero_point, dtype, rounding)
    assert_same(
        client.requantize(sums, tw.Requantize(scales, zero_point, dtype, rounding)), expected
    )
    by_row = tw.Requantize(scales, zero_point, dtype, rounding, axis=0)
    assert_same(client.requantize(sums.T, by_row), expected.T)
    if rounding != "float":
        pairs = np.array([reference.fixed_point(scale) for scale in scales])
        fixed = tw.Requantize.fixed(*pairs.T, zero_point, dtype, rounding)
        assert_same(client.requantize(sums, fixed), expected)


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("layout", ["row_major", "column_major"])
def test_the_fused_pipeline(client, rng, rounding, layout):
    a, b = full_range(rng, (23, 1300), np.uint8), full_range(rng, (1300, 41), np.int8)
    bias, scales = rng.integers(-9999, 9999, 41, np.int32), rng.uniform(1e-4, 3e-4, 41)
    sums = np.maximum((a.astype(np.int64) - 128) @ b + bias, 0)
    expected = np.clip(reference.requantize(sums, scales, 9, np.uint8, rounding), 12, 200)
    requantize = tw.Requantize(scales, 9, "uint8", rounding, min=12, max=200)
    options = {"bias": bias, "activation": "relu", "requantize": requantize, "out_layout": layout}
    assert_same(client.matmul(a, b, a_zero_point=128, **options), expected)
    image = client.conv(a.T[None], b.T[..., None], x_zero_point=128, **options)
    assert_same(image[0].T, expected)


def test_dequantized_results(client, rng):
    a, b = full_range(rng, (9, 70), np.int8), full_range(rng, (70, 20), np.int8)
    sums = a.astype(np.int64) @ b
    scales, whole, real = normal(rng, 20) ** 2, rng.integers(-99, 99, 20), normal(rng, 20)
    assert_same_bits(client.matmul(a, b, out_dtype="float32"), np.float32(sums))
    assert_same_bits(
        client.matmul(a, b, dequantize=scales, bias=whole), np.float32(sums + whole) * scales
    )
    actual = client.matmul(a, b, dequantize=scales, bias=real, activation="relu6")
    assert_same(actual, np.clip(np.float32(sums) * scales + real, 0, 6))


def test_integer_stages(client):
    sums = np.int32([[-7, -6, 2, 300, 5000]])
    scaled = client.requantize(sums, stages=[stages.IntegerScale(offset=1, multiplier=3, shift=2)])
    assert_same(scaled, np.int32([[-5, -4, 2, 226, 3751]]))
    assert_same(client.requantize(sums, out_dtype="uint8"), np.uint8([[0, 0, 2, 255, 255]]))
    assert_same(
        client.requantize(sums, stages=[stages.Cast("uint8", truncate=True)]), sums.astype(np.uint8)
    )
    squashed = client.requantize(sums, stages=[stages.FixedPointTanh(zero=2, amplitude=128)])
    np.testing.assert_allclose(squashed, 2 + 128 * np.tanh((sums - 2) / 128), atol=1)


def test_floats_can_be_quantized_as_they_are_stored(client, rng):
    a, b = normal(rng, (7, 30)), normal(rng, (30, 21))
    expected = client.quantize(client.matmul(a, b), 0.07, 100, dtype="uint8").values
    assert_same(client.matmul(a, b, stages=[stages.Quantize(0.07, 100, "uint8")]), expected)


@pytest.mark.parametrize("axis", [None, 0, -1])
@pytest.mark.parametrize("symmetric", [False, True])
def test_a_round_trip_by_the_range_errs_by_half_a_step(client, rng, axis, symmetric):
    x = normal(rng, (12, 50)) + 1
    quantized = client.quantize(x, axis=axis, symmetric=symmetric)
    assert np.shape(quantized.scale) == (() if axis is None else (x.shape[axis],))
    assert np.any(quantized.zero_point) != symmetric
    assert quantized.values.max() == 127
    step = np.reshape(quantized.scale, (-1, 1) if axis == 0 else -1)
    assert (np.abs(client.dequantize(*quantized) - x) <= 0.5001 * step).all()


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"requantize": tw.Requantize(-1.0)}, "scale"),
        ({"requantize": tw.Requantize(np.nan)}, "scale"),
        ({"requantize": tw.Requantize(np.inf)}, "scale"),
        ({"requantize": tw.Requantize(2.0**30)}, "scale"),
        ({"requantize": tw.Requantize([0.5, 0.5])}, "scale"),
        ({"requantize": tw.Requantize(0.5, 128)}, "zero_point"),
        ({"requantize": tw.Requantize(0.5, -1, "uint8")}, "zero_point"),
        ({"requantize": tw.Requantize(0.5, dtype="float32")}, "dtype"),
        ({"requantize": tw.Requantize(0.5, rounding="up")}, "rounding"),
        ({"requantize": tw.Requantize.fixed(1 << 30, 31)}, "exponent"),
        ({"requantize": tw.Requantize(0.5), "activation": "relu6"}, "min and max"),
        ({"requantize": tw.Requantize(0.5), "out_dtype": "uint8"}, "out_dtype"),
        ({"dequantize": -0.5}, "scale"),
        ({"x_zero_point": 256}, "x_zero_point"),
        ({"w_zero_point": [1, 2]}, "w_zero_point"),
        ({"w_zero_point": 2**31}, "w_zero_point"),
        ({"w_zero_point": 0.5}, "w_zero_point"),
        ({"bias": np.int32([1, 2])}, "bias"),
        ({"bias": np.float32([1, 2, 3])}, "bias"),
    ],
)
def test_bad_parameters_are_refused_by_name(client, options, field):
    with pytest.raises(tw.Error, match=f"INVALID_ARGUMENT.*{field}"):
        client.conv(np.ones((1, 2, 4), np.uint8), np.ones((3, 2, 2), np.int8), **options)
