"""The checked-in stubs say what the .proto files say."""

import importlib
import subprocess

import pytest
from google.protobuf import descriptor_pb2
from harness import ROOT

PROTOS = sorted((ROOT / "proto" / "tilewire" / "v1").glob("*.proto"))


def without_json_names(file):
    """Only some of protoc's outputs spell these out."""
    messages = list(file.message_type)
    for message in messages:
        messages.extend(message.nested_type)
        for field in message.field:
            field.ClearField("json_name")
    return file


@pytest.mark.parametrize("proto", PROTOS, ids=lambda proto: proto.name)
def test_stubs_are_fresh(proto, tmp_path):
    compiled = tmp_path / "descriptors"
    subprocess.run(["protoc", f"-I{ROOT / 'proto'}", f"-o{compiled}", proto], check=True)
    (expected,) = descriptor_pb2.FileDescriptorSet.FromString(compiled.read_bytes()).file
    module = importlib.import_module(f"tilewire.v1.{proto.stem}_pb2")
    actual = descriptor_pb2.FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
    assert without_json_names(actual) == without_json_names(expected), (
        "run client/python/generate_stubs.sh"
    )
