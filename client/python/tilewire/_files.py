"""Maps and replaces whole files."""

from __future__ import annotations

import contextlib
import mmap
import os
import secrets
import stat
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


class MappedFile:
    """A file's bytes. They are mapped, unless the file is empty or something like a pipe."""

    def __init__(self, path: Path) -> None:
        self._descriptor: int | None = None
        with path.open("rb") as file:
            self._opened = _size_and_time(file.fileno())
            try:
                self.content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
            except (OSError, ValueError):
                self.content = memoryview(file.read())
            else:
                self._descriptor = os.dup(file.fileno())
                weakref.finalize(self, os.close, self._descriptor)

    def is_unchanged(self) -> bool:
        """False once someone has written to the file.

        Its bytes must then be left alone, since those past a new end raise SIGBUS. Deleting the
        file or renaming another over it changes nothing here.
        """
        return self._descriptor is None or _size_and_time(self._descriptor) == self._opened


def _size_and_time(descriptor: int) -> tuple[int, int]:
    status = os.fstat(descriptor)
    return status.st_size, status.st_mtime_ns


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole. A device or a pipe is written to.

    A link keeps pointing at the file, and the file keeps its mode and, if allowed, its owner.
    """
    try:
        old = path.stat()
    except FileNotFoundError:
        old = None
    if old and not stat.S_ISREG(old.st_mode):
        with path.open("wb") as device:
            yield device
        return
    path = path.resolve()
    partial = path.with_name(f"tilewire-{secrets.token_hex(8)}.partial")
    mode = 0o600 if old else 0o666  # Nobody may open it who could not open the old file.
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if old:
            if hasattr(os, "chown"):
                with contextlib.suppress(OSError):
                    os.chown(partial, -1, old.st_gid)
                    os.chown(partial, old.st_uid, -1)
            partial.chmod(stat.S_IMODE(old.st_mode))
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
