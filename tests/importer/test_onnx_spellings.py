"""Spellings that become one op, and near misses that must keep their own meaning."""

import math

import numpy as np
import pytest
from onnx import TensorProto
from spellings import END, LOWEST, F, Speller, assert_agrees, tensor

SLOPE = math.sqrt(2 / math.pi)


def fast_gelu(n, x):
    inner = n("Add", F(1), n("Mul", n("Mul", F(0.044715), x), x))
    curve = n("Tanh", n("Mul", n("Mul", x, F(SLOPE)), inner))
    return n("Mul", n("Mul", F(0.5), x), n("Add", F(1), curve))


def gelu_by_halves(n, x):
    curve = n("Erf", n("Mul", x, F(math.sqrt(0.5))))
    return n("Mul", x, n("Add", F(0.5), n("Mul", curve, F(0.5))))


def hard_swish(n, x, limit=6):
    return n("Div", n("Mul", x, n("Clip", n("Add", x, F(3)), F(0), F(limit))), F(6))


def with_inner_reader(n, x):
    gate = n("Sigmoid", x)
    return n("Add", n("Mul", x, gate), gate)


# For each, the one op that it becomes.
LAYERS = {
    "gelu": ("map", lambda n, x: n.gelu(x)),
    "gelu by halves": ("map", gelu_by_halves),
    "gelu by tanh": ("map", lambda n, x: n.gelu_tanh(x)),
    "gelu by tanh without a power": ("map", fast_gelu),
    "silu": ("map", lambda n, x: n.silu(x)),
    "silu by exp": ("map", lambda n, x: n("Div", x, n("Add", F(1), n("Exp", n("Neg", x))))),
    "hard swish": ("map", hard_swish),
    "hard swish by gate": ("map", lambda n, x: n("Mul", x, n("HardSigmoid", x, alpha=1 / 6))),
    "layer norm": ("layer_norm", lambda n, x: n.layer_norm(x, 6)),
    "layer norm of two axes": ("layer_norm", lambda n, x: n.layer_norm(x, 5, 6, axes=[2, 3])),
    "layer norm of channels": ("layer_norm", lambda n, x: n.layer_norm(x, 4, 1, 1, axes=[1])),
    "rms norm": ("rms_norm", lambda n, x: n.rms_norm(x, 6)),
    "rms norm without a scale": ("rms_norm", lambda n, x: n("Div", x, n.root_mean_square(x))),
    "group norm": ("group_norm", lambda n, x: n.group_norm(x, 4, 2)),
}
# For each, an op that shows that it is not fused.
NEAR_LAYERS = {
    "another root": ("erf", lambda n, x: n.gelu(x, root=1.41)),
    "another cubic term": ("power", lambda n, x: n.gelu_tanh(x, cubic=0.0447)),
    "another power": ("power", lambda n, x: n.gelu_tanh(x, exponent=4)),
    "another gate": ("binary", lambda n, x: n("Mul", x, n("Sigmoid", n("Neg", x)))),
    "another slope": ("binary", lambda n, x: n("Mul", x, n("HardSigmoid", x))),
    "another limit": ("binary", lambda n, x: hard_swish(n, x, 5)),
    "a gate that is read again": ("binary", with_inner_reader),
    "a constant with more axes": ("erf", lambda n, x: n.gelu(x, np.full([1] * 5, math.sqrt(2)))),
    "two sets of axes": ("reduce_mean", lambda n, x: n.layer_norm(x, 6, variance_axes=[2])),
    "a fourth power": ("sqrt", lambda n, x: n("Div", x, n.root_mean_square(x, exponent=4))),
    "another value's root": ("sqrt", lambda n, x: n("Div", x, n.root_mean_square(n("Exp", x)))),
    "a scale that broadcasts": ("binary", lambda n, x: n.layer_norm(x, 2, 1, 1, 1, 6)),
    "a scale for each group": ("binary", lambda n, x: n.group_norm(x, 4, 2, scale=2)),
}


def layer_ops(client, rng, spell):
    net = Speller(rng)
    model = net.model({"x": ["batch", 4, 5, 6]}, spell(net, "x"))
    return assert_agrees(client, model, {"x": 2 * rng.standard_normal((3, 4, 5, 6), F)})


