"""A tiny model of each family of networks, as each exporter spells it."""

import numpy as np
import onnx
import pytest
from encoders import (
    assert_calls_are_batched,
    assert_refused,
    assert_same_bits_in_any_company,
)
from networks import ort_result
from onnx import TensorProto
from onnxruntime.quantization import quantize_dynamic
from spellings import END, F, Speller, assert_agrees, ops_of

EXPORTERS = ["dynamo", "torchscript", "optimum"]
WIDTH, DEPTH, WORDS, PLACES = 16, 4, 50, 200
TOKENS = (TensorProto.INT64, ["batch", "length"])
TEXT = {"input_ids": TOKENS, "attention_mask": TOKENS}
PICTURE = {"x": ["batch", 3, "height", "width"]}


def sentences(rng, batch, length):
    mask = np.arange(length) < rng.integers(1, length + 1, (batch, 1))
    return {"input_ids": rng.integers(0, WORDS, mask.shape), "attention_mask": mask.astype(int)}


def pictures(rng, *sizes):
    return [{"x": rng.standard_normal((2, 3, *size), F)} for size in sizes]


def embedded(net):
    places = net("Slice", np.arange(PLACES)[None], [0], net.length("input_ids", 1), [1])
    words = net("Gather", net.weights(WORDS, WIDTH), "input_ids")
    return net("Add", words, net("Gather", net.weights(PLACES, WIDTH), places))


def encoder_layer(net, x, bias=None):
    q, k, v = (net.heads(net.linear(x, WIDTH, WIDTH), DEPTH) for _ in range(3))
    y = net.linear(net.merged(net.attention(q, k, v, DEPTH, bias)), WIDTH, WIDTH)
    x = net.layer_norm(net("Add", y, x), WIDTH)
    y = net.linear(net.gelu(net.linear(x, WIDTH, 24)), 24, WIDTH)
    return net.layer_norm(net("Add", y, x), WIDTH)


def sentence_encoder(net):
    """BERT, with the mean of a sentence's own tokens."""
    x, bias = embedded(net), net.mask_bias("attention_mask")
    x = encoder_layer(net, encoder_layer(net, x, bias), bias)
    mask = net("Expand", net("Unsqueeze", "attention_mask", [-1]), net("Shape", x))
    x, mask = (net("Cast", y, to=TensorProto.FLOAT) for y in (x, mask))
    sums = (net("ReduceSum", y, [1], keepdims=0) for y in (net("Mul", x, mask), mask))
    return net.model(TEXT, net("Div", *sums))


def gpt(net):
    x = embedded(net)
    packed = net.flat_linear(net.layer_norm(x, WIDTH), WIDTH, 3 * WIDTH)
    parts = (net("Slice", packed, [i * WIDTH], [(i + 1) * WIDTH], [2]) for i in range(3))
    bias = net.mask_bias("attention_mask", causal=True)
    y = net.attention(*(net.heads(part, DEPTH) for part in parts), DEPTH, bias)
    x = net("Add", x, net.flat_linear(net.merged(y), WIDTH, WIDTH))
    y = net.flat_linear(net.gelu_tanh(net.flat_linear(x, WIDTH, 24)), 24, WIDTH)
    return net.model(TEXT, net("Add", x, y))


def llama(net):
    x = net("Gather", net.weights(WORDS, WIDTH), "input_ids")
    places = net("Cast", net.counting(net.length(x, 1), 2), to=TensorProto.FLOAT)
    angles = net("Mul", places, F([1, 0.1]))
    cos, sin = (net(op, net("Concat", angles, angles, axis=-1)) for op in ("Cos", "Sin"))
    normal = net.rms_norm(x, WIDTH)
    q, k, v = (net.heads(net.linear(normal, WIDTH, n), DEPTH) for n in (WIDTH, 8, 8))
    q, k = (net.rotary(y, cos, sin, DEPTH) for y in (q, k))
    bias = net.mask_bias("attention_mask", causal=True)
    x = net.merged(net.attention(q, net.repeated(k, 2), net.repeated(v, 2), DEPTH, bias))
    gate, up = (net.linear(x, WIDTH, 24) for _ in range(2))
    return net.model(TEXT, net("Mul", net.silu(gate), up))


