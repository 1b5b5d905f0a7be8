"""Whole models over loopback gRPC from Python, against ONNX Runtime and OpenVINO in process."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import model_zoo
import networks
import numpy as np
from harness import memory_of

import tilewire as tw

from ..model_peers import Inputs, Runner, onnxruntime_alone, onnxruntime_runner, openvino_runner
from ..model_profile import profile
from ..pairing import Contestant, looped
from ..results import Case
from ..serving import serving
from ..session import Session

IMAGES = ("resnet18", "resnet50", "mobilenet-v2", "mobilenet-v3-large", "efficientnet-b0")
IMAGES += ("densenet121", "shufflenet-v2", "convnext-tiny")
# Those have random weights, and these show whether trained ones leave as many zeros to skip.
TRAINED = ("resnet18-trained", "resnet50-trained")
# Each has something that those lack: group norms, quantized activations, ragged channels, halves.
OTHERS = {
    (): ("unet", "yolo"),
    ("static-int8",): ("yolo", "efficientnet-b0", "mobilenet-v3-large", "shufflenet-v2"),
    ("float16",): ("mobilenet-v2",),
}
SENTENCES = ((1, 16), (1, 128), (8, 128))
# The largest difference from ONNX Runtime, as a share of its largest output. In an 8-bit model, one
# value that rounds the other way moves all that follow it.
TOLERANCES = {"f32": 1e-3, "f16": 0.02, "int8": 0.2}
MIB = 1 << 20
# The peers may also cut a batch of mixed lengths into sorted batches of this many sentences.
SORTED_BATCH = 8


@dataclass(frozen=True)
class Model:
    """A network of the zoo, after any of its tools, at one size."""

    group: str
    network: str
    lengths: Mapping[str, int]
    tools: tuple[str, ...] = ()

    def case(self, threads: int) -> Case:
        size = "x".join(str(self.lengths[n]) for n in ("batch", "length") if n in self.lengths)
        dtype = {(): "f32", ("float16",): "f16"}.get(self.tools, "int8")
        return Case("models", self.group, self.network, threads, (dtype, f"b{size}"))

    def path(self, *first: str) -> Path:
        return model_zoo.path(self.network, "torchscript", *first, *self.tools)

    def inputs(self, seed: int) -> dict[str, np.ndarray]:
        """Without a length, sentences are log-normal around 24 tokens, padded to the longest."""
        rng, network = np.random.default_rng(seed), model_zoo.NETWORKS[self.network]
        if "attention_mask" not in network.inputs:
            return network.sample(rng, **self.lengths)
        drawn = rng.lognormal(np.log(24), 0.6, self.lengths["batch"]).round().clip(2, 128)
        ends = np.full_like(drawn, self.lengths["length"]) if "length" in self.lengths else drawn
        inputs = network.sample(rng, batch=len(ends), length=int(ends.max()))
        inputs["attention_mask"][:] = np.arange(ends.max()) < ends[:, None]
        return inputs


def _models() -> Iterator[Model]:
    for batch in (1, 8):
        picture = {"batch": batch, "height": 224, "width": 224}
        yield from (Model("images", network, picture) for network in IMAGES)
        yield from (Model("images", network, picture, ("static-int8",)) for network in IMAGES[:3])
    for tools in ((), ("static-int8",)):
        yield from (Model("trained", network, {"batch": 1}, tools) for network in TRAINED)
    for tools, names in OTHERS.items():
        picture = {"batch": 1, "height": 224, "width": 224}
        yield from (Model("others", network, picture, tools) for network in names)
    yield Model("encoders", "vit-small", {"batch": 1})
    for lengths in ({"batch": batch, "length": length} for batch, length in SENTENCES):
        yield Model("encoders", "minilm", lengths)
        yield Model("encoders", "distilbert", lengths)
        yield Model("encoders", "minilm", lengths, ("dynamic-int8",))
    yield Model("mixed", "minilm-pooled", {"batch": 32})


def run(session: Session) -> None:
    for model in _models():
        for threads in session.threads:
            if session.wants(case := model.case(threads)):
                _compare(session, case, model)


def _in_sorted_batches(runner: Runner) -> Runner:
    def run_sorted(inputs: Inputs) -> None:
        ends = inputs["attention_mask"].sum(axis=1)
        for rows in np.split(np.argsort(ends), len(ends) // SORTED_BATCH):
            runner({name: x[rows, : ends[rows].max()] for name, x in inputs.items()})

    return run_sorted


def _peers(session: Session, model: Model, inputs: Inputs, threads: int) -> Iterator[Contestant]:
    makers = {"onnxruntime": lambda _: onnxruntime_runner(model.path(), threads)}
    if "attention_mask" in inputs:
        makers["onnxruntime_fused"] = lambda _: onnxruntime_runner(model.path("optimized"), threads)
    makers["openvino"] = lambda like: openvino_runner(model.path(), threads, like)

    def enter(name: str, runner: Runner, kind: str = "") -> Contestant:
        runner(inputs)
        return Contestant(name, looped(lambda: runner(inputs)), kind=kind)

    for name, make in makers.items():
        if session.wants_peer(name):
            yield enter(name, make(inputs))
        if session.wants_peer(name) and model.group == "mixed":
            yield enter(f"{name}_sorted", _in_sorted_batches(make(None)), "sorted")


def _compare(session: Session, case: Case, model: Model) -> None:
    inputs = model.inputs(session.seed)
    expected = networks.ort_result(model.path(), inputs)
    tolerance = TOLERANCES[case.tags[0]] * np.abs(expected).max()
    programs = {}

    def ours(prefix: str, math: str) -> Contestant:
        program = programs[prefix + math] = clients[prefix].load_onnx(model.path(), math=math)

        def call() -> np.ndarray:
            return next(iter(program.run(inputs).values()))

        def check() -> None:
            np.testing.assert_allclose(call(), expected, atol=tolerance)

        call()  # Packs the weights, as the peers did when they loaded the model.
        kind = "fast" if math == "fast" else ""
        return Contestant(prefix + math, looped(call), not prefix, kind, pids=pids, check=check)

    with serving(session, case.threads) as (clients, pids):
        start = time.perf_counter()
        contestants = [ours("", "strict")]
        if case.threads == max(session.threads) and session.wants_peer("onnxruntime"):
            ready, peak = time.perf_counter() - start, memory_of(pids[1], "VmHWM")
            its_ready, its_peak = onnxruntime_alone(model.path(), inputs, case.threads)
            figures = {"first result (s)": ready, "ONNX Runtime's (s)": its_ready}
            figures |= {"peak (MiB)": peak / MIB, "ONNX Runtime's (MiB)": its_peak / MIB}
            session.record(replace(case, group="loading"), figures)
        # Only convolutions have faster algorithms at these sizes.
        if model.group in ("images", "trained") and not model.tools:
            contestants.append(ours("", "fast"))
        if session.baseline and model.network.startswith("resnet"):  # Every release runs these.
            contestants.append(ours("baseline_", "strict"))
        contestants += _peers(session, model, inputs, case.threads)
        session.compare(case, contestants, seconds=2)

        def run_strict(timed: bool) -> tw.CallInfo:
            return programs["strict"].run(inputs, profile=timed, return_info=True)[1]

        # Timing the steps would keep the server from leaving out the padding of a mixed batch.
        if model.group != "mixed":
            figures = profile(session, run_strict, contestants[0], contestants[-1], case.threads)
            session.record(replace(case, group="profile"), figures)
