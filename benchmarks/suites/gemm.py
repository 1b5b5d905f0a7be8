"""Matrix products in process, with resident and with inline weights."""

from __future__ import annotations

from collections.abc import Iterator

from ..arena import Event, run_events
from ..session import Session
from ..work import Product, Work

SECONDS = 0.25

CLASSES = {
    "small": [*(Product(n, n, n) for n in (32, 64, 256)), Product(128, 128, 64, batch=96)],
    "large": [*(Product(n, n, n) for n in (1024, 2048, 4096)), Product(997, 1009, 1013)],
    "transformer": [Product(128, 768, 768), Product(128, 3072, 768), Product(128, 768, 3072)],
    "skinny": [
        *(Product(m, 4096, 4096) for m in (1, 4, 16)),
        Product(1, 1000, 2048),
        Product(8, 100_000, 384),
        Product(4096, 1, 4096),
    ],
    # No goal counts these, so they show whether the speed is general.
    "unlisted": [
        Product(47, 53, 96),
        Product(3, 1500, 1120),
        Product(50, 2304, 832),
        Product(700, 40, 1280),
        Product(384, 1100, 160),
    ],
}


def _events() -> Iterator[Event]:
    for group, shapes in CLASSES.items():
        for shape in shapes:
            column = ("column",) if shape.n == 1 else ()
            huge = ("huge",) if min(shape.m, shape.n, shape.k) >= 2048 else ()
            for dtype in ("f32", "int8"):
                work = Work(shape, dtype)
                fast = dtype == "f32" and bool(column or huge)
                yield Event(group, work, ("resident", *column, *huge), True, fast)
                yield Event(group, work, ("inline", *column, *huge), False, fast)
            if group == "skinny":
                yield Event(group, Work(shape, "bf16"), ("resident", *column))
            if group in ("skinny", "transformer"):
                yield Event(group, Work(shape, "q4_0"), ("resident", *column), fast=True)


def run(session: Session) -> None:
    run_events(session, "gemm", _events(), SECONDS)
