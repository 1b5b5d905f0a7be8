"""Results: the layout to ask for, and the memory that they land in."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from tilewire import _arrays, _dtypes, _fields, _shapes, _shared_memory
from tilewire._arrays import Array, Bytes
from tilewire.blocks import Blocks
from tilewire.errors import invalid, malformed_reply
from tilewire.tiles import Tiled, Tiling
from tilewire.v1.tensor_pb2 import ResultOptions, Tensor
from tilewire.views import SupportsDLPack

Layout: TypeAlias = Literal["row_major", "column_major", "C", "F"] | Sequence[int] | Tiling
Out: TypeAlias = Array | SupportsDLPack

UNKNOWN_RESULT = (_dtypes.UNKNOWN, None)  # A dtype and a shape that only the reply will tell.

# The direction in which each lists the axes.
_NAMED_LAYOUTS = {"row_major": 1, "C": 1, "column_major": -1, "F": -1}


class Download:
    """One result of a call.

    Attributes:
        options: The part of the request that places the result.
        out: The caller's memory for it.
        size: Its bytes, if they are known beforehand.
        in_place: Whether it may be written to `out` before the call has succeeded.
    """

    def __init__(
        self,
        options: ResultOptions,
        dtype: _dtypes.Dtype,
        shape: tuple[int, ...] | None,
        out: Out | None = None,
        layout: Layout | None = None,
    ) -> None:
        self.options = options
        self._returned = out
        self.out = None if out is None else _arrays.as_writable("out", out)
        self.in_place = False
        self._tiling = layout if isinstance(layout, Tiling) else None
        self._strides: list[int] = []
        self._offset = 0
        self._memory: Bytes | None = None  # Of `out`, if it has no gaps.

        shape = None if dtype == _dtypes.UNKNOWN else shape
        if self.out is not None and _shared_memory.is_inherited(self.out):
            raise invalid(
                "out is shared with the process that this one was forked from, and with its other "
                "children; call empty() in this process, on this client or a new client"
            )
        if self.out is not None and layout is not None:
            raise invalid("out and out_layout exclude each other: out has a layout of its own")
        if self._tiling is not None:
            shape = _shapes.known(_shapes.tiles(shape, self._tiling._message()))
        elif shape is not None and layout is not None:
            self._strides = _strides_for(layout, shape)
        elif shape is not None and self.out is not None:
            self._adopt(self.out, dtype, shape)
        self.size = None if shape is None else _dtypes.size_in_bytes(dtype, shape)

    def keep_apart_from(self, operands: Sequence[Array]) -> None:
        """An `out` that overlaps an operand is written last, since a retry must read it."""
        if self.in_place and any(np.may_share_memory(self.out, array) for array in operands):
            self.in_place = False

    def ask(self) -> None:
        """Asks for the result in the reply."""
        if self.options.HasField("shared") or self.options.strides:
            self.options.Clear()
        if self._strides:
            self.options.strides.extend(self._strides)
            self.options.offset = self._offset
        if self._tiling is not None:
            self.options.tiling.CopyFrom(self._tiling._message())

    def storage(self, size: int) -> Bytes:
        """Memory for a result of `size` bytes that arrives in chunks."""
        if self.in_place and self._memory is not None and len(self._memory) == size:
            return self._memory
        return np.empty(size, np.uint8)

    def finish(self, tensor: Tensor, content: Bytes | None, *, borrowed: bool) -> Any:
        """The result, from its bytes. None says that the server wrote them to `out`."""
        if self.out is not None:
            _check_out(self.out, tensor.dtype, tuple(tensor.layout.shape))
            if content is not None and content is not self._memory:
                self.out[...] = self._interpret(tensor, content)
            return self._returned
        assert content is not None
        result = self._interpret(tensor, content.copy() if borrowed else content)
        if tensor.dtype == _dtypes.BFLOAT16 and isinstance(result, np.ndarray):
            return result.view(_arrays.BFloat16Array)
        return result

    def _adopt(self, out: Array, dtype: _dtypes.Dtype, shape: tuple[int, ...]) -> None:
        _check_out(out, dtype, shape)
        dense = _arrays.densify(out)
        self.in_place = out.dtype.isnative
        if self.in_place and dense.core.flags.c_contiguous:
            self._memory = _arrays.bytes_of(dense.core)
            self._strides, self._offset = dense.strides, dense.offset

    def _interpret(self, tensor: Tensor, content: Bytes) -> Any:
        layout, shape = tensor.layout, tuple(tensor.layout.shape)
        try:
            if self._tiling is not None:
                stored = _shapes.known(_shapes.tiles(shape, layout.tiling)) or ()
                tiles = content.view(_dtypes.to_numpy(tensor.dtype)).reshape(stored)
                return Tiled(tiles, shape, self._tiling)
            if not layout.strides or not content.size:
                return _row_major(tensor.dtype, shape, content)
            dtype = _dtypes.to_numpy(tensor.dtype)
            strides = [stride * dtype.itemsize for stride in layout.strides]
            return np.ndarray(shape, dtype, content.data, layout.offset * dtype.itemsize, strides)
        except (TypeError, ValueError) as error:
            raise malformed_reply(f"{content.size} bytes for shape {list(shape)}") from error


# Any result, row-major and in memory of its own.
AS_IT_COMES = Download(ResultOptions(), *UNKNOWN_RESULT)


def _check_out(out: Array, dtype: _dtypes.Dtype, shape: tuple[int, ...]) -> None:
    if out.shape != shape:
        raise invalid(f"out is {list(out.shape)} but the result is {list(shape)}")
    if out.dtype.name != _dtypes.name_of(dtype):
        raise invalid(
            f"out is {out.dtype} but the result is {_dtypes.name_of(dtype)}; "
            "change out, or cast the result with out_dtype"
        )


def _strides_for(layout: Any, shape: tuple[int, ...]) -> list[int]:
    """Dense strides for a layout's name, or for axes listed from the slowest to the fastest."""
    axes = list(range(len(shape)))
    if isinstance(layout, str):
        order = axes[:: _fields.choice("out_layout", layout, _NAMED_LAYOUTS)]
    else:
        order = [a + len(shape) if a < 0 else a for a in _fields.integers("out_layout", layout)]
    if sorted(order) != axes:
        raise invalid(f"out_layout is {layout}, which is no order of the axes of {list(shape)}")
    if order == axes or not 0 < math.prod(shape) < 1 << 63:
        return []
    strides = _arrays.row_major_strides(tuple(shape[axis] for axis in order))
    return [strides[order.index(axis)] for axis in axes]


def _row_major(dtype: _dtypes.Dtype, shape: Sequence[int], content: Bytes) -> Array | Blocks:
    """Row-major bytes as the array or the blocks that they are."""
    if dtype in _dtypes.BLOCK_BYTES:
        row_bytes = _dtypes.size_in_bytes(dtype, shape[-1:])
        return Blocks(content.reshape(*shape[:-1], row_bytes), _dtypes.name_of(dtype))
    return content.view(_dtypes.to_numpy(dtype)).reshape(shape)
