"""Talks to a native benchmark program. Each library has a process, and so threads, of its own."""

from __future__ import annotations

import contextlib
import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from .pairing import Contestant
from .work import Work


class NativeWorker:
    """Starts the program at first use, and again after a crash."""

    def __init__(self, program: Path, environment: Mapping[str, str]) -> None:
        self._program = program
        self._environment = {**os.environ, **environment}
        self._process: subprocess.Popen[str] | None = None
        self._loaded = ""

    def enter(self, method: str, load: str, work: Work, kind: str) -> Contestant | None:
        """Prepares `method` for the work that the line `load` describes, if it can do that work."""
        if load != self._loaded:
            self._ask(load)
            self._loaded = load
        note = self._ask(f"prepare {method}")
        if note is None:
            return None

        def check() -> str | None:
            values = self._ask(f"read {method} {' '.join(map(str, work.positions))}") or ""
            return work.check(np.array(values.split(), float), kind)

        def run(calls: int) -> float:
            return float(self._ask(f"time {method} {calls}") or "")

        pids = [self._start().pid]
        return Contestant(method, run, kind=kind, note=note, pids=pids, check=check)

    def close(self) -> None:
        if self._process:
            with contextlib.suppress(BrokenPipeError):
                self._process.communicate()
        self._process = None
        self._loaded = ""

    def _start(self) -> subprocess.Popen[str]:
        self._process = self._process or subprocess.Popen(
            [self._program, "serve"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=self._environment,
        )
        return self._process

    def _ask(self, line: str) -> str | None:
        process = self._start()
        assert process.stdin and process.stdout
        with contextlib.suppress(BrokenPipeError):
            print(line, file=process.stdin, flush=True)
        verdict, _, reply = process.stdout.readline().strip().partition(" ")
        if not verdict:
            self.close()
            raise RuntimeError(f"{self._program.name} ended with status {process.returncode}")
        if verdict == "error":
            raise RuntimeError(reply)
        return reply if verdict == "ok" else None
