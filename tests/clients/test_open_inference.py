"""tritonclient, KServe's clients and curl, against a folder of small ONNX models."""

import contextlib

import ml_dtypes
import networks
import numpy as np
import onnx
import pytest
from clients.peers import DATATYPES, PEERS, Packages, RefusedError, assert_same_bits, declarations
from harness import Server
from onnx import helper

import tilewire as tw
from tilewire import onnx_import

TRITON = [peer for peer in PEERS if peer.startswith("tritonclient")]
WIDTH = 8


def only(peers):
    return pytest.mark.parametrize("peer", peers, indirect=True)


def scorer(seed):
    """Two inputs and two outputs, with a batch and a length that are open."""
    rng, net = np.random.default_rng(seed), networks.Net()
    rows = net("Gather", rng.standard_normal((50, WIDTH), np.float32), "ids")
    hidden = net(
        "Tanh", net("MatMul", net("Add", rows, "x"), rng.standard_normal((WIDTH, 3), np.float32))
    )
    inputs = {"ids": (onnx.TensorProto.INT64, ["batch", "length"]), "x": ["batch", "length", WIDTH]}
    model = net.model(inputs, net("Softmax", hidden))
    model.graph.node.append(helper.make_node("ReduceMax", [hidden], ["top"], axes=[1], keepdims=0))
    model.graph.output.append(helper.make_tensor_value_info("top", onnx.TensorProto.FLOAT, None))
    return model


def transposer(dtype):
    net, kind = networks.Net(), helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return net.model({"x": (kind, [2, "columns"])}, net("Transpose", "x"), output_type=kind)


def squarer():
    """Its work grows with the cube of the length of its input."""
    net = networks.Net()
    square = net("MatMul", "x", net("Transpose", "x"))
    return net.model({"x": ["length", 1]}, net("MatMul", net("MatMul", square, square), "x"))


def sample(rng, batch=2, length=5):
    x = rng.standard_normal((batch, length, WIDTH), np.float32)
    return {"ids": rng.integers(0, 50, (batch, length)), "x": x}


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for version in (2, 10):
        (folder / "scorer" / str(version)).mkdir(parents=True)
        onnx.save(scorer(version), folder / "scorer" / str(version) / "model.onnx")
    (folder / "scorer" / "config.pbtxt").write_text('backend: "onnxruntime"\nmax_batch_size: 8\n')
    for dtype in DATATYPES:
        # Converted here, since the server starts Python for each ONNX file.
        graph, outputs = onnx_import.convert(transposer(dtype))
        graph.save(folder / f"{dtype}.tw", outputs=outputs)
    (folder / "größe 1.tw").symlink_to("float32.tw")
    onnx.save(squarer(), folder / "slow.onnx")
    (folder / "broken.tw").write_text("not a model")
    cache = tmp_path_factory.mktemp("cache")
    return ["--model-dir", folder, "--model-cache", cache, "--http-listen", "127.0.0.1:0"]


@pytest.fixture(scope="module")
def server(tmp_path_factory, flags):
    server = Server(tmp_path_factory.mktemp("server"), *flags)
    yield server
    assert server.stop() == 0, server.log()


@pytest.fixture(scope="module")
def guarded_server(tmp_path_factory, flags, certificates):
    folder = tmp_path_factory.mktemp("server")
    (folder / "tokens").write_text("the-token-of-this-test\n")
    tls = ["--tls-cert", certificates / "server.pem", "--tls-key", certificates / "server.key"]
    server = Server(folder, *flags, *tls, "--token-file", folder / "tokens")
    yield server
    assert server.stop() == 0, server.log()


@pytest.fixture(scope="module")
def packages():
    with contextlib.closing(Packages()) as packages:
        yield packages


@pytest.fixture(params=PEERS)
def peer(request, packages, server):
    return packages.connect(request.param, server)


def test_health(peer):
    assert (peer.is_live(), peer.is_ready()) == (True, True)
    assert [peer.is_model_ready(name) for name in ("scorer", "broken", "absent")] == [
        True,
        False,
        False,
    ]


def test_the_servers_metadata(peer):
    metadata = peer.server_metadata()
    assert (metadata["name"], metadata["version"]) == ("tilewire", tw.__version__)
    assert "binary_tensor_data" in metadata["extensions"]


