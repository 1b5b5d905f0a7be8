"""Shared memory works, and nothing that its owner does to it harms the server."""

import os
import socket

import numpy as np
import pytest
import raw
from harness import PATIENCE, wait_until
from raw import MIB, Code

from tilewire.v1 import ops_pb2, service_pb2


@pytest.fixture
def path(socket_folder):
    return socket_folder / "memory"


@pytest.fixture
def host(start_server, path, socket_folder):
    return start_server(
        *("--listen", f"unix:{socket_folder}/grpc"),
        *("--shared-memory-socket", path, "--shared-memory-limit", "8MiB"),
    )


def vector(region, offset, count):
    return raw.described(np.empty(count, np.float32), shared=region.range(offset, 4 * count))


def test_it_is_off_unless_asked_for(server):
    assert raw.connect(server).GetInfo(service_pb2.GetInfoRequest()).shared_memory_socket == ""


def test_a_result_lands_in_place_and_leaves_its_gaps_alone(host, path):
    stub = raw.connect(host)
    assert stub.GetInfo(service_pb2.GetInfoRequest()).shared_memory_socket == str(path)
    region = raw.Region(path, 32)
    region.floats()[:] = [1, 2, 3, 9, 9, 9, 9, 9]
    result = {"strides": [2], "shared": region.range(12, 20)}
    stub.Materialize(ops_pb2.MaterializeRequest(x=vector(region, 0, 3), result=result))
    assert region.floats().tolist() == [1, 2, 3, 1, 9, 2, 9, 3]


def test_files_that_could_fault_are_refused(host, path, tmp_path):
    assert "F_SEAL_SHRINK" in raw.Region(path, 4096, seals=0).answer
    assert "empty" in raw.Region(path, 0).answer
    assert "cannot map" in raw.Region(path, 4096, raw.F_SEAL_SHRINK | raw.F_SEAL_WRITE).answer
    assert "--shared-memory-limit" in raw.Region(path, 9 * MIB).answer
    descriptors = f"/proc/{host.process.pid}/fd"
    with (tmp_path / "plain").open("w+b") as plain:
        for count in (0, 1, 2, 20):
            connection, answer = raw.offer(path, [plain.fileno()] * count)
            with connection:
                assert answer.startswith("error ")
                assert connection.recv(1) == b""
    assert not any("plain" in os.path.realpath(entry) for entry in os.scandir(descriptors))
    assert host.metric("tilewire_shared_memory_bytes") == 0


def test_ranges_must_lie_inside_their_region_and_apart(host, path):
    stub = raw.connect(host)
    region = raw.Region(path, 4096)
    for x, result, says in [
        (vector(region, 4092, 2), None, "holds 4096"),
        (vector(region, -4, 1), None, "offset -4"),
        (vector(region, (1 << 63) - 4, 2), None, "holds 4096"),
        (vector(region, 2, 1), None, "multiple of 4"),
        (vector(region, 0, 4), {"shared": region.range(64, 12)}, "needs 16"),
        (vector(region, 0, 4), {"shared": region.range(12, 16)}, "overlap"),
        (vector(region, 12, 4), {"shared": region.range(0, 16)}, "overlap"),
    ]:
        error = raw.refusal(stub.Materialize, ops_pb2.MaterializeRequest(x=x, result=result))
        assert error.code() == Code.INVALID_ARGUMENT
        assert says in error.details()


def test_a_region_that_is_dropped_lasts_until_its_call_ends(host, path):
    stub = raw.connect(host)
    region = raw.Region(path, 4096)
    region.floats()[:] = 2
    other = np.ones(1024, np.float32)
    call = raw.Stream(stub, matmul=raw.product(vector(region, 0, 1024), raw.streamed(other)))
    wait_until(lambda: host.metric("tilewire_memory_reserved_bytes") > 8192, "it is admitted")
    with pytest.raises(PermissionError):
        os.ftruncate(region.fd, 0)
    region.socket.close()

    later = ops_pb2.MaterializeRequest(x=vector(region, 0, 1))
    wait_until(lambda: stub.Materialize.future(later).code() == Code.NOT_FOUND, "it is gone")
    assert host.metric("tilewire_shared_memory_bytes") == 4096
    assert raw.array_of(call.send(other.tobytes()).finish()[0].matmul.result) == 2048
    raw.await_metric(host, "shared_memory_bytes", 0)


def test_a_tensor_that_is_rewritten_during_a_put_still_matches_its_handle(host, path):
    stub = raw.connect(host)
    region = raw.Region(path, 4 * MIB)
    floats = region.floats()
    call = stub.PutTensor.future(service_pb2.PutTensorRequest(tensor=vector(region, 0, MIB)))
    while not call.done():
        floats += 1
    handle = call.result().tensor.handle
    stored = stub.GetTensor(service_pb2.GetTensorRequest(handle=handle)).result
    assert raw.put(stub, raw.array_of(stored)) == handle


def test_a_peer_that_sends_nothing_holds_up_nobody(start_server, path):
    start_server("--shared-memory-socket", path, "--stall-timeout", "1s")
    with socket.socket(socket.AF_UNIX) as silent:
        silent.settimeout(PATIENCE)
        silent.connect(str(path))
        assert raw.Region(path, 4096).answer.startswith("ok ")
        assert b"--stall-timeout" in silent.recv(4096)
