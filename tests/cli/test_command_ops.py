"""The commands that compute, against NumPy."""

import json

import gguf
import numpy as np
import pytest
import reference
from reference import assert_same, full_range, normal, random_blocks, small

import tilewire as tw


def test_matmul_with_float_stages(command, rng):
    a, b, bias, add = (small(rng, shape) for shape in [(2, 3, 4), (5, 4), (3,), (5,)])
    result = command.result(
        *["matmul", a, b, "--transpose-b", "--alpha", 2, "--bias", bias, "--bias-axis", -2],
        *["--add", add, "--beta", -1, "--activation", "leaky_relu", "--slope", 0.5],
        *["--clamp", "-inf,9", "--out-dtype", "float16", "--math", "fast"],
    )
    sums = 2 * a @ b.T + bias[:, None] - add
    assert_same(result, np.minimum(np.where(sums < 0, sums / 2, sums), 9).astype(np.float16))


def test_conv_with_a_window_and_groups(command, rng):
    x, w = small(rng, (2, 4, 8, 8)), small(rng, (6, 2, 3, 3))
    window = ["--strides", "2,1", "--pads", "1,0:2", "--dilations", "1,2", "--groups", 2]
    expected = reference.conv(
        x, w, strides=(2, 1), pads=[(1, 1), (0, 2)], dilations=(1, 2), groups=2
    )
    assert_same(command.result("conv", x, w, *window), expected)
    last = command.result("conv", x.transpose(0, 2, 3, 1), w, *window, "--channels-last")
    assert_same(last, expected.transpose(0, 2, 3, 1))
    same = command.result("conv", x, w, "--groups", 2, "--pads", "same_upper")
    assert_same(same, reference.conv(x, w, pads=1, groups=2))


@pytest.mark.parametrize("rounding", ["float", "double", "single"])
def test_quantized_matmul_with_scales_from_a_file(command, rng, rounding):
    a, b = full_range(rng, (4, 30), np.uint8), full_range(rng, (30, 3), np.int8)
    scales = rng.uniform(1e-4, 1e-3, 3)
    result = command.result(
        *["matmul", a, b, "--a-zero-point", 128, "--b-zero-point", "-1,0,1", "--scale", scales],
        *["--zero-point", 100, "--rounding", rounding, "--out-dtype", "uint8", "--max", 200],
    )
    sums = (a.astype(np.int64) - 128) @ (b.astype(np.int64) - [-1, 0, 1])
    assert_same(result, reference.requantize(sums, scales, 100, np.uint8, rounding).clip(max=200))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--multiplier 1073741824 --exponent -1", [2, -3, 75]),
        ("--like onnxruntime --input-scale .5 --weight-scale .25 --output-scale .5", [1, -2, 75]),
        (
            "--like tflite --input-scale .5 --weight-scale .25 --output-scale .5"
            " --activation relu6",
            [2, 0, 12],
        ),
        ("--integer-multiplier 3 --integer-offset 1 --integer-shift 1 --clamp -9,99", [9, -9, 99]),
        ("--fixed-point-tanh 0,2", [1, -2, 2]),
        ("--truncate --out-dtype uint8", [5, 246, 44]),
        ("--dequantize 0.5", [2.5, -5, 150]),
    ],
)
def test_requantize_options(command, options, expected):
    sums = np.array([[5, -10, 300]], np.int32)
    assert command.result("requantize", sums, *options.split()).tolist() == [expected]


@pytest.mark.parametrize("block_format", ["q4_k", "q5_k", "q6_k"])
def test_k_quants_are_read_but_not_made(command, rng, block_format):
    kind = gguf.GGMLQuantizationType[block_format.upper()]
    x, blocks = normal(rng, (3, 512)), random_blocks(rng, kind, (5, 512))
    floats = command.result("dequantize", blocks, "--as", block_format)
    assert_same(floats, gguf.dequantize(blocks, kind))
    inline = command.result("matmul", x, blocks, "--b-as", block_format, "--transpose-b")
    assert_same(inline, command.result("matmul", x, floats, "--transpose-b"))
    refusal = command.run("put", floats, "--as", block_format, status=1)
    assert "can be read, but not made" in refusal.stderr


@pytest.mark.parametrize("block_format", ["q8_0", "q4_0"])
def test_blocks_are_those_of_the_gguf_package(command, rng, block_format):
    kind = gguf.GGMLQuantizationType[block_format.upper()]
    x, w = normal(rng, (3, 64)), normal(rng, (5, 64))
    blocks = gguf.quantize(w, kind)
    assert_same(command.result("quantize", w, "--dtype", block_format), blocks)
    floats = command.result("dequantize", blocks, "--as", block_format)
    assert_same(floats, gguf.dequantize(blocks, kind))

    expected = command.result("matmul", x, floats, "--transpose-b")
    handle = command.run("put", w, "--as", block_format).stdout.strip()
    assert_same(command.result("matmul", x, f"@{handle}", "--transpose-b"), expected)
    inline = command.result("matmul", x, blocks, "--b-as", block_format, "--transpose-b")
    assert_same(inline, expected)
    assert_same(command.result("get", handle), blocks)


