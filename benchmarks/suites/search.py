"""Top-10 search over resident rows through loopback gRPC, against FAISS and NumPy in process."""

from __future__ import annotations

from collections.abc import Callable
from itertools import product

import faiss
import numpy as np
from threadpoolctl import threadpool_limits

import tilewire as tw

from ..pairing import Contestant, looped
from ..results import Case
from ..serving import serving
from ..session import Session

ROWS, WIDTH, K = 1_000_000, 384, 10
SEGMENTS = 8
# One matrix; several, with a mask; and those as int8 with a scale for each row.
FORMS = ("whole", "segments", "int8")


def run(session: Session) -> None:
    cases = [
        Case(
            "search", "top10", f"{m}x{ROWS}x{WIDTH}", threads, (form, f"m{m}"), 2 * m * ROWS * WIDTH
        )
        for form, m, threads in product(FORMS, (1, 16), session.threads)
    ]
    if cases := list(filter(session.wants, cases)):
        rng = np.random.default_rng(0)
        codes = rng.integers(-127, 128, (ROWS, WIDTH), np.int8)
        scales = rng.uniform(0.9, 1.1, ROWS).astype(np.float32)
        index = faiss.IndexFlatIP(WIDTH)
        index.add(vectors := codes * scales[:, None])
        for case in cases:
            queries = rng.standard_normal((int(case.name.partition("x")[0]), WIDTH), np.float32)
            _compare(session, case, (codes, scales, vectors), index, queries)


def _load(
    client: tw.Client, form: str, codes: np.ndarray, scales: np.ndarray, vectors: np.ndarray
) -> tw.Program:
    g = tw.Graph()
    q = g.input("q", "float32", (None, WIDTH))
    if form == "whole":
        scores = q @ client.put(vectors, snapshot=False).T
    else:
        rows = codes if form == "int8" else vectors
        corpus = g.concat([client.put(x, snapshot=False) for x in np.split(rows, SEGMENTS)], axis=0)
        if form == "int8":
            corpus = g.dequantize(corpus, client.put(scales), axis=0)
        scores = g.where(client.put(np.ones(ROWS, bool)), q @ corpus.T, np.float32(-np.inf))
    return client.load(g, outputs=dict(zip(("scores", "ids"), g.top_k(scores, K), strict=True)))


def _compare(
    session: Session,
    case: Case,
    corpus: tuple[np.ndarray, np.ndarray, np.ndarray],
    index: faiss.Index,
    queries: np.ndarray,
) -> None:
    def numpy() -> np.ndarray:
        return np.argpartition(queries @ corpus[2].T, -K)[:, -K:]

    def enter(name: str, search: Callable[[], np.ndarray], **details: object) -> Contestant:
        np.testing.assert_array_equal(np.sort(search()), expected)  # Ours also packs the rows.
        return Contestant(name, looped(search), **details)

    def ours(prefix: str) -> Contestant:
        program = _load(clients[prefix], case.tags[0], *corpus)
        return enter(
            f"{prefix}strict",
            lambda: program.run({"q": queries})["ids"],
            ours=not prefix,
            pids=pids,
        )

    with serving(session, case.threads) as (clients, pids), threadpool_limits(case.threads):
        expected = np.sort(numpy())
        faiss.omp_set_num_threads(case.threads)
        contestants = [ours(prefix) for prefix in clients if not prefix or "whole" in case.tags]
        contestants.append(Contestant("numpy", looped(numpy)))
        if session.wants_peer("faiss"):
            contestants.append(enter("faiss", lambda: index.search(queries, K)[1]))
        session.compare(case, contestants, seconds=1)
