"""Multiplies Dask arrays block by block on a set of servers.

Dask does the scheduling, the spilling and the sums; each task is one call of `Client.matmul`.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import dask.array as da
import numpy as np

from tilewire import _arrays, _dtypes, _shapes
from tilewire._arrays import Array
from tilewire._ops import Math, parse_math
from tilewire._session import Settings
from tilewire.client import Client
from tilewire.errors import invalid

__all__ = ["matmul"]


def matmul(
    a: Any,
    b: Any,
    servers: str | Sequence[str] | Client,
    *,
    a_zero_point: int = 0,
    b_zero_point: int = 0,
    math: Math = "strict",
) -> da.Array:
    """The lazy product of two Dask or NumPy arrays, with `numpy.matmul`'s shapes and broadcasting.

    One pair of chunks and their product must fit a server's memory; the whole need not. A call that
    loses its server moves to another. Dask adds the products along the depth:
    16-bit floats in float32, and integers in int64, which is then the result's type.

    Args:
        a: [..., M, K] or [K].
        b: [..., K, N] or [K].
        servers: Addresses that the workers can reach, or a `Client` whose settings they copy.
        a_zero_point: Subtracted from 8-bit `a`.
        b_zero_point: Subtracted from 8-bit `b`.
        math: As for `Client.matmul`.
    """
    a, b = _as_dask("a", a), _as_dask("b", b)
    parse_math(math)
    if _shapes.matmul(a.shape, b.shape) is None:
        raise invalid(f"matmul: a is {list(a.shape)} but b is {list(b.shape)}")
    dtype = _dtypes.of_product(_dtypes.parse("a", a.dtype), _dtypes.parse("b", b.dtype))
    if dtype not in (*_dtypes.FLOATS, _dtypes.INT32):
        raise invalid(
            f"matmul: a is {a.dtype} and b is {b.dtype}; cast both to floats or to 8-bit integers"
        )
    partial_type, sum_type, result_type = _types_for(dtype)

    client = servers if isinstance(servers, Client) else Client(servers)
    multiply = _BlockProduct(
        client._session.settings, a_zero_point, b_zero_point, math, partial_type
    )
    left, right = a[None, :] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
    batch = [f"batch{axis}" for axis in range(max(left.ndim, right.ndim) - 2)]
    partials = da.blockwise(
        multiply, (*batch, "m", "n", "k"),
        left, (*batch[len(batch) + 2 - left.ndim :], "m", "k"),
        right, (*batch[len(batch) + 2 - right.ndim :], "k", "n"),
        adjust_chunks={"k": 1}, token="tilewire-matmul",
        meta=np.empty((0,) * (len(batch) + 3), partial_type),
    )  # fmt: skip
    product = partials.sum(axis=-1, dtype=sum_type).astype(result_type)
    rows, columns = (0 if x.ndim == 1 else slice(None) for x in (a, b))
    result: da.Array = product[..., rows, columns]
    return result


def _as_dask(name: str, x: Any) -> Any:
    """An operand that knows its shape may be larger than memory, so it is not read here."""
    _arrays.refuse_masks(name, x)
    return da.asarray(x if hasattr(x, "shape") else _arrays.as_array(name, x))


def _types_for(dtype: _dtypes.Dtype) -> tuple[np.dtype[Any], np.dtype[Any], np.dtype[Any]]:
    """The types of a block's product, of the sum of those, and of the result."""
    if dtype == _dtypes.INT32:
        return np.dtype(np.int32), np.dtype(np.int64), np.dtype(np.int64)
    wide = _dtypes.to_numpy(_dtypes.promote(dtype, _dtypes.FLOAT32))
    return wide, wide, _dtypes.to_numpy(dtype)


@dataclass(frozen=True)
class _BlockProduct:
    """The task that workers run. Its result has a last axis of length 1, to be summed over."""

    settings: Settings = field(repr=False)  # They may hold a token.
    a_zero_point: int
    b_zero_point: int
    math: Math
    dtype: np.dtype[Any]

    def __call__(self, a: Array, b: Array) -> Array:
        product: Array = _client(self.settings).matmul(
            a,
            b,
            a_zero_point=self.a_zero_point,
            b_zero_point=self.b_zero_point,
            math=self.math,
            out_dtype=self.dtype,
        )
        return product[..., None]


@functools.lru_cache(maxsize=16)
def _client(settings: Settings) -> Client:
    """One client for all the tasks of a process."""
    return Client(**settings._asdict())
