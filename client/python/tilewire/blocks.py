"""Weights in GGUF's block formats: Q8_0, Q4_0, Q4_K, Q5_K and Q6_K."""

from __future__ import annotations

import enum
from typing import Any

import numpy as np
import numpy.typing as npt

from tilewire import _arrays, _dtypes, _fields
from tilewire._arrays import Array, Bytes
from tilewire._dtypes import BLOCK_BYTES, BLOCK_VALUES
from tilewire._shapes import Spec
from tilewire.errors import invalid
from tilewire.v1 import tensor_pb2
from tilewire.views import Operand, Stored

_FORMATS = {_dtypes.name_of(dtype): dtype for dtype in BLOCK_BYTES}
_BLOCKS_AT_ONCE = 1 << 13  # Keeps the temporaries in cache, however large the weights.


class Blocks(Stored):
    """Block-quantized weights of shape [N, K], with blocks along K. Multiply by `w.T`.

    Args:
        data: The bytes, one row of the array for each row of weights, as the `gguf` package gives.
        dtype: "q8_0", "q4_0", "q4_k", "q5_k", "q6_k", or the same in `gguf.GGMLQuantizationType`.
    """

    def __init__(self, data: Operand, dtype: str | enum.Enum) -> None:
        code = _parse_format(dtype)
        array = _arrays.as_array("data", data)
        if array.dtype != np.uint8 or array.ndim != 2 or array.shape[1] % BLOCK_BYTES[code]:
            raise invalid(
                f"data is {array.dtype} {list(array.shape)}, but {_dtypes.name_of(code)} needs a "
                f"uint8 matrix whose rows are a multiple of {BLOCK_BYTES[code]} bytes"
            )
        self.data: Bytes = np.ascontiguousarray(array)
        depth = array.shape[1] // BLOCK_BYTES[code] * _dtypes.block_values(code)
        self._lengths = (array.shape[0], depth)
        self._spec = Spec(code, self._lengths)

    @classmethod
    def quantize(cls, weights: Operand, dtype: str | enum.Enum) -> Blocks:
        """Quantizes [N, K] floats to Q8_0 or Q4_0, with the bytes that `gguf` gives."""
        code = _parse_format(dtype)
        if code in _dtypes.K_QUANT_BYTES:
            raise invalid(
                f"dtype is {_dtypes.name_of(code)}, not q8_0 or q4_0; "
                "K-quants can be read, but not made"
            )
        array = _arrays.as_array("weights", weights)
        if array.ndim != 2 or array.shape[1] % BLOCK_VALUES:
            raise invalid(
                f"weights is {list(array.shape)}, but must be a matrix whose depth is a multiple "
                f"of the block, {BLOCK_VALUES}"
            )
        encode = _encode_q8_0 if code == tensor_pb2.DTYPE_Q8_0 else _encode_q4_0
        values = array.reshape(-1, BLOCK_VALUES)
        blocks = np.empty((len(values), BLOCK_BYTES[code]), np.uint8)
        for start in range(0, len(values), _BLOCKS_AT_ONCE):
            part = slice(start, start + _BLOCKS_AT_ONCE)
            with np.errstate(all="ignore"):
                scales, quants = encode(values[part].astype(np.float32))
                halves = scales.astype(np.float16)
            if not np.isfinite(halves).all():
                raise invalid(
                    "weights holds a value that is not finite or overflows a float16 scale"
                )
            blocks[part, :2] = halves.view(np.uint8)
            blocks[part, 2:] = quants
        return cls(blocks.reshape(len(array), _dtypes.size_in_bytes(code, array.shape[1:])), dtype)

    def _describe(self, tensor: tensor_pb2.Tensor) -> Array:
        tensor.dtype = self._spec.dtype
        tensor.layout.shape.extend(self._lengths)
        return self.data


def _parse_format(dtype: Any) -> _dtypes.Dtype:
    return _fields.choice("dtype", str(getattr(dtype, "name", dtype)).lower(), _FORMATS)


def _reciprocal(scales: npt.NDArray[np.float32]) -> Array:
    return np.divide(1, scales, out=np.zeros_like(scales), where=scales != 0)


def _encode_q8_0(values: npt.NDArray[np.float32]) -> tuple[Array, Array]:
    scales = np.abs(values).max(axis=1, keepdims=True) / np.float32(127)
    # In float64 the added half is exact, so this rounds ties, and only ties, away from zero.
    scaled = (values * _reciprocal(scales)).astype(np.float64)
    return scales, np.trunc(scaled + np.copysign(0.5, scaled)).astype(np.int8).view(np.uint8)


def _encode_q4_0(values: npt.NDArray[np.float32]) -> tuple[Array, Array]:
    # The value of largest magnitude maps to -8, the one level that has no opposite.
    peaks = np.take_along_axis(values, np.abs(values).argmax(axis=1, keepdims=True), axis=1)
    scales = peaks / np.float32(-8)
    levels = np.minimum((values * _reciprocal(scales) + np.float32(8.5)).astype(np.uint8), 15)
    low, high = np.split(levels, 2, axis=1)
    return scales, low | (high << 4)
