"""The one table of cases that the blocking, asyncio and C++ clients are all held to."""

import contextlib
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import drivers
import grpc
import pytest
from harness import wait_until
from proxy import nginx

import tilewire as tw

KIB, MIB = 1 << 10, 1 << 20
TRACE = "0af7651916cd43dd8448eb211c80319c"

# For slow cases that depend only on the logic which the two Python clients share.
each_language = pytest.mark.parametrize("connect", ["Blocking", "Cpp"], indirect=True)


@pytest.fixture(params=["Blocking", "Asyncio", "Cpp"])
def connect(request):
    """`connect(*servers, **options)` gives a driver. A server may also be an address."""
    with contextlib.ExitStack() as stack:

        def open_driver(*servers, **options):
            address = ",".join(getattr(server, "address", server) for server in servers)
            driver = getattr(drivers, request.param)(address, **options)
            return stack.enter_context(contextlib.closing(driver))

        yield open_driver


@pytest.fixture
def sharing_server(start_server, socket_folder):
    return start_server("--shared-memory-socket", socket_folder / "memory")


@contextlib.contextmanager
def frozen(server):
    server.process.send_signal(signal.SIGSTOP)
    os.waitpid(server.process.pid, os.WUNTRACED)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


@contextlib.contextmanager
def failing(code, *trailers):
    """A server that fails every call but GetInfo. Gives its address and the failed methods."""
    seen = []

    class Handler(grpc.GenericRpcHandler):
        def service(self, details):
            if details.method.endswith("/GetInfo"):
                return grpc.unary_unary_rpc_method_handler(lambda *_: b"")
            seen.append(details.method)
            return grpc.unary_unary_rpc_method_handler(self.fail)

        def fail(self, _, context):
            context.set_trailing_metadata(trailers)
            context.abort(code, "as the test asks")

    with ThreadPoolExecutor(1) as pool:
        server = grpc.server(pool, [Handler()])
        address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        try:
            yield address, seen
        finally:
            server.stop(None).wait()


@pytest.mark.parametrize(
    ("arguments", "dtype"),
    [
        ({"dtype": "float32", "bias_axis": -2}, "float32"),
        ({"dtype": "int8"}, "int32"),
        ({"dtype": "int8", "out_dtype": "float32"}, "float32"),
        ({"dtype": "int8", "out_dtype": "float64"}, "float64"),
        ({"dtype": "int8", "out_dtype": "int16"}, "int16"),
    ],
    ids=str,
)
def test_a_products_options(connect, server, arguments, dtype):
    assert connect(server).product(**arguments) == {"dtype": dtype, "sum": 25}


def test_a_token_may_have_a_byte_order_mark_and_a_newline(connect, start_server, tmp_path):
    (tmp_path / "tokens").write_text("team a-token-for-tests\n")
    server = start_server("--token-file", tmp_path / "tokens")
    assert connect(server, token="\ufeffa-token-for-tests\r\n").copy(4)["sum"] == 1


def test_saving_keeps_a_link_and_a_mode(connect, server, tmp_path):
    client, link, target = connect(server), tmp_path / "link.tw", tmp_path / "target.tw"
    client.load(1)
    link.symlink_to(target.name)
    client.save(str(link))  # The link leads nowhere yet.
    saved = target.read_bytes()
    for mode in (0o600, 0o664):
        target.write_bytes(b"")
        target.chmod(mode)
        client.save(str(link))
        assert (target.read_bytes(), target.stat().st_mode & 0o777) == (saved, mode)
    assert link.is_symlink()
    assert sorted(tmp_path.iterdir()) == [link, target]


def test_a_tensor_is_found_on_whichever_replica_holds_it(connect, start_server):
    servers = [start_server() for _ in range(3)]
    handle = connect(servers[1]).put(40)
    client = connect(*servers, retries=0)
    assert [client.use(handle) for _ in range(3)] == [10] * 3
    servers[0].kill()
    assert [client.use(handle) for _ in range(3)] == [10] * 3
    assert client.delete(handle)
    with pytest.raises(tw.Error, match="NOT_FOUND"):
        client.use(handle)


