"""No call can crash, stall or exhaust the server."""

import socket
import time

import grpc
import numpy as np
import pytest
import raw
from harness import PATIENCE, wait_until
from raw import MIB, Code

from tilewire.v1 import ops_pb2, service_pb2


def test_a_result_far_larger_than_its_operands_works_with_defaults(server):
    column = np.arange(2048, dtype=np.float32).reshape(2048, 1)
    reply = raw.connect(server).MatMul(raw.product(raw.inline(column), raw.inline(column.T)))
    np.testing.assert_array_equal(raw.array_of(reply.result), column @ column.T)


def test_huge_results_of_small_operands_are_refused_before_any_allocation(start_server):
    server = start_server("--memory-limit", "1GiB")
    stub = raw.connect(server)
    column = np.ones((50_000, 1), np.float32)
    padded = raw.inline(column, steps=[{"pad": {"pads": [{}, {"after": 50_000}]}}])
    for method, request in [
        (stub.MatMul, raw.product(raw.inline(column), raw.inline(column.T))),
        (stub.Materialize, ops_pb2.MaterializeRequest(x=padded)),
        (stub.Materialize, ops_pb2.MaterializeRequest(x=raw.ones(50_000, 50_000))),
    ]:
        error = raw.refusal(method, request)
        assert (error.code(), raw.reason(error)) == (Code.RESOURCE_EXHAUSTED, "memory_limit")
        assert "--memory-limit" in error.details()
        assert dict(error.trailing_metadata())["grpc-retry-pushback-ms"] == "-1"
    assert server.metric("process_resident_memory_bytes") < 200 * MIB


def test_a_unary_reply_beyond_two_gibibytes_is_refused(start_server):
    stub = raw.connect(start_server("--memory-limit", "8GiB"))
    error = raw.refusal(stub.Materialize, ops_pb2.MaterializeRequest(x=raw.ones(1 << 15, 1 << 14)))
    assert raw.reason(error) == "message_limit"
    assert "Execute" in error.details()


def test_bad_requests_are_invalid_and_the_server_carries_on(server):
    stub = raw.connect(server)
    good = raw.inline(np.ones((3, 4), np.float32))
    for fields in [
        {"dtype": 1, "layout": {"shape": [5, 6]}, "data": bytes(120)},
        {"dtype": 1, "layout": {"shape": [4, 2], "strides": [1 << 40, 1]}, "data": bytes(32)},
        {"dtype": 77, "layout": {"shape": [4, 2]}, "data": bytes(32)},
        {"dtype": 1, "layout": {"shape": [4, 1 << 62]}, "data": b""},
        {"name": "\n" * 100_000},
    ]:
        assert raw.refusal(stub.MatMul, raw.product(good, fields)).code() == Code.INVALID_ARGUMENT
    with raw.channel(server.address) as channel:
        matmul = channel.unary_unary("/tilewire.v1.ComputeService/MatMul")
        assert raw.refusal(matmul, b"\xff" * 100).code() == Code.INVALID_ARGUMENT
    raw.assert_serves(stub)


def test_size_limits_name_their_flags(start_server):
    limits = {"max-message-size": MIB, "max-header-size": 4096, "max-operations": 1000}
    stub = raw.connect(start_server(*(f"--{flag}={value}" for flag, value in limits.items())))
    assert limits.items() <= dict(stub.GetInfo(service_pb2.GetInfoRequest()).limits).items()
    for flag, x in zip(
        limits,
        [
            raw.inline(np.zeros(MIB, np.uint8)),
            raw.described(np.zeros(600), values=[0] * 600),
            raw.ones(1001),
        ],
        strict=True,
    ):
        error = raw.refusal(stub.Materialize, ops_pb2.MaterializeRequest(x=x))
        assert error.code() == Code.RESOURCE_EXHAUSTED
        assert f"--{flag}" in error.details()


def test_compressed_messages_are_not_unpacked(server):
    request = service_pb2.PutTensorRequest(tensor=raw.inline(np.zeros(MIB, np.uint8)))
    error = raw.refusal(raw.connect(server).PutTensor, request, compression=grpc.Compression.Gzip)
    assert error.code() == Code.UNIMPLEMENTED


def test_a_full_queue_refuses_the_excess_while_health_and_small_calls_answer(start_server):
    server = start_server("--threads", 1, "--max-queue", 4)
    stub = raw.connect(server)
    calls = [stub.MatMul.future(raw.endless_product()) for _ in range(200)]
    wait_until(lambda: sum(call.done() for call in calls) == 195, "all but five are refused")
    for call in filter(lambda call: call.done(), calls):
        assert (call.code(), raw.reason(call)) == (Code.RESOURCE_EXHAUSTED, "queue_full")
        assert "--max-queue" in call.details()
        assert int(dict(call.trailing_metadata())["grpc-retry-pushback-ms"]) > 0
    assert server.metric("tilewire_calls_queued") == 4
    assert raw.health(server.address) == raw.SERVING
    raw.assert_serves(stub)

    for call in calls:
        call.cancel()
    raw.await_idle(server)
    assert server.metric("tilewire_errors_total", reason="cancelled") == 5


