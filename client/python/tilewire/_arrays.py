"""The caller's arrays: importing them, and finding their bytes without a copy."""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Sequence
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
    """A NumPy array of the elements of `value`, over its memory where that holds them."""
    if type(value) is np.ndarray:
        return value
    try:
        refuse_masks(name, value)
        if _is_negated(value):
            value = value.resolve_neg()
        if _has_gradient(value):
            value = value.detach()
        if not isinstance(value, np.ndarray) and hasattr(value, "__dlpack__"):
            return _from_dlpack(value)
        array = np.asanyarray(value)
        refuse_masks(name, array)
        return np.asarray(array)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise invalid(f"{name} is not an array in CPU memory: {error}") from error


def refuse_masks(name: str, value: Any) -> None:
    """Raises if `value` is or holds a masked array, whose hidden values NumPy would expose."""
    kind = type(getattr(value, "_meta", value))  # A Dask array tells the type of its chunks so.
    if hasattr(kind, "mask") and hasattr(kind, "filled"):
        raise invalid(
            f"{name} is or holds a masked array, and a call has no masks; "
            "give the masked elements a value with filled()"
        )
    if not isinstance(value, Sequence) or isinstance(value, str | bytes | memoryview):
        return
    if all(issubclass(kind, int | float | np.generic) for kind in set(map(type, value))):
        return
    for item in value:
        refuse_masks(name, item)
        if hasattr(item, "__array__"):
            refuse_masks(name, np.asanyarray(item))


def _is_negated(value: Any) -> bool:
    """PyTorch may hold a negation as a flag beside the memory, which DLPack leaves out."""
    return hasattr(type(value), "is_neg") and bool(value.is_neg())


def _has_gradient(value: Any) -> bool:
    """PyTorch does not export such a tensor, as any layer's weight is."""
    return getattr(value, "requires_grad", False) is True


def as_writable(name: str, value: Any) -> Array:
    """A NumPy array through which to write to the memory of `value`."""
    if not hasattr(value, "__dlpack__"):
        raise invalid(f"{name} is a {type(value).__name__}, not a NumPy or DLPack array")
    if _is_negated(value):
        raise invalid(f"{name} has a pending negation; pass the result of resolve_neg()")
    if _has_gradient(value):
        raise invalid(f"{name} requires a gradient, which writing to it would not give")
    array, is_foreign = as_array(name, value), not isinstance(value, np.ndarray)
    if is_foreign and _is_immutable(value, array.ndim):
        raise invalid(f"{name} is read-only: its type, {type(value).__name__}, is immutable")
    if not (array.flags.writeable or (is_foreign and _exports_unversioned(value))):
        raise invalid(f"{name} is read-only")
    if _overlaps_itself(array):
        raise invalid(f"{name} has elements that overlap, as those of a broadcast do")
    if array.flags.writeable:
        return array
    interface = {**array.__array_interface__, "data": (array.ctypes.data, False)}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=array)).view(array.dtype)


def _is_immutable(value: Any, rank: int) -> bool:
    """Asks the array's own library, since JAX exports immutable memory without saying so."""
    if not hasattr(value, "__getitem__"):
        return hasattr(value, "__array__") and not np.asarray(value).flags.writeable
    nothing = slice(0) if rank else ...
    try:
        with contextlib.suppress(RuntimeError):  # PyTorch's objections concern its gradients.
            value[nothing] = value[nothing]
    except (TypeError, ValueError):
        return True
    return False


def _overlaps_itself(array: Array) -> bool:
    if array.flags.forc:
        return False
    axes = sorted((abs(s), n) for s, n in zip(array.strides, array.shape, strict=True) if n > 1)
    span, are_nested = array.itemsize, True
    for stride, length in axes:
        are_nested &= stride >= span
        span += stride * (length - 1)
    if are_nested or span < array.nbytes:
        return not are_nested
    # The axes interleave, so only the elements' positions can tell.
    positions = sum(np.ix_(*[np.arange(length) * stride for stride, length in axes]))
    return bool(np.diff(np.sort(positions, axis=None)).min() < array.itemsize)


def _exports_unversioned(value: Any) -> bool:
    """Before version 1.0 DLPack had no read-only flag, so NumPy marks all such memory read-only."""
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
        type_code = _type_code_of(capsule)
        if type_code.value != _DLPACK_BFLOAT:
            raise
        type_code.value = _DLPACK_UINT
        return np.from_dlpack(_Exported(capsule)).view(_dtypes.to_numpy(_dtypes.BFLOAT16))


def _type_code_of(capsule: Any) -> ctypes.c_uint8:
    tensor = _capsule_pointer(capsule, b"dltensor")
    return ctypes.c_uint8.from_address(tensor + _DLPACK_TYPE_CODE_OFFSET)


class BFloat16Array(np.ndarray[Any, np.dtype[Any]]):
    """A NumPy array that `torch.from_dlpack` takes. NumPy itself refuses to export bfloat16."""

    def __dlpack__(self, **options: Any) -> Any:
        if self.dtype.name != "bfloat16":
            return super().__dlpack__(**options)
        # A producer may answer with the older, unversioned capsule, whose layout is known here.
        options.pop("max_version", None)
        capsule = np.asarray(self).view(np.uint16).__dlpack__(**options)
        _type_code_of(capsule).value = _DLPACK_BFLOAT
        return capsule

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """What is computed from it is an ordinary array."""
        plain = np.asarray(array)
        return plain[()] if plain.ndim == 0 else plain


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