def t5(net):
    x = net.rms_norm(net("Gather", net.weights(WORDS, WIDTH), "input_ids"), WIDTH)
    places = net("Range", 0, net("Squeeze", net.length(x, 1)), 1)
    distance = net("Sub", net("Unsqueeze", places, [0]), net("Unsqueeze", places, [1]))
    table = net("Gather", net.weights(8, WIDTH // DEPTH), net("Min", net("Abs", distance), 7))
    relative = net("Unsqueeze", net("Transpose", table, perm=[2, 0, 1]), [0])
    q, k, v = (net.heads(net.linear(x, WIDTH, WIDTH), DEPTH) for _ in range(3))
    bias = net.mask_bias("attention_mask", kept=relative)
    return net.model(TEXT, net.attention(q, k, v, DEPTH, bias))


def vision_transformer(net):
    """With a class token, and a table of positions that is resized to the grid of patches."""
    patches = net("Conv", "x", net.weights(WIDTH, 3, 4, 4), strides=[4, 4])
    rows, columns = (net("Div", net.length("x", axis), 4) for axis in (2, 3))
    grid = net.shape(1, WIDTH, rows, columns)
    places = net("Resize", net.weights(1, WIDTH, 3, 3), "", "", grid, mode="cubic")
    batch = net.length("x", 0)
    flat = net.reshape(net("Add", patches, places), batch, WIDTH, net("Mul", rows, columns))
    token = net.expand(net.weights(1, 1, WIDTH), batch, -1, -1)
    x = net("Concat", token, net("Transpose", flat, perm=[0, 2, 1]), axis=1)
    return net.model(PICTURE, encoder_layer(net, x))


def convnext(net):
    x = net("Conv", "x", net.weights(WIDTH, 3, 2, 2), strides=[2, 2])
    x = net.layer_norm(x, WIDTH, 1, 1, axes=[1])
    y = net("Conv", x, net.weights(WIDTH, 1, 3, 3), group=WIDTH, pads=[1] * 4)
    y = net.layer_norm(net("Transpose", y, perm=[0, 2, 3, 1]), WIDTH)
    y = net.linear(net.gelu(net.linear(y, WIDTH, 24)), 24, WIDTH)
    return net.model(PICTURE, net("Add", x, net("Transpose", y, perm=[0, 3, 1, 2])))


def unet(net):
    """It pads what has grown again to the size of what it joins."""
    skip = net.silu(net.group_norm(net("Conv", "x", net.weights(8, 3, 3, 3)), 8, 2))
    small = net("MaxPool", skip, kernel_shape=[2, 2], strides=[2, 2])
    grown = net("Resize", small, "", F([1, 1, 2, 2]), mode="linear")
    missing = net("Sub", net("Shape", skip), net("Shape", grown))
    before = net("Div", missing, 2)
    padded = net("Pad", grown, net.shape(before, net("Sub", missing, before)))
    return net.model(PICTURE, net("Concat", skip, padded, axis=1))


def detector(net):
    """It adds each cell's own column to its boxes."""
    x = "x"
    for channels in (3, 4):
        x = net.silu(net("Conv", x, net.weights(4, channels, 3, 3), strides=[2, 2], pads=[1] * 4))
    sides = [net.length("x", axis) for axis in (2, 3)]
    rows, columns = (net("Add", net("Div", net("Sub", n, 1), 4), 1) for n in sides)
    count = net("Cast", net("Squeeze", columns), to=TensorProto.FLOAT)
    centres = net("Expand", net("Range", F(0), count, F(1)), net.shape(rows, columns))
    boxes = net.reshape(x, net.length(x, 0), 4, net("Mul", rows, columns))
    return net.model(PICTURE, net("Add", boxes, net("Reshape", centres, [-1])))


def speech_encoder(net):
    """Its positions come from a convolution with an even kernel, whose last output it drops."""
    x = net("Conv", net("Unsqueeze", "x", [1]), net.weights(WIDTH, 1, 10), strides=[5])
    x = net("Conv", net.gelu(x), net.weights(WIDTH, WIDTH, 3), strides=[2])
    places = net("Conv", x, net.weights(WIDTH, 4, 4), group=4, pads=[2, 2])
    x = net("Add", x, net("Slice", places, [0], [-1], [2]))
    y = encoder_layer(net, net("Transpose", x, perm=[0, 2, 1]))
    return net.model({"x": ["batch", "samples"]}, net("Slice", y, [0], [END], [1]))


FAMILIES = {
    sentence_encoder: {"attention": 2, "layer_norm": 4, "erf": 0, "arange": 0},
    gpt: {"attention": 1, "layer_norm": 1, "power": 0},
    llama: {"attention": 1, "rms_norm": 1, "rotary": 2},
    t5: {"attention": 1, "rms_norm": 1},
    vision_transformer: {"attention": 1, "layer_norm": 2},
    convnext: {"layer_norm": 2, "erf": 0},
    unet: {"group_norm": 1},
    detector: {"binary": 1},
    speech_encoder: {"attention": 1},
}


@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("family", FAMILIES)
def test_one_program_serves_every_size_with_fused_ops(client, rng, family, exporter):
    model = family(Speller(rng, exporter))
    if model.graph.input[0].name == "input_ids":
        calls = [sentences(rng, *size) for size in ((1, 1), (3, 7), (2, 150))]
    elif family is speech_encoder:
        calls = [{"x": rng.standard_normal((2, n), F)} for n in (20, 333)]
    else:
        calls = pictures(rng, (8, 8), (13, 22))
    ops = assert_agrees(client, model, *calls)
    expected = {"softmax": 0, "materialize": 0, "gather_nd": 0, **FAMILIES[family]}
    assert {op: ops[op] for op in expected} == expected


@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("family", [gpt, llama, t5])
def test_rows_without_a_key_give_what_the_spelling_gives(client, rng, family, exporter):
    inputs = sentences(rng, 3, 9)
    inputs["attention_mask"][0, :4] = inputs["attention_mask"][1] = 0
    assert_agrees(client, family(Speller(rng, exporter)), inputs)


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_a_float16_encoder_is_fused_too(client, rng, exporter):
    model = sentence_encoder(Speller(rng, exporter, np.float16))
    ops = assert_agrees(client, model, sentences(rng, 3, 7), tolerance=4 * 2.0**-10)
    assert (ops["attention"], ops["layer_norm"], ops["erf"]) == (2, 4, 0)


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_a_dynamically_quantized_encoder_is_fused_too(client, rng, tmp_path, exporter):
    path, inputs = tmp_path / "quantized.onnx", sentences(rng, 3, 7)
    quantize_dynamic(sentence_encoder(Speller(rng, exporter)), path)
    ops = ops_of(onnx.load(path))
    assert (ops["attention"], ops["layer_norm"], ops["erf"]) == (2, 4, 0)
    # A last bit may move an activation by one step, which is a 255th of its tensor's range.
    expected = ort_result(path, inputs)
    actual = client.load_onnx(path).run(inputs)["y"]
    np.testing.assert_allclose(actual, expected, rtol=0, atol=np.ptp(expected) / 255)


@pytest.mark.parametrize("family", [sentence_encoder, gpt])
def test_biases_residuals_and_activations_join_their_products(client, rng, family):
    steps = client.load_onnx(family(Speller(rng))).explain(sentences(rng, 2, 5)).steps
    first, last = ([i for i, step in enumerate(steps) if step.op == "matmul"][i] for i in (0, -1))
    assert {step.op for step in steps[first : last + 1]}.isdisjoint({"binary", "map"})


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_memory_grows_with_the_length_and_not_its_square(client, rng, exporter):
    net = Speller(rng, exporter)
    x = net("Gather", net.weights(WORDS, WIDTH), "input_ids")
    model = net.model(TEXT, encoder_layer(net, x, net.mask_bias("attention_mask")))
    length = 1 << 14
    assert client.load_onnx(model).explain(sentences(rng, 1, length)).scratch_bytes < length**2 / 8


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_waiting_calls_of_an_encoder_run_as_one(start_server, rng, exporter):
    model = sentence_encoder(Speller(rng, exporter))
    assert_calls_are_batched(start_server, model, sentences(rng, 1, PLACES))


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_an_embedding_has_the_same_bits_in_any_company(start_server, rng, exporter):
    model = sentence_encoder(Speller(rng, exporter))
    assert_same_bits_in_any_company(start_server, model, rng, rng.integers(0, WORDS, 11))


def test_a_wrong_call_is_refused_by_name(client, rng):
    program = client.load_onnx(sentence_encoder(Speller(rng)))
    good = sentences(rng, 2, 5)
    ids = good["input_ids"]
    assert_refused(program, {"tokens": ids, "attention_mask": ids}, "input_ids")
    assert_refused(program, {**good, "input_ids": ids[0]}, "input_ids")
    assert_refused(program, {**good, "input_ids": ids.astype(F)}, "input_ids")
    assert_refused(program, {**good, "input_ids": ids + WORDS}, "Gather_")
    assert_refused(program, sentences(rng, 1, PLACES + 1), "Add_")
