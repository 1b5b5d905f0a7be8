"""ncnn on a network of one float convolution. It has no batches, so it takes images in turn."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import ncnn
import numpy as np

from .pairing import Contestant, looped
from .work import Layer, Work

# Permute's names for the orders of axes that move the channels to the front, and to the back.
TO_CHANNELS_FIRST = 4
TO_CHANNELS_LAST = 3


def _describe(layer: Layer, weights: int) -> str:
    operator = "Convolution" + ("DepthWise" if layer.groups > 1 else "")
    operator += {1: "1D", 2: "", 3: "3D"}[len(layer.image)]
    values = (layer.outputs, layer.kernel, layer.dilation, layer.stride, layer.pad, 1, weights)
    settings = " ".join(f"{key}={value}" for key, value in enumerate((*values, layer.groups)))
    steps = [(operator, settings)]
    if layer.channels_last:
        steps = [
            ("Permute", f"0={TO_CHANNELS_FIRST}"),
            *steps,
            ("Permute", f"0={TO_CHANNELS_LAST}"),
        ]
    blobs = [f"blob{i}" for i in range(len(steps))] + ["result"]
    lines = ["7767517", f"{len(blobs)} {len(blobs)}", "Input input 0 1 blob0"]
    for i, (step, parameters) in enumerate(steps):
        lines.append(f"{step} step{i} 1 1 {blobs[i]} {blobs[i + 1]} {parameters}")
    return "\n".join(lines) + "\n"


def enter(name: str, kind: str, work: Work, threads: int, folder: Path) -> Contestant | None:
    """Only the kind "fast" may use Winograd."""
    layer = work.shape
    if not isinstance(layer, Layer) or (layer.channels_last and len(layer.image) != 2):
        return None
    weights = work.operands["second"]
    (folder / "ncnn.param").write_text(_describe(layer, weights.size))
    # Four zero bytes announce float32 weights.
    (folder / "ncnn.bin").write_bytes(
        bytes(4) + weights.tobytes() + work.operands["bias"].tobytes()
    )

    net = ncnn.Net()
    net.opt.num_threads = threads
    net.opt.use_winograd_convolution = kind == "fast"
    net.opt.use_fp16_storage = net.opt.use_fp16_packed = net.opt.use_fp16_arithmetic = False
    net.opt.use_bf16_storage = False
    if net.load_param(str(folder / "ncnn.param")) or net.load_model(str(folder / "ncnn.bin")):
        raise RuntimeError("ncnn cannot load the layer")
    images = [ncnn.Mat(image).clone() for image in work.operands["first"]]

    # Extracting from the network's own pool of memory copies the result, which this one avoids.
    pool = ncnn.UnlockedPoolAllocator()
    results: list[Any] = []

    def call() -> None:
        results.clear()
        for image in images:
            with net.create_extractor() as extractor:
                extractor.set_blob_allocator(pool)
                extractor.input("blob0", image)
                results.append(extractor.extract("result")[1])

    def run(calls: int) -> float:
        seconds = looped(call)(calls)
        if not sampled:
            sampled.append(np.stack([result.numpy() for result in results]).ravel()[work.positions])
        results.clear()
        return seconds

    sampled: list[Any] = []
    return Contestant(name, run, kind=kind, check=lambda: work.check(sampled[0], kind))
