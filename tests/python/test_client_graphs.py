"""Building, running, saving and loading programs."""

import numpy as np
import pytest
import reference
from reference import ACTIVATIONS, assert_same, assert_same_bits, full_range, normal, small

import tilewire as tw


def evaluate(client, build, x):
    """Runs `build(graph, input)`, and checks that the builder foresaw its type and shape."""
    g = tw.Graph()
    y = build(g, g.input("x", x.dtype, x.shape))
    result = client.load(g, {"y": y}).run({"x": x})["y"]
    assert (y.dtype, y.shape) == (result.dtype, result.shape)
    return result


def test_top_k_search(client, rng):
    w = normal(rng, (500, 48))
    g = tw.Graph()
    scores, ids = g.top_k(g.matmul(g.input("q", "float32", (None, 48)), client.put(w).T), k=10)
    assert ids.shape == (None, 10)
    program = client.load(g, outputs={"scores": scores, "ids": ids})
    for batch in (1, 7, 7):
        q = normal(rng, (batch, 48))
        every = client.matmul(q, w.T)
        best = np.argsort(-every, axis=1, kind="stable")[:, :10]
        found = program.run({"q": q})
        assert_same(found["ids"], best)
        assert_same(found["scores"], np.take_along_axis(every, best, axis=1))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16])
def test_operators_read_like_numpy(client, rng, dtype):
    w, v = small(rng, (6, 20), dtype), small(rng, 20, dtype)

    def formula(x):
        y = v - (x.reshape(-1, 6) @ w + 1) * 0.5
        return (w[:, :8] @ (-y / 4))[::-1, None, 2:].T[0] + 8 / (x[1, 0, :1] * 0 + 2)

    x = small(rng, (2, 4, 6), dtype)
    assert_same(evaluate(client, lambda g, x: formula(x), x), formula(x))


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_alone(client, rng, name):
    x = normal(rng, (1, 50)) * 3
    expected = client.matmul(np.ones((1, 1), np.float32), x, activation=name)
    assert_same_bits(evaluate(client, lambda g, x: getattr(g, name)(x), x), expected)


X = np.arange(-48, 48, dtype=np.float32).reshape(2, 3, 4, 4)
W = np.arange(24, dtype=np.float32).reshape(2, 3, 2, 2)
WINDOWS = X.reshape(2, 3, 2, 2, 2, 2)
EXPONENTIALS = np.exp(X - X.max(1, keepdims=True))
CENTRED = X - X.mean(-1, keepdims=True)

OPS = {
    "conv": (lambda g, x: g.conv(x, W, pads=1, strides=2), reference.conv(X, W, pads=1, strides=2)),
    "conv_transpose": (
        lambda g, x: g.conv_transpose(x, W.swapaxes(0, 1), strides=2),
        np.einsum("nchw,ocij->nohiwj", X, W).reshape(2, 2, 8, 8),
    ),
    "max_pool": (lambda g, x: g.max_pool(x, 2), WINDOWS.max((3, 5))),
    "average_pool": (lambda g, x: g.average_pool(x, (2, 2)), WINDOWS.mean((3, 5))),
    "global_max_pool": (
        lambda g, x: g.global_max_pool(x, channels_last=True),
        X.max((1, 2), keepdims=True),
    ),
    "global_average_pool": (lambda g, x: g.global_average_pool(x), X.mean((2, 3), keepdims=True)),
    "concat": (
        lambda g, x: g.concat([x, X[:, :1], x.flip(0)], 1),
        np.hstack([X, X[:, :1], X[::-1]]),
    ),
    "softmax": (lambda g, x: g.softmax(x, 1), EXPONENTIALS / EXPONENTIALS.sum(1, keepdims=True)),
    "layer_norm": (
        lambda g, x: g.layer_norm(x, X[0, 0, 0], X[1, 0, 0], epsilon=0.75),
        CENTRED / np.sqrt(np.float32(2)) * X[0, 0, 0] + X[1, 0, 0],
    ),
    "smallest": (lambda g, x: g.top_k(x, 2, axis=1, smallest=True)[0], X[:, :2]),
    "clamp": (lambda g, x: g.clamp(x, high=3), np.minimum(X, 3)),
    "cast": (lambda g, x: g.cast(x, "float16"), X.astype(np.float16)),
    "pack": (lambda g, x: g.pack(x, (3, 2), pad_value=9), reference.tiles(X, (3, 2), pad_value=9)),
    "unpack": (lambda g, x: g.unpack(g.pack(x, (3, 2)), X.shape), X),
    "materialize": (lambda g, x: g.materialize(x.T), X.T),
    "quantize": (lambda g, x: g.quantize(x, 0.5, 3), (X * 2 + 3).astype(np.int8)),
    "dequantize": (lambda g, x: g.dequantize(g.quantize(x, 0.5, 3), 0.5, 3), X),
    "scales": (
        lambda g, x: g.quantize_dynamic(x, axis=-3, symmetric=True)[1],
        np.abs(X).max((0, 2, 3)) / np.float32(127),
    ),
    "requantize": (
        lambda g, x: g.requantize(g.cast(g.quantize(x, 1), "int32"), tw.Requantize(2.0)),
        (X * 2).astype(np.int8),
    ),
}


@pytest.mark.parametrize("name", OPS)
def test_op(client, name):
    build, expected = OPS[name]
    np.testing.assert_allclose(
        evaluate(client, build, X), expected, rtol=1e-6, atol=1e-6, strict=True
    )


