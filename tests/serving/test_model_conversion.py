"""How a server has ONNX files converted: in a child process, within limits, and only once."""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from front_ends import save_scaling
from harness import BIN, Server, wait_until
from networks import Net

import tilewire as tw

ONES = np.ones((1, 32), np.float32)


def save_onnx(path, factor, **options):
    net = Net()
    y = net("MatMul", "x", np.eye(32, dtype=np.float32) * factor)
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(net.model({"x": ["batch", 32]}, y), path, **options)


def factor_of(server, name):
    with tw.Client(server.address, retries=0) as client:
        return client.model(name).run({"x": ONES})["y"][0, 0]


def errors(server):
    with tw.Client(server.address) as client:
        return {model.name: model.error for model in client.models()}


@pytest.fixture
def serve_with_converter(folder, tmp_path):
    """Serves the folder with this shell script as the only converter, or with none."""
    programs, servers = tmp_path / "far/from/the/build/bin", []
    programs.mkdir(parents=True)
    shutil.copy(BIN / "tilewire-server", programs)

    def start(script, *flags):
        converter = programs / "tilewire-convert"
        if script and not converter.exists():
            converter.write_text(f"#!/bin/sh\nPATH={os.defpath}\n{script}\n")
            converter.chmod(0o755)
        flags = ["--model-dir", folder, *flags]
        servers.append(Server(tmp_path, *flags, env={"PATH": ""}, programs=programs))
        return servers[-1]

    yield start
    for server in servers:
        server.kill()


def test_onnx_files_serve_and_the_folder_is_left_as_it_was(serve, folder):
    save_onnx(folder / "-o $(x).onnx", 2)
    save_onnx(folder / "triton/3/model.onnx", 3)
    (folder / "broken.onnx").write_text("version https://git-lfs")
    net = Net()
    onnx.save(net.model({"x": [4]}, net("Det", "x")), folder / "unsupported.onnx")
    before = sorted(folder.rglob("*"))
    server = serve()
    assert (factor_of(server, "-o $(x)"), factor_of(server, "triton")) == (2, 3)
    assert errors(server)["broken"].startswith("broken.onnx")
    assert "Det" in errors(server)["unsupported"]
    assert sorted(folder.rglob("*")) == before
    with tw.Client(server.address) as client:
        assert client.models()[0].outputs == {"y": ("float32", ("batch", 32))}


def test_new_external_weights_are_served(serve, folder, tmp_path):
    external = {"save_as_external_data": True, "location": "weights.bin"}
    save_onnx(folder / "m/1/model.onnx", 2, **external)
    save_onnx(tmp_path / "new/model.onnx", 3, **external)
    server = serve()
    assert factor_of(server, "m") == 2
    (tmp_path / "new/weights.bin").replace(folder / "m/1/weights.bin")
    wait_until(lambda: factor_of(server, "m") == 3, "the new weights serve")


def test_content_is_converted_once_unless_the_cache_is_damaged(
    serve_with_converter, folder, tmp_path
):
    real, runs = Path(sys.executable).with_name("tilewire-convert"), tmp_path / "runs"
    script = f'echo run >>"{runs}"; exec "{real}" "$@"'
    save_onnx(folder / "first.onnx", 2)
    assert factor_of(serve_with_converter(script), "first") == 2
    at_first = runs.read_text()
    (folder / "first.onnx").rename(folder / "renamed.onnx")
    assert factor_of(serve_with_converter(script), "renamed") == 2
    assert runs.read_text() == at_first
    (cached,) = (tmp_path / "converted").glob("*.tw")
    cached.write_bytes(cached.read_bytes()[:-1] + b"!")
    assert factor_of(serve_with_converter(script), "renamed") == 2
    assert runs.read_text() == at_first + "run\n"


def test_a_cache_that_cannot_be_written_only_costs_time(serve, folder, tmp_path):
    save_onnx(folder / "m.onnx", 2)
    (tmp_path / "file").touch()
    server = serve("--model-cache", tmp_path / "file/cache")
    assert factor_of(server, "m") == 2
    assert "cannot keep a conversion" in server.log()


@pytest.mark.parametrize(
    ("script", "flags", "cause"),
    [
        (None, [], "needs tilewire-convert"),
        ("sleep 600", ["--convert-timeout", "200ms"], "--convert-timeout"),
        ("kill -SEGV $$", [], "signal 11"),
        ("echo nonsense", [], "did not list"),
        (
            f"exec {sys.executable} -c 'import time; time.sleep(0.2); bytearray(1 << 30)'",
            ["--convert-memory-limit", "200MiB"],
            "--convert-memory-limit",
        ),
    ],
    ids=["missing", "slow", "crashing", "foreign", "greedy"],
)
def test_a_failing_converter_leaves_saved_programs_serving(
    serve_with_converter, folder, script, flags, cause
):
    save_onnx(folder / "m.onnx", 2)
    save_scaling(folder / "saved.tw", 5, 32)
    server = serve_with_converter(script, *flags)
    assert cause in errors(server)["m"]
    assert factor_of(server, "saved") == 5


def test_a_shutdown_ends_a_running_converter(serve_with_converter, folder, tmp_path):
    noted = tmp_path / "pid"
    server = serve_with_converter(f'echo $$ >"{noted}"; exec sleep 600')
    save_onnx(folder / "m.onnx", 2)
    pid = wait_until(lambda: noted.exists() and noted.read_text().strip(), "it converts")
    with tw.Client(server.address, retries=0) as client:
        assert [model.state for model in client.models()] == ["loading"]
    assert server.stop() == 0
    assert not Path("/proc", pid).exists()
