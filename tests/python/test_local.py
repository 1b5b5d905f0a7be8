"""tw.local() starts a private server, which never outlives its owner."""

import gc
import signal
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from harness import PATIENCE, output_of, wait_until
from networks import Net

import tilewire as tw

X = np.arange(16, dtype=np.float32).reshape(4, 4)


@pytest.fixture(autouse=True)
def temporary(socket_folder, monkeypatch):
    """Where the servers of this test keep their files."""
    monkeypatch.setenv("TMPDIR", str(socket_folder))
    monkeypatch.setattr(tempfile, "tempdir", str(socket_folder))
    return socket_folder


def servers_in(folder):
    """How many running processes listen in it."""
    count = 0
    for process in Path("/proc").glob("[0-9]*"):
        try:
            count += f"--listen=unix:{folder}/".encode() in (process / "cmdline").read_bytes()
        except OSError:
            continue  # It has just ended.
    return count


def test_it_computes_and_leaves_nothing_behind(temporary):
    with tw.local() as client:
        np.testing.assert_array_equal(client.matmul(X, X), X @ X)
        assert servers_in(temporary) == 1
    assert servers_in(temporary) == 0
    assert not list(temporary.iterdir())
    client.close()


def test_it_listens_only_in_a_folder_of_its_users(temporary):
    with tw.local() as client:
        (serving,) = (line for line in client.server_log() if line["message"] == "serving")
        (folder,) = temporary.iterdir()
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert serving["listen"] == f"unix:{folder}/grpc"
    assert serving["metrics_listen"] == serving["http_listen"] == serving["health_listen"] == ""


def test_each_has_a_store_of_its_own_that_other_clients_can_reach():
    with tw.local() as first, tw.local() as second, tw.Client(first.addresses[0]) as guest:
        handle = first.put(X).handle
        np.testing.assert_array_equal(guest.get(handle), X)
        with pytest.raises(tw.Error, match=handle[:8]):
            second.get(handle)


def test_keywords_are_flags_and_variables_are_ignored(monkeypatch):
    monkeypatch.setenv("TILEWIRE_TOKEN_FILE", "/absent")
    with tw.local(threads=3, max_queue=7, log_level="error") as client:
        (serving,) = (line for line in client.server_log() if line["message"] == "serving")
    assert (serving["threads"], serving["max_queue"]) == (3, 7)


def test_its_models_are_ready_when_it_returns(tmp_path):
    net = Net()
    onnx.save(net.model({"x": [4, 4]}, net("MatMul", "x", X)), tmp_path / "product.onnx")
    with tw.local(model_dir=tmp_path, model_cache="off") as client:
        assert [model.state for model in client.models()] == ["ready"]
        np.testing.assert_array_equal(client.model("product").run({"x": X})["y"], X @ X)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"threads": 0}, "--threads: 0 is not between"),
        ({"thraeds": 1}, "--thraeds"),
        ({"model_dir": "/absent"}, "/absent is not a folder"),
        ({"token_file": "/absent"}, "/absent"),
    ],
)
def test_a_server_that_does_not_start_says_why(temporary, flags, cause):
    with pytest.raises(tw.Error, match=cause):
        tw.local(**flags)
    assert not list(temporary.iterdir())


def test_it_ends_when_its_client_is_collected(temporary):
    client = tw.local()
    assert servers_in(temporary) == 1
    del client
    gc.collect()
    assert servers_in(temporary) == 0


def test_it_ends_when_python_does(temporary):
    output_of(sys.executable, "-c", "import tilewire as tw; client = tw.local()")
    assert servers_in(temporary) == 0
    assert not list(temporary.iterdir())


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.parametrize("child", ["", "if not os.fork(): os.read(0, 1); os._exit(0)"])
def test_it_ends_when_python_is_killed(temporary, number, child):
    script = f"import os, tilewire as tw\nc = tw.local()\n{child}\nprint(flush=True)\nos.read(0, 1)"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as python:
        python.stdout.readline()
        assert servers_in(temporary) == 1
        python.send_signal(number)
        assert python.wait(PATIENCE) == -number
        wait_until(lambda: servers_in(temporary) == 0, "the server ends")


def test_it_outlives_ctrl_c_and_a_forked_child():
    script = """
import os, signal, sys, numpy as np, tilewire as tw
client = tw.local()
if not os.fork():
    sys.exit()
os.wait()
signal.signal(signal.SIGINT, lambda *_: None)
os.killpg(0, signal.SIGINT)
print(client.matmul(np.eye(2, dtype="f"), np.eye(2, dtype="f")).trace())
"""
    printed = output_of(sys.executable, "-c", script, start_new_session=True, timeout=PATIENCE)
    assert printed == "2.0\n"
