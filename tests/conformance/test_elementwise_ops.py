"""The element-wise ops whose results are exact, against NumPy and Python's integers."""

import operator

import numpy as np
import pytest
from nodes import apply, assert_identical, corners, draw, evaluate
from reference import ALL_DTYPES, FLOATS, INTEGERS, scrambled

import tilewire as tw

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

NUMBERS = [*FLOATS, *INTEGERS]
BITS = [*INTEGERS, np.bool_]


def on_python_integers(function):
    """`function` on each pair, wrapped to the operands' type."""

    def wrapped(a, b):
        exact = np.frompyfunc(lambda m, n: function(m, n) % 2**64, 2, 1)(
            a.astype(object), b.astype(object)
        )
        return np.asarray(exact, object).astype(np.uint64).astype(a.dtype)

    return wrapped


def integer_power(a, b):
    return pow(a, b, 2**64) if b >= 0 else a ** (b % 2) if abs(a) == 1 else 0


def truncated_quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def maximum(a, b):
    """NumPy leaves open which of two zeros it takes."""
    return np.where((a == 0) & (b == 0), a + b, np.maximum(a, b))


def minimum(a, b):
    return np.where((a == 0) & (b == 0), -(-a - b), np.minimum(a, b))


UNARY = {
    **{op: (getattr(np, op), FLOATS) for op in ("floor", "ceil", "round")},
    **{op: (getattr(np, op), NUMBERS) for op in ("abs", "negative", "sign")},
    "logical_not": (np.logical_not, [np.bool_]),
}
PAIRWISE = {
    **{op: (getattr(np, op), ALL_DTYPES) for op in ("equal", "not_equal")},
    **{op: (getattr(np, op), NUMBERS) for op in ("less", "less_equal", "greater", "greater_equal")},
    **{op: (getattr(np, op), BITS) for op in ("bitwise_and", "bitwise_or", "bitwise_xor")},
    "maximum": (maximum, NUMBERS),
    "minimum": (minimum, NUMBERS),
    "prelu": (lambda a, b: np.where(a < 0, a * b, a), FLOATS),
    "power": (on_python_integers(integer_power), INTEGERS),
    "truncate_divide": (on_python_integers(truncated_quotient), INTEGERS),
    "remainder": (np.remainder, NUMBERS),
    "fmod": (np.fmod, NUMBERS),
    "shift_left": (np.left_shift, INTEGERS),
    "shift_right": (np.right_shift, INTEGERS),
}
DIVISIONS = ["truncate_divide", "remainder", "fmod"]
BROADCASTS = [((3, 1, 37), (5, 1)), ((), (70,)), ((4, 33), ()), ((), ()), ((0, 3), (3,))]


def cases(table):
    return [(op, dtype) for op, (_, dtypes) in table.items() for dtype in dtypes]


def computed(function, *operands):
    """16-bit floats compute in float32."""
    dtype = operands[0].dtype
    if dtype not in FLOATS or dtype.itemsize > 2:
        return function(*operands)
    result = function(*(x.astype(np.float32) for x in operands))
    return result if result.dtype == bool else result.astype(dtype)


@pytest.mark.parametrize(("op", "dtype"), cases(UNARY))
def test_a_function_of_one_element(client, rng, op, dtype):
    operands = [corners(dtype), scrambled(rng, draw(rng, (5, 67), dtype)), draw(rng, (2, 0), dtype)]
    if dtype in FLOATS:
        operands.append((rng.standard_normal(999) * 2.0 ** rng.integers(-9, 60, 999)).astype(dtype))
    for x in operands:
        assert_identical(apply(client, op, x), computed(UNARY[op][0], x))


@pytest.mark.parametrize(("op", "dtype"), cases(PAIRWISE))
def test_a_function_of_two_elements(client, rng, op, dtype):
    pairs = [[scrambled(rng, draw(rng, shape, dtype)) for shape in pair] for pair in BROADCASTS]
    pairs.append([corners(dtype)[:, None], corners(dtype)])
    if dtype in FLOATS:
        pairs.append([np.frombuffer(rng.bytes(8000), dtype) for _ in "ab"])
    for a, b in pairs:
        right = np.where(b == 0, dtype(1), b) if op in DIVISIONS and dtype in INTEGERS else b
        assert_identical(apply(client, op, a, right), computed(PAIRWISE[op][0], a, right))