@pytest.mark.parametrize("case", LAYERS)
def test_a_layer_becomes_one_op(client, rng, case):
    op, spell = LAYERS[case]
    assert layer_ops(client, rng, spell) == {op: 1}


@pytest.mark.parametrize("case", NEAR_LAYERS)
def test_a_near_miss_of_a_layer_runs_unfused(client, rng, case):
    op, spell = NEAR_LAYERS[case]
    assert op in layer_ops(client, rng, spell)


@pytest.mark.parametrize(("shape", "products"), [((1, 3, 1, 1), 0), ((3, 1, 1), 0), ((3,), 1)])
def test_a_factor_for_each_channel_joins_a_convolutions_weights(client, rng, shape, products):
    def spell(n, x):
        return n("Mul", n("Conv", x, n.weights(3, 4, 2, 4)), n.vector(*shape))

    assert layer_ops(client, rng, spell)["binary"] == products


def scores(n, k="k"):
    return n("Mul", n("MatMul", "q", n.transposed(k)), F(0.4))


def attend(n, x, v="v", axis=-1):
    return n("MatMul", n("Softmax", x, axis=axis), v)


def flags(n):
    return n("Unsqueeze", n("Cast", "mask", to=TensorProto.BOOL), [1, 2])


def order(n, op, shift=0):
    keys, queries = (n.counting(n.length("q", 2), axis) for axis in (3, 2))
    return n(op, keys, n("Add", queries, shift))


def hidden_unless(n, visible, fill=-np.inf):
    return attend(n, n("Add", scores(n), n("Where", visible, F(0), F(fill))))


def by_triangle(n, upper=0):
    ones = n("ConstantOfShape", n.shape(*[n.length("q", 2)] * 2), value=tensor(F([1])))
    is_hidden = n("Equal", n("Trilu", ones, upper=upper), F(0))
    return attend(n, n("Add", scores(n), n("Where", is_hidden, F(-np.inf), F(0))))


def by_buffer(n):
    length = n.length("q", 2)
    buffer = n("Slice", np.tri(32, dtype=bool)[None, None], [0, 0], n.shape(length, length), [2, 3])
    padding = n("Where", flags(n), F(0), F(-10000))
    return attend(n, n("Add", n("Where", buffer, scores(n), LOWEST), padding))


def by_batches_of_heads(n):
    batch, length = n.length("q", 0), n.length("q", 2)
    q, k, v = (n.reshape(x, -1, length, 6) for x in "qkv")
    flat = n("MatMul", q, n("Transpose", k, perm=[0, 2, 1]))
    masked = n("Add", n.reshape(flat, batch, 4, length, length), n.mask_bias("mask"))
    return attend(n, n.reshape(masked, -1, length, length), v)


def with_shared_heads(n, axis=2):
    k, v = (n.repeated(n("Slice", x, [0], [2], [1]), 2, axis) for x in "kv")
    return attend(n, scores(n, k), v)


def with_weights_read_again(n):
    weights = n("Softmax", scores(n))
    return n("Add", n("MatMul", weights, "v"), n("ReduceMax", weights, axes=[3]))


def with_mixed_rows(n):
    mixed = n.reshape(scores(n), n.length("q", 0), 2, -1, n.length("q", 2))
    return attend(n, mixed, n("Slice", "v", [0], [2], [1]))


def with_rounded_weights(n):
    halves = n("Cast", n("Softmax", n("Floor", scores(n))), to=TensorProto.INT32)
    return n("MatMul", n("Cast", halves, to=TensorProto.FLOAT), "v")


def with_two_fills(n):
    causal = n("Where", order(n, "LessOrEqual"), F(0), LOWEST)
    return attend(n, n("Add", scores(n), n("Where", flags(n), causal, LOWEST)))


def with_another_guard(n):
    weights = n("Softmax", n("Where", flags(n), scores(n), F(-np.inf)))
    return n("MatMul", n("Where", n("IsNaN", weights), F(1), weights), "v")


