"""ResNet-50 at batch 1 over loopback gRPC, against ONNX Runtime in process."""

from __future__ import annotations

import networks
import numpy as np

from ..pairing import Contestant, looped
from ..results import Case
from ..serving import serving
from ..session import Session

OPERATIONS = 8_178_368_512


def run(session: Session) -> None:
    for threads in session.threads:
        case = Case("resnet", "network", "resnet50-b1", threads, ("f32",), OPERATIONS)
        if session.wants(case):
            _compare(session, case)


def _compare(session: Session, case: Case) -> None:
    # The weights are random: their values do not change the time, and they need no download.
    rng = np.random.default_rng(0)
    model = networks.resnet(networks.random_resnet_weights(rng, (3, 4, 6, 3), bottleneck=True))
    inputs = {"x": rng.standard_normal((1, 3, 224, 224), np.float32)}
    peer = networks.ort_session(model, case.threads, {"session.intra_op.spin_duration_us": "1000"})
    (expected,) = peer.run(None, inputs)

    def enter(prefix: str, math: str) -> Contestant:
        program = clients[prefix].load_onnx(model, math=math)

        def call() -> np.ndarray:
            return program.run(inputs)["y"]

        def check() -> None:
            np.testing.assert_allclose(call(), expected, atol=1e-4 * np.abs(expected).max())

        call()  # Packs the weights, as ONNX Runtime did when its session was made.
        kind = "fast" if math == "fast" else ""
        return Contestant(prefix + math, looped(call), not prefix, kind, pids=pids, check=check)

    with serving(session, case.threads) as (clients, pids):
        contestants = [enter(prefix, math) for prefix in clients for math in ("strict", "fast")]
        contestants.append(Contestant("onnxruntime", looped(lambda: peer.run(None, inputs))))
        session.compare(case, contestants, seconds=6)
