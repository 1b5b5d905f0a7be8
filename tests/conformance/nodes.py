"""Runs a few nodes on a server, and holds the builder to the types and shapes that it foretold."""

import numpy as np
from reference import FLOATS, full_range, normal

import tilewire as tw

SPECIAL = [0, -0.0, 1, -1, 0.5, -0.5, 2, -2, 2.5, -2.5, 3, -3, np.inf, -np.inf, np.nan]


def load(client, build, *arrays):
    """`build(graph, *inputs)` as a function of arrays. Every length but 1 is left open."""
    g = tw.Graph()
    shapes = [[n if n == 1 else f"n{n}" for n in x.shape] for x in arrays]
    y = build(g, *(g.input(f"x{i}", x.dtype, shapes[i]) for i, x in enumerate(arrays)))
    program = client.load(g, {"y": y})

    def run(*given):
        result = program.run({f"x{i}": x for i, x in enumerate(given)})["y"]
        lengths = {
            name: n
            for shape, x in zip(shapes, given, strict=True)
            for name, n in zip(shape, x.shape, strict=True)
        }
        assert result.dtype == y.dtype
        assert result.shape == tuple(eval(str(n), {}, lengths) for n in y.shape)
        return result

    return run


def evaluate(client, build, *arrays):
    return load(client, build, *arrays)(*arrays)


def apply(client, op, *arrays, **options):
    """One op on its operands."""
    return evaluate(client, lambda g, *inputs: getattr(g, op)(*inputs, **options), *arrays)


def draw(rng, shape, dtype):
    """Normal floats, integers over their whole range, or bools."""
    if dtype in FLOATS:
        return normal(rng, shape, dtype)
    return np.asarray(
        rng.random(shape) < 0.5 if dtype is np.bool_ else full_range(rng, shape, dtype)
    )


def corners(dtype):
    """The values at which an op is likeliest to be wrong."""
    if dtype in FLOATS:
        return np.array(SPECIAL).astype(dtype)
    if dtype is np.bool_:
        return np.array([False, True])
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    values = {low, low + 1, -7, -2, -1, 0, 1, 2, 3, 7, 8, 31, 32, 63, 64, high - 1, high}
    return np.array(sorted(n for n in values if n >= low), dtype)


def assert_identical(actual, expected):
    """The same type, shape and values, down to the sign of a zero. All NaNs are alike."""
    expected = np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if actual.dtype in FLOATS:
        actual, expected = actual.astype(float), expected.astype(float)
        np.testing.assert_array_equal(actual, expected)
        actual, expected = (np.signbit(x) & (x == 0) for x in (actual, expected))
    np.testing.assert_array_equal(actual, expected)


def assert_close(actual, exact, dtype):
    """Within one rounding to `dtype` and a few in the type that it is computed in."""
    assert (actual.dtype, actual.shape) == (dtype, np.shape(exact))
    working = 4e-15 if dtype is np.float64 else 2e-6
    rounding = {"float16": 2.0**-11, "bfloat16": 2.0**-8}.get(actual.dtype.name, 0)
    largest = np.max(np.abs(exact), where=np.isfinite(exact), initial=1)
    np.testing.assert_allclose(actual.astype(float), exact, rounding, float(working * largest))
