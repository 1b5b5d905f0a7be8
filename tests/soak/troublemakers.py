"""The callers that run beside the load. Each makes one call, and raises if the outcome is wrong."""

import socket
import subprocess
import time
from contextlib import closing

import numpy as np
from front_ends import save_scaling
from harness import BIN, PATIENCE
from numpy.lib.stride_tricks import sliding_window_view

import tilewire as tw


def whole_numbers(rng, *shape, dtype=np.float32):
    """Their products are exact in any order, so a result can be compared with NumPy's."""
    return rng.integers(-4, 5, shape, np.int8).astype(dtype)


def lengths(rng, count, longest):
    return [int(longest ** rng.random()) for _ in range(count)]


def require_equal(result, expected):
    assert np.array_equal(result, expected), f"a wrong result of shape {expected.shape}"


def product(client, rng, **options):
    m, k, n = lengths(rng, 3, 700)
    dtype = rng.choice(["float32", "float64", "int8"])
    a, b = whole_numbers(rng, m, k, dtype=dtype), whole_numbers(rng, n, k, dtype=dtype)
    require_equal(client.matmul(a, b.T, **options), a.astype(np.float32) @ b.T.astype(np.float32))


def convolution(client, rng):
    batch, channels, filters, height, width = lengths(rng, 1, 4) + lengths(rng, 4, 48)
    x = whole_numbers(rng, batch, channels, height, width)
    w = whole_numbers(rng, filters, channels, 3, 3)
    patches = sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))
    expected = np.tensordot(patches, w, ([1, 4, 5], [1, 2, 3])).transpose(0, 3, 1, 2)
    require_equal(client.conv(x, w, pads=1), expected)


def large_result(client, rng):
    """Up to 64 MiB, in a stream."""
    row = whole_numbers(rng, 1, 4096)
    shape = (*lengths(rng, 1, 4096), 4096)
    require_equal(client.materialize(tw.view(row).expand(*shape)), np.broadcast_to(row, shape))


def program(client, rng):
    m, k, n = lengths(rng, 3, 200)
    x, w = whole_numbers(rng, m, k), whole_numbers(rng, k, n)
    graph = tw.Graph()
    y = graph.relu(graph.input("x", "float32", (None, k)) @ w)
    require_equal(client.load(graph, outputs={"y": y}).run({"x": x})["y"], np.maximum(x @ w, 0))


def mixed_shapes(client, rng):
    rng.choice([product, product, convolution, large_result, program])(client, rng)


def bad_request(client, rng):
    x = tw.view(np.ones((1, 1), np.float32))
    byte = np.ones((2, 2), np.int8)
    requests = [
        ("invalid_argument", lambda: client.matmul(byte, byte, activation="gelu")),
        ("memory_limit", lambda: client.materialize(x.expand(1 << 15, 1 << 15))),
        ("operations_limit", lambda: client.matmul(x.expand(64, 1 << 40), x.expand(1 << 40, 64))),
        ("missing_handle", lambda: client.get(rng.bytes(32).hex())),
    ]
    reason, send = requests[rng.integers(len(requests))]
    try:
        send()
    except tw.Error as error:
        if error.reason != reason:
            raise
    else:
        raise AssertionError(f"a request was served that should fail with {reason}")


def short_deadline(client, rng):
    """Either a call that may just finish, or one that would take minutes."""
    timeout = rng.uniform(0.0002, 0.02)
    one = tw.view(np.ones((1, 1), np.float32))
    try:
        if rng.random() < 0.8:
            product(client, rng, timeout=timeout)
        else:
            client.matmul(one.expand(512, 1 << 26), one.expand(1 << 26, 512), timeout=timeout)
    except tw.Error as error:
        if error.code.name != "DEADLINE_EXCEEDED":
            raise


class StoreChurn:
    """Puts more weights than the store holds, and uses old ones that may have been evicted."""

    def __init__(self):
        self._held = []

    def __call__(self, client, rng):
        weights = whole_numbers(rng, *rng.integers(100, 1000, 2))
        self._held.append((weights, client.put(weights)))
        weights, resident = self._held[rng.integers(len(self._held))]
        x = whole_numbers(rng, 3, len(weights))
        require_equal(client.matmul(x, resident), x @ weights)
        if len(self._held) > 100:
            client.delete(self._held.pop(0)[1])


class KilledClient:
    """Starts a process that streams large operands, and kills it in the middle."""

    def __init__(self, address):
        self._command = [BIN / "tilewire", "--server", address, "load", "--inline-weights"]
        self._command += ["--shape", "512,512,4096", "--concurrency", "3", "--duration", "5s"]

    def __call__(self, _client, rng):
        quiet = subprocess.DEVNULL
        with subprocess.Popen(self._command, stdout=quiet, stderr=quiet) as process:
            time.sleep(rng.uniform(0.1, 0.5))
            process.kill()


class ChangingModel:
    """A served model that multiplies by a factor, which each replacement raises."""

    WIDTH = 512

    def __init__(self, folder):
        self.folder, self._factor = folder, 0
        self.replace()

    def replace(self, *_):
        self._factor += 1
        save_scaling(self.folder / "scale.tw", self._factor, self.WIDTH)

    def call(self, server, front_end, _client, rng):
        x = whole_numbers(rng, *lengths(rng, 1, 32), self.WIDTH)
        x[0, 0] = 1
        with closing(front_end(server)) as caller:
            y = caller.infer("scale", x)
        assert 1 <= y[0] <= self._factor, f"no version of the model has the factor {y[0]}"
        require_equal(y, y[0] * x.ravel())


class BrokenHttp:
    """Announces a body of up to 1 MiB, and hangs up in the middle of the request."""

    def __init__(self, server):
        self._host, self._port = server.http_address.split(":")

    def __call__(self, _client, rng):
        (size,) = lengths(rng, 1, 1 << 20)
        request = f"POST /v2/models/scale/infer HTTP/1.1\r\nContent-Length: {size}\r\n\r\n".encode()
        request += b"[" * size
        with socket.create_connection((self._host, self._port), PATIENCE) as connection:
            connection.sendall(request[: rng.integers(len(request))])
