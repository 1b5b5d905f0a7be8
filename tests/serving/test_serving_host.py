"""The server on an awkward host: a log that nobody reads, too few descriptors, and IPv6."""

import contextlib
import fcntl
import json
import os
import resource
import signal
import socket
import subprocess
import time
import urllib.error
import urllib.request
from pathlib import Path

import pytest
import raw
from harness import BIN, PATIENCE, wait_until
from raw import Code

from tilewire.v1 import service_pb2, service_pb2_grpc

FEW_DESCRIPTORS = 64


@contextlib.contextmanager
def logging_to_a_full_pipe(*flags):
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    command = [BIN / "tilewire-server", "--metrics-listen=off", "--shutdown-delay=0", *flags]
    process = subprocess.Popen(command, stdout=writer, stderr=writer, env={})
    try:
        yield process
    finally:
        process.kill()
        process.wait()
        os.close(reader)
        os.close(writer)


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_full_log_holds_up_neither_calls_nor_the_exit(socket_folder, stop):
    address = f"unix:{socket_folder}/grpc"
    with logging_to_a_full_pipe("--listen", address, "--log-level=debug") as process:
        wait_until((socket_folder / "grpc").exists, "it listens")
        stub = service_pb2_grpc.ComputeServiceStub(raw.channel(address))
        for _ in range(1100):  # More lines than the log's queue holds.
            stub.GetInfo(service_pb2.GetInfoRequest(), timeout=PATIENCE, wait_for_ready=True)
        process.send_signal(signal.SIGHUP)
        process.send_signal(stop)
        assert process.wait(25) == 0  # The default --shutdown-grace.
    assert list(socket_folder.iterdir()) == []


@pytest.mark.parametrize("flag", ["--token-file=/absent", "--no-such-flag"])
def test_a_server_that_cannot_print_why_it_failed_can_be_stopped(flag):
    with logging_to_a_full_pipe("--listen=127.0.0.1:0", flag) as process:
        call = Path(f"/proc/{process.pid}/wchan")
        wait_until(lambda: "pipe_write" in call.read_text(), "it is stuck")
        process.terminate()
        assert process.wait(PATIENCE) == -signal.SIGTERM


def cpu_seconds(server):
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def test_every_listener_rests_and_says_so_once_descriptors_run_out(start_server, socket_folder):
    server = start_server(
        "--health-listen", "127.0.0.1:0", "--shared-memory-socket", socket_folder / "memory"
    )
    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (FEW_DESCRIPTORS,) * 2)
    addresses = [server.address, server.metrics_address, server.started["health_listen"]]

    def complaints():
        lines = map(json.loads, server.log().split("\n")[:-1])
        return {each["listen"] for each in lines if "descriptors ran out" in each.get("error", "")}

    with contextlib.ExitStack() as idle:
        for address in [server.address] * FEW_DESCRIPTORS:
            idle.enter_context(socket.create_connection(address.split(":")))
        wait_until(complaints, "descriptors run out")
        for address in addresses:
            idle.enter_context(socket.create_connection(address.split(":")))
        idle.enter_context(socket.socket(socket.AF_UNIX)).connect(str(socket_folder / "memory"))
        everyone = {*addresses, f"unix:{socket_folder}/memory"}
        wait_until(lambda: complaints() == everyone, "each listener says so")

        before = cpu_seconds(server)
        time.sleep(1)
        assert cpu_seconds(server) - before < 0.2

    raw.await_metric(server, "connections", 0)
    raw.assert_serves(raw.connect(server))
    assert raw.health(server.started["health_listen"]) == raw.SERVING
    assert raw.Region(socket_folder / "memory", 4).answer.startswith("ok ")


@pytest.mark.parametrize("host", ["[::1]", "localhost"])
def test_every_listener_takes_an_ipv6_address_or_a_name(start_server, host):
    flags = ("--listen", "--metrics-listen", "--health-listen")
    server = start_server(*(f"{flag}={host}:0" for flag in flags))
    assert server.metrics_address.startswith(f"{host}:")
    raw.assert_serves(raw.connect(server))
    assert server.metric("tilewire_requests_total", code=Code.OK.name) == 1
    assert raw.health(server.started["health_listen"]) == raw.SERVING


def test_silent_scrapers_hold_up_no_other_and_only_metrics_are_served(start_server):
    server = start_server("--stall-timeout", "1h")
    with contextlib.ExitStack() as silent:
        for _ in range(20):
            connection = socket.create_connection(server.metrics_address.split(":"))
            silent.enter_context(connection).sendall(b"GET /met")
        assert server.metric("tilewire_build_info") == 1
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with pytest.raises(urllib.error.HTTPError, match="404"):
            direct.open(f"http://{server.metrics_address}/other", timeout=PATIENCE)
        assert server.stop() == 0
