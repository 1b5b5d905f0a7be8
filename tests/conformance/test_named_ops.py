"""The ops that are sent by name, against NumPy."""

import math
import re

import grpc
import numpy as np
import pytest

import tilewire as tw
from tilewire.v1 import program_pb2, service_pb2, service_pb2_grpc

FLOATS = ["float16", "float32", "float64"]
INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]

# The function, and how many units in the last place it may be off.
UNARY = {"abs": (np.abs, 0), "erf": (np.vectorize(math.erf), 2), "exp": (np.exp, 2)}
# The function, and which of a type's two ends no elements give.
REDUCTIONS = {"reduce_max": (np.max, 0), "reduce_min": (np.min, 1)}


def run(client, op, x, *arguments, **options):
    g = tw.Graph()
    y = getattr(g, op)(g.input("x", x.dtype, x.shape), *arguments, **options)
    result = client.load(g, {"y": y}).run({"x": x})["y"]
    assert (result.dtype, result.shape) == (y.dtype, y.shape)
    return result


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("op", UNARY)
def test_unary_functions_are_accurate(client, rng, op, dtype):
    function, allowed = UNARY[op]
    magnitudes = np.concatenate([rng.uniform(0, 10, 20000), 10 ** rng.uniform(-30, 0, 2000)])
    x = np.concatenate([magnitudes, -magnitudes]).astype(dtype)
    exact = function(x.astype(np.longdouble))
    error = np.abs(run(client, op, x) - exact) / np.spacing(np.abs(exact).astype(dtype))
    assert error.max() <= allowed

    special = np.array([0, -0.0, np.inf, -np.inf, np.nan], dtype)
    y, expected = run(client, op, special), function(special).astype(dtype)
    np.testing.assert_array_equal(y, expected)
    np.testing.assert_array_equal(np.signbit(y[:4]), np.signbit(expected[:4]))


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
@pytest.mark.parametrize("op", REDUCTIONS)
def test_reductions_are_exact(client, rng, op, dtype):
    function, end = REDUCTIONS[op]
    if dtype in FLOATS:
        x, ends = rng.standard_normal((3, 70, 67)).astype(dtype), (-np.inf, np.inf)
    else:
        ends = np.iinfo(dtype).min, np.iinfo(dtype).max
        x = rng.integers(*ends, (3, 70, 67), dtype, endpoint=True)
    for axes, keep in [((), False), (0, True), (-1, False), ((2, 0), True), ((1, 2), False)]:
        expected = function(x, None if axes == () else axes, keepdims=keep)
        np.testing.assert_array_equal(
            run(client, op, x, axes, keep_axes=keep), expected, strict=True
        )
    assert run(client, op, x[:2, :0, 0], 1).tolist() == [ends[end]] * 2


@pytest.mark.parametrize("length", [2, 19, 5000])
@pytest.mark.parametrize("op", REDUCTIONS)
def test_reductions_let_nan_through_and_order_the_zeros(client, op, length):
    x = np.zeros((5, length), np.float32)
    x[0, 0], x[1, -1], x[2, 0], x[3, -1], x[4] = np.nan, -np.nan, -0.0, -0.0, -0.0
    y = run(client, op, x, 1)
    assert np.isnan(y[:2]).all()
    assert np.signbit(y[2:]).tolist() == [REDUCTIONS[op][1] == 1] * 2 + [True]


@pytest.mark.parametrize("dtype", ["int8", "int64", "float16", "float32"])
@pytest.mark.parametrize("bounds", [(5,), (0,), (-3, 100, 7), (9, -9, -4), (2, 1)])
def test_arange_is_pythons_range(client, dtype, bounds):
    g = tw.Graph()
    y = g.arange(*bounds, dtype=dtype)
    result = client.load(g, {"y": y}).run({})["y"]
    np.testing.assert_array_equal(result, np.array(range(*bounds), dtype), strict=True)
    assert y.shape == result.shape


X = {"name": "x", "tensor": {"name": "x"}}


@pytest.mark.parametrize(
    ("op", "arguments", "cause"),
    [
        ("bessel", [X], 'knows no op called "bessel"'),
        ("softmax", [X], "a message of its own, Node.softmax"),
        ("exp", [], "x is missing"),
        ("exp", [X, X], "x is given twice"),
        ("exp", [X, {"name": "base", "real": 2}], 'no argument called "base"'),
        ("exp", [{"name": "x", "integer": 1}], "x must be a tensor, but is given as integer"),
        ("exp", [{"name": "x"}], "x has no value"),
        ("reduce_max", [X, {"name": "axes", "integer": 0}], "axes must be integers"),
        ("reduce_max", [X, {"name": "axes", "integers": {"values": [0, -1]}}], "names 0 twice"),
        ("arange", [], "stop is missing"),
        ("arange", [{"name": "stop", "formula": "n +"}], 'stop: formula "n \\+"'),
        ("arange", [{"name": "stop", "integer": 200}, {"name": "dtype", "dtype": 5}], "199"),
    ],
)
def test_a_wrong_op_or_argument_is_refused_by_name(server, op, arguments, cause):
    program = program_pb2.Program(
        inputs=[{"name": "x", "dtype": "DTYPE_FLOAT32", "shape": [2], "axis_names": ["n"]}],
        nodes=[{"name": "y", "named": {"name": op, "arguments": arguments}}],
        outputs=[{"name": "y", "value": {"name": "y"}}],
    )
    with grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as channel:
        stub = service_pb2_grpc.ComputeServiceStub(channel)
        with pytest.raises(grpc.RpcError) as caught:
            stub.LoadProgram(service_pb2.LoadProgramRequest(program=program))
    assert caught.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert caught.value.details().startswith(f'node "y" ({op}): ')
    assert re.search(cause, caught.value.details())
