"""Served models, programs in lists, short handles and archives of tensors, from the command."""

import json

import numpy as np
import pytest
import safetensors.numpy
from front_ends import save_scaling

import tilewire as tw

X = np.float32([[1, 2, 3, 4]])


@pytest.fixture
def served(command, start_server, tmp_path):
    """The command, at a server of two versions of "scale", a model of two inputs and a bad file."""
    folder = tmp_path / "models"
    for version in (2, 3):
        save_scaling(folder / f"scale/{version}/model.tw", version)
    graph = tw.Graph()
    a, b = (graph.input(name, "float32", ("batch", 4)) for name in "ab")
    graph.save(folder / "minus.tw", outputs={"y": a - b})
    (folder / "broken.tw").write_text("broken")
    command.address = start_server("--model-dir", folder).address
    return command


def test_models_are_listed_with_their_tensors_and_errors(served):
    text = served.run("models").stdout
    assert "scale  version 3  ready" in text
    assert "input   x  float32 [batch, 4]" in text
    assert "error   broken.tw" in text
    listed = json.loads(served.run("models", "--json").stdout)
    assert [model["state"] for model in listed] == ["failed", "ready", "ready", "ready"]


def test_a_model_runs_by_name(served):
    np.testing.assert_equal(served.result("run", "scale", X), 3 * X)
    np.testing.assert_equal(served.result("run", "scale", "--model-version", 2, X), 2 * X)
    assert 'no model named "scal"' in served.error("run", "scal", X)
    assert "could not be loaded" in served.error("run", "broken", X)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("t.npz", lambda path, tensors: np.savez(path, **tensors)),
        ("packed.npz", lambda path, tensors: np.savez_compressed(path, **tensors)),
        ("t.safetensors", lambda path, tensors: safetensors.numpy.save_file(tensors, path)),
    ],
)
def test_archives_give_tensors_by_name(served, name, save):
    path = served.folder / name
    save(path, {"a": 5 * X, "b": X})
    np.testing.assert_equal(served.result("run", "minus", name), 4 * X)
    np.testing.assert_equal(served.result("run", "scale", f"{name}:a"), 15 * X)
    assert "one of its 2 tensors: a, b" in served.error("matmul", name, X.T)
    path.write_bytes(path.read_bytes()[:-5])
    assert name in served.error("run", "scale", f"{name}:b")


def test_an_output_name_must_not_promise_another_format(command):
    assert "not as .npz" in command.run("matmul", X, X.T, "-o", "y.npz", status=1).stderr
    assert not (command.folder / "y.npz").exists()


def test_printed_handles_are_accepted_and_programs_are_listed(served):
    with tw.Client(served.address) as client:
        resident = client.put(X.T)
        program = client.load(served.folder / "models/minus.tw")
        listed = json.loads(served.run("list", "--json").stdout)
        assert [entry["kind"] for entry in listed] == ["tensor", "program"]
        assert "last used" in served.run("list").stdout
        assert served.result("matmul", X, f"@{resident.handle[:12]}").tolist() == [[30]]
        served.run("delete", resident.handle[:12])
        assert client.delete(program)
        assert (client.list_tensors(), client.list_programs()) == ([], [])
        assert not program.run({"a": X, "b": X})["y"].any()
