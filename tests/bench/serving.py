"""A server on loopback for the suites that measure programs through the Python client."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Iterator

from harness import Server

import tilewire as tw


@contextlib.contextmanager
def serving(threads: int) -> Iterator[tuple[tw.Client, list[int]]]:
    """A client of a server with otherwise default flags, and the ids of both processes."""
    with tempfile.TemporaryDirectory() as folder:
        server = Server(folder, "--threads", threads)
        try:
            with tw.Client(server.address) as client:
                yield client, [os.getpid(), server.process.pid]
        finally:
            server.kill()