@pytest.mark.parametrize("dtype", FLOATS)
def test_the_special_cases_of_power_are_those_of_c(client, dtype):
    a, b = corners(dtype)[:, None], corners(dtype)
    actual, expected = apply(client, "power", a, b), a.astype(float) ** b.astype(float)
    special = np.isin(np.abs(expected), [0, 1]) | ~np.isfinite(expected)
    assert_identical(actual[special], expected[special].astype(dtype))
    np.testing.assert_allclose(actual.astype(float), expected, rtol=2.0**-8)


@pytest.mark.parametrize("dtype", ALL_DTYPES)
def test_where(client, rng, dtype):
    for left, right in BROADCASTS:
        for shape in (left, right, (2, 1, 1, 1)):
            condition = draw(rng, shape, np.bool_)
            a, b = scrambled(rng, draw(rng, left, dtype)), rng.choice(corners(dtype), right)
            assert_identical(apply(client, "where", condition, a, b), np.where(condition, a, b))


def saturated(x, dtype):
    limits = np.iinfo(dtype)
    values = [
        0 if n != n else int(min(max(n, limits.min), limits.max)) for n in x.astype(float).tolist()
    ]
    return np.array(values, dtype)


@pytest.mark.parametrize("source", ALL_DTYPES)
def test_astype(client, rng, source):
    x = np.concatenate([corners(source), draw(rng, 300, source)])
    if source in FLOATS:
        powers = 2.0 ** np.arange(66)
        x = np.concatenate(
            [x, np.concatenate([powers, -powers, powers - 1, 1 / powers]).astype(source)]
        )
    for target in ALL_DTYPES:
        is_truncated = source in FLOATS and target in INTEGERS
        expected = saturated(x, target) if is_truncated else x.astype(target)
        assert_identical(apply(client, "astype", x, dtype=target), expected)


def test_operands_may_be_any_views(client, rng):
    x = draw(rng, (4, 6), np.int32)
    padded = np.pad(x, [(1, 1), (0, 0)], constant_values=9)

    def build(g, x):
        y = x.pad([1, 0], 9)
        return g.where(y.flip(0) > y.T, g.abs(y), x[0].expand(6, 6))

    expected = np.where(padded[::-1] > padded.T, np.abs(padded), x[0])
    assert_identical(evaluate(client, build, x), expected)


@pytest.mark.parametrize(
    "name",
    ["lt", "le", "gt", "ge", "and_", "or_", "xor", "mod", "pow", "lshift", "rshift", "add", "sub"],
)
def test_an_operator_means_what_it_does_in_numpy(client, name):
    function, x = getattr(operator, name), np.int32([1, 2, 3, 5, 9])
    for other in (3, x[::-1]):
        for formula in (lambda x, y=other: function(x, y), lambda x, y=other: function(y, x)):
            assert_identical(evaluate(client, lambda _, x, f=formula: f(x), x), formula(x))


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.uint64])
def test_the_operators_of_one_operand(client, dtype):
    x = corners(dtype)
    for formula in (operator.neg, operator.invert, abs, lambda x: ~(x > 2) | (x >= 64)):
        assert_identical(evaluate(client, lambda _, x, f=formula: f(x), x), formula(x))


def test_a_value_is_still_a_key_and_a_comparison_has_no_truth():
    x = tw.Graph().input("x", "uint8", (2,))
    assert {x: 1}[x] == 1
    assert x != x + 0
    with pytest.raises(tw.Error, match="no truth value"):
        _ = 0 < x < 3
    with pytest.raises(tw.Error, match="256 does not fit uint8"):
        _ = x + 256


@pytest.mark.parametrize("op", DIVISIONS)
def test_a_zero_divisor_names_the_node(client, op):
    a = np.arange(5000)
    with pytest.raises(tw.Error, match=r'INVALID_ARGUMENT: node "share".*(zero|0)'):
        apply(client, op, a, a[::-1], name="share")


@pytest.mark.parametrize(
    ("op", "dtypes"),
    [
        ("maximum", ["float32", "int32"]),
        ("sqrt", ["int32"]),
        ("bitwise_and", ["float32", "float32"]),
        ("truncate_divide", ["float32", "float32"]),
        ("where", ["int32", "float32", "float32"]),
    ],
)
def test_a_wrong_type_names_the_node(client, op, dtypes):
    with pytest.raises(tw.Error, match=f'INVALID_ARGUMENT: node "odd".*{dtypes[0]}'):
        apply(client, op, *(np.ones(2, dtype) for dtype in dtypes), name="odd")