def test_quantized_add_and_pool(client, rng):
    x = full_range(rng, (1, 3, 4, 4), np.uint8)
    one, other = tw.Quantization(0.5, 128), tw.Quantization(2.0, 100)
    total = evaluate(client, lambda g, x: g.add(x, x.flip(), quantization=(one, one, other)), x)
    assert_same(
        total, np.uint8(np.clip(np.rint((x + np.flip(x).astype(int) - 256) / 4) + 100, 0, 255))
    )
    mean = evaluate(client, lambda g, x: g.global_average_pool(x, quantization=(one, other)), x)
    assert_same(mean, np.uint8(np.rint((x.mean((2, 3), keepdims=True) - 128) / 4) + 100))


@pytest.fixture
def network(rng):
    """A graph, its outputs, and an input for it."""
    g = tw.Graph()
    x = g.input("x", "float32", (None, 3, 8, 8))
    y = g.relu(g.conv(x, normal(rng, (8, 3, 3, 3)), pads=1, name="stem") + normal(rng, (8, 1, 1)))
    g.sigmoid(y, name="unused")
    head = tw.Blocks.quantize(normal(rng, (10, 128)), "q8_0")
    return (
        g,
        {"logits": g.max_pool(y, 2).reshape(-1, 128) @ head.T},
        {"x": normal(rng, (2, 3, 8, 8))},
    )


def test_explain_and_profile(client, network):
    g, outputs, inputs = network
    program = client.load(g, outputs)
    assert (program.inputs, program.outputs) == (["x"], ["logits"])
    plan = program.explain(inputs)
    assert "stem" in plan.text and "unused" not in plan.text
    _, info = program.run(inputs, profile=True, return_info=True)
    assert [step.op for step in info.steps] == [step.op for step in plan.steps]


def test_outputs_can_land_in_the_callers_memory(client, network):
    g, outputs, inputs = network
    out = np.empty((10, 2), np.float32).T
    program = client.load(g, outputs)
    assert program.run(inputs, out={"logits": out})["logits"] is out
    assert_same_bits(out, program.run(inputs)["logits"])
    with pytest.raises(tw.Error, match="out names .'scores'."):
        program.run(inputs, out={"scores": out})


def test_constants_are_copied_when_used(client):
    g, w = tw.Graph(), np.ones(100, np.float32)
    y = g.input("x", "float32", ()) * w
    w[:] = 0
    assert_same(client.load(g, {"y": y}).run({"x": np.float32(2)})["y"], w + 2)


def test_a_saved_program_runs_on_another_server(client, start_server, network, tmp_path):
    g, outputs, inputs = network
    program = client.load(g, outputs)
    program.save(tmp_path / "loaded.tw")
    g.save(tmp_path / "built.tw", outputs)
    saved = (tmp_path / "built.tw").read_bytes()
    assert saved == (tmp_path / "loaded.tw").read_bytes()

    with tw.Client(start_server().address) as other:
        again = other.load(tmp_path / "built.tw")
        assert again.handle == program.handle
        assert_same_bits(again.run(inputs)["logits"], program.run(inputs)["logits"])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda saved: b"", "not a Tilewire program"),
        (lambda saved: saved[:12], "truncated"),
        (lambda saved: saved[:-1], "truncated"),
        (lambda saved: saved[:8] + b"\xff" * 8 + saved[16:], "truncated"),
        (lambda saved: saved[:16] + b"\xff" * 12 + saved[28:], "damaged"),
        (lambda saved: saved[:17] + b"\x03" + saved[18:], "version is 3"),
        (lambda saved: saved[:-1] + bytes([saved[-1] ^ 1]), "damaged"),
    ],
)
def test_a_bad_file_is_named(client, network, tmp_path, damage, message):
    g, outputs, _ = network
    path = tmp_path / "model.tw"
    g.save(path, outputs)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(tw.Error, match=f"model.tw: .*{message}"):
        client.load(path)


def test_a_failed_save_leaves_the_old_file(client, tmp_path):
    g, path = tw.Graph(), tmp_path / "model.tw"
    path.write_text("old")
    with pytest.raises(tw.Error, match="no snapshot"):
        g.save(path, {"y": g.relu(client.put(X, snapshot=False))})
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "old")]


def test_mistakes_name_the_node(client):
    g = tw.Graph()
    x = g.input("x", "float32", (None, 4))
    with pytest.raises(tw.Error, match="node 'first'.*activation"):
        g.matmul(x, X[0, 0], activation="soft", name="first")
    with pytest.raises(tw.Error, match="already has .* 'x'"):
        g.relu(x, name="x")
    with pytest.raises(tw.Error, match="another graph"):
        tw.Graph().relu(x)
    with pytest.raises(tw.Error, match="outputs"):
        client.load(g)
    with pytest.raises(tw.Error, match="INVALID_ARGUMENT.*first.*4 ≠ 2"):
        client.load(g, {"y": g.matmul(x, W[0, 0], name="first")}).run({"x": X[0, 0]})
    program = client.load(g, {"y": g.relu(x)})
    for inputs in ({}, {"x": X}, {"x": np.ones((1, 4))}):
        with pytest.raises(tw.Error, match="INVALID_ARGUMENT.*x"):
            program.run(inputs)
