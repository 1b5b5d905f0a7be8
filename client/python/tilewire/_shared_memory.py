"""Shared memory with servers on this host: sealed memfds, registered over a Unix socket."""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import os
import socket
import sys
import threading
import weakref
from typing import NamedTuple

import numpy as np

from tilewire._arrays import Array, Bytes
from tilewire.v1.tensor_pb2 import SharedRange

if sys.platform == "linux":
    import fcntl

# Python built for an old glibc, as conda's is, has neither os.memfd_create nor these constants.
_libc = ctypes.CDLL(None, use_errno=True) if sys.platform == "linux" else None
_MFD_CLOEXEC, _MFD_ALLOW_SEALING = 1, 2
_F_ADD_SEALS, _F_SEAL_SHRINK, _F_SEAL_GROW = 1033, 2, 4

SUPPORTED = hasattr(_libc, "memfd_create")

_ALIGNMENT = 64
_SLAB_BYTES = 8 << 20  # Small arrays share a region, since each region holds file descriptors.
_MOST_IDLE_REGIONS = 16
_MOST_IDLE_BYTES = 1 << 30
_REGISTRATION_TIMEOUT = 5.0


def aligned(size: int) -> int:
    """Rounds up to a whole number of cache lines."""
    return -(-size // _ALIGNMENT) * _ALIGNMENT


class _Registration(NamedTuple):
    """A server knows a region by `id` for as long as `connection` is open."""

    connection: socket.socket
    id: str

    def is_alive(self) -> bool:
        try:
            return bool(self.connection.recv(1, socket.MSG_PEEK))
        except OSError as error:
            return isinstance(error, BlockingIOError)


class RefusedError(OSError):
    """The server does not take this region, though it may take another."""


class Region(mmap.mmap):
    """Memory that servers can map. It lasts as long as any array in it."""

    address: int
    _descriptor: int
    _registrations: dict[str, _Registration]  # By the path of the server's socket.
    _lock: threading.Lock

    @classmethod
    def create(cls, size: int) -> Region:
        """Raises OSError if the process is out of memory or of file descriptors."""
        descriptor = _create_memfd()
        try:
            os.ftruncate(descriptor, size)
            fcntl.fcntl(descriptor, _F_ADD_SEALS, _F_SEAL_SHRINK | _F_SEAL_GROW)
            region = cls(descriptor, size)
        except BaseException:
            os.close(descriptor)
            raise
        region.address = region.bytes().ctypes.data
        region._descriptor = descriptor
        region._registrations = {}
        region._lock = threading.Lock()
        weakref.finalize(region, _release, descriptor, region._registrations)
        return region

    def bytes(self, offset: int = 0, size: int = -1) -> Bytes:
        """A part of the region."""
        return np.frombuffer(self, np.uint8, size, offset)

    def id_at(self, path: str) -> str | None:
        """What the server behind `path` calls this region, if it still knows it."""
        registration = self._registrations.get(path)
        return registration.id if registration and registration.is_alive() else None

    def register(self, path: str) -> str:
        """Makes the region known to the server behind `path`, and returns its id there."""
        with self._lock:
            if (known := self.id_at(path)) is not None:
                return known
            if stale := self._registrations.pop(path, None):
                stale.connection.close()
            self._registrations[path] = _register(path, self._descriptor)
            return self._registrations[path].id

    def unregister(self) -> None:
        """Takes the region back from every server. Its arrays stay valid."""
        with self._lock:
            while self._registrations:
                self._registrations.popitem()[1].connection.close()


def _create_memfd() -> int:
    assert _libc is not None
    descriptor: int = _libc.memfd_create(b"tilewire", _MFD_CLOEXEC | _MFD_ALLOW_SEALING)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), "memfd_create failed")
    return descriptor


def _register(path: str, descriptor: int) -> _Registration:
    with contextlib.ExitStack() as on_failure:
        connection = on_failure.enter_context(socket.socket(socket.AF_UNIX))
        connection.settimeout(_REGISTRATION_TIMEOUT)
        connection.connect(path)
        socket.send_fds(connection, [b"\0"], [descriptor])
        with connection.makefile("rb") as replies:
            verdict, _, detail = replies.readline(4096).decode(errors="replace").partition(" ")
        if verdict != "ok":
            raise RefusedError(detail.strip())
        connection.setblocking(False)
        on_failure.pop_all()
    return _Registration(connection, detail.strip())


def _release(descriptor: int, registrations: dict[str, _Registration]) -> None:
    for registration in registrations.values():
        registration.connection.close()
    os.close(descriptor)


class Place(NamedTuple):
    """Where an array lies: its bytes in a region, and its layout within those, in elements."""

    region: Region
    start: int
    size: int
    strides: list[int]
    offset: int

    def write(self, shared: SharedRange, region_id: str) -> None:
        """Fills in the range's message."""
        shared.region, shared.offset, shared.size = region_id, self.start, self.size


class Allocator:
    """A client's regions: those under its arrays, and a pool for staging ordinary arrays."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._regions: weakref.WeakSet[Region] = weakref.WeakSet()
        self._slab: Region | None = None
        self._slab_used = 0
        self._idle: list[Region] = []

    def allocate(self, size: int) -> Bytes:
        """Memory that `locate` will find."""
        with self._lock:
            if size > _SLAB_BYTES // 8:
                region, start = Region.create(size), 0
            else:
                if self._slab is None or self._slab_used + size > _SLAB_BYTES:
                    self._slab, self._slab_used = Region.create(_SLAB_BYTES), 0
                region, start = self._slab, self._slab_used
                self._slab_used += aligned(size)
            self._regions.add(region)
        return region.bytes(start, size)

    def locate(self, array: Array) -> Place | None:
        """Finds any view of an allocated array, also one that went through another library."""
        if not self._regions or array.size == 0:
            return None
        first, item = array.ctypes.data, array.itemsize
        with self._lock:
            region = next((r for r in self._regions if 0 <= first - r.address < len(r)), None)
        if region is None or any(n % item for n in (first, *array.strides)):
            return None
        reaches = [(n - 1) * stride for n, stride in zip(array.shape, array.strides, strict=True)]
        behind = -sum(reach for reach in reaches if reach < 0)
        size = sum(map(abs, reaches)) + item
        strides = [] if array.flags.c_contiguous else [stride // item for stride in array.strides]
        return Place(region, first - behind - region.address, size, strides, behind // item)

    def borrow(self, size: int) -> Region:
        """A region for one call's staging."""
        with self._lock:
            fitting = [region for region in self._idle if len(region) >= size]
            if fitting:
                self._idle.remove(best := min(fitting, key=len))
                return best
        granule = 1 << max(size.bit_length() - 3, 20)  # So that calls of like size share regions.
        return Region.create(-(-size // granule) * granule)

    def give_back(self, region: Region) -> None:
        """Pools a staging region. Only after success: a failed call may still be writing to it."""
        with self._lock:
            self._idle.append(region)
            while (
                len(self._idle) > _MOST_IDLE_REGIONS or sum(map(len, self._idle)) > _MOST_IDLE_BYTES
            ):
                del self._idle[0]

    def close(self) -> None:
        """Takes every region back from the servers."""
        with self._lock:
            regions = [*self._regions, *self._idle]
            self._slab, self._idle = None, []
        for region in regions:
            region.unregister()
