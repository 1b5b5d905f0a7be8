"""A release's Python client, examples and C++ programs work with today's libraries and server."""

import json
import os
import re
import sys
from pathlib import Path

import networks
import pytest
import scenarios
from harness import ROOT, output_of
from PIL import Image
from releases import RELEASES
from safetensors.numpy import save_file


@pytest.fixture(scope="module", params=RELEASES, ids=str)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def source(release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    output_of("tar", "--extract", "--file", release.folder / "source.tar.xz", cwd=folder)
    return folder


def python_with(tree, *arguments):
    """Runs Python with the client of that source tree."""
    path = f"{tree / 'client' / 'python'}:{ROOT / 'tests'}"
    return output_of(sys.executable, *map(str, arguments), env=os.environ | {"PYTHONPATH": path})


@pytest.mark.parametrize("shared_memory", [False, True])
def test_its_python_client_gets_the_same_results(
    release, source, start_server, socket_folder, shared_memory
):
    server = start_server("--shared-memory-socket", socket_folder / "s" if shared_memory else "off")
    promised = {k: v for k, v in release.promises["results"].items() if k in scenarios.PYTHON}
    printed = python_with(source, scenarios.__file__, server.address, release.folder, *promised)
    report = json.loads(printed)
    assert Path(report["package"]).is_relative_to(source)
    assert report["results"] == promised
    assert (server.metric("tilewire_received_bytes_total") < 1 << 20) == shared_memory


def test_its_python_examples_print_the_same_with_either_client(source, server, rng, tmp_path):
    weights = networks.random_resnet_weights(rng, (1,) * 4, bottleneck=False, width=8, classes=6)
    save_file(weights, tmp_path / "weights")
    (tmp_path / "labels").write_text(json.dumps({"id2label": dict(enumerate("abcdef"))}))
    Image.new("RGB", (40, 40), (255, 0, 51)).save(tmp_path / "image.png")
    model = ["--weights", tmp_path / "weights", "--labels", tmp_path / "labels", "--size", 32]

    for script, arguments, line, count in [
        ("classify_image.py", [tmp_path / "image.png", *model], r".*%  [a-f]", 5),
        ("similarity_search.py", ["--rows", 500], r"row (\d+): nearest is row \1, (.*)", 16),
    ]:
        command = [source / "client" / "examples" / script, "--server", server.address, *arguments]
        old, new = (re.findall(line, python_with(tree, *command)) for tree in (source, ROOT))
        assert len(old) == count
        assert new == old


def test_its_cpp_programs_build_and_run(release, source, installation, server, tmp_path):
    includes = (f'#include "{header}"\n' for header in release.promises["headers"])
    (source / "headers.cc").write_text("".join(includes))
    (source / "tilewire").mkdir()
    (source / "tilewire" / "tests").symlink_to(source / "tests")
    settings = [f"-DCMAKE_PREFIX_PATH={installation}", f"-DRELEASE={source}"]
    output_of("cmake", "-GNinja", "-S", Path(__file__).parent / "programs", *settings, cwd=tmp_path)
    output_of("cmake", "--build", tmp_path)

    assert output_of(tmp_path / "demo", server.address).count(" correct ") == 2
    assert output_of(tmp_path / "engine").split() == ["19", "22", "43", "50"]
