"""`fast` products with resident GGUF weights over loopback gRPC, against ggml in process."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from itertools import product

import gguf
import numpy as np
from reference import random_blocks

import tilewire as tw

from ..ggml_peer import Ggml
from ..pairing import Contestant, looped
from ..results import Case
from ..serving import serving
from ..session import Session

FORMATS = ("q4_k", "q5_k", "q6_k", "q4_0", "q8_0")
# The columns and depth of a language model's projections.
WEIGHTS = ((4096, 4096), (11008, 4096))
CHECKED_COLUMNS = 64


def run(session: Session) -> None:
    for name, (n, k), m, threads in product(FORMATS, WEIGHTS, (1, 128), session.threads):
        group = "k_quants" if name.endswith("_k") else "plain"
        case = Case("blocks", group, f"{m}x{n}x{k}", threads, (name, f"m{m}"), 2 * m * n * k)
        if session.wants(case):
            _compare(session, case, gguf.GGMLQuantizationType[name.upper()], m, (n, k))


def _compare(
    session: Session, case: Case, kind: gguf.GGMLQuantizationType, rows: int, shape: tuple[int, int]
) -> None:
    rng = np.random.default_rng(0)
    x, data = rng.standard_normal((rows, shape[1]), np.float32), random_blocks(rng, kind, shape)
    expected = x @ gguf.dequantize(data[-CHECKED_COLUMNS:], kind).T

    def enter(name: str, call: Callable[[], np.ndarray], **details: object) -> Contestant:
        def check() -> None:
            error = call()[:, -CHECKED_COLUMNS:] - expected
            np.testing.assert_array_less(np.linalg.norm(error), 0.03 * np.linalg.norm(expected))

        call()
        return Contestant(name, looped(call), kind="fast", check=check, **details)

    with serving(session, case.threads) as (clients, pids), contextlib.ExitStack() as stack:
        client = clients[""]
        weights = client.put(tw.Blocks(data, kind)).T
        ours = enter("fast", lambda: client.matmul(x, weights, math="fast"), ours=True, pids=pids)
        ggml = Ggml(session.build / "peers/ggml/bin/libggml-cpu.so", case.threads, stack)
        peers = [enter(name, call) for name, call in ggml.products(x, data, kind)]
        session.compare(case, [ours, *peers], seconds=0.5)
