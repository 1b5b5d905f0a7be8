"""Results, tokens, TLS, limits, deadlines, batching and draining are alike on every front end."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import numpy as np
import pytest
import raw
from front_ends import FRONT_ENDS, Own, RefusedError, save_scaling
from harness import wait_until

import tilewire as tw

ONES = np.ones((1, 4), np.float32)
# The model "slow" takes minutes for this.
MANY = np.ones((1 << 15, 1), np.float32)


@pytest.fixture(autouse=True)
def _models(folder):
    save_scaling(folder / "double.tw", 2)
    graph = tw.Graph()
    x = graph.input("x", "float32", ("n", 1))
    wide = x[:1].expand(1024, 256 * x.shape[0])
    graph.save(folder / "slow.tw", outputs={"y": wide @ wide.T})


@pytest.fixture(params=FRONT_ENDS)
def connect(request):
    with ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(closing(request.param(*args, **options)))


def refusal(caller, model, x, **options):
    with pytest.raises(RefusedError) as caught:
        caller.infer(model, x, **options)
    return caught.value


def test_every_float_keeps_its_bits(serve, folder, connect, rng):
    graph = tw.Graph()
    graph.save(folder / "same.tw", outputs={"y": graph.input("x", "float32", ("n",)) * 1.0})
    x = rng.integers(0, 1 << 32, 50_000, np.uint32).view(np.float32)
    x = np.append(x[np.isfinite(x)], np.float32([0.0, -0.0, 1e-45, 3.4028235e38]))
    assert connect(serve()).infer("same", x).tobytes() == x.tobytes()


def test_mistakes_are_named_and_invented_names_never_become_labels(serve, connect):
    server = serve()
    caller = connect(server)
    missing = refusal(caller, "invented", ONES)
    assert (missing.reason, '"invented"' in missing.message) == ("missing_model", True)
    wrong = refusal(caller, "double", np.ones((1, 5), np.float32))
    assert (wrong.reason, "axis 1" in wrong.message) == ("invalid_argument", True)
    assert caller.infer("double", ONES).tolist() == [2] * 4
    assert "invented" not in server.metrics_text()
    counted = {"model": "double", "version": "1"}
    assert server.metric("tilewire_model_requests_total", **counted) == 2
    assert server.metric("tilewire_model_errors_total", reason="invalid_argument", **counted) == 1
    for name in ("queue_duration_seconds", "compute_duration_seconds", "batch_size"):
        assert server.metric(f"tilewire_model_{name}_count", **counted) == 1


def test_tokens_and_tls(serve, connect, certificates, tmp_path):
    (tmp_path / "tokens").write_text("alice secret\n")
    tls = ["--tls-cert", certificates / "server.pem", "--tls-key", certificates / "server.key"]
    server, ca = serve("--token-file", tmp_path / "tokens", *tls), certificates / "ca.pem"
    for token in (None, "secre"):
        assert refusal(connect(server, token, ca), "double", ONES).reason == "unauthenticated"
    assert connect(server, "secret", ca).infer("double", ONES).tolist() == [2] * 4
    with pytest.raises((RefusedError, OSError)):
        connect(server, "secret").infer("double", ONES)


def test_mutual_tls_shuts_out_a_caller_without_a_certificate(serve, connect, certificates):
    tls = ["--tls-cert", certificates / "server.pem", "--tls-key", certificates / "server.key"]
    server = serve(*tls, "--tls-client-ca", certificates / "ca.pem")
    with pytest.raises((RefusedError, OSError)):
        connect(server, ca=certificates / "ca.pem").infer("double", ONES)
    assert server.metric("tilewire_model_requests_total") == 0


def test_limits_on_work_and_memory(serve, folder, connect):
    graph = tw.Graph()
    x = graph.input("x", "float32", ("n", 1))
    graph.save(folder / "wide.tw", outputs={"y": x.expand(x.shape[0], 1024)})
    caller = connect(serve("--max-operations", 10**12, "--memory-limit", "128MiB"))
    assert refusal(caller, "slow", MANY).reason == "operations_limit"
    assert refusal(caller, "wide", MANY).reason == "memory_limit"


def test_a_deadline_ends_the_work(serve, connect):
    server = serve()
    assert refusal(connect(server), "slow", MANY, timeout=0.2).reason == "deadline_exceeded"
    raw.await_idle(server)


def test_a_full_server_refuses_at_once(serve, connect):
    server = serve("--max-calls", 1)
    blocker = raw.connect(server).MatMul.future(raw.endless_product())
    raw.await_metric(server, "calls_in_flight", 1)
    assert refusal(connect(server), "double", ONES).reason == "call_limit"
    blocker.cancel()


def test_calls_of_all_front_ends_share_a_batch(serve, folder):
    save_scaling(folder / "wide.tw", 3, 2048)
    server = serve("--threads", 1)
    with ExitStack() as stack, ThreadPoolExecutor(len(FRONT_ENDS)) as threads:
        callers = [stack.enter_context(closing(kind(server))) for kind in FRONT_ENDS]

        def call(index):
            return set(callers[index].infer("wide", np.full((1, 2048), index, np.float32)))

        def has_batched():
            assert list(threads.map(call, range(len(callers)))) == [{0}, {3}, {6}, {9}]
            runs, calls = (server.metric(f"tilewire_batch_size_{x}") for x in ("count", "sum"))
            return calls > runs

        wait_until(has_batched, "calls run as one")


def test_a_shutdown_lets_a_running_call_finish(serve, connect):
    server = serve("--threads", 1)
    with ThreadPoolExecutor(1) as background:
        running = background.submit(connect(server).infer, "slow", MANY[:64])
        raw.await_metric(server, "workers_busy", 1)
        server.process.send_signal(signal.SIGTERM)
        assert set(running.result()) == {64 * 256}
    assert server.process.wait(60) == 0


def test_a_slow_call_is_logged_with_its_model_shapes_and_phases(serve, connect):
    server = serve("--slow-call", "1ms")
    connect(server).infer("slow", MANY[:4])
    (line,) = wait_until(lambda: server.logged("call"), "the call is logged")
    assert (line["model"], line["version"], line["shapes"]) == ("slow", 1, "[4,1]")
    assert line["peer"].startswith("ipv4:127.0.0.1:")
    assert 0 < line["compute_seconds"] < line["seconds"]


def test_a_slow_program_is_logged_by_the_handle_that_lists_show(serve, folder):
    server = serve("--slow-call", "1ms")
    with tw.Client(server.address) as client, closing(Own(server)) as own:
        result = client.load(folder / "slow.tw").run({"x": MANY[:4]})["y"]
        (program,) = client.list_programs()
        assert result.tobytes() == own.infer("slow", MANY[:4]).tobytes()
    logged = [
        line["program"]
        for line in server.logged("call")
        if line["op"] == "run" and "program" in line
    ]
    assert logged == [program.handle]
