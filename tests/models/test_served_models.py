"""ResNet-18 and MiniLM in a model folder, called by other people's clients."""

import contextlib
import csv
import shutil

import model_zoo
import networks
import numpy as np
import onnx
import pytest
from clients.peers import CACHE, PEERS, Packages, assert_same_bits, declarations, without_proxies
from harness import Server, output_of
from test_resnets import pictures, pretrained

import tilewire as tw

TOKENS = ["input_ids", "attention_mask", "token_type_ids"]
FILES = {"resnet18": "resnet18.onnx", "minilm": "minilm/1/model.onnx"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    onnx.save(pretrained("resnet18"), folder / FILES["resnet18"])
    (folder / FILES["minilm"]).parent.mkdir(parents=True)
    shutil.copy(model_zoo.path("minilm", "xenova"), folder / FILES["minilm"])
    return folder


@pytest.fixture(scope="module")
def server(tmp_path_factory, folder):
    flags = ["--model-dir", folder, "--model-cache", "off", "--http-listen", "127.0.0.1:0"]
    server = Server(tmp_path_factory.mktemp("server"), *flags)
    yield server
    assert server.stop() == 0, server.log()


@pytest.fixture(scope="module")
def packages():
    with contextlib.closing(Packages()) as packages:
        yield packages


@pytest.fixture(params=PEERS)
def peer(request, packages, server):
    return packages.connect(request.param, server)


@pytest.fixture(scope="module", params=FILES)
def call(request, server, folder):
    """A model, inputs, and what our client gets for them, which is checked against ONNX Runtime."""
    name, rng = request.param, np.random.default_rng(0)
    if name == "resnet18":
        inputs = {"x": pictures(rng, 2)}
    else:
        inputs = model_zoo.NETWORKS[name].sample(rng, batch=3, length=21)
    with tw.Client(server.address, retries=0) as client:
        outputs = client.model(name).run(inputs)
        assert_same_bits(outputs, client.load_onnx(folder / FILES[name]).run(inputs))
    (y,), expected = outputs.values(), networks.ort_result(folder / FILES[name], inputs)
    np.testing.assert_allclose(y, expected, atol=1e-4 * np.abs(expected).max())
    return name, inputs, outputs


def test_health_and_metadata(peer):
    assert all([peer.is_live(), peer.is_ready(), *map(peer.is_model_ready, FILES)])
    resnet, minilm = peer.metadata("resnet18"), peer.metadata("minilm")
    assert declarations(resnet["inputs"]) == {"x": ("FP32", [-1, 3, 224, 224])}
    assert declarations(resnet["outputs"]) == {"y": ("FP32", [-1, 1000])}
    assert declarations(minilm["inputs"]) == dict.fromkeys(TOKENS, ("INT64", [-1, -1]))
    assert declarations(minilm["outputs"]) == {"last_hidden_state": ("FP32", [-1, -1, 384])}


def test_answers_have_the_bits_of_our_clients(peer, call):
    name, inputs, outputs = call
    assert_same_bits(peer.infer(name, inputs)["outputs"], outputs)


def perf_analyzer(*arguments):
    """Runs it with the C library that `need_perf_analyzer` in scripts/clients.sh puts beside it."""
    prefix = CACHE / "perf-analyzer"
    (loader,) = prefix.glob("*/sysroot/lib64/ld-linux-*")
    program = prefix / "wheel" / "perf_analyzer" / "bin" / "perf_analyzer"
    libraries = f"{loader.parent}:{prefix / 'lib'}"
    return output_of(
        loader, "--library-path", libraries, program, *arguments, env=without_proxies(), timeout=120
    )


@pytest.mark.parametrize("protocol", ["grpc", "http"])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("resnet18", []),
        # Random numbers would not be in the vocabulary.
        ("minilm", ["-b2", "--async", "--input-data=zero", *(f"--shape={x}:16" for x in TOKENS)]),
    ],
    ids=FILES,
)
def test_perf_analyzer_measures_it(server, tmp_path, protocol, name, options):
    address = server.address if protocol == "grpc" else server.http_address
    before = server.metric("tilewire_model_requests_total", model=name)
    load = ["--concurrency-range=2", "--measurement-interval=1000", "--stability-percentage=999"]
    perf_analyzer(
        "-m", name, "-i", protocol, "-u", address, "-f", tmp_path / "a.csv", *load, *options
    )

    (row,) = csv.DictReader((tmp_path / "a.csv").read_text().splitlines())
    assert float(row["Inferences/Second"]) > 0
    assert server.metric("tilewire_model_requests_total", model=name) > before
    assert server.metric("tilewire_model_errors_total", model=name, reason="invalid_argument") == 0
