"""A call that is sent from an earlier one's bytes behaves as any other."""

import numpy as np
import pytest
from reference import assert_same, assert_same_bits, small

import tilewire as tw
from tilewire import _ops, _transfer

TIMES = 4


def test_later_calls_are_not_encoded_again(client, rng, monkeypatch):
    encoded, describe = [], _ops.matmul
    monkeypatch.setattr(_ops, "matmul", lambda *given: encoded.append(1) or describe(*given))
    w = small(rng, (5, 7))
    resident = client.put(w)
    for _ in range(3 * TIMES):
        x, bias = small(rng, (3, 7)), small(rng, (5,))
        assert_same(client.matmul(x, resident.T, bias=bias, alpha=2.0), 2 * x @ w.T + bias)
    assert len(encoded) <= 2


@pytest.mark.parametrize("rows", [3, 300, 3000])
def test_later_replies_are_not_taken_apart_again(client, rng, monkeypatch, rows):
    read, read_reply = [], _transfer.read_reply
    monkeypatch.setattr(_transfer, "read_reply", lambda *of: read.append(1) or read_reply(*of))
    with tw.Client(client.addresses, shared_memory=False) as fresh:
        w, g = small(rng, (7, 5)), tw.Graph()
        program = fresh.load(g, outputs={"y": g.input("x", "float32", (None, 7)) @ w})
        for _ in range(3 * TIMES):
            x = small(rng, (rows, 7))
            result, info = fresh.matmul(x, w, return_info=True)
            assert_same(result, x @ w)
            assert info.operations == 2 * rows * 7 * 5
            assert_same(program.run({"x": x})["y"], x @ w)
    assert len(read) == 2


def test_calls_that_differ_in_anything_else_are_told_apart(client, rng):
    for _ in range(TIMES):
        a, b = small(rng, (4, 4)), small(rng, (4, 4))
        assert_same(client.matmul(a, a), a @ a)
        assert_same(client.matmul(a, b), a @ b)
        assert_same(client.matmul(a, b.T), a @ b.T)
        assert_same(client.matmul(a, tw.view(b).T), a @ b.T)
        assert_same(client.matmul(a, tw.view(b).flip(0)), a @ b[::-1])
        assert_same(client.matmul(a, b.astype(">f4")), a @ b)
        assert_same(client.matmul(a, client.put(b)), a @ b)
        assert_same(client.matmul(a, b, out_layout="F"), a @ b)
        assert_same(client.matmul(a, b, out=np.empty_like(a)), a @ b)
        for zero in (0.0, -0.0):
            assert_same_bits(client.matmul(a * a + 1, b * b + 1, alpha=zero), np.full_like(a, zero))
        assert client.explain("matmul", a, b).steps


def test_the_terms_of_a_call_are_its_own(client, rng, monkeypatch):
    encoded, describe = [], _ops.matmul
    monkeypatch.setattr(_ops, "matmul", lambda *given: encoded.append(1) or describe(*given))
    a = small(rng, (6, 6))
    for turn in range(2 * TIMES):
        assert_same(client.matmul(a, a), a @ a)
        terms = {"metadata": {"x-request-id": f"call-{turn}"}, "timeout": 60 + turn}
        assert client.matmul(a, a, return_info=True, **terms)[1].request_id == f"call-{turn}"
    assert len(encoded) <= 2
    with pytest.raises(TypeError, match="positional"):
        client.matmul(a, a, "alpha", 1.0)


def test_a_repeated_quantize_gives_each_calls_own_scales(client):
    for turn in range(1, TIMES + 1):
        x = np.float32([[127, 0], [0, 254]]) * turn
        quantized = client.quantize(x, axis=-2, symmetric=True)
        assert_same(quantized.scale, np.float32([turn, 2 * turn]))
        assert quantized.axis == -2


def test_an_array_of_options_is_read_each_time(client, rng):
    x, scales = rng.integers(-9, 9, (2, 3), np.int8), np.ones(3, np.float32)
    for _ in range(TIMES):
        scales *= 2
        assert_same(client.dequantize(x, scales, axis=1), x * scales)


def test_each_result_has_memory_of_its_own(client, rng):
    results = [client.materialize(np.full(3, i, np.int32)) for i in range(TIMES)]
    results[-1][:] = -1
    assert [int(result[0]) for result in results] == [*range(TIMES - 1), -1]


def test_what_the_server_lost_is_sent_again(start_server, rng):
    with tw.Client(start_server().address) as client:
        w, g = small(rng, (7, 5)), tw.Graph()
        resident = client.put(w)
        program = client.load(g, outputs={"y": g.input("x", "float32", (None, 7)) @ resident})
        for turn in range(2 * TIMES):
            x = small(rng, (3, 7))
            if turn >= TIMES:
                client.delete(resident.handle)
            assert_same(program.run({"x": x})["y"], x @ w)
            if turn >= TIMES:
                client.delete(resident.handle)
            assert_same(client.matmul(x, resident), x @ w)


def test_a_call_that_fails_on_its_data_is_made_once(start_server):
    server = start_server()
    with tw.Client(server.address) as client:
        g = tw.Graph()
        rows = g.gather(np.arange(3, dtype=np.float32), g.input("i", "int64", (1,)))
        program = client.load(g, outputs={"y": rows})
        for _ in range(TIMES):
            assert program.run({"i": np.array([2])})["y"] == [2]
        before = server.metric("tilewire_requests_total")
        with pytest.raises(tw.Error, match="INVALID_ARGUMENT.*gather"):
            program.run({"i": np.array([3])})
        assert server.metric("tilewire_requests_total") == before + 1
