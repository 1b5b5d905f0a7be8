"""Callers who send one sentence each to a served MiniLM, and to ONNX Runtime behind plain gRPC.

The callers are threads of this process, and share the cores with the server that they call.
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import grpc
import networks
import numpy as np
from harness import Server

import tilewire as tw

from .. import onnxruntime_server
from ..model_peers import Inputs
from ..pairing import Contestant
from ..results import Case
from ..session import Session
from .models import TOLERANCES, Model

MODEL = Model("mixed", "minilm-pooled", {"batch": 1})
SENTENCES = 256

Embed = Callable[[Inputs], np.ndarray]


class Crowd:
    """Sends all the sentences from a number of threads, and keeps the seconds of every call."""

    def __init__(self, embed: Embed, sentences: Sequence[Inputs], callers: int) -> None:
        self._embed, self._sentences, self._callers = embed, sentences, callers
        self.latencies: list[float] = []
        self.run(1)  # Each server meets every length before it is timed.
        self.latencies.clear()

    def run(self, times: int) -> float:
        """Returns the seconds for each sentence, which are the inverse of the throughput."""
        start = time.perf_counter()
        with ThreadPoolExecutor(self._callers) as threads:
            self.latencies += threads.map(self._time, [*self._sentences] * times)
        return (time.perf_counter() - start) / len(self._sentences)

    def check(self) -> None:
        expected = networks.ort_result(MODEL.path(), self._sentences[0]).ravel()
        tolerance = TOLERANCES["f32"] * np.abs(expected).max()
        np.testing.assert_allclose(self._embed(self._sentences[0]), expected, atol=tolerance)

    def _time(self, sentence: Inputs) -> float:
        start = time.perf_counter()
        self._embed(sentence)
        return time.perf_counter() - start


def _ours(stack: ExitStack, threads: int) -> tuple[Embed, int]:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    (folder / "models").mkdir()
    (folder / "models/minilm.onnx").symlink_to(MODEL.path())
    server = Server(folder, "--threads", threads, "--model-dir", folder / "models")
    stack.callback(server.kill)
    model = stack.enter_context(tw.Client(server.address)).model("minilm")
    return lambda inputs: next(iter(model.run(inputs).values())).ravel(), server.process.pid


def _peer(stack: ExitStack, path: Path, threads: int, workers: int) -> tuple[Embed, int]:
    command = [sys.executable, "-m", onnxruntime_server.__name__, path, str(threads), str(workers)]
    process = stack.enter_context(
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    )
    address = process.stdout.readline().strip()
    channel = stack.enter_context(grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]))
    return onnxruntime_server.client(channel), process.pid


def _servers(session: Session, stack: ExitStack, threads: int) -> Iterator[tuple[str, Embed, int]]:
    """The peer has the cores either for one call at a time, or for one call each."""
    yield "strict", *_ours(stack, threads)
    for name, tools in (("onnxruntime", ()), ("onnxruntime_fused", ("optimized",))):
        for each, workers in sorted({(threads, 1), (1, threads)}):
            if session.wants_peer(title := f"{name}_{workers}x{each}"):
                yield title, *_peer(stack, MODEL.path(*tools), each, workers)


def _compare(session: Session, case: Case, callers: int) -> None:
    sentences = [MODEL.inputs(session.seed * SENTENCES + i) for i in range(SENTENCES)]
    crowds, contestants = {}, []
    with ExitStack() as stack:
        for name, embed, pid in _servers(session, stack, case.threads):
            crowd = crowds[name] = Crowd(embed, sentences, callers)
            contestants.append(
                Contestant(name, crowd.run, name == "strict", pids=[pid], check=crowd.check)
            )
        result = session.compare(case, contestants, seconds=20, pin=False)
    for timing in result.timings:
        p50, p99 = np.percentile(crowds[timing.name].latencies, [50, 99]) * 1e3
        figures = {"calls/s": 1 / timing.median, "p50 (ms)": p50, "p99 (ms)": p99}
        session.record(replace(case, group="latency", tags=(*case.tags, timing.name)), figures)


def run(session: Session) -> None:
    for callers in (1, 16):
        case = Case("served", "sentences", "minilm", max(session.threads), (f"{callers}_callers",))
        if session.wants(case):
            _compare(session, case, callers)