def test_a_deadline_stops_running_work(start_server):
    server = start_server("--threads", 1)
    error = raw.refusal(raw.connect(server).MatMul, raw.endless_product(), timeout=0.3)
    assert error.code() == Code.DEADLINE_EXCEEDED
    raw.await_idle(server)


def test_thousands_of_tiny_deadlines_leave_the_gauges_at_zero(start_server, rng):
    server = start_server()
    stub = raw.connect(server)
    weights = {"handle": raw.put(stub, raw.whole_numbers(rng, 256, 256))}
    requests = [raw.product(raw.ones(rows, 256), weights) for rows in (1, 64, 2048)]
    for wave in range(100):
        calls = [
            stub.MatMul.future(requests[i % 3], timeout=(wave + i) % 5 / 1000) for i in range(20)
        ]
        assert {call.code() for call in calls} <= {Code.OK, Code.DEADLINE_EXCEEDED, Code.CANCELLED}
    raw.await_idle(server)
    raw.assert_serves(stub)


def test_memory_levels_off_under_mixed_shapes_and_reconnects(start_server, rng):
    server = start_server("--memory-limit", "64MiB", "--store-limit", "8MiB")

    def resident_after_churn(connections):
        for _ in range(connections):
            stub = raw.connect(server)
            for m, k, n in rng.integers(1, 400, (5, 3)):
                b = raw.inline(rng.random((k, n), np.float32), keep=True)
                stub.MatMul(raw.product(raw.inline(np.ones((m, k), np.float32)), b))
        return server.metric("process_resident_memory_bytes")

    warm = resident_after_churn(30)
    assert resident_after_churn(50) < warm + 16 * MIB


def test_more_large_messages_than_the_transport_can_hold_do_no_harm(start_server):
    server = start_server("--memory-limit", "128MiB")
    x = raw.inline(np.ones((3072, 1024), np.float32))
    request = raw.product(x, raw.ones(1024, 4)).SerializeToString()
    for _ in range(4):
        channels = [raw.channel(server.address) for _ in range(4)]
        methods = [each.unary_unary("/tilewire.v1.ComputeService/MatMul") for each in channels]
        calls = [matmul.future(request, timeout=PATIENCE) for matmul in methods * 4]
        assert {call.code() for call in calls} <= {
            Code.OK,
            Code.RESOURCE_EXHAUSTED,
            Code.UNAVAILABLE,
        }
    raw.await_idle(server)
    raw.assert_serves(raw.connect(server), wait_for_ready=True)


def test_a_message_larger_than_the_memory_limit_is_cut_off_within_it(start_server):
    server = start_server("--memory-limit", "256MiB")
    request = service_pb2.PutTensorRequest(tensor=raw.inline(np.zeros(400 * MIB, np.uint8)))
    error = raw.refusal(raw.connect(server).PutTensor, request)
    assert error.code() in {Code.RESOURCE_EXHAUSTED, Code.UNAVAILABLE}
    assert server.memory("VmHWM") < 256 * MIB
    raw.assert_serves(raw.connect(server), wait_for_ready=True)


def test_the_store_overflows_while_a_call_uses_its_oldest_tensor(start_server, rng):
    server = start_server("--store-limit", "1MiB")
    stub = raw.connect(server)
    x, w = raw.whole_numbers(rng, 256, 256), raw.whole_numbers(rng, 256, 256)
    handle = raw.put(stub, w)
    call = raw.Stream(stub, matmul=raw.product(raw.streamed(x), {"handle": handle}))
    raw.await_metric(server, "store_hits_total", 1)
    for _ in range(8):
        raw.put(stub, raw.whole_numbers(rng, 256, 256))
        assert server.metric("tilewire_store_bytes") <= MIB
    assert handle not in raw.handles(stub)
    header, data, _ = call.send(x.tobytes()).finish()
    np.testing.assert_array_equal(raw.array_of(header.matmul.result, data), x @ w)


