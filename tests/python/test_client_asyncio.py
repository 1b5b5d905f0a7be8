"""The asyncio client."""

import asyncio

import grpc
import numpy as np
import onnx.parser
import pytest
from harness import wait_until
from reference import assert_same, small

import tilewire as tw


def run(server, scenario, **options):
    async def main():
        async with tw.AsyncClient(server.address, timeout=120, **options) as client:
            return await scenario(client)

    return asyncio.run(main())


def test_concurrent_calls(server, rng):
    rows, w = small(rng, (50, 2, 30)), small(rng, (20, 30))

    async def scenario(client):
        resident = await client.put(w)
        return await asyncio.gather(*(client.matmul(x, resident.T) for x in rows))

    assert_same(np.stack(run(server, scenario)), rows @ w.T)


@pytest.mark.parametrize("transport", ["stream", "shared_memory"])
def test_large_calls(start_server, socket_folder, rng, transport):
    server = start_server("--shared-memory-socket", socket_folder / "memory")
    xs = [small(rng, (1200, 1000)) for _ in range(3)]

    async def scenario(client):
        return await asyncio.gather(*(client.materialize(x.T, return_info=True) for x in xs))

    replies = run(server, scenario, shared_memory=transport == "shared_memory")
    for x, (result, info) in zip(xs, replies, strict=True):
        assert info.transport == transport
        assert_same(result, x.T)


@pytest.mark.parametrize("rows", [3, 20_000], ids=["unary", "stream"])
def test_errors_keep_their_status(server, rows):
    x = np.ones((rows, 400), np.float32)

    async def scenario(client):
        for _ in range(10):  # A stream is refused while it is still being written.
            with pytest.raises(tw.Error, match="400 ≠ 5") as failure:
                await client.matmul(x, np.ones((5, 6), np.float32))
            assert failure.value.code == grpc.StatusCode.INVALID_ARGUMENT
            assert failure.value.reason == "invalid_argument"

    run(server, scenario, retries=0)


@pytest.mark.parametrize("rows", [1000, 2000], ids=["unary", "stream"])
def test_cancelling_a_task_stops_the_server(start_server, rows):
    server = start_server()
    endless = tw.view(np.float32(1)).expand(rows, 10_000_000)

    async def until(gauge, is_set):
        await asyncio.to_thread(wait_until, lambda: bool(server.metric(gauge)) == is_set, gauge)

    async def scenario(client):
        task = asyncio.create_task(client.matmul(endless, endless.T))
        await until("tilewire_workers_busy", True)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        await until("tilewire_calls_in_flight", False)
        await until("tilewire_memory_reserved_bytes", False)
        assert await client.matmul([2.0], [3.0]) == 6

    run(server, scenario)
    assert server.metric("tilewire_requests_total", op="matmul", code="CANCELLED") == 1


def test_a_program_survives_a_restart(start_server, rng):
    server, x, w = start_server(), small(rng, (4, 30)), small(rng, (30, 20))
    g = tw.Graph()
    y = g.input("x", "float32", (None, 30)) @ w

    async def scenario(client):
        program = await client.load(g, {"y": y})
        await asyncio.to_thread(server.restart)
        return await program.run({"x": x})

    assert_same(run(server, scenario)["y"], x @ w)


def test_an_onnx_model(server, rng):
    x = small(rng, (5, 4))
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]>'
        " g (float[N, 4] x) => (float[N, 4] y) { y = Relu(x) }"
    )

    async def scenario(client):
        return await (await client.load_onnx(model)).run({"x": x})

    assert_same(run(server, scenario)["y"], np.maximum(x, 0))
