"""Inputs that have tripped other libraries, through a real server."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import reference
from reference import assert_same, small

import tilewire as tw


def f32(values):
    return np.array(values, np.float32)


def ones(*shape):
    return np.ones(shape, np.float32)


def test_u8_by_s8_does_not_saturate(client):
    assert client.matmul(np.uint8([255, 255]), np.int8([127, 127])) == 64770


def test_depth_zero_gives_the_bias(client):
    assert_same(client.matmul(ones(2, 0), ones(0, 3), bias=[1, 2, 3]), f32([[1, 2, 3]] * 2))


def test_empty_shapes_give_empty_results(client):
    assert client.matmul(ones(0, 2), ones(2)).shape == (0,)
    assert client.conv(ones(0, 2, 5), ones(3, 2, 2)).shape == (0, 3, 4)


@pytest.mark.parametrize("depth", [0, 3, 2000])
def test_a_result_buffer_is_never_read(client, depth):
    out = np.full((40, 50), np.nan, np.float32)
    client.matmul(ones(40, 1), out[:1])  # The server's own buffer now holds NaN too.
    assert_same(client.matmul(ones(40, depth), ones(depth, 50), out=out), ones(40, 50) * depth)


def test_relu_passes_nan_and_infinity(client):
    x = f32([[np.nan, -1, 0, 1, np.inf]])
    assert_same(client.matmul(ones(1, 1), x, activation="relu"), f32([[np.nan, 0, 0, 1, np.inf]]))
    assert_same(client.matmul(ones(1, 1), x, clamp=(0, 2)), f32([[np.nan, 0, 0, 1, 2]]))


def test_a_batch_broadcast_by_stride_zero(client):
    a = np.broadcast_to(ones(1, 32, 32), (32, 32, 32))
    assert_same(client.matmul(a, ones(32, 32, 32)), ones(32, 32, 32) * 32)


@pytest.mark.parametrize("arrange", [np.asfortranarray, lambda x: np.flip(np.flip(x).copy())])
def test_fortran_order_and_negative_strides(client, rng, arrange):
    a, b = small(rng, (13, 17)), small(rng, (17, 19))
    assert_same(client.matmul(arrange(a), arrange(b), out=arrange(ones(13, 19))), a @ b)


def test_same_padding_counts_dilation(client):
    y = client.conv(f32([[[1, 2, 3, 4, 5]]]), ones(1, 1, 3), dilations=2, pads="same_upper")
    assert_same(y, f32([[[4, 6, 9, 6, 8]]]))


def test_each_group_reads_its_own_channels(client):
    y = client.conv(f32([0, 0, 0, 1]).reshape(1, 4, 1, 1), ones(16, 2, 1, 1), groups=2)
    assert_same(y.ravel(), f32([0] * 8 + [1] * 8))


def test_quantized_padding_is_the_zero_point(client):
    x = np.arange(2, 11, dtype=np.uint8).reshape(1, 1, 3, 3)
    y = client.conv(x, np.ones((1, 1, 2, 2), np.uint8), x_zero_point=1, pads=1)
    assert y[0, 0, 0].tolist() == [1, 3, 5, 3]


def test_padding_is_multiplied(client):
    assert np.isnan(client.conv(ones(1, 1, 1), f32([[[np.inf, 1, 1]]]), pads=1)).all()


def test_ceil_mode_drops_a_window_that_starts_in_the_padding(client):
    g = tw.Graph()
    y = g.max_pool(g.input("x", "float32", (1, 2, 3, 6, 5)), 3, strides=3, pads=1, ceil_mode=True)
    assert y.shape == (1, 2, 2, 3, 2)
    assert_same(client.load(g, {"y": y}).run({"x": -ones(1, 2, 3, 6, 5)})["y"], -ones(*y.shape))


@pytest.mark.parametrize("size", range(3, 21))
def test_fast_convolution_at_every_small_size(client, size):
    y = client.conv(ones(1, 16, size, size), client.put(ones(16, 16, 3, 3)), math="fast")
    np.testing.assert_allclose(y, ones(1, 16, size - 2, size - 2) * 144, rtol=1e-5, strict=True)


def test_denormals_are_kept_or_flushed_call_by_call(client):
    a, w = ones(256, 128), client.put(np.full((128, 256), 1e-41, np.float32))
    expected = {"strict": np.float32(1e-41) * 128, "fast": 0}

    def is_right(math):
        return (client.matmul(a, w, math=math) == expected[math]).all()

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, ["strict", "fast"] * 10))


def test_a_pair_of_pads_is_one_for_each_axis(client, rng):
    x, w = small(rng, (1, 1, 8, 8)), small(rng, (1, 1, 3, 3))
    y = client.conv(x, w, strides=(2, 1), pads=(1, 2))
    assert y.shape == (1, 1, 4, 10)
    assert_same(y, reference.conv(x, w, strides=(2, 1), pads=[(1, 1), (2, 2)]))


def view(*values):
    return tw.view(f32(values))


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (view(1, 2, 3, 4).pad([(0, 1)]), [1, 2, 3, 4, 0]),
        (view(1, 2).pad([(0, 3)]), [1, 2, 0, 0, 0]),
        (view(1, 2, 3, 4).pad([(-1, 0)]).pad([(1, 0)]), [0, 2, 3, 4]),
        (view(1, 2, 3).pad([(-1, -1)]).expand(3), [2, 2, 2]),
        (view([1, 2, 3]).permute(1, 0).reshape(1, 3, 1), [[[1], [2], [3]]]),
        (view(5).pad([(1, 0)], value=1).pad([(1, 0)], value=2), [2, 1, 5]),
        (tw.view(f32(7)), 7),
        (tw.view(f32(7)).expand(2), [7, 7]),
        (view(7).reshape(), 7),
        (tw.view(ones(2, 0)).T, ones(0, 2)),
        (tw.view(ones(2, 0)).pad([(0, 0), (1, 0)], value=3), [[3], [3]]),
    ],
)
def test_views(client, steps, expected):
    assert_same(client.materialize(steps), f32(expected))


def test_a_crop_longer_than_the_axis_is_refused(client):
    with pytest.raises(tw.Error, match="INVALID_ARGUMENT.*pad"):
        client.materialize(view(1, 2, 3).pad([(-2, -2)]))


def test_tiles_must_cover_the_shape(client):
    with pytest.raises(tw.Error, match="INVALID_ARGUMENT"):
        client.unpack(ones(1, 1, 2, 2), shape=(3, 2))
    with pytest.raises(tw.Error, match="INVALID_ARGUMENT.*do not cover"):
        client.pack(ones(3, 2), tile=(2, 2), outer_shape=(1, 1))
    with pytest.raises(tw.Error, match="INVALID_ARGUMENT.*covers"):
        tw.tiled(ones(1, 1, 2, 2), (3, 2))
