"""The caller's arrays: importing them, and finding their bytes without a copy."""

from __future__ import annotations

import ctypes
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt

from tilewire import _dtypes
from tilewire.errors import invalid

Array: TypeAlias = npt.NDArray[Any]
Bytes: TypeAlias = npt.NDArray[np.uint8]

_DLPACK_CPU = 1
_DLPACK_UINT = 1
_DLPACK_BFLOAT = 4
_DLPACK_TYPE_CODE_OFFSET = 20  # In a DLTensor, after the data pointer, the device and the rank.

_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def as_array(name: str, value: Any) -> Array:
    """A NumPy array over the memory of `value`, where it has any."""
    try:
        if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack__"):
            return np.asarray(value)
        return _from_dlpack(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise invalid(f"{name} is not an array in CPU memory: {error}") from error


def as_writable(name: str, value: Any) -> Array:
    """A NumPy array through which to write to the memory of `value`."""
    if not hasattr(value, "__dlpack__"):
        raise invalid(f"{name} is a {type(value).__name__}, not a NumPy or DLPack array")
    array = as_array(name, value)
    if array.flags.writeable:
        return array
    if isinstance(value, np.ndarray) or not _exports_unversioned(value):
        raise invalid(f"{name} is read-only")
    interface = {**array.__array_interface__, "data": (array.ctypes.data, False)}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=array)).view(array.dtype)


def _exports_unversioned(value: Any) -> bool:
    """Before version 1.0 DLPack carried only writable memory, yet NumPy marks it all read-only."""
    try:
        value.__dlpack__()
    except BufferError:
        return False
    return True


def _from_dlpack(value: Any) -> Array:
    try:
        return np.from_dlpack(value)
    except (BufferError, RuntimeError):
        # NumPy refuses bfloat16, so import those bits as uint16.
        capsule = value.__dlpack__()
        tensor = _capsule_pointer(capsule, b"dltensor")
        type_code = ctypes.c_uint8.from_address(tensor + _DLPACK_TYPE_CODE_OFFSET)
        if type_code.value != _DLPACK_BFLOAT:
            raise
        type_code.value = _DLPACK_UINT
        return np.from_dlpack(_Exported(capsule)).view(_dtypes.to_numpy(_dtypes.BFLOAT16))


@dataclass
class _Exported:
    """A DLPack capsule, offered as an array."""

    capsule: Any

    def __dlpack__(self, **_: Any) -> Any:
        return self.capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU, 0


def bytes_of(array: Array) -> Bytes:
    """The memory of a C-contiguous array."""
    return array.reshape(-1).view(np.uint8)


def row_major_strides(shape: tuple[int, ...]) -> list[int]:
    """Strides in elements."""
    strides = [1] * len(shape)
    for axis in reversed(range(len(shape) - 1)):
        strides[axis] = strides[axis + 1] * shape[axis + 1]
    return strides


class Dense(NamedTuple):
    """An array taken apart into its distinct elements and the layout that puts them back.

    Attributes:
        core: The elements in memory order. It is C-contiguous unless the array has gaps.
        strides: In elements of a C-contiguous `core`. Empty means row-major.
        offset: The position of the first element.
    """

    core: Array
    strides: list[int]
    offset: int


def densify(array: Array) -> Dense:
    """Undoes broadcasts, flips and transposes, so that they travel as strides and not as data."""
    if array.flags.c_contiguous:
        return Dense(array, [], 0)
    forwards = array[
        tuple(slice(1) if s == 0 else slice(None, None, -1 if s < 0 else 1) for s in array.strides)
    ]
    order = sorted(range(array.ndim), key=lambda axis: -forwards.strides[axis])
    core = forwards.transpose(order)
    strides, offset = [0] * array.ndim, 0
    for axis, stride in zip(order, row_major_strides(core.shape), strict=True):
        if array.strides[axis] > 0:
            strides[axis] = stride
        elif array.strides[axis] < 0:
            strides[axis] = -stride
            offset += stride * (array.shape[axis] - 1)
    return Dense(core, strides, offset)
