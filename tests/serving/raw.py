"""Calls a server with nothing but the generated stubs, as a client in any language would."""

import ctypes
import fcntl
import mmap
import os
import queue
import socket

import grpc
import numpy as np
import pytest
from harness import PATIENCE, wait_until

from tilewire.v1 import ops_pb2, service_pb2, service_pb2_grpc, tensor_pb2

Code = grpc.StatusCode
MIB = 1 << 20
SERVING, NOT_SERVING = b"\x08\x01", b"\x08\x02"  # A serialized HealthCheckResponse.

# conda-forge's Python has neither these constants nor os.memfd_create.
F_SEAL_SHRINK, F_SEAL_WRITE = 2, 8
_F_ADD_SEALS, _MFD_CLOEXEC, _MFD_ALLOW_SEALING = 1033, 1, 2

_OPTIONS = [("grpc.max_receive_message_length", -1), ("grpc.use_local_subchannel_pool", 1)]
_GAUGES = ["calls_in_flight", "calls_queued", "workers_busy", "memory_reserved_bytes"]


def channel(address, credentials=None, options=()):
    """A channel with a connection of its own."""
    options = [*_OPTIONS, ("grpc.enable_http_proxy", 0), *options]
    if credentials is None:
        return grpc.insecure_channel(address, options)
    return grpc.secure_channel(address, credentials, options)


def connect(server, credentials=None, options=()):
    return service_pb2_grpc.ComputeServiceStub(channel(server.address, credentials, options))


def bearer(token):
    return {"metadata": [("authorization", f"Bearer {token}")]}


def health(address, service="", credentials=None):
    with channel(address, credentials) as opened:
        request = b"\x0a" + bytes([len(service)]) + service.encode()
        return opened.unary_unary("/grpc.health.v1.Health/Check")(request, timeout=PATIENCE)


def described(array, **storage):
    dtype = tensor_pb2.Dtype.Value("DTYPE_" + array.dtype.name.upper())
    return tensor_pb2.Tensor(dtype=dtype, layout={"shape": array.shape}, **storage)


def inline(array, **fields):
    return described(array, data=array.tobytes(), **fields)


def streamed(array, stream_id=0, **fields):
    return described(array, streamed={"id": stream_id, "size": array.nbytes}, **fields)


def ones(*shape):
    """Four bytes that stand for a tensor of any size."""
    tensor = inline(np.float32(1))
    tensor.steps.add().expand.shape.extend(shape)
    return tensor


def array_of(tensor, data=None):
    dtype = tensor_pb2.Dtype.Name(tensor.dtype).removeprefix("DTYPE_").lower()
    return np.frombuffer(tensor.data if data is None else data, dtype).reshape(tensor.layout.shape)


def whole_numbers(rng, *shape):
    """Floats whose products are exact in any order."""
    return rng.integers(-4, 5, shape).astype(np.float32)


def product(a, b, **fields):
    return ops_pb2.MatMulRequest(a=a, b=b, **fields)


def endless_product():
    """Minutes of work on little memory. It ends by being cancelled."""
    return product(ones(2048, 1 << 22), ones(1 << 22, 2048))


def put(stub, array, **options):
    request = service_pb2.PutTensorRequest(tensor=inline(array))
    return stub.PutTensor(request, **options).tensor.handle


def handles(stub, **options):
    listed = stub.ListTensors(service_pb2.ListTensorsRequest(), **options)
    return {tensor.handle for tensor in listed.tensors}


def assert_serves(stub, **options):
    x = inline(np.float32([[1, 2], [3, 4]]))
    reply = stub.MatMul(product(x, x), timeout=PATIENCE, **options)
    assert array_of(reply.result).tolist() == [[7, 10], [15, 22]]


def reason(error):
    return dict(error.trailing_metadata() or ()).get("tilewire-reason")


def refusal(method, request, **options):
    """The error of a call that must fail."""
    with pytest.raises(grpc.RpcError) as caught:
        method(request, **{"timeout": PATIENCE, **options})
    return caught.value


def await_metric(server, name, value):
    wait_until(lambda: server.metric(f"tilewire_{name}") == value, f"{name} is {value}")


def await_idle(server):
    for gauge in _GAUGES:
        await_metric(server, gauge, 0)


def chunks(data, stream_id=0, size=MIB):
    for start in range(0, len(data), size):
        yield service_pb2.ExecuteRequest(
            chunk={"id": stream_id, "data": data[start : start + size]}
        )


class Stream:
    """An Execute call that sends only when it is told to."""

    def __init__(self, stub, metadata=None, **header):
        self._outbox = queue.Queue()
        self.call = stub.Execute(iter(self._outbox.get, None), metadata=metadata)
        self.call.add_done_callback(lambda _: self._outbox.put(None))
        self._outbox.put(service_pb2.ExecuteRequest(**header))

    def send(self, data, stream_id=0, size=MIB):
        for chunk in chunks(data, stream_id, size):
            self._outbox.put(chunk)
        return self

    def close(self):
        self._outbox.put(None)
        return self

    def finish(self):
        """The reply's header, its chunks joined, and its info."""
        header, *rest = self.close().call
        return header, b"".join(part.chunk.data for part in rest), (rest or [header])[-1].info


class Region:
    """A memfd, offered to a server. `answer` is the line that came back."""

    def __init__(self, path, size, seals=F_SEAL_SHRINK):
        self.fd = ctypes.CDLL(None).memfd_create(b"region", _MFD_CLOEXEC | _MFD_ALLOW_SEALING)
        os.ftruncate(self.fd, size)
        fcntl.fcntl(self.fd, _F_ADD_SEALS, seals)
        self.socket, self.answer = offer(path, [self.fd])
        self.id = self.answer.removeprefix("ok ")

    def floats(self):
        return np.frombuffer(mmap.mmap(self.fd, 0), np.float32)

    def range(self, offset, size):
        return {"region": self.id, "offset": offset, "size": size}

    def __del__(self):
        self.socket.close()
        os.close(self.fd)


def offer(path, descriptors):
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(PATIENCE)
    connection.connect(str(path))
    socket.send_fds(connection, [b"\0"], descriptors)
    return connection, connection.recv(4096).decode().strip()