def test_quantize_prints_what_dequantize_needs(command):
    x = np.array([[-1, 126.5], [0, 255]], np.float32)
    printed = command.run("quantize", x, "--dtype", "uint8", "--axis", 0, "-o", "q.npy").stdout
    assert json.loads(printed) == {"axis": 0, "scales": [0.5, 1], "zero_points": [2, 0]}
    parameters = ["--scale", "0.5,1", "--zero-point", "2,0", "--axis", 0]
    assert_same(command.result("dequantize", "q.npy", *parameters), x)


def test_pack_unpack_and_tiled_operands(command, rng):
    x = small(rng, (2, 5, 7), np.int16)
    transposes = ["--transpose-inner", "--transpose-outer"]
    tiles = command.result(
        "pack", x, "--tile", "2,4", *transposes, "--pad-value", -9, "--outer-shape", "4,2"
    )
    expected = reference.tiles(
        x, (2, 4), transpose_inner=True, transpose_outer=True, pad_value=-9, outer_shape=(4, 2)
    )
    assert_same(tiles, expected)
    assert_same(command.result("unpack", tiles, "--shape", "2,5,7", *transposes), x)
    assert_same(command.result("materialize", tiles, "--view", "tiled(5,7,inner,outer)"), x)
    assert_same(command.result("materialize", x, "--out-tile", "2,4"), reference.tiles(x, (2, 4)))


def test_view_steps(command, rng):
    x = small(rng, (3, 4))
    steps = "T reshape(2, -1) expand(3,2,6) slice(::2,:,-2::-1) pad(0,1:0,0:-1,value=7) flip(1)"
    view = np.broadcast_to(x.T.reshape(2, -1), (3, 2, 6))[::2, :, -2::-1][..., :-1]
    expected = np.pad(view, [(0, 0), (1, 0), (0, 0)], constant_values=7)[:, ::-1]
    assert_same(command.result("materialize", x, "--view", steps), expected)


def test_run_takes_a_program_that_python_saved(command, rng):
    x, y, w = small(rng, (3, 64)), small(rng, (64,)), small(rng, (64, 64))
    np.save(command.folder / "x.npy", x)
    np.save(command.folder / "y.npy", y)
    g = tw.Graph()
    product = g.matmul(g.input("x", "float32", (None, 64)), w, name="dense")
    g.save(command.folder / "one.tw", {"product": product})
    g.save(command.folder / "two.tw", {"p": product, "s": product + g.input("y", "float32", (64,))})

    assert_same(command.result("run", "one.tw", "x.npy"), x @ w)
    outputs = ["-o", "p=p.npy", "-o", "s=s.npy"]
    ran = command.run("run", "two.tw", *outputs, "x=x.npy", "y=y.npy", "--profile")
    assert "dense" in ran.stderr
    assert_same(np.load(command.folder / "s.npy"), x @ w + y)
    assert "dense" in command.run("explain", "run", "one.tw", "x.npy").stdout
    assert "among: x, y" in command.error("run", "two.tw", "z=x.npy")

    command.run("run", "two.tw", "x=x.npy", "y=y.npy", "-o", "p=x.npy", "-o", "s=no/s", status=1)
    assert_same(np.load(command.folder / "x.npy"), x)


def test_explain_prints_the_plan_and_writes_nothing(command):
    x = np.ones((4, 4), np.float32)
    assert "matmul" in command.run("explain", "matmul", x, x, "-o", "c.npy").stdout
    assert not (command.folder / "c.npy").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--activation swish", '--activation is "swish"'),
        ("--clamp 1", "LOW,HIGH"),
        ("--a-zero-point 1.5", "not an integer"),
        ("--a-zero-point 3000000000", "out of range"),
        ("--out-dtype float", "--out-dtype"),
        ("--out-order K", "C or F"),
        ("--math loose", "strict or fast"),
        ("--rounding single", "need --scale"),
        ("--a-view turn(1)", '"turn"'),
        ("--a-view slice(1)", "START:STOP"),
        ("--a-view reshape(5)", "reshape"),
        ("--b-as int7", "int7"),
        ("--timeout soon", "--timeout"),
    ],
)
def test_a_bad_option_is_named(command, options, message):
    x = np.ones((2, 2), np.float32)
    assert message in command.error("matmul", x, x, *options.split())
