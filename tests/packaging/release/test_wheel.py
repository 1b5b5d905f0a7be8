"""The wheel with the server and the command, which ./dev package has put in build/dist."""

import email
import json
import re
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from harness import ROOT, Server, output_of
from networks import Net

DIST = ROOT / "build" / "dist"
# What a manylinux system must have. The kernel brings the first.
SYSTEM = re.compile(r"(linux-vdso|.*/ld-linux.*|lib(c|dl|gcc_s|m|pthread|rt|stdc\+\+|z))\.so")
# Nothing of the checkout or of the tests' environment is within reach.
BARE = {"PATH": ""}
X = np.arange(16, dtype=np.float32).reshape(4, 4)

LOCAL = """
import numpy as np, tilewire as tw
x = np.arange(16, dtype=np.float32).reshape(4, 4)
with tw.local(model_dir=".", model_cache="off") as c:
    print((c.matmul(x, x) == x @ x).all(), (c.model("product").run({"x": x})["y"] == x @ x).all())
"""


def contents(pattern):
    (path,) = DIST.glob(pattern)
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist() if name[-1] != "/"}


def pip_install(folder, *arguments):
    venv.create(folder)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin" / "python"]
    output_of(*pip, "install", "--no-compile", *arguments)
    return folder / "bin"


@pytest.fixture(scope="module")
def wheel():
    return contents("*manylinux*.whl")


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """The bin/ of a new environment that has the wheel."""
    (path,) = DIST.glob("tilewire-*-py3-none-manylinux*.whl")
    return pip_install(tmp_path_factory.mktemp("venv"), f"{path}[onnx]")


@pytest.fixture
def models(tmp_path):
    net = Net()
    onnx.save(net.model({"x": [4, 4]}, net("MatMul", "x", X)), tmp_path / "product.onnx")
    return tmp_path


def test_a_private_server_multiplies_and_serves_an_onnx_file(programs, models):
    assert output_of(programs / "python", "-c", LOCAL, cwd=models, env=BARE) == "True True\n"


def test_the_server_serves_a_folder_and_the_command_calls_it(programs, models, monkeypatch):
    monkeypatch.chdir(models)
    np.save("x.npy", X)
    server = Server(models, "--model-dir", ".", env=BARE, programs=programs)
    try:
        command = [programs / "tilewire", "--server", server.address]
        assert re.search(r"product .*ready", output_of(*command, "models", env=BARE))
        output_of(*command, "run", "product.onnx", "x=x.npy", "-o", "y.npy", env=BARE)
    finally:
        status = server.stop()
    np.testing.assert_array_equal(np.load("y.npy"), X @ X)
    assert status == 0


def test_the_programs_have_the_wheels_version(programs):
    (path,) = DIST.glob("*manylinux*.whl")
    for name in ("tilewire", "tilewire-server"):
        assert output_of(programs / name, "--version").split() == [name, path.name.split("-")[1]]


@pytest.mark.parametrize("name", ["tilewire", "tilewire-server"])
def test_a_program_loads_only_the_wheels_libraries_and_the_systems(programs, name):
    (program,) = programs.parent.glob(f"lib/*/site-packages/tilewire_programs/{name}")
    others = [
        line for line in output_of("ldd", program).splitlines() if not SYSTEM.match(line.strip())
    ]
    assert others
    assert [line for line in others if f"=> {programs.parent}/" not in line] == []


def test_it_has_the_licence_of_each_library(wheel):
    licences = {Path(name).name: text for name, text in wheel.items() if "/licenses/" in name}
    assert licences["LICENSE"] == (ROOT / "LICENSE").read_bytes()
    assert {"Apache-2.0", "libcli11-dev.copyright", "libgrpc-dev.copyright"} <= licences.keys()

    (listing,) = (text for name, text in wheel.items() if name.endswith("auditwheel.cdx.json"))
    _, *shared = json.loads(listing)["components"]
    assert len(shared) > 10
    assert {f"{library['name']}.copyright" for library in shared} <= licences.keys()


def test_it_holds_the_same_client_as_the_pure_wheel(wheel):
    def client(files):
        (text,) = (text for name, text in files.items() if name.endswith("/METADATA"))
        metadata = email.message_from_bytes(text)
        return (
            {name: text for name, text in files.items() if name.startswith("tilewire/")},
            {
                re.sub("['\" ]", "", line).replace("_", "-")
                for line in metadata.get_all("Requires-Dist")
            },
            metadata["Requires-Python"],
        )

    assert client(wheel) == client(contents("*-any.whl"))


def test_the_client_alone_says_where_a_server_comes_from(tmp_path):
    python = pip_install(tmp_path, *DIST.glob("*-any.whl")) / "python"
    script = "import tilewire; tilewire.local()"
    result = subprocess.run(
        [python, "-c", script], env=BARE, capture_output=True, text=True, check=False
    )
    assert "it comes with tilewire's wheel for Linux" in result.stderr
