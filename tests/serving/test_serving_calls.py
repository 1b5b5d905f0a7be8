"""The wire contract, as plain stubs see it: handles, streams, programs and Explain."""

import hashlib
import re
import struct

import numpy as np
import pytest
import raw
from harness import ROOT, wait_until
from raw import MIB, Code

from tilewire.v1 import ops_pb2, program_pb2, service_pb2, tensor_pb2


def layer(weights):
    """y = relu(x @ weights), for any number of rows."""
    relu = {"x": {"name": "product"}, "stages": [{"activate": {"function": "ACTIVATION_RELU"}}]}
    return program_pb2.Program(
        inputs=[{"name": "x", "dtype": "DTYPE_FLOAT32", "shape": [-1, 64]}],
        nodes=[
            {"name": "relu", "map": relu},
            {"name": "product", "matmul": raw.product({"name": "x"}, weights)},
        ],
        outputs=[{"name": "y", "value": {"name": "relu"}}],
    )


def test_a_handle_is_the_documented_hash_of_the_row_major_content(server, rng):
    stub = raw.connect(server)
    x = raw.whole_numbers(rng, 3, 5)
    prefix = b"tilewire.tensor.v1" + struct.pack("<II2Q", tensor_pb2.DTYPE_FLOAT32, 2, 3, 5)
    expected = hashlib.sha256(prefix + x.tobytes()).hexdigest()
    assert raw.put(stub, x) == expected

    transposed = raw.inline(x.T, steps=[{"permute": {"axes": [1, 0]}}])
    assert stub.PutTensor(service_pb2.PutTensorRequest(tensor=transposed)).tensor.handle == expected
    in_columns = service_pb2.GetTensorRequest(handle=expected, result={"strides": [1, 3]})
    assert stub.GetTensor(in_columns).result.data == x.T.tobytes()


def test_one_retry_with_keep_recovers_from_not_found(server, rng):
    stub = raw.connect(server)
    x, w = raw.whole_numbers(rng, 2, 64), raw.whole_numbers(rng, 64, 64)
    handle = raw.put(stub, w)
    assert stub.DeleteTensor(service_pb2.DeleteTensorRequest(handle=handle)).deleted

    error = raw.refusal(stub.MatMul, raw.product(raw.inline(x), {"handle": handle}))
    assert error.code() == Code.NOT_FOUND
    assert dict(error.trailing_metadata())["tilewire-missing-handles"] == handle
    assert stub.MatMul(raw.product(raw.inline(x), raw.inline(w, keep=True))).info.kept == [handle]
    reply = stub.MatMul(raw.product(raw.inline(x), {"handle": handle}))
    np.testing.assert_array_equal(raw.array_of(reply.result), x @ w)


def test_the_documented_recovery_works_as_printed(server, capsys):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "api.md").read_text(), re.DOTALL)
    exec(code.replace("127.0.0.1:50051", server.address), {})
    assert capsys.readouterr().out == "[[19. 22.]]\n"


def test_listing_pages_through_every_tensor(start_server):
    stub = raw.connect(start_server())
    expected = sorted(raw.put(stub, np.int32([i])) for i in range(6))
    request, pages = service_pb2.ListTensorsRequest(page_size=3), []
    while not pages or request.page_token:
        page = stub.ListTensors(request)
        pages.append([tensor.handle for tensor in page.tensors])
        request.page_token = page.next_page_token
    assert pages == [expected[:3], expected[3:]]


@pytest.mark.parametrize("rows", [3, 2100])
def test_a_streamed_product_has_the_bits_of_a_unary_one(server, rng, rows):
    stub = raw.connect(server)
    a, b = rng.random((rows, 40), np.float32), rng.random((40, 700), np.float32)
    stream = raw.Stream(stub, matmul=raw.product(raw.streamed(a, 5), raw.streamed(b, 9)))
    stream.send(b.tobytes()[:1001], 9).send(a.tobytes(), 5, size=33_333).send(b.tobytes()[1001:], 9)
    header, data, info = stream.finish()
    unary = stub.MatMul(raw.product(raw.inline(a), raw.inline(b)))
    assert (header.matmul.result.data or data) == unary.result.data
    assert info.operations == unary.info.operations == 2 * rows * 40 * 700


def test_a_tensor_goes_up_and_comes_back_in_chunks(server, rng):
    stub = raw.connect(server)
    x = rng.integers(0, 255, 3 * MIB + 1, np.uint8)
    header, _, _ = (
        raw.Stream(stub, put_tensor={"tensor": raw.streamed(x)}).send(x.tobytes()).finish()
    )
    _, data, _ = raw.Stream(stub, get_tensor={"handle": header.put_tensor.tensor.handle}).finish()
    assert data == x.tobytes()


@pytest.mark.parametrize("fault", ["cut off", "too short", "too long"])
def test_a_broken_stream_leaves_no_tensor_and_no_reservation(start_server, fault):
    server = start_server()
    stub = raw.connect(server)
    stream = raw.Stream(stub, put_tensor={"tensor": raw.streamed(np.zeros(4 * MIB, np.uint8))})
    wait_until(lambda: server.metric("tilewire_memory_reserved_bytes") > 4 * MIB, "it reserves")
    stream.send(bytes(5 * MIB if fault == "too long" else MIB))
    if fault == "cut off":
        stream.call.cancel()
    else:
        error = raw.refusal(lambda *_, **__: stream.finish(), None)
        assert (error.code(), raw.reason(error)) == (Code.INVALID_ARGUMENT, "broken_stream")
        assert fault in error.details()
    raw.await_idle(server)
    assert raw.handles(stub) == set()


