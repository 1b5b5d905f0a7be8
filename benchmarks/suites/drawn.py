"""Products and convolutions in process, of shapes that are drawn from `--seed`."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

import numpy as np

from ..arena import Event, run_events
from ..session import Session
from ..work import Layer, Product, Work

SECONDS = 0.15
SHAPES_IN_A_CLASS = 6
MOST_OPERATIONS = 4e9

Draw = Callable[..., int]


def _layer(draw: Draw, last: bool, kernel: int, stride: int = 1, apart: bool = False) -> Layer:
    """As in networks, a smaller image has more channels."""
    side = draw(7, 112)
    channels, outputs = (draw(1000 // side, 5000 // side, 8) for _ in range(2))
    image, groups = (side, side + draw(1, 8) - 1), channels if apart else 1
    outputs = channels if apart else outputs
    return Layer(image, channels, outputs, kernel, stride, groups, channels_last=last)


def _classes(draw: Draw) -> Iterator[tuple[str, tuple[str, ...], Callable[[], Product | Layer]]]:
    def product(*ranges: tuple[int, int]) -> Callable[[], Product]:
        return lambda: Product(*(draw(*bounds) for bounds in ranges))

    yield "few_rows", ("resident",), product((1, 16), (1000, 8000), (500, 4000))
    yield "narrow", ("resident",), product((500, 8000), (8, 100), (16, 1000))
    for tag in ("resident", "inline"):
        yield "general", (tag,), product((32, 1500), (100, 1500), (100, 1500))
    for last, tags in ((True, ("last",)), (False, ("first",))):
        yield "pointwise", tags, lambda last=last: _layer(draw, last, 1)
        yield "dense", tags, lambda last=last: _layer(draw, last, 3, draw(1, 2))
        yield (
            "depthwise",
            tags,
            lambda last=last: _layer(draw, last, 2 * draw(1, 3) + 1, draw(1, 2), apart=True),
        )


def _events(seed: int) -> Iterator[Event]:
    rng = np.random.default_rng(seed)

    def draw(low: int, high: int, unit: int = 1) -> int:
        """Evenly in the logarithm."""
        return max(round(math.exp(rng.uniform(math.log(low), math.log(high))) / unit), 1) * unit

    for group, tags, draw_shape in _classes(draw):
        shapes: dict[Product | Layer, Work] = {}
        while len(shapes) < SHAPES_IN_A_CLASS:
            work = Work(draw_shape(), "f32")
            if work.operations <= MOST_OPERATIONS:
                shapes[work.shape] = work
        while shapes:  # The operands of each are freed once it has been timed.
            yield Event(group, shapes.popitem()[1], tags, resident="inline" not in tags)


def run(session: Session) -> None:
    run_events(session, "drawn", _events(session.seed), SECONDS)
