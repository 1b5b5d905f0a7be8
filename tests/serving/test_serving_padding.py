"""Padding that no output shows is left out, and calls of different lengths run as one."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import wait_until
from reference import assert_same_bits, normal

import tilewire as tw

WORDS, WIDTH, HEADS = 50, 256, 4


def load_encoder(client, ending, *, hides=True):
    """Two layers, whose output is `ending`: the "states", the "first" or their masked "mean"."""
    rng, g = np.random.default_rng(0), tw.Graph()
    ids, mask = (g.input(name, "int64", ("batch", "length")) for name in ("ids", "mask"))
    batch, length = ids.shape
    is_real = g.astype(mask, "bool") if hides else g.equal(mask, 0)

    def dense(x, outputs=WIDTH):
        return x @ (normal(rng, (x.shape[-1], outputs)) / np.float32(16))

    def heads(x):
        return dense(x).reshape(batch, length, HEADS, WIDTH // HEADS).permute(0, 2, 1, 3)

    x = g.gather(normal(rng, (WORDS, WIDTH)), ids) + tw.view(normal(rng, (128, WIDTH)))[:length]
    for _ in range(2):
        mixed = g.attention(heads(x), heads(x), heads(x), mask=is_real[:, None, None])
        x = g.layer_norm(x + mixed.permute(0, 2, 1, 3).reshape(batch, length, WIDTH))
        x = g.layer_norm(x + dense(g.gelu(dense(x, 8 * WIDTH))))
    if ending == "mean":
        weights = g.astype(is_real, "float32")[..., None]
        x = g.reduce_sum(x * weights, axes=[1]) / g.reduce_sum(weights, axes=[1])
    return client.load(g, outputs={"y": x[:, 0] if ending == "first" else x})


def sentences(rng, ends, length=None):
    mask = np.arange(length or max(ends)) < np.array(ends)[:, None]
    return {"ids": rng.integers(WORDS, size=mask.shape), "mask": mask.astype(np.int64)}


def run_padded(program, inputs):
    """A profiled run takes the whole plan, step by step."""
    outputs, info = program.run(inputs, profile=True, return_info=True)
    return outputs["y"], info.operations


@pytest.mark.parametrize("ending", ["mean", "first"])
@pytest.mark.parametrize("ends", [[3, 120, 9, 1, 30, 8, 64, 11], [17], [1]])
def test_padding_that_no_output_shows_is_not_computed(client, rng, ending, ends):
    program, inputs = load_encoder(client, ending), sentences(rng, ends, 128)
    expected, padded = run_padded(program, inputs)
    outputs, info = program.run(inputs, return_info=True)
    assert_same_bits(outputs["y"], expected)
    assert info.operations < padded / 2


@pytest.mark.parametrize(("ending", "hides"), [("states", True), ("mean", False)])
def test_positions_that_an_output_shows_are_all_computed(client, rng, ending, hides):
    program, inputs = load_encoder(client, ending, hides=hides), sentences(rng, [3, 9], 100)
    expected, padded = run_padded(program, inputs)
    outputs, info = program.run(inputs, return_info=True)
    assert_same_bits(outputs["y"], expected)
    assert info.operations == padded


def test_a_wrong_word_is_named_though_padding_is_left_out(client, rng):
    inputs = sentences(rng, [3, 9], 100)
    inputs["ids"][1, 4] = WORDS
    with pytest.raises(tw.Error, match="INVALID_ARGUMENT.*gather"):
        load_encoder(client, "mean").run(inputs)


@pytest.mark.parametrize(("ending", "hides"), [("mean", True), ("states", True), ("states", False)])
@pytest.mark.parametrize("threads", [1, 3])
def test_waiting_calls_of_different_lengths_run_as_one(start_server, rng, ending, hides, threads):
    server = start_server("--threads", threads)
    calls = [sentences(rng, [length, length - 1][: 1 + length % 2]) for length in range(9, 25)]
    with tw.Client(server.address) as client, ThreadPoolExecutor(8) as callers:
        program = load_encoder(client, ending, hides=hides)
        alone = [run_padded(program, inputs)[0] for inputs in calls]

        def has_batched():
            for outputs, expected in zip(callers.map(program.run, calls), alone, strict=True):
                np.testing.assert_array_equal(outputs["y"], expected)
            runs, total = (server.metric(f"tilewire_batch_size_{x}") for x in ("count", "sum"))
            return total > runs

        wait_until(has_batched, "calls run as one")
