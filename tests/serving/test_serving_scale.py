"""At ten times the usual size, memory and planning time grow no faster than the work."""

import numpy as np
import pytest
import raw
from harness import wait_until

from tilewire.v1 import service_pb2, tensor_pb2


def unsent(*shape):
    return {"dtype": tensor_pb2.DTYPE_FLOAT32, "layout": {"shape": shape}}


def product(m=512, k=768, n=768, batch=2):
    return {"matmul": {"a": unsent(batch, m, k), "b": unsent(batch, k, n)}}


def convolution(batch=2, channels=64, height=56, filters=64, math="MATH_STRICT"):
    x, w = unsent(batch, channels, height, 56), unsent(filters, channels, 3, 3)
    window = {"pads": [{"before": 1, "after": 1}]}
    return {"conv": {"x": x, "w": w, "window": window, "math": math}}


def chain(nodes=500, rows=64):
    """Each node reads the two before it, so that none can be fused away."""
    names = ["x", "x", *map(str, range(nodes))]
    sums = [
        {"name": c, "binary": {"op": "BINARY_OPERATOR_ADD", "a": {"name": a}, "b": {"name": b}}}
        for a, b, c in zip(names, names[1:], names[2:], strict=False)
    ]
    program = {
        "inputs": [{"name": "x", "dtype": tensor_pb2.DTYPE_FLOAT32, "shape": [-1, 256]}],
        "nodes": sums,
        "outputs": [{"name": "y", "value": {"name": names[-1]}}],
    }
    return {"run": {"program": program, "inputs": {"x": unsent(rows, 256)}}}


def explain(stub, call):
    return stub.Explain(service_pb2.ExplainRequest(**call))


GROWTH = [
    (product, "m", 512),
    (product, "k", 768),
    (product, "n", 768),
    (product, "batch", 2),
    (convolution, "batch", 2),
    (convolution, "channels", 64),
    (convolution, "height", 56),
    (convolution, "filters", 64),
    (chain, "rows", 64),
]


@pytest.fixture
def server(start_server):
    """With two threads at either size, since each thread has scratch of its own."""
    return start_server("--threads", 2, "--memory-limit", "4GiB")


def test_scratch_grows_no_faster_than_the_work(server):
    stub = raw.connect(server)
    for call, axis, usual in [*GROWTH, (chain, "nodes", 500)]:
        small, large = (explain(stub, call(**{axis: n})).scratch_bytes for n in (usual, 10 * usual))
        assert large <= 11 * small, (call.__name__, axis)


def test_a_call_reserves_memory_in_proportion_to_its_tensors(server):
    def reserved(rows):
        a = np.empty((rows, 768), np.float32)
        call = raw.Stream(
            raw.connect(server), matmul={"a": raw.streamed(a), "b": raw.ones(768, 768)}
        )
        wait_until(
            lambda: server.metric("tilewire_memory_reserved_bytes") > a.nbytes, "it reserves"
        )
        held = server.metric("tilewire_memory_reserved_bytes")
        call.call.cancel()
        raw.await_idle(server)
        return held

    assert reserved(10_240) <= 11 * reserved(1024)


def planning_seconds(server, calls):
    """CPU time, which other processes hardly affect. Calls must differ, or a plan is reused."""
    stub = raw.connect(server)
    before = server.metric("process_cpu_seconds_total")
    for call in calls:
        explain(stub, call)
    return server.metric("process_cpu_seconds_total") - before


def test_planning_time_does_not_follow_the_size_of_tensors(server):
    def seconds(factor):
        calls = (f(**{axis: factor * n + i}) for f, axis, n in GROWTH for i in range(3))
        return planning_seconds(server, calls)

    assert seconds(100_000) < 5 * seconds(1) + 0.25


def test_planning_time_follows_the_size_of_the_graph(server):
    ten_small = planning_seconds(server, (chain(nodes=990 + i) for i in range(10)))
    assert planning_seconds(server, [chain(nodes=10_000)]) < 4 * ten_small + 0.1
