"""Tokens, TLS, and what tenants can and cannot do to each other."""

import grpc
import numpy as np
import pytest
import raw
from harness import wait_until
from raw import Code, bearer

from tilewire.v1 import ops_pb2, service_pb2

ALICE, BOB = bearer("alice-secret"), bearer("bob-secret")
INFO = service_pb2.GetInfoRequest()


@pytest.fixture
def start_shared(start_server, tmp_path):
    tokens = tmp_path / "tokens"
    tokens.write_text("# Tenants\nalice alice-secret\r\n\nbob  bob-secret\nalice spare\nbare\n")
    return lambda *flags: start_server("--token-file", tokens, *flags)


def test_only_health_answers_without_a_valid_token_and_none_is_logged(start_shared):
    server = start_shared("--log-level", "debug")
    stub = raw.connect(server)
    for options in [{}, bearer("alice-secre"), bearer("alice"), bearer("")]:
        assert raw.refusal(stub.GetInfo, INFO, **options).code() == Code.UNAUTHENTICATED
    assert raw.Stream(stub, get_info={}).call.code() == Code.UNAUTHENTICATED
    assert raw.health(server.address) == raw.SERVING
    raw.assert_serves(stub, **BOB)
    raw.assert_serves(stub, **bearer("bare"))
    assert server.stop() == 0
    assert '"tenant":"bob"' in server.log()
    assert "secre" not in server.log()


def test_a_tenant_cannot_use_list_delete_or_detect_anothers_tensor(start_shared):
    stub = raw.connect(start_shared())
    x = np.float32([1, 2, 3])
    handle = raw.put(stub, x, **ALICE)

    def what_bob_sees():
        used = raw.refusal(stub.MatMul, raw.product(raw.inline(x), {"handle": handle}), **BOB)
        got = raw.refusal(stub.GetTensor, service_pb2.GetTensorRequest(handle=handle), **BOB)
        deleted = stub.DeleteTensor(service_pb2.DeleteTensorRequest(handle=handle), **BOB).deleted
        assert (used.code(), got.code(), deleted) == (Code.NOT_FOUND, Code.NOT_FOUND, False)
        return used.details(), got.details(), raw.handles(stub, **BOB), stub.GetInfo(INFO, **BOB)

    while_it_is_there = what_bob_sees()
    assert raw.handles(stub, **bearer("spare")) == {handle}
    assert stub.DeleteTensor(service_pb2.DeleteTensorRequest(handle=handle), **ALICE).deleted
    assert what_bob_sees() == while_it_is_there


def test_programs_and_regions_belong_to_a_tenant(start_shared, socket_folder):
    stub = raw.connect(start_shared("--shared-memory-socket", socket_folder / "memory"))
    program = {"outputs": [{"name": "y", "value": raw.ones(2)}]}
    loaded = stub.LoadProgram(service_pb2.LoadProgramRequest(program=program), **ALICE)
    region = raw.Region(socket_folder / "memory", 4)
    shared = raw.described(np.float32(0), shared=region.range(0, 4))
    for method, request in [
        (stub.Run, service_pb2.RunRequest(handle=loaded.handle)),
        (stub.Materialize, ops_pb2.MaterializeRequest(x=shared)),
    ]:
        method(request, **ALICE)
        assert raw.refusal(method, request, **BOB).code() == Code.NOT_FOUND


def test_a_tenant_cannot_crowd_another_out_of_the_store(start_shared):
    stub = raw.connect(start_shared("--store-limit", "64KiB"))
    tensors = [np.full(2048, i, np.float32) for i in range(40)]
    alices = [raw.put(stub, tensor, **ALICE) for tensor in tensors[:8]]
    assert raw.handles(stub, **ALICE) == set(alices)
    for tensor in tensors:
        raw.put(stub, tensor, **BOB)
    assert raw.handles(stub, **ALICE) == set(alices[4:])


def test_a_tenant_cannot_crowd_another_out_of_the_queue(start_shared):
    server = start_shared("--threads", 1, "--max-queue", 4)
    stub = raw.connect(server)
    alices = [stub.MatMul.future(raw.endless_product(), **ALICE) for _ in range(5)]
    raw.await_metric(server, "calls_queued", 4)
    bobs = stub.MatMul.future(raw.endless_product(), **BOB)
    (displaced,) = wait_until(lambda: [call for call in alices if call.done()], "one gives way")
    assert raw.reason(displaced) == "queue_full"
    assert not bobs.done()


@pytest.mark.parametrize("mutual", [False, True])
def test_tls(start_server, certificates, mutual):
    server = start_server(
        *("--tls-cert", certificates / "server.pem", "--tls-key", certificates / "server.key"),
        *(("--tls-client-ca", certificates / "ca.pem") if mutual else ()),
        *("--health-listen", "127.0.0.1:0"),
    )
    ca, key, chain = (
        (certificates / f).read_bytes() for f in ("ca.pem", "client.key", "client.pem")
    )
    raw.assert_serves(raw.connect(server, grpc.ssl_channel_credentials(ca, key, chain)))
    assert raw.refusal(raw.connect(server).GetInfo, INFO).code() == Code.UNAVAILABLE
    anonymous = raw.connect(server, grpc.ssl_channel_credentials(ca))
    assert anonymous.GetInfo.future(INFO).code() == (Code.UNAVAILABLE if mutual else Code.OK)
    assert raw.health(server.started["health_listen"]) == raw.SERVING
