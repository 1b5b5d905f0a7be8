"""The client chooses among unary calls, streams and shared memory by itself."""

import gc
import os
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import reference
from harness import output_of, wait_until
from reference import assert_same, scrambled, small

import tilewire as tw
from tilewire import _wire
from tilewire.v1 import service_pb2


@pytest.fixture
def sharing_server(start_server, socket_folder):
    return start_server("--shared-memory-socket", socket_folder / "memory")


@pytest.fixture
def sharing(sharing_server):
    with tw.Client(sharing_server.address, timeout=120) as connected:
        yield connected


def peak_allocation(call):
    """The most memory that Python and NumPy held at once during the call."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("m", "k", "n", "transport"),
    [
        (8, 8, 8, "unary"),
        (500, 500, 500, "unary"),
        (2048, 1, 2048, "stream"),
        (1, 3000, 500, "stream"),
        (1100, 1000, 1000, "stream"),
    ],
)
def test_the_size_of_operands_and_results_chooses(client, rng, m, k, n, transport):
    a, b, add = small(rng, (m, k)), small(rng, (n, k)).T, small(rng, (m, 1 if k == 1 else n))
    result, info = client.matmul(a[::-1], b, add=add, return_info=True)
    assert info.transport == transport
    assert info.operations == 2 * m * k * n
    assert_same(result, a[::-1] @ b + add)


def test_every_kind_of_call_streams(client, rng):
    x = small(rng, (1200, 1000))
    w = client.put(x)
    assert_same(client.get(w), x)
    assert_same(client.get(w.handle, out=np.empty_like(x, order="F")), x)
    assert_same(client.unpack(client.pack(x, tile=(16, 8)), x.shape), x)
    assert_same(client.dequantize(*client.quantize(x, 0.5)), x)
    assert_same(client.requantize(x.astype(np.int32), tw.Requantize(1.0)), x.astype(np.int8))
    assert_same(client.materialize(x, out_layout=tw.Tiling(7, 8)).tiles, reference.tiles(x, (7, 8)))
    image, kernel = x.reshape(2, 3, 400, 500), small(rng, (4, 3, 2, 2))
    assert_same(client.conv(image, kernel), reference.conv(image, kernel))


def test_a_stream_holds_no_second_copy(client):
    x = np.ones((4096, 2048), np.float32).T
    out = np.empty_like(x)
    assert peak_allocation(lambda: client.materialize(x, out=out)) < x.nbytes / 4
    assert_same(out, x)


def test_spliced_messages_are_ordinary_protobuf(rng):
    payloads = [rng.bytes(40_000), rng.bytes(3_000_000)]
    plain = service_pb2.RunResponse(handle="h", info={"compute_seconds": 0.5, "batch_size": -1})
    for name, payload in zip("ab", payloads, strict=True):
        plain.outputs[name].data = payload
        plain.outputs[name].layout.shape.append(len(payload))
    lifted, views = _wire.decode(service_pb2.RunResponse, plain.SerializeToString())
    assert [bytes(views[lifted.outputs[name].streamed.id]) for name in "ab"] == payloads
    assert service_pb2.RunResponse.FromString(b"".join(_wire.splice(lifted, views))) == plain


def test_a_unix_socket(start_server, socket_folder, rng):
    a = small(rng, (20, 20))
    with tw.Client(start_server("--listen", f"unix:{socket_folder}/grpc").address) as client:
        assert_same(client.matmul(a, a), a @ a)


def test_ordinary_arrays_are_staged_in_shared_memory(sharing, sharing_server, rng):
    a, b = small(rng, (400, 300)), small(rng, (300, 500))
    earlier = []
    for layout in ("row_major", "column_major") * 3:
        result, info = sharing.matmul(scrambled(rng, a), b, out_layout=layout, return_info=True)
        assert info.transport == "shared_memory"
        earlier.append((result, a @ b))
        a = a + 1
    for result, expected in earlier:
        assert_same(result, expected)
    assert_same(sharing.matmul(a, b, out=scrambled(rng, result)), a @ b)
    assert_same(sharing.get(sharing.put(a)), a)
    assert_same(
        sharing.materialize(a, out_layout=tw.Tiling(7, 8)).tiles, reference.tiles(a, (7, 8))
    )
    assert sharing_server.metric("tilewire_shared_memory_bytes") <= 4 << 20, "regions are reused"


def test_allocated_arrays_are_never_copied(sharing, sharing_server, rng):
    a, b, out = sharing.empty((700, 600)), sharing.empty((600, 40)), sharing.empty((800, 700))
    a[...], b[...], out[...] = small(rng, a.shape), small(rng, b.shape), 7
    left, place = np.from_dlpack(a)[::-2, 1:], out[80:0:-2, ::2].T
    sharing.matmul(left, b[1:], out=place)
    assert_same(place, left @ b[1:])
    assert np.count_nonzero(out != 7) == np.count_nonzero(place != 7), "the gaps were written"

    held = sharing_server.metric("tilewire_shared_memory_bytes")
    assert peak_allocation(lambda: sharing.matmul(a, a.T, out=out[:700])) < 100_000
    assert_same(out[:700], a @ a.T)
    assert sharing_server.metric("tilewire_shared_memory_bytes") == held, "nothing was staged"


def test_a_shared_operand_may_be_the_result(sharing, rng):
    a = sharing.empty((300, 300))
    a[...] = small(rng, a.shape)
    expected = a @ a
    assert_same(sharing.matmul(a, a, out=a), expected)


def test_programs_use_shared_memory(sharing, rng):
    g = tw.Graph()
    program = sharing.load(g, {"y": g.relu(g.input("x", "float32", (None, 300)))})
    x, y = small(rng, (200, 300)), sharing.empty((200, 300))
    for out in ({"y": y}, None):
        outputs, info = program.run({"x": x}, out=out, return_info=True)
        assert info.transport == "shared_memory"
        assert_same(outputs["y"], np.maximum(x, 0))


def test_regions_are_released_with_their_arrays(sharing, sharing_server):
    sharing.info()
    descriptors = len(os.listdir("/proc/self/fd"))
    many = [sharing.empty(16) for _ in range(2000)]
    assert len(os.listdir("/proc/self/fd")) < descriptors + 10
    assert len({array.ctypes.data for array in many}) == len(many)

    large = sharing.empty((1000, 1000))
    sharing.materialize(large[:2, :2])
    assert sharing_server.metric("tilewire_shared_memory_bytes") >= large.nbytes
    del large
    gc.collect()
    wait_until(lambda: sharing_server.metric("tilewire_shared_memory_bytes") == 0, "it is unmapped")


@pytest.mark.parametrize("style", ["blocking", "asyncio"])
def test_forked_processes_each_get_their_own_answers(sharing_server, style):
    output_of(sys.executable, Path(__file__).with_name("forking.py"), sharing_server.address, style)


def test_regions_are_registered_again_after_a_restart(sharing, sharing_server):
    x = sharing.empty((300, 300))
    x[...] = 3
    for _ in range(2):
        result, info = sharing.materialize(x, return_info=True)
        assert info.transport == "shared_memory"
        assert_same(result, x)
        sharing_server.restart()


@pytest.mark.parametrize(
    "obstacle", ["server off", "client off", "limit", "no socket", "other socket"]
)
def test_without_shared_memory_the_socket_serves(start_server, socket_folder, rng, obstacle):
    path = socket_folder / "memory"
    flags = [] if obstacle == "server off" else ["--shared-memory-socket", path]
    server = start_server(
        *flags, *(["--shared-memory-limit", "64KiB"] if obstacle == "limit" else [])
    )
    if obstacle.endswith("socket"):
        path.unlink()
    if obstacle == "other socket":  # As when the port is forwarded from elsewhere.
        start_server(*flags)
    with tw.Client(server.address, shared_memory=obstacle != "client off", retries=0) as client:
        a, out = client.empty((300, 300)), client.empty((300, 300))
        a[...] = small(rng, a.shape)
        _, info = client.matmul(a.T[::-1], a, out=out[::-1], return_info=True)
        assert info.transport == "unary"
        assert_same(out, a.T @ a)


def test_a_busy_server_is_asked_before_it_is_sent_operands(start_server, rng):
    server = start_server("--threads", 1, "--max-queue", 1)
    x = rng.standard_normal((2048, 1, 32), np.float32)
    wide = tw.view(x).expand(2048, 1 << 19, 32).reshape(2048, -1)
    ones = tw.view(np.float32(1)).expand(1 << 24, 256)

    def bytes_sent_in_vain():
        before = server.metric("tilewire_received_bytes_total")
        with pytest.raises(tw.Error, match="--max-queue"):
            client.matmul(wide, ones)
        return server.metric("tilewire_received_bytes_total") - before

    with ThreadPoolExecutor() as pool, tw.Client(server.address, retries=0) as client:
        for _ in range(2):  # One runs for minutes, and one waits.
            pool.submit(client.matmul, wide, ones)
        wait_until(lambda: server.metric("tilewire_calls_queued") == 1, "the queue is full")
        assert bytes_sent_in_vain() > x.nbytes
        assert bytes_sent_in_vain() < 1000
        copy, info = client.materialize(x, return_info=True)
        assert info.transport == "stream"
        np.testing.assert_array_equal(copy, x)
