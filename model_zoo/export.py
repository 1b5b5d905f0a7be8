"""Exports one network. It runs in the environment that has PyTorch.

python -m model_zoo.export NAME dynamo|torchscript FILE
"""

from __future__ import annotations

import sys

import numpy as np
import torch

from model_zoo import modules
from model_zoo.catalog import NETWORKS


def export(name: str, exporter: str, file: str) -> None:
    """Writes the network with the exporter's own defaults, and with its named axes open."""
    network = NETWORKS[name]
    names = list(network.inputs)
    torch.manual_seed(0)
    module = getattr(modules, network.loader)(network.source, names, **network.options).eval()
    sample = tuple(map(torch.from_numpy, network.sample(np.random.default_rng(0)).values()))
    axes = [
        {axis: n for axis, n in enumerate(shape) if isinstance(n, str)}
        for _, shape in network.inputs.values()
    ]
    if exporter == "dynamo":
        # A transformer's inputs are one argument, `*tensors`.
        shapes = (tuple(axes),) if hasattr(module, "inputs") else axes
        options = {"dynamo": True, "dynamic_shapes": shapes}
    else:
        options = {"dynamo": False, "dynamic_axes": dict(zip(names, axes, strict=True))}
    outputs = getattr(module, "outputs", ["y"])
    with torch.no_grad():
        torch.onnx.export(module, sample, file, input_names=names, output_names=outputs, **options)


if __name__ == "__main__":
    export(*sys.argv[1:])
