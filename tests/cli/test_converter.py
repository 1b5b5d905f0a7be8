"""`tilewire-convert`, alone and under `tilewire run`."""

import os
import shutil
import subprocess

import numpy as np
import onnx
import pytest
from harness import BIN, PATIENCE
from reference import assert_same

CONVERTER = BIN.parent / "venv" / "bin" / "tilewire-convert"

TABLE = np.arange(40, dtype=np.float32).reshape(10, 4)
IDS, KEEP = np.array([3, 9, 0]), np.array([True, False, True])
LOOK_UP = """(int64[n] ids, bool[n] keep) => (float[n, 4] rows, int64[n] kept, bool[n] dropped) {
    rows = Gather(table, ids)
    negated = Neg(ids)
    kept = Where(keep, ids, negated)
    dropped = Not(keep)
}"""
RESHAPE = "(float[n, 6] x, int64[2] shape) => (float[a, b] y) { y = Reshape(x, shape) }"
ANY_RANK = "(float[] x) => (float[] y) { y = Transpose(x) }"


def save(path, text=LOOK_UP, **options):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> g {text}')
    model.graph.initializer.append(onnx.numpy_helper.from_array(TABLE, "table"))
    onnx.save(model, path, "protobuf", **options)


@pytest.fixture
def convert(command):
    """Runs the converter in the command's folder, and returns its errors."""

    def run(*arguments, status=0):
        before = sorted(command.folder.iterdir())
        finished = subprocess.run(
            [CONVERTER, *arguments],
            cwd=command.folder,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
            check=False,
        )
        assert (finished.returncode, finished.stdout) == (status, ""), finished.stderr
        if status == 1:
            assert finished.stderr.startswith("tilewire-convert: ")
            assert finished.stderr.count("\n") == 1
            assert sorted(command.folder.iterdir()) == before
        return finished.stderr

    return run


def test_a_converted_model_is_the_program_that_load_onnx_makes(convert, client, tmp_path):
    save(tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    convert("m.onnx", "-o", "strict.tw")
    convert("m.onnx", "-o", "fast.tw", "--math", "fast")
    for math in ("strict", "fast"):
        client.load_onnx(tmp_path / "m.onnx", math=math).save(tmp_path / "loaded.tw")
        assert (
            client.load(tmp_path / f"{math}.tw").handle
            == client.load(tmp_path / "loaded.tw").handle
        )
    outputs = client.load(tmp_path / "strict.tw").run({"ids": IDS, "keep": KEEP})
    assert_same(outputs["rows"], TABLE[IDS])


def test_run_converts_a_model_of_any_name_and_leaves_nothing_behind(command):
    name, temporary = "-a $(model); b.ONNX", command.folder / "temporary"
    temporary.mkdir()
    save(command.folder / name)
    np.save(command.folder / "ids.npy", IDS)
    np.save(command.folder / "keep.npy", KEEP)
    outputs = [word for y in ("rows", "kept", "dropped") for word in ("-o", f"{y}={y}.npy")]
    inputs = ["ids=ids.npy", "keep=keep.npy"]
    command.run("run", *outputs, "--", name, *inputs, env={"TMPDIR": str(temporary)})
    assert_same(np.load(command.folder / "rows.npy"), TABLE[IDS])
    assert_same(np.load(command.folder / "kept.npy"), np.where(KEEP, IDS, -IDS))
    assert_same(np.load(command.folder / "dropped.npy"), ~KEEP)
    assert len(list(command.folder.rglob("*"))) == 7
    assert "gather" in command.run("explain", "run", f"./{name}", *inputs).stdout


def test_a_value_can_be_fixed(command, convert):
    save(command.folder / "m.onnx", RESHAPE)
    x = np.arange(12, dtype=np.float32).reshape(2, 6)
    assert "['shape']; fix them with --constant" in command.error("run", "m.onnx", x)
    assert_same(command.result("run", "m.onnx", x, "--constant", "shape=[-1, 4]"), x.reshape(3, 4))
    np.save(command.folder / "shape.npy", [4, 3])
    convert("m.onnx", "-o", "m.tw", "--constant", "shape=shape.npy", "--shape", "x=2,_")
    assert_same(command.result("run", "m.tw", x), x.reshape(4, 3))
    assert "[1,6]" in command.error("run", "m.tw", x[:1])
    assert "--math=fast is for an .onnx file" in command.error("run", "m.tw", x, "--math", "fast")


def test_a_shape_can_be_fixed(command):
    save(command.folder / "m.onnx", ANY_RANK)
    assert "fix those with --shape" in command.error("run", "m.onnx", TABLE)
    assert_same(command.result("run", "m.onnx", TABLE, "--shape", "x=_,4"), TABLE.T)


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("none.onnx -o m.tw", 1, "none.onnx: No such file"),
        ("m.onnx -o none/m.tw", 1, "none/m.tw: No such file"),
        ("m.onnx -o /dev/full", 1, "/dev/full: No space"),
        ("m.onnx -o ./m.onnx", 1, "the output is the model itself"),
        ("m.onnx -o m.tw --shape x=1", 1, "the inputs are ['ids', 'keep']"),
        ("m.onnx -o m.tw --shape ids=1,2", 1, "2 axes, but it has 1"),
        ("m.onnx -o m.tw --constant ids=[0.5]", 1, "not of its type, int64"),
        ("m.onnx -o m.tw --constant ids=one", 1, "no .npy file or JSON"),
        ("m.onnx -o m.tw --shape ids=-1", 2, "not lengths"),
        ("m.onnx -o m.tw --math quick", 2, "quick"),
        ("m.onnx", 2, "--output"),
    ],
)
def test_a_mistake_is_named(convert, tmp_path, arguments, status, cause):
    save(tmp_path / "m.onnx")
    assert cause in convert(*arguments.split(), status=status)


