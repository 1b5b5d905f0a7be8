"""What users do with the Python client and the command, in ways that every release must support.

A release's results are recorded under these names, so add scenarios and never change one. Each
returns values that JSON can hold. As a script, this prints the results of the named ones.
"""

import hashlib
import json
import sys
from pathlib import Path

import numpy as np
from harness import output_of

import tilewire as tw


def numbers(*shape, dtype="float32"):
    """Values that depend on no random generator. As floats, their sums need rounding."""
    whole = (np.arange(np.prod(shape)) * 37 % 101 - 50).reshape(shape)
    return (whole if dtype == "int8" else whole / 7).astype(dtype)


def bits(array):
    content = hashlib.sha256(np.ascontiguousarray(array).tobytes()).hexdigest()[:32]
    return f"{array.dtype} {list(array.shape)} {content}"


def save_program(path):
    """A small network. Its weights are both inline and resident, as floats and as integers."""
    g = tw.Graph()
    x = g.input("x", "float32", (None, 6, 6, 3))
    y = g.conv(x, numbers(8, 3, 3, 3), bias=numbers(8), pads=1, channels_last=True)
    y = g.max_pool(g.relu(y), 2, channels_last=True).reshape(-1, 72)
    scores = g.gelu(y @ numbers(16, 72).T * 0.001)
    chances, classes = g.top_k(g.softmax(scores), k=3)
    sums = g.matmul(g.quantize(scores, 0.05), numbers(16, 4, dtype="int8"))
    g.save(path, {"chances": chances, "classes": classes, "scores": scores, "sums": sums})


def matmul(c, _):
    return bits(c.matmul(numbers(5, 33), numbers(7, 33).T, bias=numbers(7), activation="gelu"))


def integer_matmul(c, _):
    return bits(c.matmul(numbers(4, 70, dtype="int8"), numbers(70, 3, dtype="int8")))


def conv(c, _):
    return bits(c.conv(numbers(2, 3, 9, 8), numbers(4, 3, 3, 3), strides=2, pads="same_upper"))


def view(c, _):
    return bits(c.materialize(tw.view(numbers(3, 4)).T.pad([(1, 0), (0, 2)], value=7)[::-1]))


def tiles(c, _):
    packed = c.pack(numbers(5, 7), tile=(2, 3), transpose_inner=True)
    return [bits(packed), bits(c.unpack(packed, shape=(5, 7), transpose_inner=True))]


def stream(c, _):
    """The operand and the result are too large for one message, and compress to little."""
    return bits(c.matmul(np.tile(numbers(4, 64), (4200, 1)), numbers(64, 64)))


def store(c, release):
    w = c.put(np.load(release / "tensor.npy"))
    listed = [tensor.handle for tensor in c.list_tensors()]
    return [w.handle, w.handle in listed, bits(c.get(w)), bits(c.matmul(w, w.T)), c.delete(w)]


def program(c, release):
    loaded = c.load(release / "program.tw")
    outputs = loaded.run({"x": numbers(2, 6, 6, 3)})
    return {"handle": loaded.handle} | {name: bits(value) for name, value in outputs.items()}


def explain(c, _):
    plan = c.explain("matmul", numbers(2, 3), numbers(3, 4))
    return [list(result.layout.shape) for result in plan.results.values()]


def failure(c, _):
    try:
        return c.look_up("0" * 64).handle
    except tw.Error as error:
        return [error.code.name, error.reason]


PYTHON = {
    f"python {scenario.__name__}": scenario
    for scenario in (
        *(matmul, integer_matmul, conv, view, tiles, stream),
        *(store, program, explain, failure),
    )
}

# Each is some command lines. The first word that a `put` prints replaces HANDLE in later ones.
COMMANDS = {
    "command matmul": ["matmul x.npy x.npy --transpose-b --activation silu -o out.npy"],
    "command conv": ["conv images.npy filters.npy --channels-last --pads 1 -o out.npy"],
    "command pack": ["pack x.npy --tile 4,8 --pad-value 1 -o out.npy"],
    "command unpack": ["unpack images.npy --shape 12,18 -o out.npy"],
    "command stream": ["materialize x.npy --view expand(6000,6,32) -o out.npy"],
    "command quantize": ["quantize x.npy --dtype int8 --scale 0.1 -o out.npy"],
    "command dequantize": ["dequantize bytes.npy --scale 0.3 -o out.npy"],
    "command requantize": ["requantize sums.npy --scale 0.4 --out-dtype int8 -o out.npy"],
    "command program": ["run program.tw images.npy -o scores=out.npy"],
    "command store": ["put x.npy", "get HANDLE -o out.npy", "delete HANDLE"],
}


def run_commands(lines, command, address, release, folder):
    operands = {
        "x": np.load(release / "tensor.npy"),
        "images": numbers(2, 6, 6, 3),
        "filters": numbers(4, 3, 3, 3),
        "bytes": numbers(3, 5, dtype="int8"),
        "sums": numbers(3, 5, dtype="int8").astype(np.int32),
    }
    for name, operand in operands.items():
        np.save(folder / name, operand)
    (folder / "program.tw").write_bytes((release / "program.tw").read_bytes())
    handle = ""
    for line in lines:
        words = line.replace("HANDLE", handle).split()
        printed = output_of(command, "--server", address, "--timeout", "60", *words, cwd=folder)
        handle = printed.split()[0] if words[0] == "put" else handle
    return [handle, bits(np.load(folder / "out.npy"))]


def run(name, address, release, command=None, folder=None):
    """Runs one scenario. Those of the command need that program and an empty folder."""
    if name in COMMANDS:
        return run_commands(COMMANDS[name], command, address, release, folder)
    with tw.Client(address, timeout=60, retries=0) as client:
        return PYTHON[name](client, release)


if __name__ == "__main__":
    server, fixtures, *names = sys.argv[1:]
    results = {name: run(name, server, Path(fixtures)) for name in names}
    print(json.dumps({"package": tw.__file__, "results": results}))
