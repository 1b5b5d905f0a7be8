"""Resident tensors: content that servers keep under its hash."""

from __future__ import annotations

import hashlib
import struct
import weakref
from collections.abc import Hashable, Sequence

import numpy as np

from tilewire import _arrays, _dtypes, _shapes
from tilewire._arrays import Array, Bytes
from tilewire._shapes import Spec
from tilewire.blocks import Blocks
from tilewire.v1.tensor_pb2 import Tensor
from tilewire.views import Stored, as_view


class Resident(Stored):
    """A tensor that calls name by its handle. It works with any client, and can be pickled.

    Attributes:
        handle: A SHA-256 of the type, the shape and the content: the same on every replica.
    """

    def __init__(
        self, handle: str, dtype: _dtypes.Dtype, shape: Sequence[int], snapshot: Bytes | None = None
    ) -> None:
        self.handle = handle
        self._lengths = tuple(shape)
        self._spec = Spec(dtype, self._lengths)
        self._snapshot = snapshot

    @property
    def nbytes(self) -> int:
        """The size of the elements."""
        return _dtypes.size_in_bytes(self._spec.dtype, self._lengths)

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]} {self.handle[:12]}>"

    def _describe(self, tensor: Tensor) -> None:
        tensor.handle = self.handle

    def _describe_content(self, tensor: Tensor) -> None:
        """Gives `tensor` the type and shape that the handle stands for."""
        tensor.dtype = self._spec.dtype
        tensor.layout.SetInParent()
        tensor.layout.shape[:] = self._lengths


def of_bytes(dtype: _dtypes.Dtype, shape: Sequence[int], content: Bytes) -> Resident:
    """Works out the handle of row-major content, which becomes the snapshot."""
    header = struct.pack(f"<II{len(shape)}Q", dtype, len(shape), *shape)
    digest = hashlib.sha256(b"tilewire.tensor.v1" + header)
    digest.update(content.data)
    return Resident(digest.hexdigest(), dtype, shape, content)


def of_content(source: Array | Blocks, *, copy: bool) -> Resident:
    """A resident tensor that no server need hold yet. Without `copy` it may borrow the memory."""
    array = source.data if isinstance(source, Blocks) else source
    dense = np.array(array, order="C") if copy else np.asarray(array, order="C")
    dtype, shape = as_view("tensor", source)._spec
    return of_bytes(dtype, _shapes.known(shape) or (), _arrays.bytes_of(dense))


# By their place in memory, which each keeps alive.
_borrowing: weakref.WeakValueDictionary[Hashable, Resident] = weakref.WeakValueDictionary()


def of_weights(source: Array | Blocks) -> Resident:
    """A resident tensor with a snapshot. An array over `bytes` is its own, and is hashed once."""
    owner: object = source
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if isinstance(source, Blocks) or not (isinstance(owner, bytes) and source.flags.c_contiguous):
        return of_content(source, copy=True)
    key = source.ctypes.data, source.shape, source.dtype
    return _borrowing.get(key) or _borrowing.setdefault(key, of_content(source, copy=False))
