"""The products and convolutions that are timed: their operands, and some elements of the answer."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

OUTPUT_ZERO_POINT = 128
SAMPLES = 128


def aligned(shape: tuple[int, ...], dtype: type[np.generic]) -> Array:
    """Zeros that start at a cache line."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


@dataclass(frozen=True)
class Product:
    """Row-major [m, k] × [k, n], into float32 or, from uint8 × int8, into int32."""

    m: int
    n: int
    k: int
    batch: int = 1

    @property
    def name(self) -> str:
        return "x".join(map(str, self._batched(self.m, self.n, self.k)))

    @property
    def depth(self) -> int:
        return self.k

    @property
    def shapes(self) -> tuple[tuple[int, ...], ...]:
        """Of both operands and the result."""
        m, n, k = self.m, self.n, self.k
        return self._batched(m, k), self._batched(k, n), self._batched(m, n)

    @property
    def arguments(self) -> str:
        return f"matmul {self.m}x{self.n}x{self.k} --batch {self.batch}"

    def _batched(self, *lengths: int) -> tuple[int, ...]:
        return lengths if self.batch == 1 else (self.batch, *lengths)


@dataclass(frozen=True)
class Layer:
    """A convolution with a bias and half a kernel of padding. Integer ones requantize to uint8."""

    image: tuple[int, ...]
    channels: int
    outputs: int
    kernel: int = 1
    stride: int = 1
    groups: int = 1
    dilation: int = 1
    batch: int = 1
    channels_last: bool = False

    @property
    def name(self) -> str:
        extras = {"s": self.stride, "g": self.groups, "d": self.dilation}
        window = "".join(f"{letter}{value}" for letter, value in extras.items() if value > 1)
        image = "x".join(map(str, self.image))
        return f"{image}_{self.channels}-{self.outputs}_k{self.kernel}{window}"

    @property
    def pad(self) -> int:
        return self.dilation * (self.kernel // 2)

    @property
    def depth(self) -> int:
        return math.prod(self.shapes[1][1:])

    @property
    def shapes(self) -> tuple[tuple[int, ...], ...]:
        """Of both operands and the result."""
        output = tuple((length - 1) // self.stride + 1 for length in self.image)
        filters = (self.outputs, self.channels // self.groups, *[self.kernel] * len(self.image))
        return self._images(self.channels, self.image), filters, self._images(self.outputs, output)

    @property
    def arguments(self) -> str:
        names = ("channels", "outputs", "kernel", "stride", "groups", "dilation", "batch")
        options = " ".join(f"--{name} {getattr(self, name)}" for name in names)
        layout = " --channels-last" if self.channels_last else ""
        return f"conv {'x'.join(map(str, self.image))} {options}{layout}"

    def _images(self, channels: int, image: tuple[int, ...]) -> tuple[int, ...]:
        return (self.batch, *((*image, channels) if self.channels_last else (channels, *image)))


def _to_bfloat16(values: Array) -> Array:
    return (values.view(np.uint32) >> 16).astype(np.uint16)


def _to_float64(stored: Array) -> Array:
    if stored.dtype == np.uint16:
        stored = (stored.astype(np.uint32) << 16).view(np.float32)
    return stored.astype(np.float64)


def split_q4(blocks: Array) -> tuple[Array, Array]:
    """The codes [..., 32] and the scales [..., 1] of Q4_0 blocks [..., 18]."""
    pairs = blocks[..., 2:]
    scales = np.ascontiguousarray(blocks[..., :2]).view(np.float16)
    return np.concatenate([pairs & 15, pairs >> 4], axis=-1), scales


class Work:
    """A shape with seeded random operands of one type: f32, bf16, int8 or q4_0."""

    def __init__(self, shape: Product | Layer, dtype: str) -> None:
        self.shape = shape
        self.dtype = dtype
        self._random = np.random.default_rng(0)

    @property
    def result_type(self) -> type[np.generic]:
        if self.dtype != "int8":
            return np.float32
        return np.uint8 if isinstance(self.shape, Layer) else np.int32

    @property
    def operations(self) -> int:
        return 2 * math.prod(self.shape.shapes[2]) * self.shape.depth

    @property
    def bytes(self) -> int:
        widths = {"f32": (4, 4), "bf16": (2, 2), "int8": (1, 1), "q4_0": (4, 18 / 32)}[self.dtype]
        first, second, result = map(math.prod, self.shape.shapes)
        if isinstance(self.shape, Layer) and self.shape.kernel == 1:
            first //= self.shape.stride ** len(self.shape.image)
        return int(first * widths[0] + second * widths[1] + result * self.result_type().itemsize)

    @cached_property
    def operands(self) -> dict[str, Array]:
        first, second, _ = self.shape.shapes
        if self.dtype == "int8":
            operands = {"first": self._bytes(first), "second": self._bytes(second).view(np.int8)}
        elif self.dtype == "q4_0":
            operands = {"first": self._floats(first), "second": self._q4_blocks(*second)}
        else:
            operands = {"first": self._floats(first), "second": self._floats(second)}
        if self.dtype == "bf16":
            operands = {name: _to_bfloat16(values) for name, values in operands.items()}
        if isinstance(self.shape, Layer):
            operands["bias"] = noise = self._floats((self.shape.outputs,))
            if self.dtype == "int8":
                operands["bias"] = (noise * 10_000).astype(np.int32)
                # Spreads the sums over most of a byte's range.
                operands["scales"] = (1 + noise / 2) * np.float32(0.003 / self.shape.depth**0.5)
        return operands

    @cached_property
    def positions(self) -> Array:
        """The first and last elements of the result, and random ones."""
        count = math.prod(self.shape.shapes[2])
        return np.append(np.random.default_rng(1).integers(count, size=SAMPLES), [0, count - 1])

    @cached_property
    def expected(self) -> Array:
        """The result at `positions`, in float64."""
        index = np.unravel_index(self.positions, self.shape.shapes[2])
        if isinstance(self.shape, Layer):
            return self._convolve(self.shape, index)
        first, second = self.operands["first"], self.operands["second"]
        if self.dtype == "q4_0":
            codes, scales = split_q4(second[index[-1]])
            columns = ((codes - 8.0) * scales).reshape(len(codes), -1)
        else:
            columns = _to_float64(second.swapaxes(-1, -2)[(*index[:-2], index[-1])])
        return np.asarray((_to_float64(first[index[:-1]]) * columns).sum(axis=1))

    def _convolve(self, layer: Layer, index: tuple[Array, ...]) -> Array:
        images, filters = self.operands["first"], self.operands["second"]
        if layer.channels_last:
            images = np.moveaxis(images, -1, 1)
            index = (index[0], index[-1], *index[1:-1])
        item, output, *pixel = (along[:, None] for along in index)
        channel, *tap = np.indices(filters.shape[1:]).reshape(filters.ndim - 1, 1, -1)
        group = output // (layer.outputs // layer.groups)
        source = [item, group * filters.shape[1] + channel]
        weights = filters[index[1]].reshape(len(output), -1).astype(np.float64)
        for at, offset, length in zip(pixel, tap, layer.image, strict=True):
            along = at * layer.stride + offset * layer.dilation - layer.pad
            source.append(along.clip(0, length - 1))
            weights *= along == source[-1]
        sums = (images[tuple(source)] * weights).sum(axis=1) + self.operands["bias"][index[1]]
        if self.dtype == "int8":
            sums = (np.rint(sums * self.operands["scales"][index[1]]) + OUTPUT_ZERO_POINT).clip(
                0, 255
            )
        return np.asarray(sums)

    def check(self, values: Array, kind: str) -> str | None:
        """Raises unless `values`, the result at `positions`, are as good as `kind` promises."""
        errors = np.abs(values - self.expected)
        spread = float(self.expected.std())
        if self.dtype == "int8":
            tolerance = 1.0 if isinstance(self.shape, Layer) else 0.0
        elif kind == "fast":
            tolerance = spread * (0.03 if self.dtype == "q4_0" else 1e-3)
        else:
            tolerance = spread * 1e-4
        wrong = float(np.mean(~(errors <= tolerance)))
        if wrong == 0:
            return None
        if kind in ("saturating", "uncapped") and errors.mean() < 0.4 * spread:
            return f"({wrong:.0%} wrong)"
        raise ArithmeticError(f"{wrong:.0%} of the results are wrong, by up to {errors.max():.3g}")

    def _floats(self, shape: tuple[int, ...]) -> Array:
        values = aligned(shape, np.float32)
        self._random.random(out=values, dtype=np.float32)
        values -= 0.5
        return values

    def _bytes(self, shape: tuple[int, ...]) -> Array:
        values = aligned(shape, np.uint8)
        values[...] = np.frombuffer(self._random.bytes(values.size), np.uint8).reshape(shape)
        return values

    def _q4_blocks(self, depth: int, columns: int) -> Array:
        blocks = self._bytes((columns, depth // 32, 18))
        scales = self._random.uniform(0.01, 0.02, (columns, depth // 32, 1))
        blocks[..., :2] = scales.astype(np.float16).view(np.uint8)
        return blocks
