"""Attention and rotary embedding against plain NumPy, and attention's bits, memory and deadline."""

import time

import numpy as np
import pytest
from harness import wait_until
from ml_dtypes import bfloat16
from nodes import apply, assert_close, assert_identical, evaluate
from reference import FLOATS, assert_same_bits, normal, scrambled

import tilewire as tw

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def plain(
    q,
    k,
    v,
    mask=True,
    bias=0,
    *,
    scale=None,
    causal=False,
    causal_offset=0,
    mask_value=-np.inf,
    softcap=0,
    zero_masked_rows=False,
):
    q, k, v, bias = (np.asarray(x).astype(float) for x in (q, k, v, bias))
    if min(q.ndim, k.ndim) > 2 and q.shape[-3] > k.shape[-3]:
        k, v = (x.repeat(q.shape[-3] // k.shape[-3], -3) for x in (k, v))
    scores = q @ k.swapaxes(-1, -2) * (q.shape[-1] ** -0.5 if scale is None else scale)
    if softcap:
        scores = softcap * np.tanh(scores / softcap)
    scores = np.where(mask, scores, mask_value) + bias
    if causal:
        scores = np.where(np.tri(*scores.shape[-2:], causal_offset, bool), scores, -np.inf)
    peak = scores.max(-1, keepdims=True, initial=-np.inf)
    weights = np.exp(scores - peak)
    result = weights / weights.sum(-1, keepdims=True) @ v
    return np.where(peak == -np.inf, 0 if zero_masked_rows else np.nan, result)


def attend(client, q, k, v, **options):
    """The arrays among the options are inputs too."""
    tensors = {key: options.pop(key) for key in ("mask", "bias") if key in options}

    def build(g, q, k, v, *rest):
        return g.attention(q, k, v, **dict(zip(tensors, rest, strict=True)), **options)

    return evaluate(client, build, q, k, v, *tensors.values())


@pytest.mark.parametrize("dtype", [np.float32, np.float16, bfloat16])
@pytest.mark.parametrize(
    "shapes",
    [
        [(1, 1), (1, 1), (1, 1)],
        [(5, 8), (7, 8), (7, 3)],
        [(2, 3, 70, 64), (2, 3, 301, 64), (2, 3, 301, 40)],
        [(2, 6, 9, 17), (2, 2, 33, 17), (2, 2, 33, 17)],
        [(2, 4, 1, 16), (1, 1, 600, 16), (1, 1, 600, 80)],
        [(1, 5, 16), (2, 3, 9, 16), (3, 9, 4)],
        [(3, 2, 2, 5, 600), (7, 600), (7, 4)],
        [(0, 2, 5, 8), (0, 2, 7, 8), (0, 2, 7, 8)],
        [(2, 0, 8), (2, 7, 8), (2, 7, 8)],
    ],
    ids=str,
)
def test_shapes_types_and_layouts(client, rng, shapes, dtype):
    operands = [normal(rng, shape, dtype) for shape in shapes]
    actual = attend(client, *operands)
    assert_close(actual, plain(*operands), dtype)
    assert_same_bits(attend(client, *(scrambled(rng, x) for x in operands)), actual)


@pytest.mark.parametrize(
    "options",
    [
        {"scale": 0.1},
        {"scale": 0},
        {"softcap": 1.5, "bias": (150,)},
        {"causal": True},
        {"causal": True, "causal_offset": 80, "mask": (2, 1, 1, 150)},
        {"causal": True, "causal_offset": -3},
        {"causal": True, "causal_offset": -3, "zero_masked_rows": True},
        {"mask": (70, 150), "bias": (4, 70, 150)},
        {"mask": (2, 1, 70, 1)},
        {"mask": (2, 1, 70, 1), "zero_masked_rows": True},
        {"mask": (2, 4, 70, 1), "mask_value": -1e30},
        {"mask": (150,), "mask_value": -1, "bias": (2, 1, 1, 150), "softcap": 3},
    ],
    ids=str,
)
def test_what_is_done_to_the_scores(client, rng, options):
    q, (k, v) = normal(rng, (2, 4, 70, 24)), normal(rng, (2, 2, 2, 150, 24))
    options = dict(options)
    if "mask" in options:
        options["mask"] = scrambled(rng, rng.random(options["mask"]) < 0.7)
    if "bias" in options:
        options["bias"] = scrambled(rng, normal(rng, options["bias"]))
    assert_close(attend(client, q, k, v, **options), plain(q, k, v, **options), np.float32)


def test_the_causal_offset_may_be_a_formula(client, rng):
    q, (k, v) = normal(rng, (3, 8)), normal(rng, (2, 10, 8))

    def build(g, q, k, v):
        return g.attention(q, k, v, causal=True, causal_offset=k.shape[0] - q.shape[0])

    assert_close(
        evaluate(client, build, q, k, v), plain(q, k, v, causal=True, causal_offset=7), np.float32
    )


def test_without_keys_every_row_is_masked(client):
    q, none = np.ones((2, 4), np.float32), np.ones((0, 4), np.float32)
    assert_identical(attend(client, q, none, none, zero_masked_rows=True), 0 * q)


@pytest.mark.parametrize("poison", [np.inf, -np.inf, np.nan])
def test_a_value_with_no_weight_counts_for_nothing(client, rng, poison):
    q, k, v = normal(rng, (3, 2, 300, 16))
    mask = rng.random(300) < 0.5
    mask[:140] = False  # So that whole blocks come before the first key that counts.
    poisoned_k, poisoned_v = (np.where(mask[:, None], x, np.float32(poison)) for x in (k, v))
    expected = attend(client, q, k, v, mask=mask)
    assert_same_bits(attend(client, q, poisoned_k, poisoned_v, mask=mask), expected)
    for low in (-np.inf, -10000):
        bias = np.where(mask, 0, low).astype(np.float32)
        assert_same_bits(attend(client, q, k, poisoned_v, bias=bias), expected)

    late = np.concatenate([v[:, :200], np.full_like(v[:, 200:], poison)], 1)
    causal = attend(client, q, k, late, causal=True)
    assert_same_bits(causal[:, :200], attend(client, q, k, v, causal=True)[:, :200])
    assert not np.isfinite(causal[:, 200:]).any()


@pytest.mark.parametrize("length", [1, 13, 64, 200])
@pytest.mark.parametrize("low", [None, -np.inf, np.finfo(np.float32).min, -10000], ids=str)
def test_the_same_bits_alone_in_a_batch_and_with_masked_padding(client, rng, length, low):
    alone = normal(rng, (3, 1, 2, length, 32))
    expected = attend(client, *alone)
    for padding in (1, 51, 400):
        batch = normal(rng, (3, 3, 2, length + padding, 32))
        batch[:, 1:2, :, :length] = alone
        mask = np.ones((3, 1, 1, length + padding), bool)
        mask[1, ..., length:] = False
        masking = {"mask": mask} if low is None else {"bias": np.where(mask, 0, low).astype("f4")}
        assert_same_bits(attend(client, *batch, **masking)[1:2, :, :length], expected)
    assert_same_bits(attend(client, alone[0, ..., -1:, :], *alone[1:]), expected[..., -1:, :])


def test_the_same_bits_at_any_thread_count(start_server, rng):
    operands, results = normal(rng, (3, 2, 333, 40)), []
    for threads in (1, 3):
        with tw.Client(start_server("--threads", threads).address) as client:
            results.append(attend(client, *operands, causal=True))
    assert_same_bits(*results)


def test_16384_tokens_fit_in_one_gibibyte(start_server, rng):
    server = start_server("--memory-limit", "1GiB")
    q, k, v = normal(rng, (3, 1, 2, 16384, 32))  # The scores would take 2 GiB.
    mask, rows = (np.arange(16384) < 16000).reshape(1, 1, 1, -1), [0, 9999, 16383]
    with tw.Client(server.address) as client:
        actual = attend(client, q, k, v, mask=mask)
    assert_close(actual[:, :, rows], plain(q[:, :, rows], k, v, mask), np.float32)
    assert server.memory("VmHWM") < 1 << 30


def test_a_deadline_stops_it_within_a_second(start_server, rng):
    server, g = start_server("--memory-limit", "1GiB"), tw.Graph()
    x = g.input("x", "float32", (16384, 64)).expand(128, 16384, 64)
    y = g.reduce_max(g.attention(x, x, x))
    with tw.Client(server.address, retries=0) as client:
        program = client.load(g, {"y": y})
        with pytest.raises(tw.Error, match="DEADLINE_EXCEEDED"):
            program.run({"x": normal(rng, (16384, 64))}, timeout=1)
        deadline = time.monotonic()
        wait_until(lambda: server.metric("tilewire_workers_busy") == 0, "the call has stopped")
        assert time.monotonic() - deadline < 1


@pytest.mark.parametrize(
    ("shapes", "options"),
    [
        ([(3, 4), (5, 6), (5, 6)], {}),
        ([(3, 4), (5, 4), (6, 4)], {}),
        ([(3, 5, 4), (2, 5, 4), (2, 5, 4)], {}),
        ([(4,), (4,), (4,)], {}),
        ([(3, 4), (5, 4), (5, 4)], {"mask": np.ones(4, bool)}),
        ([(3, 4), (5, 4), (5, 4)], {"mask": np.ones(5, np.float32)}),
        ([(3, 4), (5, 4), (5, 4)], {"bias": np.ones((2, 3, 5), np.float32)}),
    ],
)
def test_operands_that_do_not_fit_name_the_node(client, shapes, options):
    with pytest.raises(tw.Error, match='INVALID_ARGUMENT: node "look"'):
        attend(client, *(np.ones(shape, np.float32) for shape in shapes), name="look", **options)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("angles", [(7, 20), (2, 1, 7, 3), (1,)])
def test_rotary(client, rng, dtype, interleaved, angles):
    x, (cos, sin), n = (
        normal(rng, (2, 3, 7, 40), dtype),
        normal(rng, (2, *angles), dtype),
        angles[-1],
    )
    real, imaginary = (
        (np.s_[..., 0 : 2 * n : 2], np.s_[..., 1 : 2 * n : 2])
        if interleaved
        else (np.s_[..., :n], np.s_[..., n : 2 * n])
    )
    expected = x.astype(float)
    turned = (expected[real] + 1j * expected[imaginary]) * (
        cos.astype(float) + 1j * sin.astype(float)
    )
    expected[real], expected[imaginary] = turned.real, turned.imag
    assert_close(
        apply(client, "rotary", scrambled(rng, x), cos, sin, interleaved=interleaved),
        expected,
        dtype,
    )
