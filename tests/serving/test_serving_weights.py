"""A program's weights take their memory once, though the server packs them."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from raw import MIB

import tilewire as tw

LAYERS, WIDTH = 8, 1024
BYTES = LAYERS * WIDTH * WIDTH * 4
X = {"x": np.ones((2, WIDTH), np.float32)}


@pytest.fixture
def weights():
    return np.random.default_rng(0).standard_normal((LAYERS, WIDTH, WIDTH), np.float32) / 32


def load(client, weights):
    graph = tw.Graph()
    x = graph.input("x", "float32", ("batch", WIDTH))
    for w in weights:
        x = x @ w
    return client.load(graph, {"y": x})


def test_packing_adds_little_memory_and_the_weights_can_still_be_read(start_server, weights):
    server = start_server()
    with tw.Client(server.address) as client:
        residents = [client.put(w) for w in weights]
        program = load(client, residents)
        before = server.memory("VmRSS")
        y = program.run(X)["y"]
        load(client, residents).explain(X)
        assert server.memory("VmRSS") - before < BYTES / 2

        # Readers of both kinds meet the weights as they come back.
        with ThreadPoolExecutor(4) as pool:
            runs = [pool.submit(program.run, X) for _ in range(8)]
            np.testing.assert_array_equal(list(pool.map(client.get, residents)), weights)
        for run in runs:
            np.testing.assert_array_equal(run.result()["y"], y)


def test_evicting_the_packed_forms_loses_no_weight(start_server, weights):
    server = start_server("--store-limit", 2 * BYTES + 4 * MIB)
    with tw.Client(server.address) as client:
        program = load(client, weights)
        y = program.run(X)["y"]
        client.put(np.ones(BYTES // 2, np.uint8))
        assert server.metric("tilewire_store_evictions_total", kind="packed") > 0
        assert server.metric("tilewire_store_evictions_total", kind="tensor") == 0
        np.testing.assert_array_equal(program.run(X)["y"], y)


def test_a_served_model_takes_its_memory_once(serve, folder, start_server, weights):
    empty = start_server()
    before = empty.memory("VmRSS")
    with tw.Client(empty.address) as client:
        program = load(client, weights)
        program.save(folder / "layers.tw")
        expected = program.run(X)["y"]
    server = serve()
    with tw.Client(server.address) as client:
        np.testing.assert_array_equal(client.model("layers").run(X)["y"], expected)
    assert server.memory("VmRSS") - before < 1.6 * BYTES
