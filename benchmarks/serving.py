"""A server on loopback for the suites that measure programs through the Python client."""

from __future__ import annotations

import contextlib
import os
import subprocess
import tempfile
from collections.abc import Iterator

from harness import BIN, Server

import tilewire as tw

from .session import Session


@contextlib.contextmanager
def serving(session: Session, threads: int) -> Iterator[tuple[dict[str, tw.Client], list[int]]]:
    """Clients of servers with otherwise default flags, and the ids of all the processes.

    Each client's key is the prefix for its contestants' names: "" for ours, or "baseline_".
    """
    versions = {"": BIN} | ({"baseline_": session.baseline} if session.baseline else {})
    clients, pids = {}, [os.getpid()]
    with contextlib.ExitStack() as stack:
        for prefix, programs in versions.items():
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            server = Server(folder, "--threads", threads, programs=programs)
            stack.callback(server.kill)
            clients[prefix] = stack.enter_context(tw.Client(server.address))
            pids.append(server.process.pid)
        yield clients, pids


def start_echo(session: Session, stack: contextlib.ExitStack) -> tuple[str, int]:
    """The address and the process id of a bare gRPC echo, which lasts as long as the stack."""
    program = session.build / "bin" / "tilewire-bench-echo"
    echo = stack.enter_context(
        subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    )
    return echo.stdout.readline().strip(), echo.pid
