"""Runs the examples as a user would, at a small size."""

import json
import re
import subprocess
import sys

import networks
import numpy as np
import pytest
from harness import ROOT
from PIL import Image
from safetensors.numpy import save_file


def run_example(name, server, *arguments):
    script = ROOT / "client" / "examples" / name
    command = [sys.executable, script, "--server", server.address, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.mark.parametrize("bottleneck", [False, True])
def test_classify_image_prints_the_classes_that_onnx_runtime_finds(
    server, rng, tmp_path, bottleneck
):
    weights = networks.random_resnet_weights(
        rng, (2, 1, 1, 1), bottleneck=bottleneck, width=8, classes=12
    )
    files = {name: tmp_path / name for name in ("image.png", "weights", "labels")}
    save_file(weights, files["weights"])
    files["labels"].write_text(json.dumps({"id2label": {i: f"class{i}" for i in range(12)}}))
    Image.new("RGB", (90, 70), (255, 0, 51)).save(files["image.png"])

    options = ["--weights", files["weights"], "--labels", files["labels"], "--size", 64]
    printed = run_example("classify_image.py", server, files["image.png"], *options)

    colour = (np.array([1, 0, 0.2]) - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    x = np.broadcast_to(colour[:, None, None], (1, 3, 64, 64)).astype(np.float32)
    (logits,) = networks.ort_result(networks.resnet(weights, size=64), {"x": x})
    assert printed.split()[1::2] == [f"class{i}" for i in np.argsort(-logits)[:5]]


def test_similarity_search_finds_the_rows_that_its_queries_copy(server):
    printed = run_example("similarity_search.py", server, "--rows", 5000, "--width", 64)
    pairs = re.findall(r"a copy of row (\d+): nearest is row (\d+)", printed)
    assert len(pairs) == 16
    assert all(original == nearest for original, nearest in pairs)
    assert "added as row 5000: row 5000\n" in printed
    assert f"deleted: row {pairs[0][0]}\n" in printed
    odd = re.findall(r"\d+", printed.partition("among the odd rows")[2])
    assert [int(row) % 2 for row in odd] == [1] * 10