def test_a_model_that_is_refused_leaves_the_old_output(command, convert, tmp_path):
    save(tmp_path / "m.onnx", "(float[n] x) => (int64[1, m] y) { y = NonZero(x) }")
    (tmp_path / "m.tw").write_text("old")
    assert "NonZero" in convert("m.onnx", "-o", "m.tw", status=1)
    (tmp_path / "m.onnx").write_bytes((tmp_path / "m.onnx").read_bytes()[:-30])
    assert "m.onnx cannot be read as ONNX" in convert("m.onnx", "-o", "m.tw", status=1)
    assert "m.onnx: " in convert("m.onnx", "-o", "m.tw", "--shape", "x=1", status=1)
    assert command.error("run", "m.onnx").startswith("tilewire: m.onnx cannot be read as ONNX")
    assert (tmp_path / "m.tw").read_text() == "old"


def test_the_converter_is_sought_beside_the_command_then_in_venv_then_on_path(tmp_path):
    (tmp_path / "bin").mkdir()
    program = shutil.copy(BIN / "tilewire", tmp_path / "bin")

    def error():
        finished = subprocess.run(
            [program, "run", "m.onnx", "-o", "y.npy"],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            env={"PATH": f"{os.pathsep}{tmp_path / 'path'}"},
            timeout=PATIENCE,
            check=False,
        )
        assert finished.returncode == 1
        return finished.stderr

    assert "m.onnx: an ONNX model needs tilewire-convert" in error()
    for folder, ending, report in [
        ("path", "echo broken >&2; exit 3", "exited with status 3: broken"),
        ("venv/bin", "kill -9 $$", "was ended by signal 9"),
        ("bin", "exit 4", "exited with status 4"),
    ]:
        script = tmp_path / folder / "tilewire-convert"
        script.parent.mkdir(parents=True, exist_ok=True)
        script.write_text(f"#!/bin/sh\n{ending}\n")
        script.chmod(0o755)
        assert f"{script} {report}" in error()
