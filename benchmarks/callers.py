"""The C++ and the Python client behind one interface, for the wire benchmarks."""

from __future__ import annotations

import os
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import grpc
import numpy as np

import tilewire as tw
from tilewire.v1 import ops_pb2, service_pb2_grpc


@dataclass(frozen=True)
class Job:
    """An op on two float32 files. A convolution is channels last, with SAME padding."""

    op: str
    x: Path
    w: Path


class Caller(ABC):
    """Makes one job's call by one route. native/wire_caller.cc lists the routes."""

    pid: int

    @abstractmethod
    def time(self, calls: int, callers: int = 1) -> tuple[float, list[float]]:
        """The seconds for that many calls from that many threads, and the seconds of each."""

    @abstractmethod
    def result(self) -> np.ndarray:
        """That of one more call."""


class NativeCaller(Caller):
    def __init__(self, stack: ExitStack, program: Path, route: str, target: str, job: Job) -> None:
        self._result = job.x.with_name("result.npy")
        command = [
            str(word) for word in (program, route, target, job.op, job.x, job.w, self._result)
        ]
        self._process = stack.enter_context(
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        )
        self.pid = self._process.pid

    def time(self, calls: int, callers: int = 1) -> tuple[float, list[float]]:
        total, *latencies = map(float, self._ask(f"{calls} {callers}").split())
        return total, latencies

    def result(self) -> np.ndarray:
        self._ask("0 0")
        return np.load(self._result)

    def _ask(self, line: str) -> str:
        print(line, file=self._process.stdin, flush=True)
        reply = self._process.stdout.readline()
        if not reply.endswith("\n"):
            raise RuntimeError(f"the caller ended with status {self._process.wait()}")
        return reply


class PythonCaller(Caller):
    def __init__(self, stack: ExitStack, route: str, address: str, job: Job) -> None:
        self.pid = os.getpid()
        self._threads = stack.enter_context(ThreadPoolExecutor(64))
        self._call = (
            echo_call(stack, address, np.load(job.x))
            if route == "echo"
            else _remote(stack, route, address, job)
        )

    def time(self, calls: int, callers: int = 1) -> tuple[float, list[float]]:
        turns = iter(range(calls))
        latencies = []

        def work() -> None:
            for _ in turns:
                start = time.perf_counter()
                self._call()
                latencies.append(time.perf_counter() - start)

        begin = time.perf_counter()
        others = [self._threads.submit(work) for _ in range(callers - 1)]
        work()
        for other in others:
            other.result()
        return time.perf_counter() - begin, latencies

    def result(self) -> np.ndarray:
        return self._call()


def echo_call(stack: ExitStack, address: str, x: np.ndarray) -> Callable[[], np.ndarray]:
    """Sends `x` to an echo server through gRPC's generated stub, and returns what comes back."""
    options = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]
    channel = stack.enter_context(grpc.insecure_channel(address, options))
    stub = service_pb2_grpc.ComputeServiceStub(channel)

    def call() -> np.ndarray:
        reply = stub.Materialize(ops_pb2.MaterializeRequest(x={"data": x.tobytes()}))
        return np.frombuffer(reply.result.data, x.dtype).reshape(x.shape)

    return call


def _remote(stack: ExitStack, route: str, address: str, job: Job) -> Callable[[], np.ndarray]:
    client = stack.enter_context(tw.Client(address, shared_memory=route in ("staged", "shared")))
    x, w = np.load(job.x), np.load(job.w)

    def put() -> np.ndarray:
        client.delete(client.put(x, snapshot=False))
        return x

    if route == "put":
        return put
    if job.op == "materialize":
        return partial(client.materialize, x)
    weights = w if route == "inline" else client.put(w)
    conv = partial(client.conv, pads="same_upper", channels_last=True)
    op = client.matmul if job.op == "matmul" else conv
    if route != "shared":
        return partial(op, x, weights)
    shared = client.empty(x.shape, x.dtype)
    shared[...] = x
    return partial(op, shared, weights, out=client.empty(op(x, weights).shape, x.dtype))
