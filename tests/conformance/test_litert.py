"""Quantized convolutions equal LiteRT's, bit for bit."""

import platform

import litert_models
import numpy as np
import pytest
from reference import assert_same, full_range

import tilewire as tw

# Each family of LiteRT's kernels, and the runtime that Requantize.like takes for it.
SETTINGS = {"reference": "tflite", "xnnpack": "xnnpack"}
if platform.machine() == "x86_64":  # Elsewhere these kernels are other code, with other rounding.
    SETTINGS["optimized"] = "tflite"


def random_layer(rng, *, depthwise, extreme, y_scale):
    """Extreme values test the sums. Small ones with large scales make the roundings differ."""
    channels = int(rng.choice([8, 19, 32]))
    outputs = channels * int(rng.integers(1, 3)) if depthwise else 21
    x_shape = (2, 13, 12, channels)
    w_shape = (1, 3, 3, outputs) if depthwise else (outputs, 3, 3, channels)
    if extreme:
        x = full_range(rng, x_shape, np.int8)
        w = np.maximum(full_range(rng, w_shape, np.int8), -127)  # TFLite's weights are symmetric.
    else:
        x, w = rng.integers(-8, 8, x_shape, np.int8), rng.integers(-3, 4, w_shape, np.int8)
    return litert_models.Layer(
        x=x,
        w=w,
        bias=rng.integers(-100, 100, outputs, np.int32),
        x_scale=np.float32(0.03),
        x_zero_point=int(rng.integers(-5, 5)),
        w_scales=(rng.uniform(0.5, 2, outputs) * (0.002 if extreme else 0.2)).astype(np.float32),
        y_scale=np.float32(y_scale),
        y_zero_point=int(rng.integers(-120, -100)),
        stride=int(rng.integers(1, 3)),
        depthwise=depthwise,
    )


def convolve(client, layer, runtime):
    requantize = tw.Requantize.like(
        runtime,
        layer.x_scale,
        layer.w_scales,
        layer.y_scale,
        layer.y_zero_point,
        activation="relu6",
    )
    return client.conv(
        layer.x,
        tw.view(layer.w).permute((3, 0, 1, 2) if layer.depthwise else (0, 3, 1, 2)),
        strides=layer.stride,
        pads="same_upper",
        groups=layer.x.shape[-1] if layer.depthwise else 1,
        channels_last=True,
        x_zero_point=layer.x_zero_point,
        bias=layer.bias,
        requantize=requantize,
    )


@pytest.mark.parametrize("kernels", SETTINGS)
@pytest.mark.parametrize("depthwise", [False, True], ids=["dense", "depthwise"])
@pytest.mark.parametrize("extreme", [False, True], ids=["small", "extreme"])
def test_per_channel_convolution_with_relu6(client, rng, kernels, depthwise, extreme):
    for y_scale in (0.03, 6 / 255, 0.047, 0.8, 0.8, 0.48, 0.48):  # The last four put 6 on a tie.
        layer = random_layer(rng, depthwise=depthwise, extreme=extreme, y_scale=y_scale)
        expected = litert_models.run(layer, kernels)
        assert len(np.unique(expected)) > 2
        assert_same(convolve(client, layer, SETTINGS[kernels]), expected)


def test_the_comparison_tells_roundings_apart(client, rng):
    layer = random_layer(rng, depthwise=False, extreme=False, y_scale=0.03)
    assert (convolve(client, layer, "xnnpack") != litert_models.run(layer, "reference")).any()
