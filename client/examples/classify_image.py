"""Classifies an image with a ResNet that runs on a Tilewire server, in one round trip.

pip install huggingface_hub pillow safetensors
python classify_image.py photo.jpg
"""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
from PIL import Image, ImageOps
from safetensors.numpy import load_file

import tilewire as tw

Weights = dict[str, npt.NDArray[Any]]

MEAN = np.array([0.485, 0.456, 0.406], np.float32)
DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)
CROP_SHARE = 0.95


def resnet(g: tw.Graph, images: tw.Value, weights: Weights) -> tw.Value:
    """The logits of channels-last images, for any ResNet whose weights have timm's names."""

    def layer(x: tw.Value, conv: str, norm: str, stride: int) -> tw.Value:
        """A convolution, with its batch norm folded into the weights."""
        factor = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
        bias = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * factor
        w = weights[f"{conv}.weight"] * factor[:, None, None, None]
        pads = w.shape[-1] // 2
        return g.conv(x, w, bias=bias, strides=stride, pads=pads, channels_last=True, name=conv)

    def block(x: tw.Value, name: str, stride: int) -> tw.Value:
        strides = [1, stride, 1] if f"{name}.conv3.weight" in weights else [stride, 1]
        y = x
        for i, step in enumerate(strides, 1):
            y = layer(g.relu(y) if i > 1 else y, f"{name}.conv{i}", f"{name}.bn{i}", step)
        if f"{name}.downsample.0.weight" in weights:
            x = layer(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return g.relu(x + y)  # The server fuses both into a convolution.

    x = g.relu(layer(images, "conv1", "bn1", 2))
    x = g.max_pool(x, 3, strides=2, pads=1, channels_last=True)
    for stage in range(1, 5):
        index = 0
        while f"layer{stage}.{index}.conv1.weight" in weights:
            x = block(x, f"layer{stage}.{index}", 2 if stage > 1 and index == 0 else 1)
            index += 1
    features = g.global_average_pool(x, channels_last=True)[:, 0, 0]
    return features @ weights["fc.weight"].T + weights["fc.bias"]


def read_image(path: Path, size: int) -> npt.NDArray[np.float32]:
    """The middle of the image as [size, size, 3], normalized as in training."""
    with Image.open(path) as image:
        square = ImageOps.fit(image.convert("RGB"), (size, size), bleed=(1 - CROP_SHARE) / 2)
    return np.asarray((np.asarray(square) / 255 - MEAN) / DEVIATION, np.float32)


def fetch(source: str, file: str) -> Path:
    """A local file, or the one called `file` in a repository on Hugging Face."""
    if Path(source).is_file():
        return Path(source)
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(source, file))


def main() -> None:
    """Prints the five likeliest classes."""
    parser = argparse.ArgumentParser(description="Classifies an image with a ResNet.")
    parser.add_argument("image", type=Path)
    parser.add_argument("--server", default="127.0.0.1:50051")
    parser.add_argument("--weights", default="timm/resnet18.a1_in1k", help="a model or a file")
    parser.add_argument("--labels", default="microsoft/resnet-50", help="a model or a config.json")
    parser.add_argument("--size", type=int, default=224)
    arguments = parser.parse_args()
    weights = load_file(fetch(arguments.weights, "model.safetensors"))
    labels = json.loads(fetch(arguments.labels, "config.json").read_text())["id2label"]

    g = tw.Graph()
    logits = resnet(g, g.input("images", "float32", (None, None, None, 3)), weights)
    chances, classes = g.top_k(g.softmax(logits), k=5)
    with tw.Client(arguments.server) as client:
        program = client.load(g, outputs={"chances": chances, "classes": classes})
        best = program.run({"images": read_image(arguments.image, arguments.size)[None]})

    for chance, index in zip(best["chances"][0], best["classes"][0], strict=True):
        print(f"{chance:6.1%}  {labels[str(index)]}")


if __name__ == "__main__":
    main()
