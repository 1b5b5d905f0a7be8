"""Random float products and convolutions, their output pipeline and their bits."""

import itertools

import ml_dtypes
import numpy as np
import pytest
import reference
from reference import ACTIVATIONS, FLOATS, assert_same, assert_same_bits, normal, scrambled, small

import tilewire as tw

LENGTHS = [0, 1, 1, 2, 5, 6, 7, 16, 17, 33, 70, 129]


def random_shapes(rng):
    m, n, k = *rng.choice(LENGTHS, 2), rng.choice([*LENGTHS, 300, 1100])
    batch = rng.integers(1, 4, 2)
    a_batch, b_batch = (np.where(rng.random(2) < 0.3, 1, batch)[rng.integers(0, 5) :] for _ in "ab")
    a = (k,) if rng.random() < 0.1 else (*a_batch, m, k)
    return a, (k,) if rng.random() < 0.1 else (*b_batch, k, n)


def exactly(values, dtype):
    """Rounds exact sums once."""
    return np.asarray(values).astype(dtype)


@pytest.mark.parametrize("dtype", FLOATS)
def test_random_products(client, rng, dtype):
    for _ in range(80):
        a, b = (small(rng, shape, np.float64) for shape in random_shapes(rng))
        left, right = (scrambled(rng, x.astype(dtype)) for x in (a, b))
        right = client.put(right) if rng.integers(2) else right
        expected = exactly(a @ b, dtype)
        order = rng.permutation(expected.ndim)
        assert_same(client.matmul(left, right, out_layout=order), expected)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("channels_last", [False, True])
def test_random_convolutions(client, rng, dtype, channels_last):
    for _ in range(50):
        x_shape, w_shape, options = reference.random_conv(rng)
        x, w, bias = (small(rng, shape, np.float64) for shape in (x_shape, w_shape, w_shape[0]))
        expected = np.moveaxis(reference.conv(x, w, **options), 1, -1) + bias
        if channels_last:
            x = np.moveaxis(x, 1, -1)
        else:
            expected = np.moveaxis(expected, -1, 1)
        x, w = x.astype(dtype, order="C"), scrambled(rng, w.astype(dtype))
        actual = client.conv(
            scrambled(rng, x) if rng.integers(2) else x,
            client.put(w) if rng.integers(2) else w,
            channels_last=channels_last,
            bias=bias,
            out_layout=rng.choice(["C", "C", "F"]),
            **options,
        )
        assert_same(actual, exactly(expected, dtype))