def capped(n):
    return n("Mul", n("Tanh", n("Div", scores(n), F(1.5))), F(1.5))


def biased(n):
    return n("Add", scores(n), n("ReduceMax", n.transposed("k"), axes=[2]))


# For each, the ops that it needs besides attention.
ATTENTIONS = {
    "plain": (set(), lambda n: attend(n, scores(n))),
    "capped": (set(), lambda n: attend(n, capped(n))),
    "shared heads": (set(), with_shared_heads),
    "heads repeated as a run": (set(), lambda n: with_shared_heads(n, axis=1)),
    "batches of heads": ({"astype"}, by_batches_of_heads),
    "kept scores": ({"astype"}, lambda n: attend(n, n("Where", flags(n), scores(n), F(-1e4)))),
    "no key gives NaN": ({"astype"}, lambda n: hidden_unless(n, flags(n))),
    "causal": (set(), lambda n: hidden_unless(n, order(n, "LessOrEqual"))),
    "causal by the lowest": (set(), lambda n: hidden_unless(n, order(n, "Less", 1), LOWEST)),
    "causal by negation": (set(), lambda n: hidden_unless(n, n("Not", order(n, "Greater", 2)))),
    "causal by a triangle": (set(), by_triangle),
    "strictly causal": (set(), lambda n: hidden_unless(n, order(n, "Less"))),
    "a causal buffer": ({"astype", "where"}, by_buffer),
    "filled scores": (None, lambda n: attend(n, n("Where", flags(n), F(-1e9), scores(n)))),
    "filled after a bias": (None, lambda n: attend(n, n("Where", flags(n), biased(n), F(-3)))),
    "a small fill": (None, lambda n: hidden_unless(n, order(n, "LessOrEqual"), -2)),
    "a first row without keys": (None, lambda n: hidden_unless(n, order(n, "Less"), LOWEST)),
    "backwards": (None, lambda n: hidden_unless(n, order(n, "GreaterOrEqual"))),
    "backwards by a triangle": (None, lambda n: by_triangle(n, upper=1)),
    "two fills": (None, with_two_fills),
}
NEAR_ATTENTIONS = {
    "another axis": lambda n: attend(n, scores(n), axis=2),
    "weights that are read again": with_weights_read_again,
    "mixed rows": with_mixed_rows,
    "rounded weights": with_rounded_weights,
    "another guard": with_another_guard,
    "a scale for each head": lambda n: attend(n, n("Mul", scores(n), n.vector(4, 1, 1))),
}


def attention_ops(client, rng, spell, exporter="torchscript"):
    net, heads = Speller(rng, exporter), ["batch", 4, "length", 6]
    inputs = {"q": heads, "k": heads, "v": heads, "mask": (TensorProto.INT64, ["batch", "length"])}
    calls = [
        {
            **{x: rng.standard_normal((3, 4, length, 6), F) for x in "qkv"},
            "mask": (np.arange(length) >= np.array([[0], [2], [length]])).astype(np.int64),
        }
        for length in (1, 7)
    ]
    return assert_agrees(client, net.model(inputs, spell(net)), *calls)


@pytest.mark.parametrize("exporter", ["dynamo", "torchscript"])
@pytest.mark.parametrize("case", ATTENTIONS)
def test_attention_becomes_one_op(client, rng, case, exporter):
    others, spell = ATTENTIONS[case]
    ops = attention_ops(client, rng, spell, exporter)
    assert (ops["attention"], ops["softmax"]) == (1, 0)
    assert others is None or set(ops) - {"attention"} == others


@pytest.mark.parametrize("case", NEAR_ATTENTIONS)
def test_a_near_miss_of_attention_runs_unfused(client, rng, case):
    assert attention_ops(client, rng, NEAR_ATTENTIONS[case])["attention"] == 0


@pytest.mark.parametrize("has_equal_halves", [True, False])
def test_rotary_embedding_needs_one_angle_for_each_pair(client, rng, has_equal_halves):
    def spell(n):
        places = n("Cast", n.counting(n.length("q", 2), 2), to=TensorProto.FLOAT)
        first, second = (n("Mul", places, n.vector(3)) for _ in range(2))
        angles = n("Concat", first, first if has_equal_halves else second, axis=3)
        return n.rotary("q", n("Cos", angles), n("Sin", angles), 6)

    assert attention_ops(client, rng, spell)["rotary"] == has_equal_halves


