"""Sums, products, extremes and norms, against NumPy."""

import numpy as np
import pytest
from nodes import apply, assert_close, assert_identical, draw
from reference import FLOATS, INTEGERS, assert_same_bits, normal, scrambled, small

import tilewire as tw

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

AXES = [((), False), (0, True), (-1, False), ((2, 0), True), ((1, 2), False)]
SHAPE = (3, 21, 67)


def wide(x):
    return x.astype(float).astype(np.longdouble)


def reduce(function, x, axes, keep, **options):
    return np.asarray(function(x, None if axes == () else axes, keepdims=keep, **options))


@pytest.mark.parametrize("dtype", FLOATS)
def test_sums_means_and_products_of_floats(client, rng, dtype):
    x = scrambled(rng, normal(rng, SHAPE, dtype))
    factors = rng.choice([1] * 300 + [-1, 2, 0.5], SHAPE).astype(dtype)  # Their products are exact.
    for axes, keep in AXES:
        for op, function in [("reduce_sum", np.sum), ("reduce_mean", np.mean)]:
            actual = apply(client, op, x, axes=axes, keep_axes=keep)
            assert_close(actual, reduce(function, wide(x), axes, keep), dtype)
        actual = apply(client, "reduce_prod", factors, axes=axes, keep_axes=keep)
        assert_identical(actual, reduce(np.prod, factors.astype(float), axes, keep).astype(dtype))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_wrap_and_their_mean_truncates(client, rng, dtype):
    x = scrambled(rng, draw(rng, SHAPE, dtype) | 1)  # A product of odd numbers never becomes 0.
    few = rng.integers(max(np.iinfo(dtype).min, -120), 120, SHAPE).astype(dtype)
    for axes, keep in AXES:
        for op, function in [("reduce_sum", np.sum), ("reduce_prod", np.prod)]:
            actual = apply(client, op, x, axes=axes, keep_axes=keep)
            assert_identical(actual, reduce(function, x, axes, keep, dtype=dtype))
        actual = apply(client, "reduce_mean", few, axes=axes, keep_axes=keep)
        assert_identical(actual, np.trunc(reduce(np.mean, few, axes, keep)).astype(dtype))


def test_empty_and_infinite_rows(client):
    special = np.float32([[1, np.inf, 0], [np.inf, -np.inf, 1], [np.nan, 1, 1], [-np.inf, 1, 1]])
    for op, function in [
        ("reduce_sum", np.sum),
        ("reduce_mean", np.mean),
        ("reduce_prod", np.prod),
    ]:
        for x in (special, special[:, :0], special[:0]):
            assert_identical(apply(client, op, x, axes=1), function(x, 1))


@pytest.mark.parametrize("length", [1, 15, 100, 5000])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_sum_has_the_same_bits_in_any_layout_and_with_zeros_after_it(client, rng, length, axis):
    x = normal(rng, (5, length))
    expected = apply(client, "reduce_sum", x, axes=1)
    for padding in (0, 1, 37, 9000):
        padded = np.moveaxis(np.pad(x, [(0, 0), (0, padding)]), 1, axis).copy()
        assert_same_bits(apply(client, "reduce_sum", padded, axes=axis), expected)
    assert_same_bits(apply(client, "reduce_sum", x[2:3], axes=1), expected[2:3])


@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS])
@pytest.mark.parametrize("op", ["argmax", "argmin"])
def test_the_index_of_the_extreme(client, rng, op, dtype):
    x = draw(rng, SHAPE, dtype)
    if dtype in FLOATS:
        x = rng.choice([0, -0.0, 1, -1] * 40 + [np.inf, -np.inf, np.nan], SHAPE).astype(dtype)
    function, exact = getattr(np, op), x.astype(float) if dtype in FLOATS else x
    for axis, keep in [(0, False), (1, True), (-1, False)]:
        first = apply(client, op, scrambled(rng, x), axis=axis, keep_axes=keep)
        assert_identical(first, function(exact, axis, keepdims=keep))
        last = apply(client, op, x, axis=axis, last=True)
        assert_identical(last, x.shape[axis] - 1 - function(np.flip(exact, axis), axis))
    with pytest.raises(tw.Error, match='INVALID_ARGUMENT: node "best"'):
        apply(client, op, x[:, :0], axis=1, name="best")


