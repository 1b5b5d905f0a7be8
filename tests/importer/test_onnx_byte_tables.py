"""Element-wise work on one quantized tensor becomes a table, and gives what its ops would."""

import numpy as np
import pytest
from networks import Net, ort_session
from onnx import helper

from tilewire import onnx_import

MICROSOFT = {"domain": "com.microsoft"}


class QuantizedNet(Net):
    """Its tensors are of one 8-bit type, and `level` counts from the least value of that."""

    def __init__(self, dtype):
        super().__init__()
        self.dtype = np.dtype(dtype)

    def scaling(self, scale, level):
        return np.array(scale, np.float32), np.array(np.iinfo(self.dtype).min + level, self.dtype)

    def floats(self, x, scale=0.05, level=100):
        return self("DequantizeLinear", x, *self.scaling(scale, level))

    def integers(self, x, scale=0.03, level=11):
        return self("QuantizeLinear", x, *self.scaling(scale, level))

    def finished(self, y):
        code = helper.np_dtype_to_tensor_dtype(self.dtype)
        return self.model(dict.fromkeys(["x", "other"], (code, ["batch", 256])), y, 21, code)


def silu(net):
    x = net.floats("x")
    gate = net.floats(net.integers(net("Sigmoid", x), 1 / 255, 0), 1 / 255, 0)
    return net.integers(net("Mul", x, gate))


def silu_of_operators(net):
    x, unit = net.scaling(0.05, 100), net.scaling(1 / 255, 0)
    gate = net("QLinearSigmoid", "x", *x, *unit, **MICROSOFT)
    return net("QLinearMul", "x", *x, gate, *unit, *net.scaling(0.03, 11), **MICROSOFT)


def spelled_hard_swish(net):
    x = net.floats("x", 0.0517)
    gate = net("Clip", net("Add", x, np.float32([3])), np.float32(0), np.float32(6))
    return net.integers(net("Div", net("Mul", x, gate), np.float32(6)))


def two_tensors(net):
    return net.integers(net("Sub", net.floats("x", 0.0517), net.floats("other", 0.0173)))


def scaled_by_column(net):
    factors = np.linspace(0.1, 1, 256, dtype=np.float32)
    return net.integers(net("Div", net.floats("x"), factors))


def joined(net):
    parts = net.floats("x", 0.0517), net.floats("other", 0.03, 11)
    return net.integers(net("Concat", *parts, axis=1))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize(
    ("build", "tables"),
    [
        (silu, 1),
        (silu_of_operators, 1),
        (spelled_hard_swish, 1),
        (joined, 1),
        (two_tensors, 0),
        (scaled_by_column, 0),
    ],
)
def test_every_byte_gives_what_onnx_runtime_does(client, rng, build, tables, dtype):
    net = QuantizedNet(dtype)
    model = net.finished(build(net))
    every = np.tile(np.arange(256).astype(dtype), (3, 1))
    given = {"x": rng.permuted(every, axis=1), "other": rng.permuted(every, axis=1)}
    program = client.load(*onnx_import.convert(model))
    inputs = {name: x for name, x in given.items() if name in program.inputs}
    (y,) = program.run(inputs).values()
    np.testing.assert_array_equal(y, ort_session(model).run(None, given)[0], strict=True)
    assert [step.algorithm for step in program.explain(inputs).steps].count("table") == tables
