"""Q8_0 and Q4_0 agree with the `gguf` package, bit for bit."""

import gguf
import numpy as np
import pytest
from reference import assert_same, assert_same_bits, normal

import tilewire as tw

FORMATS = [gguf.GGMLQuantizationType.Q8_0, gguf.GGMLQuantizationType.Q4_0]
pytestmark = pytest.mark.parametrize("kind", FORMATS, ids=lambda kind: kind.name)


def awkward_weights(rng):
    w = normal(rng, (300, 1024)) * np.float32(10.0 ** rng.integers(-7, 4, (300, 1)))
    w[0] = 0
    w[1] = rng.integers(-254, 255, 1024) / 2  # Ties.
    w[1, ::32] = 127
    w[2] = rng.choice([-1, 1], 1024)  # Peaks of both signs.
    return w


def test_quantizing_gives_the_same_bytes(rng, kind):
    w = awkward_weights(rng)
    blocks = tw.Blocks.quantize(w, kind.name.lower())
    assert (blocks.shape, blocks.dtype) == (w.shape, kind.name.lower())
    assert_same(blocks.data, gguf.quantize(w, kind))
    assert_same(tw.Blocks.quantize(np.asfortranarray(w, np.float64), kind).data, blocks.data)


def test_dequantizing_gives_the_same_values(client, rng, kind):
    data = gguf.quantize(awkward_weights(rng), kind)
    assert_same_bits(client.dequantize(tw.Blocks(data, kind)), gguf.dequantize(data, kind))


@pytest.mark.parametrize(("m", "k", "n"), [(1, 32, 1), (1, 1024, 70), (3, 96, 17), (50, 544, 130)])
def test_strict_products_equal_those_of_the_dequantized_weights(client, rng, kind, m, k, n):
    x, data = normal(rng, (m, k)), gguf.quantize(normal(rng, (n, k)), kind)
    expected = client.matmul(x, gguf.dequantize(data, kind).T)
    blocks = tw.Blocks(data, kind)
    assert_same_bits(client.matmul(x, blocks.T), expected)
    assert_same_bits(client.matmul(x, client.put(blocks).T), expected)
    assert client.matmul(x.astype(np.float16), blocks.T).dtype == np.float16


@pytest.mark.parametrize("m", [1, 5, 40])
def test_fast_products_err_by_no_more_than_8_bit_activations_do(client, rng, kind, m):
    x, blocks = normal(rng, (m, 512)), tw.Blocks.quantize(normal(rng, (70, 512)), kind)
    w = gguf.dequantize(blocks.data, kind).astype(np.float64)
    half_step = np.abs(x).max(axis=1, keepdims=True) / 254
    error = client.matmul(x, client.put(blocks).T, math="fast") - x @ w.T
    assert (np.abs(error) <= half_step * np.abs(w).sum(axis=1)).all()
    assert np.linalg.norm(error) < 0.02 * np.linalg.norm(x @ w.T)


def test_resident_blocks_stay_quantized(client, rng, kind):
    blocks = tw.Blocks.quantize(normal(rng, (8, 64)), kind)
    resident = client.put(blocks)
    assert resident.nbytes == blocks.data.nbytes
    assert_same(client.get(resident.handle).data, blocks.data)


def test_misuse_is_refused(client, rng, kind):
    with pytest.raises(tw.Error, match="weights is .4, 40.*multiple"):
        tw.Blocks.quantize(normal(rng, (4, 40)), kind)
    with pytest.raises(tw.Error, match="not finite"):
        tw.Blocks.quantize(np.full((1, 32), np.nan), kind)
    with pytest.raises(tw.Error, match="data is uint8 .2, 35."):
        tw.Blocks(np.zeros((2, 35), np.uint8), kind)
    blocks = tw.Blocks.quantize(normal(rng, (32, 32)), kind)
    for operand in (blocks, blocks[:2].T, blocks.T.flip(1)):
        with pytest.raises(tw.Error, match="INVALID_ARGUMENT.*b"):
            client.matmul(normal(rng, (2, 32)), operand)
