"""Whole networks with random weights, against ONNX Runtime."""

import subprocess

import networks
import numpy as np
import pytest
from harness import BIN
from onnx import load


def small_resnet(rng, *, bottleneck):
    weights = networks.random_resnet_weights(
        rng, (2, 1, 1, 1), bottleneck=bottleneck, width=8, classes=20
    )
    return networks.resnet(weights, size=64)


def ops_of(program, inputs):
    return [step.op for step in program.explain(inputs).steps]


@pytest.mark.parametrize("math", ["strict", "fast"])
@pytest.mark.parametrize("bottleneck", [False, True])
def test_resnet_matches_and_leaves_only_fused_layers(client, rng, bottleneck, math):
    model = small_resnet(rng, bottleneck=bottleneck)
    inputs = {"x": rng.standard_normal((3, 3, 64, 64), np.float32)}
    program = client.load_onnx(model, math=math)
    networks.assert_same_logits(program.run(inputs)["y"], networks.ort_result(model, inputs))
    assert set(ops_of(program, inputs)) == {"conv", "pool", "matmul"}


def test_mobilenet_v2_matches_in_one_program_for_any_batch(client, rng, tmp_path):
    model = networks.mobilenet_v2(rng)
    inputs = {"x": rng.standard_normal((2, 3, 224, 224), np.float32)}
    program = client.load_onnx(model)
    logits = program.run(inputs)["y"]
    networks.assert_same_logits(logits, networks.ort_result(model, inputs))
    assert np.abs(logits[0] - logits[1]).max() > 0.01  # The input has not faded away.
    assert set(ops_of(program, inputs)) == {"conv", "pool", "matmul"}

    program.save(tmp_path / "mobilenet.tw")
    alone = client.load(tmp_path / "mobilenet.tw").run({"x": inputs["x"][1:]})["y"]
    np.testing.assert_array_equal(alone, logits[1:])


@pytest.mark.parametrize("activations", ["QUInt8", "QInt8"])
@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_quantized_resnet_runs_on_integers(client, rng, tmp_path, form, activations):
    images = rng.standard_normal((4, 3, 64, 64), np.float32)
    model = small_resnet(rng, bottleneck=False)
    path = networks.quantized_by_ort(model, images, tmp_path, form, activations)
    program = client.load_onnx(path)
    networks.assert_runs_on_integers(program, {"x": images})
    networks.assert_within_steps(
        program.run({"x": images})["y"], networks.ort_result(path, {"x": images}), load(path), 1
    )


def test_the_command_runs_a_saved_model_on_a_server_that_has_never_seen_it(
    client, start_server, rng, tmp_path
):
    program = client.load_onnx(small_resnet(rng, bottleneck=True))
    x = rng.standard_normal((2, 3, 64, 64), np.float32)
    program.save(tmp_path / "resnet.tw")
    np.save(tmp_path / "x.npy", x)
    command = [BIN / "tilewire", "--server", start_server().address, "run", "resnet.tw", "x.npy"]
    subprocess.run([*command, "-o", "y.npy"], cwd=tmp_path, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), program.run({"x": x})["y"])
