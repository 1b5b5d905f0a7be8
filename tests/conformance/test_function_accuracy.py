"""The error of each function, against long doubles, is within what docs/numerics.md states."""

import re

import numpy as np
import pytest
from harness import ROOT
from nodes import apply, assert_identical, corners
from reference import FLOATS

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SAMPLES = 50_000


def erf(x):
    """A series whose terms all have one sign. Beyond 7, erf is within 1e-22 of 1."""
    x = np.clip(x, -7, 7)
    ratio, total = 2 * x * x, 1
    for n in range(160, 0, -1):
        total = 1 + total * ratio / (2 * n + 1)
    return x * total * np.exp(-x * x) / np.sqrt(np.arctan(np.longdouble(1)))


FUNCTIONS = {
    **{
        name: getattr(np, name)
        for name in ["sqrt", "exp", "expm1", "log", "log1p", "sin", "cos", "tan", "sinh", "cosh"]
    },
    **{
        f"a{name}": getattr(np, f"arc{name}")
        for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]
    },
    "erf": erf,
    "softplus": lambda x: np.logaddexp(x, 0),
}


def stated_bound(op, dtype):
    rows = re.findall(
        r"^\| (`.*`) \| ([\d.]+) \| ([\d.]+) \|$", (ROOT / "docs/numerics.md").read_text(), re.M
    )
    (row,) = (row for row in rows if f"`{op}`" in row[0])
    return float(row[1 if dtype is np.float32 else 2])


def any_floats(rng, dtype):
    """Random bits, which cover every exponent evenly."""
    return np.frombuffer(rng.bytes(SAMPLES * np.dtype(dtype).itemsize), dtype)


def near_one(rng):
    return 1 + rng.choice([-1, 1], SAMPLES) * 2 ** rng.uniform(-53, 0, SAMPLES)


def largest_error(actual, exact):
    """In units in the last place. A result that is not finite must be the rounded exact one."""
    assert np.finfo(exact.dtype).nmant >= 63
    rounded = exact.astype(actual.dtype)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(actual[~finite], rounded[~finite])
    limits = np.finfo(actual.dtype)
    exponent = np.frexp(np.maximum(np.abs(exact[finite]), limits.tiny))[1]
    return float(
        np.ldexp(np.abs(actual[finite] - exact[finite]), limits.nmant + 1 - exponent).max()
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("op", FUNCTIONS)
def test_a_function_of_one_element(client, rng, record_testsuite_property, op, dtype):
    overflow = np.log(np.finfo(dtype).max)
    magnitudes = [rng.uniform(0, end, SAMPLES) for end in (1, 10, 1.2 * overflow, 1e6)]
    magnitudes += [near_one(rng), rng.integers(1, 1 << 20, SAMPLES) * (np.pi / 2)]
    x = np.concatenate(magnitudes) * rng.choice([-1, 1], SAMPLES * len(magnitudes))
    x = np.concatenate([x.astype(dtype), any_floats(rng, dtype)])
    error = largest_error(apply(client, op, x), FUNCTIONS[op](x.astype(np.longdouble)))
    record_testsuite_property(f"ulps {op} {dtype.__name__}", f"{error:.3f}")
    assert error <= stated_bound(op, dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_power(client, rng, record_testsuite_property, dtype):
    bases = np.concatenate(
        [np.abs(any_floats(rng, dtype)), near_one(rng), rng.uniform(0, 4, SAMPLES)]
    )
    # These exponents spread the results over the whole range of the type, and a little beyond.
    spread = rng.uniform(-1.2, 1.2, bases.size) * np.log(np.finfo(dtype).max) / np.log(bases)
    a = np.concatenate([bases, rng.uniform(-10, 10, SAMPLES)]).astype(dtype)
    b = np.concatenate([spread, rng.integers(-20, 20, SAMPLES)]).astype(dtype)
    a, b = a[~np.isnan(a)], b[~np.isnan(a)]
    error = largest_error(apply(client, "power", a, b), a.astype(np.longdouble) ** b)
    record_testsuite_property(f"ulps power {dtype.__name__}", f"{error:.3f}")
    assert error <= stated_bound("power", dtype)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("op", FUNCTIONS)
def test_zeros_infinities_and_nan_are_as_in_c(client, op, dtype):
    x = corners(dtype)
    actual = apply(client, op, x)
    expected = FUNCTIONS[op](x.astype(float).astype(np.longdouble)).astype(float)
    special = (expected == 0) | ~np.isfinite(expected)
    assert_identical(actual[special], expected[special].astype(dtype))
    np.testing.assert_allclose(actual.astype(float), expected, rtol=2.0**-8)


@pytest.mark.parametrize("dtype", [dtype for dtype in FLOATS if np.dtype(dtype).itemsize == 2])
@pytest.mark.parametrize("op", FUNCTIONS)
def test_every_16_bit_float_is_computed_in_float32_and_rounded_once(client, op, dtype):
    x = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    assert_identical(apply(client, op, x), apply(client, op, x.astype(np.float32)).astype(dtype))
