"""Element types: their numbers on the wire, their sizes and their NumPy counterparts."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from tilewire import _fields
from tilewire.errors import invalid
from tilewire.v1 import tensor_pb2

Dtype: TypeAlias = tensor_pb2.Dtype

UNKNOWN = tensor_pb2.DTYPE_UNSPECIFIED
FLOAT16 = tensor_pb2.DTYPE_FLOAT16
BFLOAT16 = tensor_pb2.DTYPE_BFLOAT16
FLOAT32 = tensor_pb2.DTYPE_FLOAT32
FLOAT64 = tensor_pb2.DTYPE_FLOAT64
INT32 = tensor_pb2.DTYPE_INT32
INT64 = tensor_pb2.DTYPE_INT64
BOOL = tensor_pb2.DTYPE_BOOL

FLOATS = frozenset({FLOAT16, BFLOAT16, FLOAT32, FLOAT64})
EIGHT_BIT = frozenset({tensor_pb2.DTYPE_INT8, tensor_pb2.DTYPE_UINT8})

BLOCK_VALUES = 32
K_QUANT_BYTES = {tensor_pb2.DTYPE_Q4_K: 144, tensor_pb2.DTYPE_Q5_K: 176, tensor_pb2.DTYPE_Q6_K: 210}
BLOCK_BYTES = {tensor_pb2.DTYPE_Q8_0: 34, tensor_pb2.DTYPE_Q4_0: 18, **K_QUANT_BYTES}

_BY_NAME: dict[str, Dtype] = _fields.enum_names(tensor_pb2.Dtype, "DTYPE_")
_NAMES = {dtype: name for name, dtype in _BY_NAME.items()}

INTEGERS = frozenset(dtype for dtype, name in _NAMES.items() if name.startswith(("int", "uint")))


def name_of(dtype: Dtype) -> str:
    """Such as "float32" or "q4_0"."""
    return _NAMES.get(dtype, "unknown")


def parse(name: str, dtype: npt.DTypeLike) -> Dtype:
    """The wire's number for "bfloat16", and for anything that NumPy or PyTorch takes as a dtype."""
    if type(dtype).__module__ == "torch":
        dtype = str(dtype).removeprefix("torch.")
    if isinstance(dtype, str) and dtype in _BY_NAME:
        return _BY_NAME[dtype]
    try:
        return _from_numpy(np.dtype(dtype))
    except (TypeError, KeyError):
        supported = ", ".join(n for n, d in _BY_NAME.items() if d not in BLOCK_BYTES)
        raise invalid(f"{name} has type {dtype}; the supported types are {supported}") from None


@functools.cache
def _from_numpy(dtype: np.dtype[Any]) -> Dtype:
    return _BY_NAME[dtype.name]


@functools.cache
def to_numpy(dtype: Dtype) -> np.dtype[Any]:
    """The NumPy dtype of a type that has one."""
    if dtype in BLOCK_BYTES or dtype not in _NAMES:
        raise invalid(f"NumPy has no type for {name_of(dtype)}")
    if dtype != BFLOAT16:
        return np.dtype(name_of(dtype))
    try:
        import ml_dtypes
    except ImportError:
        raise invalid("bfloat16 arrays need ml_dtypes: pip install ml_dtypes") from None
    bfloat16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return bfloat16


def block_values(dtype: Dtype) -> int:
    """How many values one block of a block format holds."""
    return 256 if dtype in K_QUANT_BYTES else BLOCK_VALUES


def size_in_bytes(dtype: Dtype, shape: Sequence[int]) -> int:
    """The size of a dense tensor."""
    count = math.prod(shape)
    if dtype in BLOCK_BYTES:
        return count // block_values(dtype) * BLOCK_BYTES[dtype]
    return count * (2 if dtype == BFLOAT16 else to_numpy(dtype).itemsize)


def promote(a: Dtype, b: Dtype) -> Dtype:
    """The common type of two floats, or of two operands of one type."""
    if a == b:
        return a
    if a in FLOATS and b in FLOATS:
        return FLOAT64 if FLOAT64 in (a, b) else FLOAT32
    return UNKNOWN


def of_product(a: Dtype, b: Dtype) -> Dtype:
    """The type of a product or convolution before its stages. UNKNOWN if the server refuses it."""
    if a in EIGHT_BIT and b in EIGHT_BIT:
        return INT32
    if a not in FLOATS:
        return UNKNOWN
    return a if b in BLOCK_BYTES else promote(a, b)