def test_calls_wait_for_memory_instead_of_exceeding_it(start_server):
    server = start_server("--memory-limit", "64MiB")
    stub = raw.connect(server)
    big = np.zeros(30 * MIB, np.uint8)
    first = raw.Stream(stub, put_tensor={"tensor": raw.streamed(big)})
    wait_until(lambda: server.metric("tilewire_memory_reserved_bytes") > big.nbytes, "it reserves")
    second = stub.Materialize.future(ops_pb2.MaterializeRequest(x=raw.ones(6 * MIB)))
    raw.await_metric(server, "calls_queued", 1)
    raw.assert_serves(stub)
    first.call.cancel()
    assert raw.array_of(second.result(PATIENCE).result).all()


@pytest.mark.parametrize("fault", ["stops sending", "trickles", "stops reading"])
def test_a_stalled_peer_times_out_and_frees_its_memory(start_server, fault):
    server = start_server("--stall-timeout", "300ms")
    stub = raw.connect(server, options=[("grpc.http2.bdp_probe", 0)])
    if fault == "stops reading":
        stream = raw.Stream(stub, materialize={"x": raw.ones(16 * MIB)}).close()
    else:
        stream = raw.Stream(stub, put_tensor={"tensor": raw.streamed(np.zeros(MIB, np.uint8))})

    def is_cut_off():
        if fault == "trickles":
            stream.send(b"x")
        return server.metric("tilewire_errors_total", reason="stalled") == 1

    wait_until(is_cut_off, "the call is cut off")
    raw.await_idle(server)
    if fault != "stops reading":
        assert "--stall-timeout" in stream.call.details()


def test_open_calls_are_limited(start_server):
    server = start_server("--max-calls", 2, "--stall-timeout", "1h")
    stub = raw.connect(server)
    streams = [raw.Stream(stub, get_info={}) for _ in range(2)]
    raw.await_metric(server, "calls_in_flight", 2)
    error = raw.refusal(stub.GetInfo, service_pb2.GetInfoRequest())
    assert raw.reason(error) == "call_limit"
    assert "--max-calls" in error.details()
    assert all(stream.finish()[0].get_info.version for stream in streams)


def test_calls_beyond_a_connections_streams_wait_for_one_to_end(start_server):
    server = start_server("--max-streams", 2, "--stall-timeout", "1h")
    stub = raw.connect(server)
    raw.assert_serves(stub)  # Now the client knows the limit.
    streams = [raw.Stream(stub, get_info={}) for _ in range(2)]
    raw.await_metric(server, "calls_in_flight", 2)
    third = stub.GetInfo.future(service_pb2.GetInfoRequest(), timeout=PATIENCE)
    held = raw.refusal(stub.GetInfo, service_pb2.GetInfoRequest(), timeout=0.3)
    assert held.code() == Code.DEADLINE_EXCEEDED
    raw.assert_serves(raw.connect(server))
    assert not third.done()
    streams[0].finish()
    assert third.result().limits["max-streams"] == 2


def test_a_full_queue_refuses_a_stream_before_its_data(start_server):
    server = start_server("--threads", 1, "--max-queue", 1)
    stub = raw.connect(server)
    calls = [stub.MatMul.future(raw.endless_product(), timeout=PATIENCE) for _ in range(2)]
    raw.await_metric(server, "calls_queued", 1)
    request = raw.endless_product()
    request.a.ClearField("data")
    request.a.streamed.size = 4
    never_sends = raw.Stream(stub, matmul=request)
    assert never_sends.call.code() == Code.RESOURCE_EXHAUSTED
    assert raw.reason(never_sends.call) == "queue_full"
    for call in calls:
        call.cancel()


def test_connections_are_limited_and_a_closed_one_makes_room(start_server):
    server = start_server("--max-connections", 2)
    host, port = server.address.split(":")
    with socket.create_connection((host, port)), socket.create_connection((host, port)):
        raw.await_metric(server, "connections", 2)
        with socket.create_connection((host, port), PATIENCE) as third:
            assert third.recv(4096) == b""
    wait_until(lambda: "--max-connections is 2" in server.log(), "the log says why")
    raw.await_metric(server, "connections", 0)
    assert server.metric("tilewire_connections_refused_total") == 1
    raw.assert_serves(raw.connect(server))


@pytest.mark.parametrize("flag", ["--idle-timeout", "--max-connection-age"])
def test_old_connections_are_closed_and_callers_reconnect(start_server, flag):
    server = start_server(flag, "200ms")
    stub = raw.connect(server)
    raw.assert_serves(stub)
    raw.await_metric(server, "connections", 0)
    raw.assert_serves(stub, wait_for_ready=True)


def test_a_connection_that_never_speaks_is_closed(start_server):
    server = start_server("--stall-timeout", "200ms")
    host, port = server.address.split(":")
    with socket.create_connection((host, port), PATIENCE) as silent:
        while silent.recv(4096):
            time.sleep(0.01)
    raw.await_metric(server, "connections", 0)