@pytest.mark.parametrize("mode", ["same_upper", "same_lower", "valid"])
def test_named_padding(client, rng, mode):
    for _ in range(20):
        x_shape, w_shape, options = reference.random_conv(rng)
        spans = (np.array(w_shape[2:]) - 1) * options["dilations"] + 1
        image, strides = np.maximum(x_shape[2:], spans), options["strides"]
        total = np.maximum((-(-image // strides) - 1) * strides + spans - image, 0) * (
            mode != "valid"
        )
        before = total // 2 if mode == "same_upper" else total - total // 2
        x, w = small(rng, (*x_shape[:2], *image)), small(rng, w_shape)
        expected = reference.conv(
            x, w, **{**options, "pads": np.stack([before, total - before], 1)}
        )
        out = np.empty_like(expected)
        assert_same(client.conv(x, w, **{**options, "pads": mode}, out=out), expected)


@pytest.mark.parametrize(("left", "right"), list(itertools.product(FLOATS, repeat=2)))
def test_mixed_types_promote(client, rng, left, right):
    halves = {np.float16, ml_dtypes.bfloat16}
    dtype = np.float32 if {left, right} == halves else np.result_type(left, right)
    a, b = small(rng, (9, 20), np.float64), small(rng, (20, 18), np.float64)
    product = client.matmul(a.astype(left), b.astype(right), bias=np.ones(18, np.float64))
    assert_same(product, exactly(a @ b + 1, dtype))
    x, w = a.reshape(1, 9, 20), b.reshape(20, 9, 2)
    assert_same(client.conv(x.astype(left), w.astype(right)), exactly(reference.conv(x, w), dtype))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_16_bit_floats_accumulate_in_float32_and_round_once(client, rng, dtype):
    a, b = normal(rng, (13, 900), dtype), normal(rng, (900, 40), dtype)
    wide = client.matmul(a.astype(np.float32), b.astype(np.float32))
    assert_same_bits(client.matmul(a, b, out_dtype="float32"), wide)
    assert_same_bits(client.matmul(a, client.put(b)), wide.astype(dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("math", ["strict", "fast"])
def test_real_valued_products_keep_their_precision(client, rng, dtype, math):
    a, b = normal(rng, (70, 500), dtype), normal(rng, (500, 90), dtype)
    exact = a.astype(np.longdouble) @ b.astype(np.longdouble)
    bound = 8 * np.finfo(dtype).eps * (np.abs(a) @ np.abs(b))
    assert (np.abs(client.matmul(a, b, math=math) - exact) <= bound).all()


@pytest.mark.parametrize("bias_axis", [None, -1, -2, 1])
def test_stages_apply_in_order_and_each_rounds(client, rng, bias_axis):
    a, b, add = normal(rng, (2, 19, 40)), normal(rng, (40, 35)), normal(rng, (19, 1))
    by_row = bias_axis in (-2, 1)
    bias = normal(rng, 19 if by_row else 35)
    x = client.matmul(a, b) * np.float32(0.3) + (bias[:, None] if by_row else bias)
    x = x + np.float32(1.7) * add
    expected = np.clip(np.where(x < 0, np.float32(0.2) * x, x), -0.5, 2).astype(np.float16)
    actual = client.matmul(
        a,
        b,
        alpha=0.3,
        bias=bias,
        bias_axis=bias_axis,
        add=add,
        beta=1.7,
        activation="leaky_relu",
        slope=0.2,
        clamp=(-0.5, 2),
        out_dtype=np.float16,
    )
    assert_same_bits(actual, expected)


def test_explicit_stages_come_in_any_order(client, rng):
    a, b, bias = small(rng, (5, 7)), small(rng, (7, 3)), small(rng, 3)
    stages = [
        tw.stages.Activate("relu"),
        tw.stages.Bias(bias),
        tw.stages.Scale(2),
        tw.stages.Add(1),
    ]
    assert_same(client.matmul(a, b, stages=stages), (np.maximum(a @ b, 0) + bias) * 2 + 1)


@pytest.mark.parametrize("name", ACTIVATIONS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_activations(client, name, dtype):
    x = np.append(np.linspace(-12, 12, 999), np.nan).astype(dtype).reshape(1, -1)
    expected = ACTIVATIONS[name](x.astype(np.float64))
    one = np.ones((1, 1), dtype)
    product = client.matmul(one, x, activation=name)
    np.testing.assert_allclose(product, expected, rtol=2e-6, atol=1e-6)
    assert_same(client.conv(x[None], one[None], activation=name)[0], product)


def test_strict_bits_depend_on_nothing_but_the_values(client, start_server, rng):
    a, b = normal(rng, (150, 700)), normal(rng, (700, 130))
    x, w = normal(rng, (2, 24, 14, 14)), normal(rng, (20, 24, 3, 3))
    product = client.matmul(a, b, activation="gelu")
    image = client.conv(x, w, pads=1, activation="silu")

    assert_same_bits(client.matmul(a[77], b, activation="gelu"), product[77])
    assert_same_bits(client.matmul(a, b[:, 5], activation="gelu"), product[:, 5])
    assert_same_bits(
        client.matmul(scrambled(rng, a), client.put(b.T).T, activation="gelu"), product
    )
    assert_same_bits(client.conv(x[1:], client.put(w), pads=1, activation="silu"), image[1:])
    last = client.conv(
        np.moveaxis(x, 1, -1).copy(), w, pads=1, activation="silu", channels_last=True
    )
    assert_same_bits(np.moveaxis(last, -1, 1), image)

    for isa, threads in zip(client.info().supported_isas, itertools.cycle([1, 5])):
        with tw.Client(start_server("--isa", isa, "--threads", threads).address) as other:
            actual, info = other.matmul(a, b, activation="gelu", return_info=True)
            assert info.isa == isa
            assert_same_bits(actual, product)
            assert_same_bits(other.conv(x, w, pads=1, activation="silu"), image)
