"""One small interface over the blocking, asyncio and C++ clients, so that all meet the same cases.

Every tensor is a float32 vector of equal elements, and a result is summarized by its sum.
"""

import asyncio
import inspect
import json
import os
import subprocess
from pathlib import Path

import grpc
import numpy as np
from harness import BIN, PATIENCE

import tilewire as tw


def _regions_of(process):
    return Path(f"/proc/{process}/maps").read_text().count("memfd:tilewire")


class Blocking:
    """`retries=None` keeps the client's default. `driver.cc` has the same methods."""

    _client_type = tw.Client

    def __init__(self, address, token="", retries=None, snapshots=True):
        options = {} if retries is None else {"retries": retries}
        self._client = self._client_type(address, token, **options)
        self._snapshots = snapshots
        self._residents = {}
        self._program = None
        self._regions_before = _regions_of(os.getpid())

    def _finish(self, outcome):
        return outcome

    def close(self):
        self._finish(self._client.close())

    def regions(self):
        """How many regions of shared memory this client has mapped."""
        return max(_regions_of(os.getpid()) - self._regions_before, 0)

    def copy(self, size, timeout=None, metadata=None):
        """Materializes `size` bytes of ones."""
        x = np.ones(size // 4, np.float32)
        y, info = self._finish(
            self._client.materialize(x, timeout=timeout, metadata=metadata, return_info=True)
        )
        return {"sum": y.sum(), "transport": info.transport, "address": info.address}

    def work_for_minutes(self, timeout, metadata=None):
        x = tw.view(np.float32(1)).expand(2048, 1 << 21)
        self._finish(self._client.matmul(x, x.T, timeout=timeout, metadata=metadata))

    def put(self, size, timeout=None):
        x = np.ones(size // 4, np.float32)
        resident = self._finish(self._client.put(x, snapshot=self._snapshots, timeout=timeout))
        self._residents[resident.handle] = resident
        return resident.handle

    def use(self, handle):
        """The sum of a tensor that this client has put, or else that it looks up."""
        resident = self._residents.get(handle) or self._finish(self._client.look_up(handle))
        return self._finish(self._client.materialize(resident)).sum()

    def delete(self, handle, timeout=None):
        return self._finish(self._client.delete(handle, timeout=timeout))

    def load(self, weights):
        """Loads a program that adds the resident vectors [1, 1], [2, 2], ... to its input."""
        g = tw.Graph()
        y = g.input("x", "float32", (2,))
        for index in range(weights):
            y = y + self._finish(self._client.put(np.full(2, index + 1, np.float32)))
        self._program = self._finish(self._client.load(g, {"y": y}))

    def run(self):
        return self._finish(self._program.run({"x": np.zeros(2, np.float32)}))["y"].sum()

    def save(self, path):
        self._program.save(path)

    def product(self, dtype, bias_axis=None, out_dtype=None):
        """[[3, 4]] times its transpose."""
        x = np.array([[3, 4]], dtype)
        y = self._finish(self._client.matmul(x, x.T, bias_axis=bias_axis, out_dtype=out_dtype))
        return {"dtype": y.dtype.name, "sum": y.sum()}


class Asyncio(Blocking):
    _client_type = tw.AsyncClient

    def _finish(self, outcome):
        return asyncio.run(outcome)


class Cpp:
    """Sends each method's name and arguments to `driver.cc` as a line of JSON."""

    def __init__(self, address, token="", retries=None, snapshots=True):
        self._process = subprocess.Popen(
            [BIN / "tilewire-test-driver"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self._ask("connect", address=address, token=token, retries=retries, snapshots=snapshots)

    def close(self):
        try:
            self._process.communicate(timeout=PATIENCE)
        finally:
            self._process.kill()
        assert self._process.returncode == 0

    def regions(self):
        return _regions_of(self._process.pid)

    def __getattr__(self, method):
        signature = inspect.signature(getattr(Blocking, method))

        def ask(*arguments, **keywords):
            named = signature.bind(None, *arguments, **keywords)
            named.apply_defaults()
            del named.arguments["self"]
            return self._ask(method, **named.arguments)

        return ask

    def _ask(self, method, **arguments):
        print(json.dumps({"method": method, **arguments}), file=self._process.stdin, flush=True)
        answer = json.loads(self._process.stdout.readline())
        if "code" in answer:
            raise tw.Error(grpc.StatusCode[answer.pop("code")], **answer)
        return answer["result"]