def test_a_models_metadata(peer):
    metadata = peer.metadata("scorer")
    assert (metadata["name"], metadata["versions"]) == ("scorer", ["2", "10"])
    assert declarations(metadata["inputs"]) == {
        "ids": ("INT64", [-1, -1]),
        "x": ("FP32", [-1, -1, WIDTH]),
    }
    assert declarations(metadata["outputs"]) == {
        "y": ("FP32", [-1, -1, 3]),
        "top": ("FP32", [-1, 3]),
    }
    assert peer.metadata("scorer", "2")["versions"] == ["2"]


@pytest.mark.parametrize(("batch", "length"), [(1, 1), (3, 7), (16, 600)])
def test_answers_are_right_and_have_the_bits_of_our_clients(peer, client, rng, batch, length):
    inputs = sample(rng, batch, length)
    outputs = peer.infer("scorer", inputs)["outputs"]
    assert_same_bits(outputs, client.model("scorer").run(inputs))
    expected = networks.ort_session(scorer(10)).run(["y", "top"], inputs)
    for name, y in zip(["y", "top"], expected, strict=True):
        np.testing.assert_allclose(outputs[name], y, atol=1e-5)


def test_inputs_come_in_any_order_and_outputs_as_they_are_asked_for(peer, client, rng):
    inputs = sample(rng)
    reply = peer.infer("scorer", dict(reversed(inputs.items())), outputs=["top"], request_id='a"1')
    assert_same_bits(reply["outputs"], {"top": client.model("scorer").run(inputs)["top"]})
    assert reply["id"] == 'a"1'


def test_a_call_gets_the_version_that_it_names_or_the_highest(peer, client, rng):
    inputs = sample(rng)
    for version, answering in [("2", 2), ("10", 10), ("", 10)]:
        outputs = peer.infer("scorer", inputs, version)["outputs"]
        assert_same_bits(outputs, client.model("scorer", answering).run(inputs))


@only([*TRITON, "kserve-grpc-raw", "curl-http-list"])  # KServe's REST client drops it.
def test_a_reply_says_which_version_answered(peer, rng):
    assert [peer.infer("scorer", sample(rng), v)["version"] for v in ("2", "")] == ["2", "10"]


def extremes(dtype):
    if dtype == "bool":
        return np.array([[True, False, False], [True, True, False]])
    if "int" in dtype:
        info = np.iinfo(dtype)
        return np.array([[info.min, info.max, 0], [info.min + 1, info.max - 1, 1]], dtype)
    info = ml_dtypes.finfo(dtype)
    return np.array([[info.min, info.max, -0.0], [info.smallest_subnormal, 1 / 3, 1e4]], dtype)


def can_send(peer, dtype):
    """The packages' own limits: KServe has no bfloat16, and lists take few 16-bit floats."""
    if dtype == "bfloat16":
        return peer.startswith("curl") or (peer in TRITON and peer.endswith("raw"))
    return dtype != "float16" or not (peer.startswith("kserve") and peer.endswith("list"))


@pytest.mark.parametrize(
    ("peer", "dtype"),
    [(peer, dtype) for peer in PEERS for dtype in DATATYPES if can_send(peer, dtype)],
    indirect=["peer"],
)
def test_the_extremes_of_every_type_come_back_unchanged(peer, dtype):
    x = extremes(dtype)
    assert_same_bits(peer.infer(dtype, {"x": x})["outputs"], {"y": x.T})
    assert declarations(peer.metadata(dtype)["inputs"]) == {"x": (DATATYPES[dtype], [2, -1])}


@only([peer for peer in PEERS if peer.endswith("raw")])
def test_raw_tensors_carry_what_is_not_finite(peer):
    x = np.float32([[np.inf, np.nan], [-np.inf, 1]])
    assert_same_bits(peer.infer("float32", {"x": x})["outputs"], {"y": x.T})


@only([peer for peer in PEERS if peer != "kserve-http-raw"])  # It takes no bytes for no data.
def test_a_tensor_may_be_empty(peer):
    x = np.zeros((2, 0), np.float32)
    assert_same_bits(peer.infer("float32", {"x": x})["outputs"], {"y": x.T})


def test_a_name_may_need_escaping(peer):
    x = extremes("float32")
    assert_same_bits(peer.infer("größe 1", {"x": x})["outputs"], {"y": x.T})


@only([*TRITON, "curl-http-list"])
def test_the_index_lists_every_version_with_its_state(peer):
    index = {(entry["name"], entry["version"]): entry for entry in peer.index()}
    broken = index.pop(("broken", "1"))
    assert broken["state"] == "UNAVAILABLE"
    assert broken["reason"].startswith("broken.tw: ")
    names = [*DATATYPES, "größe 1", "slow"]
    assert index.keys() == {("scorer", "2"), ("scorer", "10"), *((name, "1") for name in names)}
    assert {entry["state"] for entry in index.values()} == {"READY"}


