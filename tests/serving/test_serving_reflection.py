"""Tools such as grpcurl can learn every service from the server itself."""

import queue

import pytest
import raw
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from grpc_reflection.v1alpha import reflection_pb2 as messages
from harness import PATIENCE
from raw import Code

PATH = "/grpc.reflection.{}.ServerReflection/ServerReflectionInfo"


@pytest.fixture(params=["v1", "v1alpha"])
def ask(server, request):
    """With gRPC's own messages, which are the same in both versions."""
    path = PATH.format(request.param)
    request, response = messages.ServerReflectionRequest, messages.ServerReflectionResponse
    with raw.channel(server.address) as channel:
        method = channel.stream_stream(path, request.SerializeToString, response.FromString)
        yield lambda *questions: list(
            method((request(**question) for question in questions), timeout=PATIENCE)
        )


def test_every_listed_service_is_described_with_all_that_it_imports(ask):
    (listing,) = ask({"list_services": ""})
    names = [service.name for service in listing.list_services_response.service]
    assert {"tilewire.v1.ComputeService", "grpc.health.v1.Health"} < set(names)
    answers = ask(*({"file_containing_symbol": name} for name in names))
    for name, answer in zip(names, answers, strict=True):
        serialized = answer.file_descriptor_response.file_descriptor_proto
        pool = descriptor_pool.DescriptorPool()
        message_factory.GetMessages(
            map(descriptor_pb2.FileDescriptorProto.FromString, serialized), pool
        )
        assert pool.FindServiceByName(name).methods


def test_methods_and_files_are_found_and_unknown_names_are_not(ask):
    answers = ask(
        {"file_containing_symbol": "no.such.Service"},
        {"file_by_filename": "/etc/hostname"},
        {},
        {"file_containing_symbol": "grpc.health.v1.Health.Check"},
        {"file_by_filename": "tilewire/v1/tensor.proto"},
        {"all_extension_numbers_of_type": "tilewire.v1.Tensor"},
    )
    assert [answer.error_response.error_code for answer in answers] == [5, 5, 5, 0, 0, 0]


@pytest.mark.parametrize(
    ("path", "message", "code"),
    [
        (PATH.format("v1"), b"\xff" * 9, Code.INVALID_ARGUMENT),
        (PATH.format("v1"), bytes(5000), Code.INVALID_ARGUMENT),
        ("/tilewire.v1.ComputeService/Absent", b"", Code.UNIMPLEMENTED),
    ],
    ids=["malformed", "too long", "unknown method"],
)
def test_other_requests_are_refused(server, path, message, code):
    with raw.channel(server.address) as channel:
        assert raw.refusal(channel.unary_unary(path), message).code() == code


def test_a_silent_reflection_stream_is_cut_off(start_server):
    server = start_server("--stall-timeout", "300ms")
    outbox = queue.Queue()
    with raw.channel(server.address) as channel:
        silent = channel.stream_stream(PATH.format("v1"))(iter(outbox.get, None), timeout=PATIENCE)
        assert "--stall-timeout" in silent.details()
    outbox.put(None)
