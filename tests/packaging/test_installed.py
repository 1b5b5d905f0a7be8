"""Programs outside the checkout use the installed C++ libraries and the Python client."""

import shutil
import sys
import venv
from pathlib import Path

import pytest
from harness import ROOT, output_of

PRODUCT = "19 22 43 50"


@pytest.fixture(scope="module")
def python_sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    output_of(sys.executable, "-m", "build", "--outdir", folder, ROOT / "client" / "python")
    return {
        "wheel": next(folder.glob("*.whl")),
        "sdist": next(folder.glob("*.tar.gz")),
        "git": f"git+{ROOT.as_uri()}#subdirectory=client/python",
    }


@pytest.mark.parametrize(("component", "unneeded"), [("client", "libtbb"), ("engine", "libgrpc")])
def test_a_cmake_project_runs_a_matmul(installation, server, tmp_path, component, unneeded):
    project = shutil.copytree(Path(__file__).with_name("consumer"), tmp_path / "project")
    settings = [f"-DCMAKE_PREFIX_PATH={installation}", f"-DCOMPONENT={component}"]
    output_of("cmake", "-GNinja", "-B", "build", *settings, cwd=project)
    output_of("cmake", "--build", "build", cwd=project)

    assert output_of(project / "build" / "consumer", server.address).strip() == PRODUCT
    commands = output_of("ninja", "-C", project / "build", "-t", "commands")
    assert unneeded not in commands
    assert f"{ROOT}/" not in commands


def test_the_programs_are_installed(installation):
    for program in ("tilewire", "tilewire-server"):
        assert "0.1.0" in output_of(installation / "bin" / program, "--version")


@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_the_readme_example_runs_after_pip_install(
    python_sources, readme_example, tmp_path, source
):
    venv.create(tmp_path / "venv")
    python = tmp_path / "venv" / "bin" / "python"
    pip = [sys.executable, "-m", "pip", "--python", python]
    output_of(*pip, "install", "--no-compile", python_sources[source])

    printed = output_of(python, "-I", "-c", readme_example("import tilewire"), cwd=tmp_path)
    assert printed.split() == ["(128,", "3072)", "True"]
    assert list(tmp_path.glob("venv/lib/*/site-packages/tilewire/py.typed"))
