"""Pack, Unpack, and tiled operands and results."""

import itertools

import numpy as np
import pytest
import reference
from reference import ALL_DTYPES, assert_same, scrambled, small

import tilewire as tw

TRANSPOSES = [
    {"transpose_inner": inner, "transpose_outer": outer}
    for inner, outer in itertools.product([False, True], repeat=2)
]


@pytest.mark.parametrize("dtype", ALL_DTYPES)
def test_pack_and_unpack(client, rng, dtype):
    for transposes in TRANSPOSES * 4:
        shape = (*rng.integers(1, 3, rng.integers(2)), *rng.integers(1, 40, 2))
        x = rng.integers(0, 100, shape).astype(dtype)
        tile = tuple(rng.choice([1, 3, 4, 8, 16], 2))
        roomy = tuple(np.array(shape[-2:]) // tile + rng.integers(1, 3, 2))
        options = {"pad_value": 1, "outer_shape": roomy if rng.integers(2) else None, **transposes}

        packed = client.pack(scrambled(rng, x), tile=tile, **options)
        assert_same(packed, reference.tiles(x, tile, **options))
        assert_same(client.unpack(packed, shape=x.shape, **transposes), x)


def test_a_64_bit_pad_value_is_exact(client):
    for dtype, value in ((np.uint64, 2**64 - 1), (np.int64, 1 - 2**63)):
        packed = client.pack(np.zeros((1, 1), dtype), tile=(1, 2), pad_value=value)
        assert packed.ravel().tolist() == [0, value]


@pytest.mark.parametrize("transposes", TRANSPOSES)
def test_tiled_operands(client, rng, transposes):
    a, b = small(rng, (2, 21, 30)), small(rng, (30, 19))
    a_tiles = client.pack(a, tile=(8, 4), pad_value=np.nan, **transposes)
    b_tiles = client.pack(b, tile=(4, 16), pad_value=np.nan, outer_shape=(9, 2), **transposes)
    for hold in (lambda tiles: scrambled(rng, tiles), client.put):
        left = tw.tiled(hold(a_tiles), a.shape, **transposes)
        right = tw.tiled(hold(b_tiles), b.shape, **transposes)
        assert_same(client.matmul(left, right), a @ b)
        assert_same(client.materialize(right.T[::-2]), b.T[::-2])
        assert_same(client.get(client.put(right)), b)


@pytest.mark.parametrize("transposes", TRANSPOSES)
@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_tiled_results(client, rng, transposes, dtype):
    a, b = small(rng, (2, 21, 30), dtype), small(rng, (30, 19), dtype)
    expected = (a.astype(int) @ b.astype(int) + 1).astype(np.int32 if dtype is np.int8 else dtype)
    layout = tw.Tiling(8, 4, **transposes)
    product = client.matmul(a, b, bias=np.ones(19, expected.dtype), out_layout=layout)
    assert product.shape == expected.shape
    assert_same(product.tiles, reference.tiles(expected, (8, 4), **transposes))
    assert_same(client.materialize(product), expected)


def test_a_tiled_convolution_result(client, rng):
    x, w = small(rng, (1, 3, 9, 10)), small(rng, (5, 3, 3, 3))
    result = client.conv(x, w, out_layout=tw.Tiling(4, 3))
    assert_same(result.tiles, reference.tiles(reference.conv(x, w), (4, 3)))
