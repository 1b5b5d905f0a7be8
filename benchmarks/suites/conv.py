"""Convolutions in process, with resident weights, channels first and last."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from ..arena import Event, run_events
from ..session import Session
from ..work import Layer, Work

SECONDS = 0.1


def _resnet50() -> Iterator[Layer]:
    yield Layer((224, 224), 3, 64, 7, stride=2)
    side, channels = 56, 64
    for width, first_stride in ((64, 1), (128, 2), (256, 2), (512, 2)):
        yield Layer((side, side), channels, 4 * width, stride=first_stride)
        for stride in (first_stride, 1):
            yield Layer((side, side), channels, width)
            yield Layer((side, side), width, width, 3, stride)
            side, channels = side // stride, 4 * width
            yield Layer((side, side), width, channels)


def _mobilenet_v2() -> Iterator[Layer]:
    yield Layer((224, 224), 3, 32, 3, stride=2)
    side, channels = 112, 32
    # Expansion, outputs, blocks, and the first block's stride.
    stages = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1)]
    for expansion, outputs, blocks, first_stride in [*stages, (6, 160, 3, 2), (6, 320, 1, 1)]:
        for stride in [first_stride] + [1] * (blocks - 1):
            width = channels * expansion
            if expansion > 1:
                yield Layer((side, side), channels, width)
            yield Layer((side, side), width, width, 3, stride, groups=width)
            side, channels = side // stride, outputs
            yield Layer((side, side), width, outputs)
    yield Layer((side, side), channels, 1280)


NETWORKS = {
    "resnet50": list(dict.fromkeys(_resnet50())),
    "mobilenetv2": list(dict.fromkeys(_mobilenet_v2())),
    "other": [
        Layer((56, 56), 128, 128, 3, groups=32),
        Layer((28, 28), 128, 128, 3, dilation=2),
        Layer((1000,), 128, 128, 5),
        Layer((8, 28, 28), 32, 32, 3),
    ],
    # No goal counts these, so they show whether the speed is general.
    "unlisted": [
        Layer((38, 50), 48, 80, 3),
        Layer((19, 19), 200, 72),
        Layer((30, 30), 120, 120, 5, groups=120),
    ],
}


def _form(layer: Layer) -> tuple[str, ...]:
    if layer.groups > 1:
        return ("depthwise" if layer.groups == layer.channels else "grouped",)
    if layer.kernel == 1:
        return ("pointwise",)
    window = (len(layer.image), layer.kernel, layer.stride, layer.dilation)
    return ("3x3s1",) if window == (2, 3, 1, 1) else ()


def _events() -> Iterator[Event]:
    for group, layers in NETWORKS.items():
        batches = (2,) if group == "unlisted" else (1, 8)
        for dtype, last, batch, layer in product(("f32", "int8"), (True, False), batches, layers):
            work = Work(replace(layer, batch=batch, channels_last=last), dtype)
            tags = ("last" if last else "first", f"b{batch}", *_form(layer))
            yield Event(group, work, tags, fast=dtype == "f32" and "3x3s1" in tags)


def run(session: Session) -> None:
    run_events(session, "conv", _events(), SECONDS)
