"""Finds the nearest neighbours of some queries among vectors that stay on a Tilewire server.

Rows are added, deleted and filtered, and only the new ones ever travel.

    python similarity_search.py --rows 1000000
"""

from __future__ import annotations

import argparse
import time

import numpy as np
import numpy.typing as npt

import tilewire as tw

Floats = npt.NDArray[np.float32]
Integers = npt.NDArray[np.int64]


def normalized(vectors: Floats) -> Floats:
    """Scales the rows to length 1, in place, so that their products are cosines."""
    vectors /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]
    return vectors


class Index:
    """Segments of int8 rows with a scale each. A row's id is its position among them all."""

    def __init__(self, client: tw.Client, k: int) -> None:
        self._client, self._k = client, k
        self._segments: list[tuple[tw.Resident, tw.Resident]] = []
        self._is_present = np.zeros(0, bool)

    def add(self, vectors: Floats) -> Integers:
        """Uploads the rows as a new segment, and returns their ids."""
        scales = np.abs(vectors).max(axis=1) / np.float32(127)
        codes = np.rint(vectors / scales[:, None]).astype(np.int8)
        self._segments.append((self._client.put(codes), self._client.put(scales)))
        self._is_present = np.append(self._is_present, np.ones(len(vectors), bool))

        # The server runs all of this as one step, which stores neither floats nor scores.
        g = tw.Graph()
        queries = g.input("queries", "float32", ("batch", vectors.shape[1]))
        allowed = g.input("allowed", "bool", self._is_present.shape)
        parts = [queries @ g.dequantize(*segment, axis=0).T for segment in self._segments]
        scores = g.where(allowed, g.concat(parts, axis=1), np.float32(-np.inf))
        cosines, ids = g.top_k(scores, k=self._k)
        self._program = self._client.load(g, outputs={"cosines": cosines, "ids": ids})
        return np.arange(len(self._is_present) - len(vectors), len(self._is_present))

    def delete(self, ids: Integers) -> None:
        """Hides the rows from every later search."""
        self._is_present[ids] = False

    def search(
        self, queries: Floats, among: npt.NDArray[np.bool_] | bool = True
    ) -> tuple[Integers, Floats]:
        """The ids and cosines of each query's nearest rows. If too few are left, some are -inf."""
        hits = self._program.run({"queries": queries, "allowed": self._is_present & among})
        return hits["ids"], hits["cosines"]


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
        index = Index(client, arguments.k)
        index.add(vectors)
        index.search(queries)  # The first search also packs the rows for the kernels.
        start = time.perf_counter()
        ids, cosines = index.search(queries)
        seconds = time.perf_counter() - start
        for original, found, cosine in zip(originals, ids[:, 0], cosines[:, 0], strict=True):
            print(f"a copy of row {original}: nearest is row {found}, cosine {cosine:.3f}")
        print(f"{arguments.queries} queries over {arguments.rows} rows in {seconds * 1e3:.1f} ms")

        query = queries[:1]
        (added,) = index.add(query)
        print(f"with the first query added as row {added}: row {index.search(query)[0][0, 0]}")
        index.delete(added)
        print(f"with that row deleted: row {index.search(query)[0][0, 0]}")
        is_odd = np.arange(arguments.rows + 1) % 2 == 1
        print(f"among the odd rows: {index.search(query, is_odd)[0][0].tolist()}")


if __name__ == "__main__":
    main()
