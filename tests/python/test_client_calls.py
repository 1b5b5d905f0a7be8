"""The blocking client's operands, results, errors and resident tensors."""

import ctypes
import hashlib
import inspect
import pickle
import struct
from concurrent.futures import ThreadPoolExecutor

import grpc
import ml_dtypes
import numpy as np
import pytest
from reference import ALL_DTYPES, assert_same, normal, scrambled, small

import tilewire as tw

A, B = np.ones((3, 4), np.float32), np.ones((4, 2), np.float32)


class Foreign:
    """Another library's array: it speaks DLPack and nothing else."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class ForeignBfloat16(Foreign):
    """Exports uint16 and relabels it, since NumPy cannot export bfloat16."""

    def __dlpack__(self, **options):
        capsule = self.array.view(np.uint16).__dlpack__()
        signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        ctypes.c_uint8.from_address(tensor + 20).value = 4  # DLTensor.dtype.code = kDLBfloat
        return capsule


def test_dlpack_operands_and_results(client, rng):
    a, b = small(rng, (5, 6)), small(rng, (7, 6))
    out = Foreign(np.zeros((7, 5), np.float32).T)
    assert client.matmul(Foreign(scrambled(rng, a)), tw.view(Foreign(b)).T, out=out) is out
    assert_same(out.array, a @ b.T)


def test_dlpack_bfloat16(client, rng):
    x = normal(rng, (4, 6), ml_dtypes.bfloat16)[::2].T
    out = ForeignBfloat16(np.zeros_like(x))
    client.materialize(ForeignBfloat16(x), out=out)
    assert_same(out.array, x)


def test_unusual_arrays(client, rng):
    a = small(rng, (6, 6))
    unaligned = np.frombuffer(b"." + a.tobytes(), np.float32, offset=1).reshape(6, 6)
    record = np.zeros((6, 6), [("flag", "u1"), ("value", "f4")])
    record["value"] = a
    for operand in (a.astype(">f4"), unaligned, record["value"], memoryview(a)):
        assert_same(client.matmul(operand, a), a @ a)
    windows = np.lib.stride_tricks.sliding_window_view(a.ravel(), 6)
    assert_same(client.matmul(windows, a), windows @ a)
    assert_same(client.matmul([[1.0, 2.0]], [3.0, 4.0]), np.array([11.0]))


@pytest.mark.parametrize("shape", [(3, 7, 9), (3, 90, 90), (3, 700, 600)], ids=str)
def test_out_may_have_any_strides(client, rng, shape):
    a, b = small(rng, (*shape[:2], 5)), small(rng, (5, shape[2]))
    for _ in range(6):
        out = scrambled(rng, np.full(shape, np.nan, np.float32))
        assert client.matmul(a, b, out=out) is out
        assert_same(out, a @ b)
        assert np.count_nonzero(out.base) == np.count_nonzero(out), "the gaps were written"


def test_out_may_be_an_operand(client, rng):
    a, b, total = small(rng, (1100, 4)), small(rng, (4, 1100)), small(rng, (1100, 1100))
    expected = a @ b + total
    assert_same(client.matmul(a, b, add=total, out=total), expected)


def test_results_are_writable_and_in_the_layout_asked_for(client):
    assert client.matmul(A, B).flags["C_CONTIGUOUS"]
    result = client.matmul(A, B, out_layout="column_major")
    assert result.flags["F_CONTIGUOUS"] and result.flags["WRITEABLE"] and result.flags["ALIGNED"]


def test_broadcasts_and_resident_views_travel_without_their_data(client, server, rng):
    w = normal(rng, (300, 400))
    resident = client.put(w)
    before = server.metric("tilewire_received_bytes_total")
    assert_same(client.get(resident.T[::2, ::-1].pad(1)), np.pad(w.T[::2, ::-1], 1))
    rows = np.broadcast_to(w[0], (500, 400))
    assert_same(client.materialize(rows), rows)
    assert server.metric("tilewire_received_bytes_total") - before < 4000


@pytest.mark.parametrize("dtype", ALL_DTYPES)
def test_put_and_get(client, rng, dtype):
    for shape in ((), (0, 3), (5, 7)):
        x = np.asarray(rng.integers(0, 100, shape)).astype(dtype)
        w = client.put(scrambled(rng, x))
        assert (w.shape, w.dtype, w.nbytes) == (x.shape, x.dtype, x.nbytes)
        assert_same(client.get(w), x)
        assert_same(client.get(w.handle), x)


def test_a_handle_is_the_documented_hash(client):
    header = b"tilewire.tensor.v1" + struct.pack("<IIQQ", 1, 2, 3, 4)
    assert client.put(A).handle == hashlib.sha256(header + A.tobytes()).hexdigest()


def test_look_up_list_and_delete(start_server, rng):
    with tw.Client(start_server().address) as client:
        x = normal(rng, (3, 4))
        w, transposed = client.put(x), client.put(tw.view(x).T)
        assert [t.handle for t in client.list_tensors()] == sorted([w.handle, transposed.handle])
        assert_same(client.materialize(client.look_up(transposed.handle).T), x)

        assert client.delete(w)
        assert not client.delete(w)
        for use in (client.get, client.materialize, lambda w: client.look_up(w.handle)):
            with pytest.raises(tw.Error) as failure:
                use(w)
            assert failure.value.code == grpc.StatusCode.NOT_FOUND
            assert failure.value.missing_handles == (w.handle,)


def test_an_upload_is_skipped_when_the_server_has_the_content(client, server, rng):
    x = normal(rng, (500, 500))
    first = client.put(x)
    before = server.metric("tilewire_received_bytes_total")
    assert client.put(np.asfortranarray(x)).handle == first.handle
    assert server.metric("tilewire_received_bytes_total") - before < 1000


def test_return_info(client):
    result, info = client.matmul(A, B, return_info=True, metadata={"X-Request-Id": "mine-1"})
    assert_same(result, A @ B)
    assert (info.request_id, info.operations, info.batch_size) == ("mine-1", 48, 1)
    assert (info.isa, info.address, info.transport) == (
        client.info().isa,
        *client.addresses,
        "unary",
    )
    assert info.algorithm and info.compute_seconds > 0


def test_explain_sends_no_data_and_runs_nothing(client, server):
    x, w = np.zeros((8, 16, 256, 256), np.float32), np.zeros((3, 3, 16, 32), np.float32)
    before = server.metric("tilewire_received_bytes_total")
    plan = client.explain("conv", x, tw.view(w).permute(3, 2, 0, 1), pads=1, activation="relu")
    assert server.metric("tilewire_received_bytes_total") - before < 1000
    assert list(plan.results["result"].layout.shape) == [8, 32, 256, 256]
    assert {view.operand: view.kind for view in plan.views} == {"x": "contiguous", "w": "strided"}
    assert plan.steps[0].algorithm in plan.text


def test_an_error_carries_the_servers_verdict_and_can_be_pickled(client):
    with pytest.raises(tw.Error, match=r"a is \[3,4\] but b is \[5,6\]") as failure:
        client.matmul(A, np.ones((5, 6), np.float32))
    error = pickle.loads(pickle.dumps(failure.value))
    assert (error.code, error.reason) == (grpc.StatusCode.INVALID_ARGUMENT, "invalid_argument")
    assert error.request_id and str(error) == str(failure.value)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"a": A.astype(np.int64), "b": B.astype(np.int64)}, "a .*int64.*(cast|astype)"),
        ({"b": B.astype(bool)}, "b .*bool.*(cast|astype)"),
        ({"b": B.astype(np.int8)}, "int8.*(cast|astype)"),
        ({"a": A.astype(complex)}, "a has type complex128"),
        ({"a": None}, "a has type object"),
        ({"a": [[1.0], [1.0, 2.0]]}, "a is not an array"),
        ({"a": tw.Graph().input("x", "float32", (3, 4))}, "a belongs to a graph"),
        ({"a": tw.view(A).reshape(5, 4)}, "reshape"),
        ({"a_zero_point": 3}, "a_zero_point"),
        ({"activation": "swish"}, "activation is 'swish'; expected one of relu"),
        ({"slope": 0.1}, "slope"),
        ({"alpha": "big"}, "alpha"),
        ({"clamp": 3}, "clamp"),
        ({"clamp": (2, 1)}, "clamp"),
        ({"bias": np.ones(3, np.float32)}, "bias"),
        ({"add": np.ones((2, 2), np.float32)}, "add"),
        ({"stages": ["relu"]}, "stages"),
        ({"math": "sloppy"}, "math"),
        ({"out_dtype": "text"}, "out_dtype"),
        ({"out_layout": (0, 0)}, "out_layout"),
        ({"out": np.empty((2, 3), np.float32)}, r"out is \[2, 3\] but the result is \[3, 2\]"),
        ({"out": np.empty((3, 2))}, "out is float64"),
        ({"out": np.broadcast_to(np.float32(0), (3, 2))}, "read-only"),
        ({"out": Foreign(np.broadcast_to(np.float32(0), (3, 2)))}, "out is"),
        ({"out": [[0.0] * 2] * 3}, "out is a list"),
        ({"metadata": {"note": "two\nlines"}}, "metadata 'note'"),
    ],
)
def test_bad_arguments_are_named(client, arguments, message):
    with pytest.raises(tw.Error, match=f"INVALID_ARGUMENT.*{message}"):
        client.matmul(**{"a": A, "b": B, **arguments})


def test_a_huge_result_is_refused_at_once(client):
    column = np.ones((1 << 20, 1), np.int8)
    with pytest.raises(tw.Error, match="RESOURCE_EXHAUSTED.*--memory-limit") as failure:
        client.matmul(column, column.T)
    assert failure.value.retry_after is None


def test_a_deadline_ends_a_long_call(client):
    endless = tw.view(np.float32(1)).expand(2000, 2_000_000)
    with pytest.raises(tw.Error, match="DEADLINE_EXCEEDED"):
        client.matmul(endless, endless.T, timeout=0.1)
    assert_same(client.matmul(A, B, timeout=float("inf")), A @ B)


def test_one_client_serves_many_threads(client, rng):
    w = small(rng, (64, 48))
    resident, rows = client.put(w), small(rng, (100, 1, 64))
    with ThreadPoolExecutor(8) as pool:
        assert_same(np.stack(list(pool.map(lambda x: client.matmul(x, resident), rows))), rows @ w)


def test_a_closed_client_refuses_calls(client):
    client.close()
    with pytest.raises(tw.Error, match="closed"):
        client.info()


def test_signatures_are_spelled_out_and_the_same_in_both_clients():
    assert {"a", "b", "bias", "out"} < set(inspect.signature(tw.Client().matmul).parameters)
    for name in (name for name in vars(tw.Client) if not name.startswith("_")):
        blocking, awaited = (
            inspect.signature(getattr(k, name)) for k in (tw.Client, tw.AsyncClient)
        )
        assert blocking.parameters == awaited.parameters
        assert not str(blocking.return_annotation).startswith("Procedure")
