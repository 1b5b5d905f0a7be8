"""The Python client hides restarts, evictions, full queues and lost replicas."""

import collections
import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import wait_until
from reference import assert_same, assert_same_bits, normal, small

import tilewire as tw


def answered(server):
    return server.metric("tilewire_requests_total", op="matmul", code="OK")


def connect(servers, style="list", **options):
    """With "resolver", gRPC itself balances over the addresses, as it does for a DNS name."""
    addresses = [server.address for server in servers]
    return tw.Client(
        addresses if style == "list" else f"ipv4:{','.join(addresses)}", timeout=120, **options
    )


@pytest.mark.parametrize("style", ["list", "resolver"])
def test_killing_and_restarting_replicas_changes_no_bit(start_server, rng, style):
    servers = [start_server("--threads", 1) for _ in range(3)]
    x, w, bias = normal(rng, (4, 8, 256)), normal(rng, (192, 256)), normal(rng, 192)
    stop = threading.Event()

    with connect(servers, style) as client, ThreadPoolExecutor(len(x)) as pool:
        weights, offsets = client.put(w), client.put(bias)
        g = tw.Graph()
        y = g.gelu(g.input("x", "float32", (None, 256)) @ weights.T + offsets)
        program = client.load(g, {"y": y})
        expected = client.matmul(x, w.T, bias=bias, activation="gelu")

        def load(caller):
            while not stop.wait(0.002):
                actual = client.matmul(x[caller], weights.T, bias=offsets, activation="gelu")
                assert_same_bits(actual, expected[caller])
                assert_same_bits(program.run({"x": x[caller]})["y"], expected[caller])

        def wait_for_traffic(server):
            goal = answered(server) + 10
            wait_until(
                lambda: answered(server) >= goal or any(c.done() for c in callers), "it serves"
            )

        callers = [pool.submit(load, caller) for caller in range(len(x))]
        try:
            wait_for_traffic(servers[0])
            servers[0].kill()
            wait_for_traffic(servers[1])
            servers[0].start()
            for server in servers:
                wait_for_traffic(server)
                server.restart()
                wait_for_traffic(server)
        finally:
            stop.set()
        for caller in callers:
            caller.result()


def test_calls_take_turns_and_the_store_is_managed_everywhere(start_server):
    servers = [start_server() for _ in range(3)]
    with tw.Client(",".join(server.address for server in servers)) as client:
        w = client.put(np.ones(4), snapshot=False)
        turns = [client.matmul(w, w, return_info=True)[1].address for _ in range(12)]
        assert collections.Counter(turns) == {server.address: 4 for server in servers}

        servers[1].kill()
        assert [tensor.handle for tensor in client.list_tensors()] == [w.handle]
        assert client.delete(w)
        assert [servers[i].metric("tilewire_store_entries") for i in (0, 2)] == [0, 0]


def test_a_host_name(server):
    with tw.Client(f"dns:///localhost:{server.address.rpartition(':')[2]}") as client:
        assert client.matmul([2.0], [3.0]) == 6


@pytest.mark.parametrize("rows", [20, 6000], ids=["unary", "stream"])
def test_a_restart_between_two_calls_is_hidden(start_server, rng, rows):
    server, w = start_server(), small(rng, (rows, 200))
    expected = w.copy()
    with connect([server]) as client:
        resident = client.put(w)
        w[:] = 0
        for use in (lambda: client.materialize(resident.T).T, lambda: client.get(resident)):
            server.restart()
            assert_same(use(), expected)
            assert [tensor.handle for tensor in client.list_tensors()] == [resident.handle]
        server.restart()
        assert client.explain("materialize", resident).text
        copy = pickle.loads(pickle.dumps(resident))
        assert_same(client.matmul(copy[:9], copy.T), expected[:9] @ expected.T)


def test_without_a_snapshot_the_loss_shows(start_server):
    server = start_server()
    with connect([server]) as client:
        w = client.put(np.ones(4), snapshot=False)
        server.restart()
        with pytest.raises(tw.Error, match="NOT_FOUND"):
            client.matmul(w, w)


def test_a_program_is_restored_once(start_server, rng):
    server, x, w = start_server(), small(rng, (3, 100)), small(rng, (100, 100))
    with connect([server]) as client:
        g = tw.Graph()
        program = client.load(g, {"y": g.input("x", "float32", (None, 100)) @ w @ w.T})
        handle = program.handle
        for lose in (
            server.restart,
            lambda: client.delete(client.put(w).handle),
            lambda: client.delete(handle),
        ):
            lose()
            assert_same(program.run({"x": x})["y"], x @ w @ w.T)
            before = server.metric("tilewire_requests_total")
            assert_same(program.run({"x": x})["y"], x @ w @ w.T)
            assert server.metric("tilewire_requests_total") == before + 1
            assert program.handle == handle


def test_evicted_tensors_come_back(start_server, rng):
    server = start_server("--store-limit", "1MiB")
    arrays = [small(rng, (300, 300)) for _ in range(5)]
    with connect([server]) as client:
        residents = [client.put(array) for array in arrays]
        for array, resident in [*zip(arrays, residents, strict=True)] * 2:
            assert_same(client.matmul(array[:2], resident), array[:2] @ array)
    assert server.metric("tilewire_store_evictions_total", kind="tensor") >= 5
    assert server.metric("tilewire_store_bytes") <= 1 << 20


def test_a_full_queue_is_waited_out(start_server):
    server = start_server("--threads", 1, "--max-queue", 1)
    x = tw.view(np.float32(1)).expand(200, 20_000)
    with connect([server], retries=200) as client, ThreadPoolExecutor(12) as pool:

        def burst_is_pushed_back():
            assert all(pool.map(lambda _: (client.matmul(x, x.T) == 20_000).all(), range(12)))
            return server.metric("tilewire_errors_total", reason="queue_full")

        wait_until(burst_is_pushed_back, "the queue overflows")


def test_a_final_refusal_is_not_retried(start_server):
    server = start_server("--max-operations", 1000)
    with connect([server]) as client, pytest.raises(tw.Error, match="--max-operations"):
        client.matmul(np.ones((20, 20)), np.ones((20, 20)))
    assert server.metric("tilewire_requests_total", op="matmul") == 1


def test_a_call_waits_for_a_server_to_come_back_but_not_for_ever(start_server):
    server = start_server()
    server.kill()
    with connect([server], retries=2) as client, pytest.raises(tw.Error, match="UNAVAILABLE"):
        client.info()
    with connect([server], retries=10**6) as client, ThreadPoolExecutor(1) as pool:
        with pytest.raises(tw.Error, match="UNAVAILABLE|DEADLINE_EXCEEDED"):
            client.info(timeout=0.2)
        waiting = pool.submit(client.matmul, [2.0], [3.0])
        time.sleep(0.1)
        server.start()
        assert waiting.result() == 6
