"""Flags, start-up, logs and shutdown."""

import json
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import raw
from harness import BIN, PATIENCE, ROOT, output_of, wait_until
from raw import Code

from tilewire.v1 import service_pb2, service_pb2_grpc

SERVER = BIN / "tilewire-server"
INFO = service_pb2.GetInfoRequest()


def failure_of(*flags):
    """The exit status and the message of a server that must not start."""
    environment = {"TILEWIRE_LISTEN": "127.0.0.1:0", "TILEWIRE_METRICS_LISTEN": "off"}
    ended = subprocess.run(
        [SERVER, *flags],
        env=environment,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        check=False,
    )
    assert ended.stderr.startswith("tilewire-server: ")
    return ended.returncode, ended.stderr


@pytest.mark.parametrize(
    "flags",
    [
        "--no-such-flag",
        "--threads 0",
        "--threads 1.5",
        "--isa mmx",
        "--memory-limit lots",
        "--memory-limit 1e30",
        "--store-limit 2GiB --memory-limit 1GiB",
        "--max-queue -1",
        "--stall-timeout soon",
        "--listen 50051",
        "--listen 127.0.0.1:70000",
        "--log-format xml",
        "--tls-cert alone.pem",
    ],
)
def test_a_bad_flag_is_named(flags):
    status, message = failure_of(*flags.split())
    assert status == 2
    assert flags.split()[0] in message


def test_bad_credentials_are_named_and_not_shown(tmp_path, certificates):
    (tmp_path / "words").write_text("one\ntenant hidden extra\n")
    (tmp_path / "empty").write_text("# Nobody\n")
    cert = ("--tls-cert", certificates / "server.pem")
    for flags, says in [
        (("--token-file", tmp_path / "absent"), "No such file"),
        (("--token-file", tmp_path / "words"), "line 2"),
        (("--token-file", tmp_path / "empty"), "no token"),
        ((*cert, "--tls-key", tmp_path / "words"), "no unencrypted PEM key"),
        ((*cert, "--tls-key", certificates / "client.key"), "is not the key"),
    ]:
        status, message = failure_of(*flags)
        assert status == 1
        assert says in message
        assert "hidden" not in message


@pytest.mark.parametrize("flag", ["--listen", "--metrics-listen", "--health-listen"])
def test_a_port_in_use_is_named(server, flag):
    status, message = failure_of(flag, server.address)
    assert status == 1
    assert f"{flag}: cannot listen on {server.address}: Address already in use" in message


def test_a_unix_socket_is_taken_over_only_from_the_dead(start_server, socket_folder):
    address = f"unix:{socket_folder}/grpc"
    server = start_server("--listen", address, "--listen", "127.0.0.1:0")
    assert "already in use" in failure_of("--listen", address)[1]
    server.kill()
    server.start()
    raw.assert_serves(raw.connect(server))
    assert server.stop() == 0
    assert list(socket_folder.iterdir()) == []


def test_flags_override_the_environment_and_sizes_follow_the_memory_limit(start_server):
    environment = {"TILEWIRE_MEMORY_LIMIT": "1GiB", "TILEWIRE_MAX_QUEUE": "7"}
    server = start_server("--max-queue", 9, "--isa", "portable", env=environment)
    info = raw.connect(server).GetInfo(INFO)
    assert (info.limits["max-queue"], info.limits["store-limit"]) == (9, 1 << 29)
    for name in ("version", "isa", "threads"):
        assert server.started[name] == getattr(info, name)
    assert (server.started["isa"], server.started["memory_limit"]) == ("portable", 1 << 30)


def test_every_flag_and_reason_is_documented(server):
    flags = set(re.findall(r"--[a-z][a-z-]+", output_of(SERVER, "--help"))) - {"--help"}
    operations = (ROOT / "docs" / "operations.md").read_text()
    assert {flag for flag in flags if f"`{flag}" not in operations} == set()
    reasons = {labels["reason"] for _, labels, _ in server.metrics() if "reason" in labels}
    api = (ROOT / "docs" / "api.md").read_text()
    assert {reason for reason in reasons if f"`{reason}`" not in api} == set()