@pytest.mark.parametrize("case", ["whole", "swapped", "shifted", "short", "another width"])
def test_only_a_copy_of_a_whole_mask_drops_its_indices(client, rng, case):
    net = Speller(rng)
    height, width = net.length("x", 0), net.length("x", 1)
    rows = net.counting(height, 3 if case == "swapped" else 0)
    columns = net.counting(net("Sub", width, 1) if case == "short" else width, 2)
    columns = net("Add", columns, -1) if case == "shifted" else columns
    indices = net("Add", net("Mul", rows, height if case == "another width" else width), columns)
    model = net.model({"x": ["rows", "columns"]}, net("Gather", net("Reshape", "x", [-1]), indices))
    ops = assert_agrees(client, model, {"x": rng.standard_normal((3, 5), F)})
    assert ops["gather"] == (case != "whole")


def real(n, x):
    return n("Cast", x, to=TensorProto.FLOAT)


def whole(n, x):
    return n("Cast", x, to=TensorProto.INT64)


# Each takes two lengths.
ARITHMETIC = {
    "truncated": lambda n, a, b: n("Div", n("Sub", a, b), 3),
    "by a negative": lambda n, a, b: n("Div", n("Sub", a, b), -2),
    "remainder": lambda n, a, b: n("Mod", n("Neg", a), 4),
    "extremes": lambda n, a, b: n("Max", n("Min", a, b), n("Abs", n("Sub", a, 7))),
    "choice": lambda n, a, b: n("Where", n("Or", n("Less", a, b), n("Equal", a, 9)), a, 2),
    "truth": lambda n, a, b: whole(n, n("Not", n("Cast", n("Sub", a, b), to=TensorProto.BOOL))),
    "product": lambda n, a, b: n("ReduceProd", n.shape(a, b)),
    "int32": lambda n, a, b: whole(n, n("Mul", n("Cast", a, to=TensorProto.INT32), np.int32(2))),
    "floor": lambda n, a, b: whole(n, n("Floor", n("Mul", real(n, a), F(0.75)))),
    "ceiling": lambda n, a, b: whole(n, n("Ceil", n("Div", real(n, a), F(7)))),
    "clipped": lambda n, a, b: n("Clip", n("Sub", a, b), -3, 4),
    "clipped floats": lambda n, a, b: whole(n, n("Clip", n("Sub", real(n, a), F(2.5)), F(0))),
    "joined floats": lambda n, a, b: whole(
        n, n("Gather", n("Mul", n("Concat", F([0.5]), real(n, b), axis=0), F(1.5)), [1])
    ),
}
SIZES = [{"x": np.ones(size, F)} for size in ((1, 1), (2, 9), (9, 2), (14, 14), (15, 4))]


@pytest.mark.parametrize("case", ARITHMETIC)
def test_arithmetic_on_lengths_becomes_a_formula(client, rng, case):
    net = Speller(rng)
    count = net("Add", ARITHMETIC[case](net, net.length("x", 0), net.length("x", 1)), 20)
    y = net("Slice", np.arange(256, dtype=F), count, [END])
    assert assert_agrees(client, net.model({"x": ["a", "b"]}, y), *SIZES) == {"materialize": 1}


@pytest.mark.parametrize(
    "spell",
    [
        lambda n, a: n("Sqrt", real(n, a)),
        lambda n, a: n("Div", real(n, a), F(3)),
        lambda n, a: n("Floor", n("Mul", real(n, a), F(0.1))),
        lambda n, a: n("Mul", n("Div", real(n, a), F(7)), F(7)),
        lambda n, a: n("Where", n("Greater", a, 2), n("Exp", real(n, a)), F(2)),
    ],
)
def test_lengths_may_be_data(client, rng, spell):
    net = Speller(rng)
    y = net("Mul", "x", spell(net, net.length("x", 0)))
    assert_agrees(client, net.model({"x": ["a", "b"]}, y), *SIZES)