def test_no_reply_holds_what_an_earlier_call_left_in_a_buffer(start_server):
    stub = raw.connect(start_server())
    poison = ops_pb2.MaterializeRequest(x=raw.inline(np.full((128, 128), np.nan, np.float32)))
    tiled = {"tiling": {"rows": 128, "columns": 128}}
    for method, request, total in [
        (stub.Materialize, ops_pb2.MaterializeRequest(x=raw.ones(3, 5), result=tiled), 15),
        (stub.MatMul, raw.product(raw.ones(3, 2), raw.ones(2, 5), result=tiled), 30),
        (stub.MatMul, raw.product(raw.ones(128, 0), raw.ones(0, 128)), 0),
    ]:
        stub.Materialize(poison)
        assert np.frombuffer(method(request).result.data, np.float32).sum() == total


def test_a_program_has_one_handle_on_every_replica_however_it_travels(server, start_server, rng):
    first, second = raw.connect(server), raw.connect(start_server())
    x, w = raw.whole_numbers(rng, 3, 64), raw.whole_numbers(rng, 64, 64)
    inputs = {"x": raw.inline(x)}
    weights = raw.put(first, w)
    load = service_pb2.LoadProgramRequest(program=layer({"handle": weights}))
    handle = first.LoadProgram(load).handle
    by_handle = service_pb2.RunRequest(handle=handle, inputs=inputs)
    assert raw.refusal(second.Run, by_handle).code() == Code.NOT_FOUND

    retry = service_pb2.RunRequest(
        program=layer(raw.inline(w, keep=True)), inputs=inputs, keep=True
    )
    reply = second.Run(retry)
    assert (reply.handle, reply.info.kept) == (handle, [weights])
    result = raw.array_of(second.Run(by_handle).outputs["y"])
    np.testing.assert_array_equal(result, np.maximum(x @ w, 0))

    stream = raw.Stream(second, load_program={"program": layer(raw.streamed(w))})
    load = service_pb2.LoadProgramRequest(program=layer(raw.inline(w)))
    assert (
        stream.send(w.tobytes()).finish()[0].load_program.handle == first.LoadProgram(load).handle
    )


def test_a_programs_kept_weights_count_once_in_the_store(start_server):
    stub = raw.connect(start_server("--store-limit", "1100KiB"))
    weights = raw.inline(np.ones((64, 4096), np.float32), keep=True)
    stub.LoadProgram(service_pb2.LoadProgramRequest(program=layer(weights)))
    assert len(raw.handles(stub)) == 1


def test_plans_are_cached_for_each_batch_size_within_a_bound(start_server, rng):
    server = start_server("--plan-cache-limit", "100KiB")
    stub = raw.connect(server)
    program = layer(raw.inline(raw.whole_numbers(rng, 64, 8)))
    handle = stub.LoadProgram(service_pb2.LoadProgramRequest(program=program)).handle
    for rows in [1, 2, 1, 2, *range(3, 60)]:
        stub.Run(service_pb2.RunRequest(handle=handle, inputs={"x": raw.ones(rows, 64)}))
    assert server.metric("tilewire_plan_cache_hits_total") == 2
    assert 0 < server.metric("tilewire_plan_cache_bytes") <= 100 << 10


def test_explain_needs_no_data_and_a_profile_times_the_same_steps(server, rng):
    stub = raw.connect(server)
    x = raw.whole_numbers(rng, 5, 64)
    program = layer(raw.inline(raw.whole_numbers(rng, 64, 8)))
    run = service_pb2.RunRequest(program=program, inputs={"x": raw.described(x)}, profile=True)
    plan = stub.Explain(service_pb2.ExplainRequest(run=run))
    assert [step.nodes for step in plan.steps] == [["product", "relu"]]
    assert plan.results["y"].layout.shape == [5, 8]
    assert all("index" in view.index_expression for view in plan.views)

    run.inputs["x"].data = x.tobytes()
    (step,) = stub.Run(run).info.steps
    assert step.nodes == ["product", "relu"]
    assert step.seconds > 0


def test_metrics_account_for_a_call(start_server):
    server = start_server()
    request = raw.product(raw.ones(3, 4), raw.ones(4, 5))
    reply = raw.connect(server).MatMul(request)
    labels = {"op": "matmul", "dtype": "float32"}
    assert server.metric("tilewire_requests_total", code="OK", **labels) == 1
    assert server.metric("tilewire_operations_total", **labels) == 120
    assert server.metric("tilewire_phase_duration_seconds_count", **labels) == 4
    assert server.metric("tilewire_batch_size_sum") == 1
    assert server.metric("tilewire_received_bytes_total") == request.ByteSize()
    assert server.metric("tilewire_sent_bytes_total") == reply.ByteSize()
