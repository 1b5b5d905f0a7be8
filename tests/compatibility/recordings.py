"""Records the calls that pass between a client and a server, and plays either side back."""

import contextlib
import functools
import json
import lzma
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from harness import PATIENCE, ROOT

BASELINE = ROOT / "proto" / "baseline.binpb"

_OPTIONS = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]
# These parts of an answer depend on the machine or the moment, or are prose for people.
_UNPROMISED = {"info", "text", "steps", "isa", "scratch_bytes", "packed_bytes"}


class Call(NamedTuple):
    """One RPC. Each character of a message stands for a byte."""

    path: str
    requests: list[str]
    responses: list[str]
    code: str
    details: str
    trailers: dict[str, str]


def save(path, calls_by_scenario):
    path.write_bytes(lzma.compress(json.dumps(calls_by_scenario).encode(), preset=9))


def load(path):
    stored = json.loads(lzma.decompress(path.read_bytes()))
    return {name: [Call(*call) for call in calls] for name, calls in stored.items()}


def send(address, path, requests):
    """Makes a call of any method. A unary one is a stream of one message each way."""
    with grpc.insecure_channel(address, _OPTIONS) as channel:
        messages = (request.encode("latin-1") for request in requests)
        reply = channel.stream_stream(path)(messages, timeout=PATIENCE)
        responses = []
        with contextlib.suppress(grpc.RpcError):
            responses.extend(response.decode("latin-1") for response in reply)
        trailers = dict(reply.trailing_metadata())
        return Call(path, requests, responses, reply.code().name, reply.details(), trailers)


@contextlib.contextmanager
def serving(answer):
    """The address of a server whose replies come from `answer(path, requests)`, a Call."""

    def handle(path, messages, context):
        call = answer(path, [message.decode("latin-1") for message in messages])
        context.set_trailing_metadata(list(call.trailers.items()))
        context.set_code(grpc.StatusCode[call.code])
        context.set_details(call.details)
        for response in call.responses:
            yield response.encode("latin-1")

    class AnyMethod(grpc.GenericRpcHandler):
        def service(self, details):
            return grpc.stream_stream_rpc_method_handler(functools.partial(handle, details.method))

    server = grpc.server(ThreadPoolExecutor(2), [AnyMethod()], options=_OPTIONS)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        server.stop(None).wait()


@functools.cache
def _released_service():
    pool = descriptor_pool.DescriptorPool()
    for file in descriptor_pb2.FileDescriptorSet.FromString(BASELINE.read_bytes()).file:
        pool.Add(file)
    return pool.FindServiceByName("tilewire.v1.ComputeService")


def _parse(path, side, message):
    """A message as the latest release reads it, without the fields that it does not know."""
    method = _released_service().methods_by_name[path.rpartition("/")[2]]
    kind = message_factory.GetMessageClass(getattr(method, side))
    parsed = kind.FromString(message.encode("latin-1"))
    size = parsed.ByteSize()
    parsed.DiscardUnknownFields()
    return parsed, parsed.ByteSize() == size


def has_only_released_fields(path, request):
    return _parse(path, "input_type", request)[1]


def promised_part(call):
    """What must be the same in every later server's answer to the call."""

    def prune(value):
        if not isinstance(value, dict):
            return [prune(item) for item in value] if isinstance(value, list) else value
        return {key: prune(item) for key, item in value.items() if key not in _UNPROMISED}

    fields, chunks = [], {}
    for response in [] if call.path.endswith("/GetInfo") else call.responses:
        parsed, _ = _parse(call.path, "output_type", response)
        if call.path.endswith("/Execute") and parsed.HasField("chunk"):
            chunks[parsed.chunk.id] = chunks.get(parsed.chunk.id, b"") + parsed.chunk.data
        elif kept := prune(json_format.MessageToDict(parsed, preserving_proto_field_name=True)):
            fields.append(kept)
    trailers = {key: value for key, value in call.trailers.items() if key.startswith("tilewire-")}
    return call.code, trailers, fields, chunks
