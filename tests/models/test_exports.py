"""Networks as their exporters write them, against ONNX Runtime. `-rP` shows the differences."""

from collections import Counter

import model_zoo
import numpy as np
import onnx
import pytest
from encoders import assert_calls_are_batched, assert_refused, assert_same_bits_in_any_company
from model_zoo import EXPORTERS, NETWORKS
from networks import ort_session

# For each, how many attentions and how many layer, RMS or group norms it has.
LAYERS = {
    "minilm": (6, 13),
    "minilm-eager": (6, 13),
    "minilm-pooled": (6, 13),
    "distilbert": (6, 13),
    "bert-base": (12, 25),
    "t5-small-encoder": (6, 13),
    "distilgpt2": (6, 13),
    "vit-base": (12, 25),
    "dinov2-small": (12, 25),
    "detr": (18, 31),
    "whisper-tiny-encoder": (4, 9),
    "wav2vec2": (12, 27),
    "convnext-tiny": (0, 23),
    "unet": (0, 7),
    "yolo": (0, 0),
}
FLOAT16_BOUND = 8 * 2.0**-10  # Units in the last place of the largest output.
OTHER_EXPORTS = [
    "minilm xenova",
    "minilm optimum",
    "distilbert optimum",
    "distilgpt2 optimum",
    "minilm xenova optimized",
    "minilm torchscript optimized",
    "distilbert optimum optimized",
    "distilgpt2 optimum optimized",
]


def ops_of(program, inputs):
    return Counter(step.op for step in program.explain(inputs).steps)


def calls_of(name, rng, program):
    network = NETWORKS[name]
    samples = (network.sample(rng, **lengths) for lengths in network.lengths)
    for inputs in samples:
        if "position_ids" in program.inputs:  # Optimum adds them to decoders.
            inputs["position_ids"] = np.indices(inputs["input_ids"].shape)[1]
        yield inputs


def results_of(path, inputs):
    """ONNX Runtime's. The setting keeps 8-bit sums from saturating on AVX2."""
    session = ort_session(path, settings={"session.x64quantprecision": "1"})
    return session.run(None, {x.name: inputs[x.name] for x in session.get_inputs()})


def difference(actual, expected):
    """The largest, as a part of the largest output."""
    pairs = list(zip(actual, expected, strict=True))
    assert all((a.shape, a.dtype) == (b.shape, b.dtype) for a, b in pairs)
    return np.max([np.abs(a - b).max() / np.abs(b).max() for a, b in pairs])


def check(client, rng, tmp_path, name, *form):
    """Compares one saved program at two shapes, and returns the ops of its plan."""
    path = model_zoo.path(name, *form)
    program = client.load_onnx(path)
    program.save(tmp_path / "model.tw")
    saved = client.load(tmp_path / "model.tw")
    (tmp_path / "model.tw").unlink()
    for inputs in calls_of(name, rng, program):
        inputs = {key: inputs[key] for key in program.inputs}
        found = difference(saved.run(inputs).values(), results_of(path, inputs))
        print(f"{name} {' '.join(form)}: {found:.1e}")
        assert found <= 1e-3
    return ops_of(program, inputs)


def assert_recognized(ops, name):
    norms = ops["layer_norm"] + ops["rms_norm"] + ops["group_norm"]
    assert (ops["attention"], norms) == LAYERS[name]
    assert not ops["erf"] + ops["power"] + ops["gather_nd"]


@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("name", LAYERS)
def test_an_export_matches_with_fused_ops(client, rng, tmp_path, name, exporter):
    assert_recognized(check(client, rng, tmp_path, name, exporter), name)


@pytest.mark.parametrize("case", OTHER_EXPORTS)
def test_the_files_of_other_tools_match_with_fused_ops(client, rng, tmp_path, case):
    name, *form = case.split()
    assert_recognized(check(client, rng, tmp_path, name, *form), name)
    if "optimized" in form:
        graph = onnx.load(model_zoo.path(name, *form)).graph
        assert any(node.domain == "com.microsoft" for node in graph.node)


@pytest.mark.parametrize("name", [name for name in model_zoo.FULL_SIZE if name not in LAYERS])
def test_a_network_of_the_benchmarks_matches(client, rng, tmp_path, name):
    check(client, rng, tmp_path, name, "dynamo")


@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("name", model_zoo.TINY)
def test_another_architecture_matches(client, rng, tmp_path, name, exporter):
    ops = check(client, rng, tmp_path, name, exporter)
    assert ops["attention"] > 0
    assert ops["softmax"] == 0


@pytest.mark.parametrize(
    "case",
    [
        "minilm xenova-int8",
        "minilm dynamo dynamic-int8",
        "minilm torchscript dynamic-int8",
        "minilm xenova optimized dynamic-int8",
        "minilm xenova float16",
        "minilm dynamo float16",
        "minilm torchscript float16",
        "resnet18 dynamo static-int8",
        "resnet50 dynamo static-int8",
        "mobilenet-v2 dynamo static-int8",
    ],
)
def test_a_narrow_model_differs_no_more_than_narrowing_does(client, rng, case):
    """A last bit can move a rounding by a whole step, so two right answers differ by such steps."""
    name, *form = case.split()
    path, original = model_zoo.path(name, *form), model_zoo.path(name, form[0].split("-")[0])
    program = client.load_onnx(path)
    for inputs in calls_of(name, rng, program):
        actual, expected = program.run(inputs).values(), results_of(path, inputs)
        exact = results_of(original, inputs)
        found, own = difference(actual, expected), difference(expected, exact)
        print(f"{case}: {found:.1e}; from floats {difference(actual, exact):.1e} and {own:.1e}")
        assert found <= (FLOAT16_BOUND if "float16" in form else own)
    if name in LAYERS:
        assert_recognized(ops_of(program, inputs), name)


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_minilms_embedding_has_the_same_bits_in_any_company(start_server, rng, exporter):
    path = model_zoo.path("minilm-pooled", exporter)
    assert_same_bits_in_any_company(start_server, path, rng, rng.integers(1000, 30000, 11))


@pytest.mark.parametrize("exporter", [*EXPORTERS, "optimum", "xenova"])
def test_waiting_calls_of_minilm_run_as_one(start_server, rng, exporter):
    inputs = NETWORKS["minilm"].sample(rng, batch=1, length=16)
    assert_calls_are_batched(start_server, model_zoo.path("minilm", exporter), inputs)


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_waiting_calls_of_minilm_with_pooling_run_as_one(start_server, rng, exporter):
    inputs = NETWORKS["minilm-pooled"].sample(rng, batch=1, length=16)
    assert_calls_are_batched(start_server, model_zoo.path("minilm-pooled", exporter), inputs)


@pytest.mark.parametrize("exporter", [*EXPORTERS, "optimum", "xenova"])
def test_a_wrong_call_of_minilm_is_refused_by_name(client, rng, exporter):
    program, sample = (
        client.load_onnx(model_zoo.path("minilm", exporter)),
        NETWORKS["minilm"].sample,
    )
    others = sample(rng)
    ids = others.pop("input_ids")
    assert_refused(program, {**others, "tokens": ids}, "input_ids")
    assert_refused(program, {**others, "input_ids": ids[0]}, "input_ids")
    assert_refused(program, {**others, "input_ids": ids.astype(np.float32)}, "input_ids")
    assert_refused(program, {**others, "input_ids": ids + 30522}, 'node "[^"]*(Gather|embedding)')
    assert_refused(program, sample(rng, length=513), 'node "[^"]*[Aa]dd')
