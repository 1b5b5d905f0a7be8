"""ONNX Runtime behind a plain gRPC server, as a team would write one, and a client of it.

Usage: onnxruntime_server.py MODEL THREADS WORKERS

Each of the workers runs one call at a time on that many threads. A request is the rows of the
model's int64 inputs, and a reply is the first output, both without any framing. The server prints
its address, and ends with its standard input.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor

import grpc
import networks
import numpy as np


def client(channel: grpc.Channel) -> Callable[[Mapping[str, np.ndarray]], np.ndarray]:
    """Takes the inputs of one sentence."""
    call = channel.unary_unary("/Model/Run")

    def run(inputs: Mapping[str, np.ndarray]) -> np.ndarray:
        request = b"".join(inputs[name].tobytes() for name in sorted(inputs))
        return np.frombuffer(call(request), np.float32)

    return run


def _serve(path: str, threads: str, workers: str) -> None:
    settings = {"session.intra_op.spin_duration_us": "1000"}
    session = networks.ort_session(path, int(threads), settings)
    names = sorted(tensor.name for tensor in session.get_inputs())

    def run(request: bytes, _context: object) -> bytes:
        rows = np.frombuffer(request, np.int64).reshape(len(names), 1, -1)
        return session.run(None, dict(zip(names, rows, strict=True)))[0].tobytes()

    methods = {"Run": grpc.unary_unary_rpc_method_handler(run)}
    handlers = [grpc.method_handlers_generic_handler("Model", methods)]
    server = grpc.server(ThreadPoolExecutor(int(workers)), handlers)
    print(f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}", end="")
    server.start()
    print(flush=True)
    sys.stdin.read()
    server.stop(0)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