@pytest.mark.parametrize("snapshots", [True, False])
def test_only_a_snapshot_brings_a_lost_tensor_back(connect, server, snapshots):
    client = connect(server, snapshots=snapshots)
    handle = client.put(44)
    assert connect(server).delete(handle)
    with contextlib.nullcontext() if snapshots else pytest.raises(tw.Error, match="NOT_FOUND"):
        assert client.use(handle) == 11


def test_a_first_put_is_no_error_and_a_second_sends_nothing(connect, start_server):
    server = start_server()
    client = connect(server)
    for _ in range(2):
        client.put(64 * KIB)
    assert server.metric("tilewire_requests_total", op="put_tensor") == 1
    assert server.metric("tilewire_errors_total") == 0
    assert "NOT_FOUND" not in server.log()


def test_a_put_goes_ahead_where_the_question_is_answered_with_not_found(connect):
    with failing(grpc.StatusCode.NOT_FOUND) as (address, seen), pytest.raises(tw.Error):
        connect(address).put(64 * KIB)
    assert seen[-1].endswith("/PutTensor")


@pytest.mark.parametrize(
    ("code", "trailers", "attempts"),
    [
        ("UNAVAILABLE", {}, 3),
        ("CANCELLED", {}, 3),
        ("INTERNAL", {}, 3),
        ("UNKNOWN", {}, 3),
        ("INTERNAL", {"tilewire-reason": "internal"}, 1),
        ("RESOURCE_EXHAUSTED", {"tilewire-reason": "queue_full", "grpc-retry-pushback-ms": "1"}, 3),
        ("RESOURCE_EXHAUSTED", {"tilewire-reason": "other", "grpc-retry-pushback-ms": "-1"}, 1),
        ("NOT_FOUND", {"tilewire-reason": "missing_handle", "tilewire-missing-handles": "ab"}, 1),
        ("INVALID_ARGUMENT", {}, 1),
    ],
    ids=str,
)
def test_which_failures_are_retried(connect, code, trailers, attempts):
    with failing(grpc.StatusCode[code], *trailers.items()) as (address, seen):
        with pytest.raises(tw.Error, match=code):
            connect(address, retries=2).copy(4)
        assert len(seen) == attempts


@each_language
def test_there_are_eight_retries_by_default(connect):
    with failing(grpc.StatusCode.UNAVAILABLE) as (address, seen), pytest.raises(tw.Error):
        connect(address).copy(4)
    assert len(seen) == 9


