"""Top-10 search over a resident matrix through loopback gRPC, against NumPy in process."""

from __future__ import annotations

import numpy as np
from threadpoolctl import threadpool_limits

import tilewire as tw

from ..pairing import Contestant, looped
from ..results import Case
from ..serving import serving
from ..session import Session

QUERIES, ROWS, WIDTH, K = 16, 1_000_000, 384, 10


def run(session: Session) -> None:
    name, work = f"{QUERIES}x{ROWS}x{WIDTH}", (2 * QUERIES * ROWS * WIDTH, 4 * ROWS * WIDTH)
    cases = [Case("search", "top10", name, n, ("f32", "resident"), *work) for n in session.threads]
    if cases := list(filter(session.wants, cases)):
        rng = np.random.default_rng(0)
        vectors, queries = (rng.random((n, WIDTH), np.float32) - 0.5 for n in (ROWS, QUERIES))
        for case in cases:
            _compare(session, case, vectors, queries)


def _compare(session: Session, case: Case, vectors: np.ndarray, queries: np.ndarray) -> None:
    def numpy() -> np.ndarray:
        return np.argpartition(queries @ vectors.T, -K)[:, -K:]

    def enter(prefix: str, client: tw.Client) -> Contestant:
        g = tw.Graph()
        resident = client.put(vectors, snapshot=False)
        scores, ids = g.top_k(g.input("q", "float32", (None, WIDTH)) @ resident.T, K)
        program = client.load(g, outputs={"scores": scores, "ids": ids})

        def search() -> np.ndarray:
            return program.run({"q": queries})["ids"]

        def check() -> None:
            np.testing.assert_array_equal(np.sort(search()), np.sort(numpy()))

        search()  # Packs the matrix.
        return Contestant(f"{prefix}strict", looped(search), not prefix, pids=pids, check=check)

    with serving(session, case.threads) as (clients, pids), threadpool_limits(case.threads):
        contestants = [enter(prefix, client) for prefix, client in clients.items()]
        session.compare(case, [*contestants, Contestant("numpy", looped(numpy))], seconds=5)
