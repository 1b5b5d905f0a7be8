"""Draws boxes around the objects in a picture, with DETR on a Tilewire server.

pip install './client/python[onnx]' huggingface_hub pillow optimum-onnx timm
optimum-cli export onnx --model facebook/detr-resnet-50 detr
python detect_objects.py detr/model.onnx photo.jpg boxes.png
"""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageOps

import tilewire as tw

MEAN = np.array([0.485, 0.456, 0.406], np.float32)
DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)


class Detection(NamedTuple):
    """`box` is left, top, right and bottom, in pixels."""

    chance: float
    category: int
    box: list[int]


def detect(client: tw.Client, model: Path, picture: Image.Image, size: int) -> list[Detection]:
    """The model's guesses, the likeliest first. It sees the longer side as `size` pixels."""
    pixels = (
        np.asarray(ImageOps.contain(picture, (size, size)), np.float32) / 255 - MEAN
    ) / DEVIATION
    results = client.load_onnx(model).run({"pixel_values": pixels.transpose(2, 0, 1)[None]})

    logits, (centres, sides) = results["logits"][0], np.hsplit(results["pred_boxes"][0], 2)
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    chances = (weights / weights.sum(axis=1, keepdims=True))[:, :-1]  # The last class is "nothing".
    corners = np.hstack([centres - sides / 2, centres + sides / 2]).clip(0, 1)
    boxes = np.rint(corners * np.tile(picture.size, 2)).astype(int).tolist()
    return sorted(map(Detection, chances.max(axis=1), chances.argmax(axis=1), boxes), reverse=True)


def class_names(source: str) -> dict[str, str]:
    """From a config.json, or from that of a repository on Hugging Face."""
    if not Path(source).is_file():
        from huggingface_hub import hf_hub_download

        source = hf_hub_download(source, "config.json")
    return dict(json.loads(Path(source).read_text("utf-8"))["id2label"])


def main() -> None:
    """Prints the objects, and writes the picture with their boxes."""
    parser = argparse.ArgumentParser(description="Finds the objects in a picture with DETR.")
    parser.add_argument("model", type=Path, help="an ONNX file")
    parser.add_argument("picture", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--server", default="127.0.0.1:50051")
    parser.add_argument(
        "--labels", default="facebook/detr-resnet-50", help="a model or a config.json"
    )
    parser.add_argument("--size", type=int, default=800)
    parser.add_argument("--least-chance", type=float, default=0.9)
    arguments = parser.parse_args()
    names = class_names(arguments.labels)
    with Image.open(arguments.picture) as file:
        picture = ImageOps.exif_transpose(file).convert("RGB")
    with tw.Client(arguments.server) as client:
        detections = detect(client, arguments.model, picture, arguments.size)

    canvas = ImageDraw.Draw(picture)
    for chance, category, box in detections:
        if chance >= arguments.least_chance:
            print(f"{chance:6.1%}  {names[str(category)]}  {box}")
            canvas.rectangle(box, outline="red", width=3)
            canvas.text((box[0] + 6, box[1] + 4), names[str(category)], "red", font_size=18)
    picture.save(arguments.output)


if __name__ == "__main__":
    main()
