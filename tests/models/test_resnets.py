"""ResNets with their published weights, against ONNX Runtime."""

import subprocess
import sys

import networks
import numpy as np
import onnx
import pytest
from harness import ROOT
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.numpy import load_file


def pretrained(name):
    return networks.resnet(load_file(hf_hub_download(f"timm/{name}.a1_in1k", "model.safetensors")))


def pictures(rng, count):
    """Blotches of all sizes, which are more like photographs than white noise is."""
    layers = (
        rng.standard_normal((count, 3, 224 // size, 224 // size), np.float32)
        .repeat(size, axis=2)
        .repeat(size, axis=3)
        for size in (2, 8, 28, 56)
    )
    return sum(layers) / 2


@pytest.mark.parametrize("math", ["strict", "fast"])
@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_logits_match(client, rng, name, math):
    model, inputs = pretrained(name), {"x": pictures(rng, 2)}
    logits = client.load_onnx(model, math=math).run(inputs)["y"]
    networks.assert_same_logits(logits, networks.ort_result(model, inputs))


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_quantized_resnet18_runs_on_integers(client, rng, tmp_path, form):
    images = pictures(rng, 4)
    path = networks.quantized_by_ort(pretrained("resnet18"), images, tmp_path, form)
    program, inputs = client.load_onnx(path), {"x": images}
    networks.assert_runs_on_integers(program, inputs)
    expected = networks.ort_result(path, inputs)
    networks.assert_within_steps(program.run(inputs)["y"], expected, onnx.load(path), 1)


def test_the_example_names_classes_with_its_default_model(server, tmp_path):
    squares = np.indices((8, 8)).sum(axis=0) % 2 * 255
    Image.fromarray(squares.astype(np.uint8).repeat(32, 0).repeat(32, 1)).save(tmp_path / "a.png")
    script = ROOT / "client" / "examples" / "classify_image.py"
    command = [sys.executable, script, tmp_path / "a.png", "--server", server.address]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    assert "crossword" in printed
