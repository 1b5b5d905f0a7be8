"""The program file: its layout, its old versions, and what all that read it do about damage."""

import hashlib
import os
import struct
import sys
from pathlib import Path

import grpc
import numpy as np
import pytest
from harness import ROOT, output_of
from reference import assert_same, small

import tilewire as tw
from tilewire.v1 import program_pb2, service_pb2, service_pb2_grpc

SAVED = Path(__file__).parent / "saved"  # Never to be written again.
X = np.float32([[1, 2]])


def header_of(content):
    """The header, and where it ends."""
    end = 16 + struct.unpack_from("<Q", content, 8)[0]
    return program_pb2.SavedProgram.FromString(content[16:end]), end


def save_halving(path, *weights):
    g = tw.Graph()
    y = g.input("x", "float32", (None, 2)) * 0.5
    for w in weights:
        y = y @ w
    g.save(path, {"y": y})
    return path.read_bytes()


@pytest.mark.parametrize(("version", "expected"), [(1, [10, 9, 0]), (2, [18, 19.5, 21])])
def test_a_file_of_each_version_opens_in_both_clients(command, client, version, expected):
    path = SAVED / f"version_{version}.tw"
    assert header_of(path.read_bytes())[0].version == version
    assert_same(command.result("run", path, X), np.float32([expected]))
    assert_same(client.load(path).run({"x": X})["y"], np.float32([expected]))


def test_the_file_is_laid_out_as_the_proto_says(client, rng, tmp_path):
    weights = small(rng, (2, 9)), small(rng, (9, 7))
    content = save_halving(tmp_path / "m.tw", *weights)
    header, end = header_of(content)
    assert header.program_checksum == client.load(tmp_path / "m.tw").handle
    assert [tensor.handle for tensor in header.tensors] == [client.put(w).handle for w in weights]
    expected = b"TILEWIRE" + content[8:end] + hashlib.sha256(content[:end]).digest()
    for w in weights:
        expected += bytes(-len(expected) % 64) + w.tobytes()
    assert content == expected


@pytest.mark.parametrize("shapes", [[], [(2, 9), (9, 3)]], ids=["no weights", "weights"])
def test_python_refuses_any_flipped_bit_and_any_other_length(client, rng, tmp_path, shapes):
    path = tmp_path / "damaged.tw"
    sound = save_halving(path, *(small(rng, shape) for shape in shapes))
    damaged = [sound + b"\0", *(sound[:end] for end in range(len(sound)))]
    for i, byte in enumerate(sound):
        flips = (1, 2, 3, 4, 8, 16, 32, 64, 128)  # 3 turns version 2 into 1.
        damaged += [sound[:i] + bytes([byte ^ bits]) + sound[i + 1 :] for bits in flips]
    for content in damaged:
        path.unlink()
        path.write_bytes(content)
        with pytest.raises(tw.Error, match="INVALID_ARGUMENT: .*damaged.tw: "):
            client.load(path)


@pytest.mark.parametrize("version", [1, 2])
def test_both_clients_name_a_file_with_a_damaged_weight(command, client, version):
    sound, path = (SAVED / f"version_{version}.tw").read_bytes(), command.folder / "bad.tw"
    path.write_bytes(sound[:-1] + bytes([sound[-1] ^ 1]))
    assert "bad.tw: tensor " in command.error("run", "bad.tw", X)
    with pytest.raises(tw.Error, match="bad.tw: tensor . is damaged"):
        client.load(path)


def test_the_command_and_the_server_refuse_a_constant_whose_sign_flipped(command, server):
    path = command.folder / "bad.tw"
    sound = save_halving(path)
    path.write_bytes(sound.replace(struct.pack("<f", 0.5), struct.pack("<f", -0.5)))
    assert command.error("run", "bad.tw", X).startswith("tilewire: bad.tw: the header is damaged")

    def load_unchecked(content):
        header = header_of(content)[0]
        request = service_pb2.LoadProgramRequest(
            program=header.program, checksum=header.program_checksum
        )
        with grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as channel:
            return service_pb2_grpc.ComputeServiceStub(channel).LoadProgram(request)

    assert load_unchecked(sound).handle
    with pytest.raises(grpc.RpcError, match="(?s)INVALID_ARGUMENT.*the program is damaged"):
        load_unchecked(path.read_bytes())


def test_a_file_may_be_loaded_with_other_math(client):
    strict, fast = (client.load(SAVED / "version_2.tw", math=math) for math in ("strict", "fast"))
    assert client.load(SAVED / "version_2.tw").handle == strict.handle != fast.handle


def test_weights_come_back_from_the_mapped_file_unless_it_was_written_to(client, rng, tmp_path):
    path, w = tmp_path / "mapped.tw", small(rng, (2, 5000))
    save_halving(path, w)
    replaced = client.load(path)
    assert str(path) in Path("/proc/self/maps").read_text()
    replaced.save(path)
    cut = client.load(path)
    os.truncate(path, 0)

    assert client.delete(client.put(w))
    with pytest.raises(tw.Error, match="NOT_FOUND"):
        cut.run({"x": X})
    assert_same(replaced.run({"x": X})["y"], X / 2 @ w)


def test_the_first_release_refuses_version_2_by_its_number(server, tmp_path):
    source = ROOT / "tests" / "compatibility" / "releases" / "0.1.0" / "source.tar.xz"
    output_of("tar", "--extract", "--file", source, cwd=tmp_path)
    script = f"""
import tilewire
try:
    tilewire.Client({server.address!r}).load({str(SAVED / "version_2.tw")!r})
except tilewire.Error as error:
    print(error)
"""
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "client" / "python")}
    printed = output_of(sys.executable, "-c", script, env=environment)
    assert "version is 2; this client reads 1" in printed
