"""Q4_K, Q5_K and Q6_K agree with the `gguf` package, bit for bit."""

import gguf
import numpy as np
import pytest
from reference import assert_same, assert_same_bits, normal, random_blocks

import tilewire as tw

FORMATS = [gguf.GGMLQuantizationType[name] for name in ("Q4_K", "Q5_K", "Q6_K")]
pytestmark = pytest.mark.parametrize("kind", FORMATS, ids=lambda kind: kind.name)


def test_dequantizing_gives_the_same_values(client, rng, kind):
    data = random_blocks(rng, kind, (70, 1024))
    assert_same_bits(client.dequantize(tw.Blocks(data, kind)), gguf.dequantize(data, kind))


@pytest.mark.parametrize(
    ("m", "k", "n"), [(1, 256, 1), (1, 1280, 70), (3, 512, 17), (50, 768, 130)]
)
def test_strict_products_equal_those_of_the_dequantized_weights(client, rng, kind, m, k, n):
    x, data = normal(rng, (m, k)), random_blocks(rng, kind, (n, k))
    expected = client.matmul(x, gguf.dequantize(data, kind).T)
    blocks = tw.Blocks(data, kind.name.lower())
    assert_same_bits(client.matmul(x, blocks.T), expected)
    assert_same_bits(client.matmul(x, client.put(blocks).T), expected)


@pytest.mark.parametrize("m", [1, 5, 40])
def test_fast_products_err_by_no_more_than_8_bit_activations_do(client, rng, kind, m):
    x, data = normal(rng, (m, 1280)), random_blocks(rng, kind, (70, 1280))
    exact = x @ gguf.dequantize(data, kind).astype(np.float64).T
    error = client.matmul(x, client.put(tw.Blocks(data, kind)).T, math="fast") - exact
    assert 0 < np.linalg.norm(error) < 0.01 * np.linalg.norm(exact)


def test_a_tensor_of_a_gguf_file_goes_straight_to_the_server(client, rng, kind, tmp_path):
    data = random_blocks(rng, kind, (8, 512))
    writer = gguf.GGUFWriter(tmp_path / "model.gguf", "llama")
    writer.add_tensor("w", data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    (tensor,) = gguf.GGUFReader(tmp_path / "model.gguf").tensors
    resident = client.put(tw.Blocks(tensor.data, tensor.tensor_type))
    assert (resident.shape, resident.nbytes) == ((8, 512), data.nbytes)
    assert_same(client.get(resident.handle).data, data)


def test_misuse_is_refused(client, rng, kind):
    with pytest.raises(tw.Error, match="can be read, but not made"):
        tw.Blocks.quantize(normal(rng, (4, 256)), kind)
    with pytest.raises(tw.Error, match="data is uint8 .2, 143."):
        tw.Blocks(np.zeros((2, 143), np.uint8), kind)
    with pytest.raises(tw.Error, match="INVALID_ARGUMENT.*224"):
        client.matmul(normal(rng, (2, 224)), tw.Blocks(random_blocks(rng, kind, (4, 256)), kind).T)