@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS])
def test_cumsum(client, rng, dtype):
    x = small(rng, SHAPE, dtype) if dtype in FLOATS else draw(rng, SHAPE, dtype)
    exact = x.astype(float) if dtype in FLOATS else x
    for axis in (0, 1, -1):
        for exclusive, reverse in np.ndindex(2, 2):
            order = np.flip if reverse else lambda x, _: x
            sums = order(np.cumsum(order(exact, axis), axis, exact.dtype), axis)
            actual = apply(
                client, "cumsum", scrambled(rng, x), axis=axis, exclusive=exclusive, reverse=reverse
            )
            assert_identical(actual, (sums - exact if exclusive else sums).astype(dtype))
    assert apply(client, "cumsum", x[:, :0], axis=1).shape == (3, 0, 67)


def standardized(x, axes, epsilon):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_norms_along_axes(client, rng, dtype, axis):
    x, scale = scrambled(rng, normal(rng, SHAPE, dtype)), normal(rng, (21, 67), dtype)
    exact, trailing = wide(x), tuple(range(axis % 3, 3))
    logs = exact - np.log(np.exp(exact).sum(axis, keepdims=True))
    assert_close(apply(client, "log_softmax", x, axis=axis), logs, dtype)

    rms = exact / np.sqrt((exact**2).mean(trailing, keepdims=True) + 0.25)
    assert_close(apply(client, "rms_norm", x, axis=axis, epsilon=0.25), rms, dtype)
    assert_close(
        apply(client, "rms_norm", x, scale, axis=axis, epsilon=0.25), rms * wide(scale), dtype
    )
    layer = standardized(exact, trailing, 0.25) * wide(scale) + exact[:, :1, :1]
    assert_close(
        apply(client, "layer_norm", x, scale, x[:, :1, :1], axis=axis, epsilon=0.25), layer, dtype
    )

    for p, epsilon in [(1, 0), (2, 0), (2, 4)]:
        norm = np.maximum((np.abs(exact) ** p).sum(axis, keepdims=True) ** (1 / p), epsilon)
        assert_close(
            apply(client, "lp_norm", x, axis=axis, p=p, epsilon=epsilon), exact / norm, dtype
        )


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", [(2, 6, 5, 9), (3, 6, 70), (0, 6, 4)])
def test_group_and_instance_norm(client, rng, dtype, shape):
    x = scrambled(rng, normal(rng, shape, dtype))
    scale, bias = normal(rng, (2, 6), dtype)
    by_channel = (6,) + (1,) * (len(shape) - 2)

    def exact(groups):
        grouped = wide(x).reshape(shape[0], groups, np.prod(shape[1:]) // groups)
        return standardized(grouped, 2, 0.125).reshape(shape)

    for groups in (1, 3, 6):
        actual = apply(client, "group_norm", x, scale, bias, groups=groups, epsilon=0.125)
        expected = exact(groups) * wide(scale).reshape(by_channel) + wide(bias).reshape(by_channel)
        assert_close(actual, expected, dtype)
    assert_close(apply(client, "instance_norm", x, epsilon=0.125), exact(6), dtype)
    with pytest.raises(tw.Error, match='INVALID_ARGUMENT: node "odd".*4'):
        apply(client, "group_norm", x, groups=4, name="odd")


def test_norms_of_awkward_rows(client, rng):
    far = (1e6 + rng.standard_normal((2, 3, 500))).astype(np.float32)
    assert_close(apply(client, "instance_norm", far), standardized(wide(far), 2, 1e-5), np.float32)
    assert not apply(client, "instance_norm", np.full((1, 2, 333), 0.1, np.float32)).any()
    assert not apply(client, "lp_norm", np.zeros((2, 5), np.float32)).any()
    logits = np.float32([[3e38, 0, -np.inf], [-1000, -1000, -np.inf]])
    expected = np.float32([[0, -3e38, -np.inf], [-np.log(2), -np.log(2), -np.inf]])
    np.testing.assert_allclose(apply(client, "log_softmax", logits), expected, rtol=2e-7)
