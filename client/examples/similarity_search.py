"""Finds the nearest neighbours of some queries among vectors that stay on a Tilewire server.

python similarity_search.py --rows 1000000
"""

from __future__ import annotations

import argparse
import time

import numpy as np
import numpy.typing as npt

import tilewire as tw


def normalized(vectors: npt.NDArray[np.float32]) -> npt.NDArray[np.float32]:
    """Scales the rows to length 1, in place, so that their products are cosines."""
    vectors /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]
    return vectors


def main() -> None:
    """Searches random vectors for noisy copies of some of them."""
    parser = argparse.ArgumentParser(description="Top-k similarity search.")
    parser.add_argument("--server", default="127.0.0.1:50051")
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--width", type=int, default=384)
    parser.add_argument("--queries", type=int, default=16)
    parser.add_argument("-k", type=int, default=10)
    arguments = parser.parse_args()

    rng = np.random.default_rng(0)
    vectors = normalized(rng.standard_normal((arguments.rows, arguments.width), np.float32))
    originals = rng.integers(arguments.rows, size=arguments.queries)
    noise = normalized(rng.standard_normal((arguments.queries, arguments.width), np.float32))
    queries = normalized(vectors[originals] + noise / 2)

    with tw.Client(arguments.server) as client:
        # The vectors travel once. After that a search sends the queries and gets k hits for each:
        # the server never stores the whole matrix of scores.
        resident = client.put(vectors)
        g = tw.Graph()
        q = g.input("q", "float32", (None, arguments.width))
        scores, ids = g.top_k(q @ resident.T, k=arguments.k)
        search = client.load(g, outputs={"scores": scores, "ids": ids})

        search.run({"q": queries})  # The first search also packs the vectors for the kernels.
        start = time.perf_counter()
        hits = search.run({"q": queries})
        seconds = time.perf_counter() - start

    for original, found, cosines in zip(originals, hits["ids"], hits["scores"], strict=True):
        print(f"a copy of row {original}: nearest is row {found[0]}, cosine {cosines[0]:.3f}")
    print(f"{arguments.queries} queries over {arguments.rows} rows in {seconds * 1e3:.1f} ms")


if __name__ == "__main__":
    main()
