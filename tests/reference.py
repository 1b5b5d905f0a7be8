"""Random inputs, and NumPy versions of the arithmetic that share no code with the product."""

import itertools
import math

import gguf
import ml_dtypes
import numpy as np

FLOATS = [np.float32, np.float64, np.float16, ml_dtypes.bfloat16]
INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
ALL_DTYPES = [*FLOATS, *INTEGERS, np.bool_]
PAIRINGS = list(itertools.product([np.uint8, np.int8], repeat=2))

_erf = np.vectorize(math.erf, otypes=[float])

ACTIVATIONS = {
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "leaky_relu": lambda x: np.where(x < 0, 0.01 * x, x),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "tanh": np.tanh,
    "gelu": lambda x: x * (1 + _erf(x / math.sqrt(2))) / 2,
    "gelu_tanh": lambda x: x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
    "silu": lambda x: x / (1 + np.exp(-x)),
    "hard_swish": lambda x: x * np.clip(x + 3, 0, 6) / 6,
}


def assert_same(actual, expected):
    """The same shape, type and values."""
    np.testing.assert_array_equal(actual, expected, strict=True)


def assert_same_bits(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


def small(rng, shape, dtype=np.float32):
    """Small integers, whose sums are exact in any order."""
    return np.asarray(rng.integers(-4, 5, shape)).astype(dtype)


def normal(rng, shape, dtype=np.float32):
    return np.asarray(rng.standard_normal(shape)).astype(dtype)


def full_range(rng, shape, dtype):
    """Integers over the type's whole range, a quarter of them at its ends."""
    limits = np.iinfo(dtype)
    values = rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    ends = rng.choice(np.array([limits.min, limits.max], dtype), shape)
    return np.where(rng.random(shape) < 0.25, ends, values)


def scrambled(rng, array):
    """An equal array with other strides: any order of axes, some backwards, some with gaps."""
    order = rng.permutation(array.ndim)
    steps = [int(step) for step in rng.choice([1, 1, 1, -1, 2, -2], array.ndim)]
    shape = [array.shape[axis] * abs(step) for axis, step in zip(order, steps, strict=True)]
    spaced = np.zeros(shape, array.dtype)[(*(slice(None, None, step) for step in steps), ...)]
    result = spaced.transpose(np.argsort(order))
    result[...] = array
    return result


def conv(x, w, *, strides=1, pads=0, dilations=1, groups=1):
    """Channels first, in the operands' type. `pads` is one integer or [(before, after), ...]."""
    rank = x.ndim - 2
    strides, dilations = np.broadcast_to(strides, rank), np.broadcast_to(dilations, rank)
    x = np.pad(x, [(0, 0), (0, 0), *np.broadcast_to(pads, (rank, 2))])
    spans = (np.array(w.shape[2:]) - 1) * dilations + 1
    size = (np.array(x.shape[2:]) - spans) // strides + 1
    x = x.reshape(len(x), groups, w.shape[1], *x.shape[2:])
    w = w.reshape(groups, len(w) // groups, *w.shape[1:])
    result = np.zeros((len(x), groups, w.shape[1], *size), x.dtype)
    for tap in np.ndindex(*w.shape[3:]):
        first = tap * dilations
        window = map(slice, first, first + (size - 1) * strides + 1, strides)
        result += np.einsum("ngc...,goc->ngo...", x[(..., *window)], w[(..., *tap)])
    return result.reshape(len(x), groups * w.shape[1], *size)


def random_conv(rng):
    """The shapes of x (channels first) and w, and the keywords of a convolution that fits them."""
    rank = int(rng.integers(1, 4))
    groups = int(rng.choice([1, 1, 2, 5, 16]))
    inputs, outputs = rng.choice([1, 1, 2, 3, 8, 19] if groups < 5 else [1, 1, 2], 2)
    kernel, strides, dilations = (rng.integers(1, top, rank) for top in (5, 4, 3))
    pads = rng.integers(0, 3, (rank, 2))
    least = np.maximum((kernel - 1) * dilations + 1 - pads.sum(axis=1), 1)
    image = least + rng.integers(0, [40, 14, 5][rank - 1], rank)
    options = {"strides": strides, "dilations": dilations, "pads": pads, "groups": groups}
    x_shape = (rng.integers(1, 4), groups * inputs, *image)
    return x_shape, (groups * outputs, inputs, *kernel), options


def tiles(x, tile, *, transpose_inner=False, transpose_outer=False, pad_value=0, outer_shape=None):
    """Tile packing."""
    *batch, height, width = x.shape
    down, across = outer_shape or (-(-height // tile[0]), -(-width // tile[1]))
    padded = np.full((*batch, down * tile[0], across * tile[1]), pad_value, x.dtype)
    padded[..., :height, :width] = x
    packed = padded.reshape(*batch, down, tile[0], across, tile[1]).swapaxes(-3, -2)
    packed = packed.swapaxes(-1, -2) if transpose_inner else packed
    return packed.swapaxes(-3, -4) if transpose_outer else packed


def fixed_point(scale):
    """(Q, e) with scale = Q * 2**(e - 31)."""
    fraction, exponent = math.frexp(scale)
    multiplier = math.floor(fraction * 2**31 + 0.5)
    if multiplier == 2**31:
        multiplier, exponent = 2**30, exponent + 1
    return (0, 0) if exponent < -31 else (multiplier, exponent)


def _rescale_one(total, scale, rounding):
    if rounding == "float":
        return round(float(np.float32(total) * np.float32(scale)))
    multiplier, exponent = fixed_point(scale)
    if rounding == "single":
        return (total * multiplier + (1 << (30 - exponent))) >> (31 - exponent)
    high = ((total << max(exponent, 0)) * multiplier + (1 << 30)) >> 31
    shift = max(-exponent, 0)
    magnitude = (abs(high) + (1 << shift >> 1)) >> shift
    return -magnitude if high < 0 else magnitude


def requantize(sums, scale, zero_point, dtype, rounding):
    """In Python's unbounded integers. `scale` broadcasts against `sums`."""
    scaled = np.frompyfunc(_rescale_one, 3, 1)(sums, scale, rounding)
    limits = np.iinfo(dtype)
    return np.clip(scaled + zero_point, limits.min, limits.max).astype(dtype)


def random_blocks(rng, kind, shape):
    """Weights [N, K] in a format of the gguf package: random bytes with small float16 scales."""
    values, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = rng.integers(0, 256, (shape[0], shape[1] // values, size), np.uint8)
    for at in {"Q4_K": (0, 2), "Q5_K": (0, 2), "Q6_K": (size - 2,)}.get(kind.name, (0,)):
        scales = rng.uniform(-0.01, 0.01, (*blocks.shape[:2], 1)).astype(np.float16)
        blocks[..., at : at + 2] = scales.view(np.uint8)
    return blocks.reshape(shape[0], -1)
