"""Random chains of view steps read what NumPy's equivalents do."""

import ctypes
import subprocess

import numpy as np
import pytest
from reference import ALL_DTYPES, assert_same, scrambled, small

import tilewire as tw


def reshape(rng, view, array):
    lengths, rest = [], array.size
    for _ in range(rng.integers(0, 4)):
        lengths.append(int(rng.choice([n for n in range(1, rest + 1) if rest % n == 0] or [2])))
        rest //= lengths[-1]
    shape = rng.permutation([*lengths, rng.choice([-1, rest])])
    return view.reshape(shape), array.reshape(shape)


def permute(rng, view, array):
    axes = rng.permutation(array.ndim) - array.ndim * rng.integers(0, 2, array.ndim)
    return view.permute(axes), array.transpose(axes)


def expand(rng, view, array):
    leading = [2] * int(array.ndim < 4 and rng.integers(2))
    shape = [*leading, *(int(rng.integers(1, 4)) if n == 1 else n for n in array.shape)]
    return view.expand(shape), np.broadcast_to(array, shape)


def pad(rng, view, array):
    value = int(rng.integers(0, 2 if array.dtype == bool else 100))
    pads = []
    for axis, length in enumerate(array.shape):
        before = int(rng.integers(-min(length // 2, 2), 3))
        after = int(rng.integers(-min(length // 3, 2), 3))
        pads.append((before, after))
        kept = array.take(np.arange(max(-before, 0), length - max(-after, 0)), axis)
        before, after = (
            np.full(
                (*kept.shape[:axis], max(amount, 0), *kept.shape[axis + 1 :]), value, array.dtype
            )
            for amount in (before, after)
        )
        array = np.concatenate([before, kept, after], axis)
    return view.pad(pads, value), array


def index(rng, view, array):
    def item(length):
        if length and rng.random() < 0.1:
            return int(rng.integers(-length, length))
        start, stop = (None if rng.random() < 0.85 else int(rng.integers(-6, 7)) for _ in range(2))
        return slice(start, stop, int(rng.choice([1, 1, -1, 2, -2, 3])))

    key = [item(length) for length in array.shape[: rng.integers(array.ndim + 1)]]
    key = (*key, ..., *[None] * int(array.ndim < 4 and rng.random() < 0.2))
    return view[key], array[key]


def flip(rng, view, array):
    axes = [axis for axis in range(array.ndim) if rng.integers(2)]
    return view.flip(axes), np.flip(array, axes)


def random_chain(rng, view, array):
    for step in rng.choice([reshape, permute, expand, pad, index, flip], rng.integers(1, 8)):
        if array.size < 3000:
            view, array = step(rng, view, np.asarray(array))
            assert view.shape == array.shape
    return view, np.asarray(array)


def random_base(rng, dtype):
    shape = rng.integers(1, 7, rng.integers(0, 5))
    return np.asarray(rng.integers(0, 2 if dtype is np.bool_ else 120, shape)).astype(dtype)


@pytest.mark.parametrize("dtype", ALL_DTYPES)
def test_materialize(client, rng, dtype):
    for _ in range(60):
        base = random_base(rng, dtype)
        start = client.put(base) if rng.integers(2) else tw.view(scrambled(rng, base))
        view, expected = random_chain(rng, start, base)
        assert_same(client.materialize(view), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.float64, np.int8])
def test_products_read_straight_from_views(client, rng, dtype):
    for _ in range(80):
        base = random_base(rng, dtype)
        view, array = random_chain(rng, tw.view(base), base)
        if array.ndim == 0:
            continue
        result = np.int32 if dtype is np.int8 else np.float64 if dtype is np.float64 else np.float32
        right, left = (
            small(rng, (array.shape[-1], 5), dtype),
            small(rng, (3, array.shape[-2:][0]), dtype),
        )
        wide = array.astype(result)
        assert_same(client.matmul(view, right, out_dtype=result), wide @ right.astype(result))
        assert_same(client.matmul(left, view, out_dtype=result), left.astype(result) @ wide)


def reader_in_c(name, shape, statements):
    loops = "".join(f"for (int64_t i{a} = 0; i{a} < {n}; ++i{a}) " for a, n in enumerate(shape))
    body = f"{statements}\n*out++ = valid ? storage[index] : fill;"
    return f"void {name}(const double* storage, double* out) {{ {loops}{{\n{body}\n}} }}\n"


def test_printed_index_expressions_compile_and_agree(client, rng, tmp_path):
    source, cases, kinds = "#include <stdint.h>\n", {}, set()
    for number in range(200):
        shape = rng.integers(1, 7, rng.integers(0, 5))
        base = np.arange(1000.0, 1000 + shape.prod()).reshape(shape)
        view, expected = random_chain(rng, tw.view(base), base)
        (printed,) = client.explain("materialize", view).views
        kinds.add(printed.kind)
        source += reader_in_c(f"read{number}", expected.shape, printed.index_expression)
        cases[f"read{number}"] = base, expected
    assert kinds == {"contiguous", "strided", "padded", "reshaped"}

    (tmp_path / "views.c").write_text(source)
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-o", "views.so", "views.c"], cwd=tmp_path, check=True
    )
    readers = ctypes.CDLL(str(tmp_path / "views.so"))
    for name, (base, expected) in cases.items():
        actual = np.full(expected.shape, np.nan)
        readers[name](base.ctypes, actual.ctypes)
        assert_same(actual, expected)
