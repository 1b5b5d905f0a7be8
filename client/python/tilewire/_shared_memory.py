"""Shared memory with servers on this host: sealed memfds, registered over a Unix socket."""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import os
import socket
import sys
import threading
import time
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
_IDLE_SECONDS = 2.0  # A region that no call has used for this long is given back.

REGISTRATION_TIMEOUT = 2.0


def aligned(size: int) -> int:
    """Rounds up to a whole number of cache lines."""
    return -(-size // _ALIGNMENT) * _ALIGNMENT


class _Registration(NamedTuple):
    """A server knows a region by `id` for as long as `connection` is open."""

    connection: socket.socket
    id: str
    process: int

    def end(self) -> None:
        """Closing alone would not do, while a forked process holds a copy of the connection."""
        if self.process == os.getpid():
            with contextlib.suppress(OSError):
                self.connection.shutdown(socket.SHUT_RDWR)
        self.connection.close()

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

    def holds(self, array: Array) -> bool:
        """Whether the array lies in this region."""
        return 0 <= array.ctypes.data - self.address < len(self)

    def register(self, path: str, give_up_at: float) -> str:
        """Makes the region known to the server behind `path`, and returns its id there."""
        if not self._lock.acquire(timeout=_seconds_until(give_up_at)):
            raise TimeoutError
        try:
            if (known := self.id_at(path)) is not None:
                return known
            if stale := self._registrations.pop(path, None):
                stale.end()
            self._registrations[path] = _register(path, self._descriptor, give_up_at)
            return self._registrations[path].id
        finally:
            self._lock.release()

    def unregister(self) -> None:
        """Takes the region back from every server. Its arrays stay valid."""
        with self._lock:
            while self._registrations:
                self._registrations.popitem()[1].end()


# The regions under this process's arrays, and those of them that a fork left it.
_allocated: weakref.WeakSet[Region] = weakref.WeakSet()
_inherited: list[weakref.ref[Region]] = []


def _note_inherited() -> None:
    _inherited[:] = map(weakref.ref, _allocated)


if SUPPORTED:
    os.register_at_fork(after_in_child=_note_inherited)


def is_inherited(array: Array) -> bool:
    """Whether the array is in shared memory that came through a fork, where others may write."""
    return any((region := each()) is not None and region.holds(array) for each in _inherited)


def _seconds_until(moment: float) -> float:
    if (seconds := moment - time.monotonic()) <= 0:
        raise TimeoutError
    return seconds


def _create_memfd() -> int:
    assert _libc is not None
    descriptor: int = _libc.memfd_create(b"tilewire", _MFD_CLOEXEC | _MFD_ALLOW_SEALING)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), "memfd_create failed")
    return descriptor


def _register(path: str, descriptor: int, give_up_at: float) -> _Registration:
    with contextlib.ExitStack() as on_failure:
        connection = on_failure.enter_context(socket.socket(socket.AF_UNIX))
        connection.settimeout(_seconds_until(give_up_at))
        connection.connect(path)
        socket.send_fds(connection, [b"\0"], [descriptor])
        with connection.makefile("rb") as replies:
            verdict, _, detail = replies.readline(4096).decode(errors="replace").partition(" ")
        if verdict != "ok":
            raise RefusedError(detail.strip())
        connection.setblocking(False)
        on_failure.pop_all()
    return _Registration(connection, detail.strip(), os.getpid())


def _release(descriptor: int, registrations: dict[str, _Registration]) -> None:
    for registration in registrations.values():
        registration.end()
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
    """A client's regions: those under its arrays, and a pool for staging ordinary arrays.

    Attributes:
        has_arrays: Whether `allocate` has been used.
    """

    def __init__(self) -> None:
        self.has_arrays = False
        self._lock = threading.Lock()
        self._regions: weakref.WeakSet[Region] = weakref.WeakSet()
        self._slab: weakref.ref[Region] | None = None
        self._slab_used = 0
        self._recent_slab: Region | None = None  # Keeps it for the next array, for a while.
        self._idle: dict[Region, float] = {}  # Since when, the oldest first.
        self._timer: threading.Timer | None = None

    def allocate(self, size: int) -> Bytes:
        """Memory that `locate` will find."""
        with self._lock:
            if size > _SLAB_BYTES // 8:
                region, start = Region.create(size), 0
            else:
                slab = self._slab() if self._slab else None
                if slab is None or self._slab_used + size > _SLAB_BYTES:
                    slab, self._slab_used = Region.create(_SLAB_BYTES), 0
                self._slab, self._recent_slab = weakref.ref(slab), slab
                region, start = slab, self._slab_used
                self._slab_used += aligned(size)
                self._trim_later()
            self._regions.add(region)
            _allocated.add(region)
            self.has_arrays = True
        return region.bytes(start, size)

    def locate(self, array: Array) -> Place | None:
        """Finds any view of an allocated array, also one that went through another library."""
        if not self._regions or array.size == 0:
            return None
        first, item = array.ctypes.data, array.itemsize
        with self._lock:
            region = next((r for r in self._regions if r.holds(array)), None)
        if region is None or any(n % item for n in (first, *array.strides)):
            return None
        reaches = [(n - 1) * stride for n, stride in zip(array.shape, array.strides, strict=True)]
        behind = -sum(reach for reach in reaches if reach < 0)
        size = sum(map(abs, reaches)) + item
        strides = [] if array.flags.c_contiguous else [stride // item for stride in array.strides]
        return Place(region, first - behind - region.address, size, strides, behind // item)

    def borrow(self, size: int) -> Region:
        """A region for one call's staging."""
        most = max(2 * size, _SLAB_BYTES)  # Small calls must not keep a large region from ageing.
        with self._lock:
            fitting = [region for region in self._idle if size <= len(region) <= most]
            if fitting:
                del self._idle[best := min(fitting, key=len)]
                return best
        granule = 1 << max(size.bit_length() - 3, 20)  # So that calls of like size share regions.
        return Region.create(-(-size // granule) * granule)

    def give_back(self, region: Region) -> None:
        """Pools a staging region. Only after success: a failed call may still be writing to it."""
        with self._lock:
            self._idle[region] = time.monotonic()
            while (
                len(self._idle) > _MOST_IDLE_REGIONS or sum(map(len, self._idle)) > _MOST_IDLE_BYTES
            ):
                del self._idle[next(iter(self._idle))]
            self._trim_later()

    def _trim_later(self) -> None:
        if self._timer is None:
            self._timer = threading.Timer(_IDLE_SECONDS / 2, self._trim)
            self._timer.daemon = True
            with contextlib.suppress(RuntimeError):  # An exiting interpreter starts no thread.
                self._timer.start()

    def _trim(self) -> None:
        oldest = time.monotonic() - _IDLE_SECONDS
        with self._lock:
            expired = [region for region, since in self._idle.items() if since <= oldest]
            for region in expired:  # The list outlasts the lock, since unmapping is slow.
                del self._idle[region]
            self._timer = self._recent_slab = None
            if self._idle:
                self._trim_later()

    def close(self) -> None:
        """Takes every region back from the servers."""
        with self._lock:
            regions = [*self._regions, *self._idle]
            self._slab, self._recent_slab, self._idle = None, None, {}
        for region in regions:
            region.unregister()
