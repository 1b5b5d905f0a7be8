"""The command's store, connections, load generator and help, and the demo."""

import json
import subprocess

import numpy as np
import pytest
from harness import BIN, PATIENCE, wait_until
from reference import assert_same, small

COMMANDS = (
    "matmul conv pack unpack materialize quantize dequantize requantize run explain"
    " put get list delete info health load"
)


def test_put_get_list_and_delete(command, client, rng):
    w = np.asfortranarray(small(rng, (6, 5)))
    handle = command.run("put", w).stdout.strip()
    assert handle == client.put(w).handle
    assert_same(command.result("get", handle), w)
    assert handle in command.run("list").stdout
    listed = {entry["handle"]: entry for entry in json.loads(command.run("list", "--json").stdout)}
    assert (listed[handle]["dtype"], listed[handle]["shape"]) == ("float32", [6, 5])
    command.run("delete", handle)
    assert "NOT_FOUND" in command.error("get", handle)
    assert handle in command.run("delete", handle, status=1).stderr


def test_put_reaches_every_replica(command, start_server):
    other = start_server()
    handle = command.run("-s", f"{command.address},{other.address}", "put", np.ones(7)).stdout
    for address in (command.address, other.address):
        assert_same(command.result("get", handle.strip(), "--server", address), np.ones(7))


def test_info_shows_the_limits(command, server):
    info = json.loads(command.run("info", "--json").stdout)
    assert info["limits"]["memory-limit"] == server.started["memory_limit"]
    assert info["isa"] in command.run("info").stdout


def test_health_follows_the_server(command, start_server):
    server = start_server("--health-listen", "127.0.0.1:0", "--shutdown-delay", "5m")
    probe = ["--server", server.started["health_listen"], "--timeout", PATIENCE, "health"]
    assert command.run(*probe).stdout == "SERVING\n"
    assert "no health service" in command.run(*probe, "--service", "other", status=1).stderr
    server.process.terminate()
    wait_until(lambda: "draining" in server.log(), "the server drains")
    assert "not serving" in command.run(*probe, status=1).stderr
    command.run(*probe, "--service", "liveness")
    server.kill()
    assert "UNAVAILABLE" in command.run(*probe, status=1).stderr


def test_verbose_names_the_request_and_the_transport(command, start_server, socket_folder):
    server = start_server("--shared-memory-socket", socket_folder / "regions")
    call = ["-v", "-s", server.address, "materialize", np.ones(1 << 17), "-o", "y.npy"]
    said = command.run(*call, "--request-id", "mine").stderr
    assert f"request mine to {server.address}, shared memory" in said
    assert "unary" in command.run(*call, env={"TILEWIRE_NO_SHARED_MEMORY": "1"}).stderr


def test_the_progress_bar_shows_both_directions_but_not_in_a_pipe(command):
    call = ["materialize", np.ones(1 << 20), "-o", "y.npy"]
    assert command.run(*call).stderr == ""
    finished = [
        line.split()[0]
        for line in command.run(*call, "--progress", "always").stderr.splitlines()
        if "100%  8 of 8 MiB" in line
    ]
    assert finished == ["sending", "receiving"]


def test_tokens_come_from_a_flag_a_variable_or_a_file(command, start_server):
    (command.folder / "token").write_text("team a-token-for-tests\n")
    info = ["-s", start_server("--token-file", command.folder / "token").address, "info"]
    command.run(*info, "--token", "a-token-for-tests")
    command.run(*info, "--token-file", "token")
    (command.folder / "marked").write_text("a-token-for-tests\r\n", "utf-8-sig")
    command.run(*info, "--token-file", "marked")
    (command.folder / "wide").write_text("a-token-for-tests", "utf-16")
    assert "UTF-16" in command.run(*info, "--token-file", "wide", status=1).stderr
    command.run(*info, env={"TILEWIRE_TOKEN": "a-token-for-tests"})
    refused = command.run(*info, "--token", "another-token", status=1).stderr
    assert "UNAUTHENTICATED" in refused
    assert "another-token" not in refused


def test_tls_and_mutual_tls(command, start_server, certificates):
    ca = certificates / "ca.pem"
    identity = ["--tls-cert", certificates / "server.pem", "--tls-key", certificates / "server.key"]
    server = start_server(*identity)
    info = ["--retries", 0, "info", "-s"]
    command.run(*info, server.address, "--tls-ca", ca)
    command.run(*info, server.address.replace("127.0.0.1", "localhost"), "--tls-ca", ca)
    command.run(*info, server.address, "--tls-ca", ca, "--tls-server-name", "localhost")
    command.run(*info, server.address, "--tls-ca", ca, "--tls-server-name", "other", status=1)
    command.run(*info, server.address, "--tls", status=1)
    command.run(*info, server.address, status=1)

    mutual = [start_server(*identity, "--tls-client-ca", ca).address, "--tls-ca", ca]
    own = ["--tls-cert", certificates / "client.pem", "--tls-key", certificates / "client.key"]
    x = np.arange(1 << 20)
    assert_same(command.result("materialize", x, "-s", *mutual, *own), x)
    command.run(*info, *mutual, status=1)
    assert "both" in command.run(*info, *mutual, *own[:2], status=1).stderr


@pytest.mark.parametrize(
    ("work", "operations"),
    [
        ("--shape 2,8,32", 1024),
        ("--shape 2,8,32 --dtype int8 --inline-weights", 1024),
        ("--shape 2,8,32 --dtype q4_0 --math fast", 1024),
        ("--op conv --shape 1,4,4,2 --channels-last --filters 3 --pads 1", 2 * 16 * 3 * 18),
    ],
)
def test_load_reports_throughput_latency_and_phases(command, work, operations):
    printed = command.run("load", *work.split(), "-c", 4, "--calls", 40, "--json").stdout
    report = json.loads(printed)
    assert (report["calls"], report["errors"]) == (40, {})
    per_call = report["operations_per_second"] / report["calls_per_second"]
    assert per_call == pytest.approx(operations)
    assert 0 < report["latency_seconds"]["p50"] <= report["latency_seconds"]["p99"]
    assert {"decode", "queue", "compute", "encode"} < report["mean_phase_seconds"].keys()


def test_load_keeps_to_a_rate(command):
    paced = ["load", "--shape", "1,8,8", "--rate", 100, "--duration", "200ms"]
    assert json.loads(command.run(*paced, "--json").stdout)["calls"] <= 20
    assert "p99" in command.run(*paced).stdout
    assert "M,N,K" in command.run("load", "--shape", "8,8", status=1).stderr


def test_help_covers_every_command_and_usage_errors_exit_with_two(command):
    overview = command.run("--help").stdout
    for name in COMMANDS.split():
        assert f"\n  {name} " in overview
        assert f"tilewire {name} [OPTIONS]" in command.run(name, "--help").stdout
    assert "tilewire [OPTIONS]" in command.run(status=2).stderr
    assert "--output" in command.run("matmul", "a.npy", "b.npy", status=2).stderr
    command.run("multiply", status=2)


def test_the_demo_checks_a_product_and_a_convolution(server):
    printed = subprocess.check_output(
        [BIN / "tilewire-demo", server.address], text=True, timeout=PATIENCE
    )
    checked = [line.split()[0] for line in printed.splitlines() if " correct " in line]
    assert checked == ["matmul", "conv"]