@only([*TRITON, "curl-http-list"])
def test_a_configuration_leaves_out_the_batch_axis_if_there_is_one(peer):
    def tensors(config, role):
        return {t["name"]: (t["data_type"], [int(n) for n in t["dims"]]) for t in config[role]}

    config = peer.config("scorer")
    assert (config["name"], config["max_batch_size"] > 1) == ("scorer", True)
    assert tensors(config, "input") == {
        "ids": ("TYPE_INT64", [-1]),
        "x": ("TYPE_FP32", [-1, WIDTH]),
    }
    assert tensors(config, "output") == {"y": ("TYPE_FP32", [-1, 3]), "top": ("TYPE_FP32", [3])}
    for dtype, datatype in DATATYPES.items():
        config = peer.config(dtype)
        assert config.get("max_batch_size", 0) == 0
        assert tensors(config, "input") == {"x": (f"TYPE_{datatype}", [2, -1])}


MISTAKES = {
    "model": (lambda inputs: ("absent", inputs), "404|NOT_FOUND", "absent"),
    "version": (lambda inputs: ("scorer", inputs, "3"), "404|NOT_FOUND", "version"),
    "failed": (
        lambda inputs: ("broken", inputs, "", ["y"]),
        "503|FAILED_PRECONDITION",
        "broken.tw",
    ),
    "missing": (
        lambda inputs: ("scorer", {"x": inputs["x"]}),
        "400|INVALID_ARGUMENT",
        "ids.* is missing",
    ),
    "output": (lambda inputs: ("scorer", inputs, "", ["z"]), "400|INVALID_ARGUMENT", "no output"),
    "type": (
        lambda inputs: ("scorer", inputs | {"x": np.float64(inputs["x"])}),
        "400|INVALID_ARGUMENT",
        "the model takes FP32",
    ),
    "shape": (
        lambda inputs: ("scorer", inputs | {"x": inputs["x"][..., :7]}),
        "400|INVALID_ARGUMENT",
        "axis 2 is 7, not 8",
    ),
    "index": (
        lambda inputs: ("scorer", inputs | {"ids": inputs["ids"] + 50}),
        "400|INVALID_ARGUMENT|OUT_OF_RANGE",
        "index",
    ),
}


@pytest.mark.parametrize(("arguments", "code", "cause"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_is_refused_with_its_cause(peer, rng, arguments, code, cause):
    with pytest.raises(RefusedError, match=cause) as refusal:
        peer.infer(*arguments(sample(rng)))
    refusal.match(code)
    assert peer.infer("scorer", sample(rng))["outputs"].keys() == {"y", "top"}


@only(TRITON)
def test_what_the_server_lacks_is_refused_and_not_ignored(peer, rng):
    with pytest.raises(RefusedError, match="sequence_id.* is not supported"):
        peer.infer("scorer", sample(rng), sequence_id=7)
    with pytest.raises(RefusedError, match="501|UNIMPLEMENTED"):
        peer.unload("scorer")
    assert peer.is_model_ready("scorer")


@only(TRITON)
def test_tritons_timeout_is_a_deadline(peer, rng):
    assert peer.infer("scorer", sample(rng), timeout=60_000_000, priority=1)["version"] == "10"
    with pytest.raises(RefusedError, match="504|DEADLINE_EXCEEDED"):
        peer.infer("slow", {"x": np.ones((4096, 1), np.float32)}, timeout=1000)


@pytest.mark.parametrize("name", PEERS)
def test_over_tls_only_health_needs_no_token(
    name, packages, guarded_server, certificates, client, rng
):
    ca, inputs = certificates / "ca.pem", sample(rng)
    known = packages.connect(name, guarded_server, "the-token-of-this-test", ca)
    assert_same_bits(known.infer("scorer", inputs)["outputs"], client.model("scorer").run(inputs))
    for token in (None, "not-the-token-of-this-test"):
        stranger = packages.connect(name, guarded_server, token, ca)
        assert (stranger.is_live(), stranger.is_ready()) == (True, True)
        with pytest.raises(RefusedError, match="401|UNAUTHENTICATED"):
            stranger.infer("scorer", inputs, outputs=["y"])
        with pytest.raises(RefusedError, match="401|UNAUTHENTICATED"):
            stranger.metadata("scorer")