def test_a_message_over_the_servers_limit_is_streamed(connect, start_server):
    client = connect(start_server("--max-message-size", "1200KiB"))
    assert client.copy(3 * MIB // 2)["transport"] == "stream"


@pytest.mark.parametrize(
    ("metadata", "expected"),
    [
        ({}, None),
        ({"x-request-id": "mine"}, "mine"),
        ({"traceparent": f"00-{TRACE}-b7ad6b7169203331-01"}, TRACE),
    ],
    ids=["none", "own", "trace"],
)
def test_a_call_that_times_out_has_the_id_in_the_log(connect, start_server, metadata, expected):
    server = start_server("--threads", 1)
    client = connect(server)
    client.copy(4)
    with pytest.raises(tw.Error, match="DEADLINE_EXCEEDED") as failure:
        client.work_for_minutes(timeout=0.2, metadata=metadata)
    request_id = failure.value.request_id
    assert request_id == expected if expected else len(request_id) == 32
    wait_until(lambda: f'"{request_id}"' in server.log(), "the server logs the call")


def test_a_call_leaves_a_frozen_replica(connect, start_server):
    servers = [start_server() for _ in range(2)]
    client = connect(*servers, retries=0)
    assert len({client.copy(4)["address"] for _ in range(2)}) == 2
    with frozen(servers[0]):
        assert {client.copy(4, timeout=15)["address"] for _ in range(4)} == {servers[1].address}


def test_a_missed_deadline_sets_a_replica_aside_until_it_answers(connect, start_server):
    servers = [start_server() for _ in range(2)]
    client = connect(*servers, retries=0)
    handle = client.put(4)
    assert len({client.copy(4)["address"] for _ in range(2)}) == 2
    with frozen(servers[0]):
        with pytest.raises(tw.Error, match="DEADLINE_EXCEEDED"):
            for _ in range(2):
                client.copy(4, timeout=0.5)
        for _ in range(10):
            time.sleep(0.05)
            assert client.copy(4, timeout=3)["address"] == servers[1].address
        client.delete(handle, timeout=3)
        assert servers[1].metric("tilewire_store_entries") == 0
    wait_until(lambda: client.copy(4)["address"] == servers[0].address, "it takes turns again")


@pytest.mark.parametrize(
    ("transport", "before", "size"),
    [("shared_memory", 64 * KIB, 16 * MIB), ("unary", MIB, MIB), ("stream", 16 * MIB, 16 * MIB)],
)
def test_a_frozen_server_holds_no_call_past_its_deadline(
    connect, start_server, socket_folder, transport, before, size
):
    flags = ["--shared-memory-socket", socket_folder / "memory"] * (transport == "shared_memory")
    server = start_server("--listen", f"unix:{socket_folder}/grpc", *flags)  # It is soon full.
    client = connect(server)
    for _ in range(4):  # The server comes to allow more bytes in flight than the socket holds.
        assert client.copy(before)["transport"] == transport
    with ThreadPoolExecutor(1) as pool, frozen(server):
        call = pool.submit(client.copy, size, timeout=0.2)
        with pytest.raises(tw.Error, match="DEADLINE_EXCEEDED"):
            call.result(timeout=2)
    assert client.copy(size)["transport"] == transport


def test_shared_memory_is_used_from_64_kib(connect, sharing_server):
    client = connect(sharing_server)
    assert client.copy(64 * KIB - 4)["transport"] == "unary"
    assert client.copy(64 * KIB)["transport"] == "shared_memory"


@each_language
def test_idle_regions_are_given_back(connect, sharing_server):
    client = connect(sharing_server)
    handle = client.put(24 * MIB)
    assert sharing_server.metric("tilewire_received_bytes_total") < MIB
    client.delete(handle)

    def only_small_regions_are_left():
        client.copy(64 * KIB)
        return sharing_server.metric("tilewire_shared_memory_bytes") <= MIB

    wait_until(only_small_regions_are_left, "the large region is unmapped")
    wait_until(lambda: not sharing_server.metric("tilewire_shared_memory_bytes"), "all are")
    wait_until(lambda: client.regions() == 0, "the client has unmapped them too")


@pytest.mark.parametrize("weights", [60, 130])
def test_many_weights_are_restored_through_a_proxy(connect, start_server, socket_folder, weights):
    server = start_server()
    with nginx(socket_folder, server.address) as proxy:
        client = connect(proxy, retries=0)
        client.load(weights)
        server.restart()
        assert client.run() == weights * (weights + 1)


@pytest.mark.parametrize(("size", "attempts"), [(2 * MIB, 1), (8 * MIB, 2)], ids=["413", "reset"])
def test_a_proxys_size_limit_is_named_and_not_waited_out(
    connect, server, socket_folder, size, attempts
):
    with nginx(socket_folder, server.address) as proxy:
        client = connect(proxy)
        with pytest.raises(tw.Error, match="proxy .* too large"):
            client.copy(size)
        client.copy(4)  # Once this is answered, nginx has logged the rest.
        assert (socket_folder / "log").read_text().count("too large") == attempts
    with nginx(socket_folder, server.address, "client_max_body_size 0;") as proxy:
        assert connect(proxy).copy(size)["sum"] == size // 4
