"""Whole models over loopback gRPC from Python, against ONNX Runtime and OpenVINO in process."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import model_zoo
import networks
import numpy as np
import openvino

from ..pairing import Contestant, looped
from ..results import Case
from ..serving import serving
from ..session import Session

IMAGES = ("resnet18", "resnet50", "mobilenet-v2", "mobilenet-v3-large", "efficientnet-b0")
IMAGES += ("densenet121", "shufflenet-v2", "convnext-tiny")
SENTENCES = ((1, 16), (1, 128), (8, 128))
# The largest difference from ONNX Runtime, as a share of its largest output. In an 8-bit model, one
# value that rounds the other way moves all that follow it.
TOLERANCES = {"f32": 1e-3, "int8": 0.2}


@dataclass(frozen=True)
class Model:
    """A network of the zoo, after any of its tools, at one size."""

    group: str
    network: str
    lengths: Mapping[str, int]
    tools: tuple[str, ...] = ()

    def case(self, threads: int) -> Case:
        size = "x".join(str(self.lengths[n]) for n in ("batch", "length") if n in self.lengths)
        dtype = "int8" if self.tools else "f32"
        return Case("models", self.group, self.network, threads, (dtype, f"b{size}"))


def _models() -> Iterator[Model]:
    picture = {"batch": 1, "height": 224, "width": 224}
    yield from (Model("images", network, picture) for network in IMAGES)
    yield from (Model("images", network, picture, ("static-int8",)) for network in IMAGES[:3])
    yield Model("encoders", "vit-small", picture)
    for lengths in ({"batch": batch, "length": length} for batch, length in SENTENCES):
        yield Model("encoders", "minilm", lengths)
        yield Model("encoders", "distilbert", lengths)
        yield Model("encoders", "minilm", lengths, ("dynamic-int8",))


def run(session: Session) -> None:
    for model in _models():
        for threads in session.threads:
            if session.wants(case := model.case(threads)):
                _compare(session, case, model)


def _compare(session: Session, case: Case, model: Model) -> None:
    path = model_zoo.path(model.network, "torchscript", *model.tools)
    inputs = model_zoo.NETWORKS[model.network].sample(np.random.default_rng(0), **model.lengths)
    if "attention_mask" in inputs:
        inputs["attention_mask"][:] = 1
    expected = networks.ort_result(path, inputs)
    tolerance = TOLERANCES[case.tags[0]] * np.abs(expected).max()

    def ours(math: str) -> Contestant:
        program = clients[""].load_onnx(path, math=math)

        def call() -> np.ndarray:
            return next(iter(program.run(inputs).values()))

        def check() -> None:
            np.testing.assert_allclose(call(), expected, atol=tolerance)

        call()  # Packs the weights, as the peers did when they loaded the model.
        kind = "fast" if math == "fast" else ""
        return Contestant(math, looped(call), True, kind, pids=pids, check=check)

    def onnxruntime(name: str, *tools: str) -> Contestant:
        file = model_zoo.path(model.network, "torchscript", *tools)
        peer = networks.ort_session(
            file, case.threads, {"session.intra_op.spin_duration_us": "1000"}
        )
        return Contestant(name, looped(lambda: peer.run(None, inputs)))

    with serving(session, case.threads) as (clients, pids):
        # Only convolutions have faster algorithms at these sizes.
        has_fast = model.group == "images" and not model.tools
        contestants = [ours(math) for math in (("strict", "fast") if has_fast else ("strict",))]
        contestants.append(onnxruntime("onnxruntime", *model.tools))
        if "length" in model.lengths:
            contestants.append(onnxruntime("onnxruntime_fused", "optimized", *model.tools))
        if session.wants_peer("openvino"):
            contestants.append(_openvino(str(path), inputs, case.threads))
        session.compare(case, contestants, seconds=1.5)


def _openvino(path: str, inputs: Mapping[str, np.ndarray], threads: int) -> Contestant:
    """It is compiled for the one size. Left alone, it would use bfloat16 where the CPU has it."""
    core = openvino.Core()
    model = core.read_model(path)
    model.reshape({name: list(array.shape) for name, array in inputs.items()})
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    request = core.compile_model(
        model, "CPU", settings | {"ENABLE_CPU_PINNING": False}
    ).create_infer_request()
    return Contestant("openvino", looped(lambda: request.infer(dict(inputs), share_inputs=True)))
