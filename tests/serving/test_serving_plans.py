"""Plans are made once, kept and counted as memory, and all of them share one set of weights."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import raw
from harness import PATIENCE
from raw import MIB

from tilewire.v1 import program_pb2, service_pb2

SHIFT = np.roll(np.eye(8, dtype=np.float32), 1, axis=1)


def chain(weights, products=1001):
    """Multiplies x by the weights again and again."""
    names = ["x", *map(str, range(products))]
    return program_pb2.Program(
        inputs=[{"name": "x", "dtype": "DTYPE_FLOAT32", "shape": [-1, 8]}],
        nodes=[
            {"name": name, "matmul": raw.product({"name": previous}, weights)}
            for previous, name in itertools.pairwise(names)
        ],
        outputs=[{"name": "y", "value": {"name": names[-1]}}],
    )


def load(stub, program):
    return stub.LoadProgram(service_pb2.LoadProgramRequest(program=program)).handle


def run(stub, handle, x):
    request = service_pb2.RunRequest(handle=handle, inputs={"x": raw.inline(x)})
    return raw.array_of(stub.Run(request, timeout=PATIENCE).outputs["y"])


def run_chain(stub, handle, rows, first=0):
    x = np.arange(first, first + 8 * rows, dtype=np.float32).reshape(rows, 8)
    np.testing.assert_array_equal(run(stub, handle, x), np.roll(x, 1001, axis=1))


def at_once(callers, work):
    start = threading.Barrier(callers)

    def call(caller):
        start.wait()
        work(caller)

    with ThreadPoolExecutor(callers) as pool:
        list(pool.map(call, range(callers)))


@pytest.mark.parametrize("resident", [False, True], ids=["inline", "resident"])
def test_two_named_lengths_run_at_200_sizes_on_one_packed_copy(start_server, rng, resident):
    server = start_server()
    stub = raw.connect(server)
    w = raw.whole_numbers(rng, 256, 192)
    weights = {"handle": raw.put(stub, w)} if resident else raw.inline(w)
    x = {"name": "x", "dtype": "DTYPE_FLOAT32", "shape": [-1, -1, 256]}
    program = program_pb2.Program(
        inputs=[{**x, "axis_names": ["batch", "length", ""]}],
        nodes=[{"name": "y", "matmul": raw.product({"name": "x"}, weights)}],
        outputs=[{"name": "y", "value": {"name": "y"}}],
    )
    handle = load(stub, program)
    unpacked = server.metric("tilewire_store_bytes")
    for batch in range(1, 11):
        for length in range(1, 60, 3):
            x = raw.whole_numbers(rng, batch, length, 256)
            np.testing.assert_array_equal(run(stub, handle, x), x @ w)
    assert server.metric("tilewire_plan_cache_misses_total") == 200
    assert w.nbytes <= server.metric("tilewire_store_bytes") - unpacked < 1.1 * w.nbytes


def test_callers_who_meet_a_new_size_at_once_plan_it_once(start_server):
    server = start_server("--max-batch", 1)
    stub = raw.connect(server)
    handle = load(stub, chain(raw.inline(SHIFT)))
    at_once(32, lambda caller: run_chain(stub, handle, 3, caller))
    assert server.metric("tilewire_plan_cache_misses_total") == 1


def test_a_loaded_programs_plans_stay_though_each_exceeds_the_caches_limit(start_server):
    server = start_server("--memory-limit", "256MiB", "--plan-cache-limit", "100KiB")
    stub = raw.connect(server)
    handle = load(stub, chain(raw.inline(SHIFT)))
    for rows in [1, 2, 1, 2, 1, 2]:
        run_chain(stub, handle, rows)
    assert server.metric("tilewire_plan_cache_misses_total") == 2
    for rows in range(3, 20):
        run_chain(stub, handle, rows)
    assert 100 << 10 < server.metric("tilewire_plan_cache_bytes") <= 40 * MIB


@pytest.mark.parametrize("sizes", [1, 128])
def test_128_callers_of_a_long_chain_stay_within_the_memory_limit(start_server, sizes):
    server = start_server("--memory-limit", "256MiB")
    stub = raw.connect(server)
    handle = load(stub, chain(raw.inline(SHIFT)))

    def call_twice(caller):
        for _ in range(2):
            run_chain(stub, handle, 1 + caller % sizes, caller)

    at_once(128, call_twice)
    assert server.memory("VmHWM") <= 1.15 * 256 * MIB
    raw.await_idle(server)
