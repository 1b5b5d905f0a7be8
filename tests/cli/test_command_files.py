"""How the command reads and writes .npy files."""

import io
import re
import struct

import numpy as np
import pytest
from reference import assert_same, small

import tilewire as tw

DTYPES = ["f2", "f4", "f8", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "?"]


def npy(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def with_header(text, data=b""):
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(text)) + text.encode() + data


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_is_read_in_either_byte_order(command, rng, dtype):
    x = small(rng, (3, 5), dtype)
    assert_same(command.result("materialize", x), x)
    assert_same(command.result("materialize", x.astype(x.dtype.newbyteorder(">"))), x)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_fortran_order_is_read_in_every_version(command, rng, version):
    x = np.asfortranarray(small(rng, (2, 3, 4), np.float64))
    (command.folder / "x.npy").write_bytes(npy(x, version))
    assert_same(command.result("materialize", "x.npy"), x)


@pytest.mark.parametrize("shape", [(), (0,), (1,), (3, 0, 2), (1, 4), (2, 1, 3)])
@pytest.mark.parametrize("order", ["C", "F"])
def test_results_are_written_in_the_order_asked_for(command, rng, shape, order):
    x = small(rng, shape)
    result = command.result("materialize", x, "--out-order", order)
    assert_same(result, x)
    assert result.flags[order]


def test_a_terse_header_with_unaligned_data_is_read(command):
    header = '{"shape":(2L,),"fortran_order":False,"descr":"<f8"}'
    (command.folder / "x.npy").write_bytes(with_header(header, struct.pack("<2d", 1, 2)))
    assert_same(command.result("materialize", "x.npy"), np.array([1.0, 2.0]))


def test_bfloat16_travels_as_two_byte_records(command):
    x = np.array([1, -2.5], np.float32)
    halves = command.result("materialize", x, "--as", "bfloat16")
    assert_same(halves.view("u2"), (x.view("u4") >> 16).astype("u2"))
    assert_same(command.result("materialize", halves, "--as", "float32"), x)


SOUND = npy(np.ones((4, 4), np.float32))
DESCRIBED = "{'descr': '<f4', 'fortran_order': False, 'shape': %s}"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not a .npy file"),
        (b"1,2,3\n4,5,6\n", "not a .npy file"),
        (SOUND[:-1], "truncated"),
        (SOUND[:30], "truncated"),
        (SOUND[:9], "truncated"),
        (SOUND[:7], "truncated"),
        (SOUND[:6] + b"\x04" + SOUND[7:], "version 4"),
        (npy(np.array([1, "one"], object)), "object array"),
        (npy(np.zeros(2, "f4,i4")), "structured array"),
        (npy(np.zeros(2, np.complex64)), "'<c8' is not supported"),
        (with_header("{'descr': '<f4'}"), "damaged"),
        (with_header("{'descr': '<f4"), "damaged"),
        (with_header(DESCRIBED % "(-1,)"), "damaged"),
        (with_header(DESCRIBED % "(1000000000, 1000000000)"), "1000000000"),
        (with_header(DESCRIBED % str((1,) * 40)), "axes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_the_cause(command, content, cause):
    (command.folder / "bad.npy").write_bytes(content)
    message = command.error("materialize", "bad.npy")
    assert message.startswith("tilewire: bad.npy: ")
    assert cause in message


def test_a_missing_file_or_folder_is_named(command):
    assert "none.npy: No such file" in command.error("materialize", "none.npy")
    failed = command.run("materialize", np.ones(1), "-o", "none/y.npy", status=1)
    assert "none/y.npy: No such file" in failed.stderr


def test_a_failed_run_leaves_the_output_as_it_was(command):
    x = np.ones((2, 3), np.float32)
    command.result("materialize", x)
    assert "[2,3]" in command.error("matmul", "result.npy", "result.npy")
    assert_same(np.load(command.folder / "result.npy"), x)
    assert sorted(path.name for path in command.folder.iterdir()) == ["1.npy", "result.npy"]


def test_an_output_keeps_its_link_and_permissions(command):
    target = command.folder / "target.npy"
    target.touch(0o600)
    (command.folder / "result.npy").symlink_to(target)
    command.result("materialize", np.ones(2))
    assert_same(np.load(target), np.ones(2))
    assert target.stat().st_mode & 0o777 == 0o600


def test_a_dash_is_standard_input_and_output(command):
    x = np.arange(20_000, dtype=np.float32).reshape(-1, 2)
    printed = command.run("matmul", "-", np.eye(2, dtype="f4"), "-o", "-", stdin=npy(x)).stdout
    assert printed == npy(x)
    quantized = command.run("quantize", "-", "--scale", 1000, "-o", "-", stdin=npy(x))
    assert quantized.stdout == npy(np.rint(x / 1000).astype(np.int8))
    assert b"scales" in quantized.stderr
    twice = command.run("matmul", "-", "-", "-o", "-", stdin=npy(x), status=1)
    assert b"only one input" in twice.stderr
    assert not (command.folder / "-").exists()


def test_a_program_or_its_input_may_be_piped(command):
    g, x = tw.Graph(), np.ones(2, np.float32)
    g.save(command.folder / "double.tw", {"y": g.input("x", "float32", (2,)) * 2})
    program = (command.folder / "double.tw").read_bytes()
    assert command.run("run", "double.tw", "x=-", "-o", "y=-", stdin=npy(x)).stdout == npy(2 * x)
    assert command.run("run", "-", x, "-o", "-", stdin=program).stdout == npy(2 * x)


@pytest.mark.parametrize("dtype", ["uint8", "int64", "int16", "bool"])
@pytest.mark.parametrize(("op", "option"), [("matmul", "--a-as"), ("conv", "--x-as")])
def test_the_advice_to_cast_works(command, op, option, dtype):
    x, w = np.ones((1, 1, 1), dtype), np.full((1, 1, 1), 0.5, np.float32)
    advice = command.error(op, x, w)
    assert option in advice
    advised = re.search(r"cast .*?(float\d+)", advice)[1]
    assert_same(command.result(op, x, w, option, advised), w.astype(advised))


def test_the_advice_to_cast_a_programs_input_works(command):
    g, x = tw.Graph(), np.array([1, 200], np.uint8)
    g.save(command.folder / "half.tw", {"y": g.input("x", "float32", (2,)) / 2})
    advice = command.error("run", "half.tw", x).partition("cast it with ")[2].split()
    assert_same(command.result("run", "half.tw", x, *advice), x / np.float32(2))


def test_a_cast_to_integers_loses_nothing(command):
    assert_same(command.result("materialize", np.array([-3, 4]), "--as", "int8"), np.int8([-3, 4]))
    assert "300 does not fit" in command.error("materialize", np.array([300]), "--as", "int8")
    assert "0.5 does not fit" in command.error("materialize", np.array([0.5]), "--as", "int8")