def test_the_request_id_reaches_the_caller_and_the_log(start_server):
    server = start_server("--log-level", "debug")
    stub = raw.connect(server)
    trace = "4bf92f3577b34da6a3ce929d0e0e4736"
    parent = ("traceparent", f"00-{trace}-00f067aa0ba902b7-01")

    def request_id(*metadata):
        request = raw.product(raw.ones(1), raw.ones(1))
        reply, call = stub.MatMul.with_call(request, metadata=metadata)
        assert dict(call.trailing_metadata())["x-request-id"] == reply.info.request_id
        return reply.info.request_id

    ids = [request_id(("x-request-id", "mine"), parent), request_id(parent), request_id()]
    ids.append(request_id(("x-request-id", "x" * 500), ("traceparent", "nonsense")))
    assert ids[:2] == ["mine", trace]
    assert all(re.fullmatch("[0-9a-f]{32}", made) for made in ids[2:])
    server.stop()
    calls = [line for line in map(json.loads, server.log().splitlines()) if "request_id" in line]
    assert [line["request_id"] for line in calls] == ids
    assert [line.get("trace_id") for line in calls] == [trace, trace, None, None]


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_a_callers_text_stays_text(start_server, log_format):
    server = start_server("--log-format", log_format)
    stub = raw.connect(server)
    raw.assert_serves(stub)
    name = 'forged"}\n\x1b[2J{}%s \u2028\U0001f600'
    request = service_pb2.RunRequest(program={"nodes": [{"name": name}], "outputs": [{}]})
    raw.refusal(stub.Run, request, metadata=[("x-request-id", 'forged" level="error')])
    assert "forged" not in server.metrics_text()
    server.stop()

    lines = [line for line in server.log().splitlines() if " info try " not in line]
    assert len(lines) == 4  # Serving, the failure, draining and stopped. Success is silent.
    assert all(line.isascii() and line.isprintable() for line in lines)
    assert r'"forged\" level=\"error"' in lines[1]
    if log_format == "json":
        assert "\U0001f600" in json.loads(lines[1])["error"]


def test_the_health_port_serves_nothing_else(start_server):
    server = start_server("--health-listen", "127.0.0.1:0")
    reflection = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
    list_services = b"\x3a\x00"
    with raw.channel(server.address) as main:
        (listing,) = main.stream_stream(reflection)(iter([list_services]))
    assert b"tilewire.v1.ComputeService" in listing
    with raw.channel(server.started["health_listen"]) as probes:
        assert probes.stream_stream(reflection)(iter([list_services])).code() == Code.UNIMPLEMENTED
        stub = service_pb2_grpc.ComputeServiceStub(probes)
        assert raw.refusal(stub.GetInfo, INFO).code() == Code.UNIMPLEMENTED


def test_sigterm_drops_readiness_serves_on_and_finishes_accepted_calls(start_server, rng):
    server = start_server("--health-listen", "127.0.0.1:0", "--shutdown-delay", "1h")
    probes = server.started["health_listen"]
    stub = raw.connect(server)
    x = raw.whole_numbers(rng, 64, 64)
    accepted = [
        raw.Stream(stub, matmul=raw.product(raw.streamed(x), raw.inline(x))) for _ in range(8)
    ]
    raw.await_metric(server, "calls_in_flight", 8)
    assert raw.health(probes, "readiness") == raw.SERVING

    server.process.send_signal(signal.SIGTERM)
    wait_until(lambda: "draining" in server.log(), "it drains")
    for address in (probes, server.address):
        assert raw.health(address, "readiness") == raw.health(address) == raw.NOT_SERVING
        assert raw.health(address, "liveness") == raw.SERVING
    raw.assert_serves(raw.connect(server))

    server.process.send_signal(signal.SIGTERM)  # Ends the delay.
    wait_until(
        lambda: raw.connect(server).GetInfo.future(INFO).code() == Code.UNAVAILABLE, "it refuses"
    )
    assert raw.health(probes, "liveness") == raw.SERVING
    for stream in accepted:
        result = stream.send(x.tobytes()).finish()[0].matmul.result
        np.testing.assert_array_equal(raw.array_of(result), x @ x)
    assert server.process.wait(PATIENCE) == 0


def test_under_load_sigterm_shows_only_as_unavailable(start_server):
    server = start_server()
    stub = raw.connect(server)
    request = raw.product(raw.ones(64, 64), raw.ones(64, 64))

    def first_failure():
        while (code := stub.MatMul.future(request, timeout=PATIENCE).code()) == Code.OK:
            pass
        return code

    with ThreadPoolExecutor(8) as pool:
        callers = [pool.submit(first_failure) for _ in range(8)]
        try:
            wait_until(lambda: server.metric("tilewire_requests_total") > 50, "there is load")
        finally:
            assert server.stop() == 0
    assert {caller.result() for caller in callers} == {Code.UNAVAILABLE}


def test_work_that_outlasts_the_grace_period_is_cancelled(start_server):
    server = start_server("--threads", 1, "--shutdown-grace", "100ms")
    call = raw.connect(server).MatMul.future(raw.endless_product())
    raw.await_metric(server, "workers_busy", 1)
    assert server.stop() == 0
    assert call.code() == Code.UNAVAILABLE
