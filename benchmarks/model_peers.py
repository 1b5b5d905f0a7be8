"""ONNX Runtime and OpenVINO on a whole model, in this process or measured in one of their own."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

import networks
import numpy as np
import openvino

Inputs = Mapping[str, np.ndarray]
Runner = Callable[[Inputs], object]

# It imports no more than a user of ONNX Runtime would.
_LOAD_ALONE = """
import json, re, sys, time
import numpy, onnxruntime
inputs = dict(numpy.load(sys.argv[2]))
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = int(sys.argv[3])
start = time.perf_counter()
session = onnxruntime.InferenceSession(sys.argv[1], options)
session.run(None, inputs)
seconds = time.perf_counter() - start
session.run(None, inputs)
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
print(json.dumps([seconds, peak]))
"""


def onnxruntime_runner(path: Path, threads: int) -> Runner:
    session = networks.ort_session(path, threads, {"session.intra_op.spin_duration_us": "1000"})
    return lambda inputs: session.run(None, inputs)


def openvino_runner(path: Path, threads: int, like: Inputs | None) -> Runner:
    """It is compiled for the shapes of `like`, if given. It would use bfloat16 if left alone."""
    core = openvino.Core()
    model = core.read_model(str(path))
    if like is not None:
        model.reshape({name: list(array.shape) for name, array in like.items()})
    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "ENABLE_CPU_PINNING": False,
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda inputs: request.infer(dict(inputs), share_inputs=True)


def onnxruntime_alone(path: Path, inputs: Inputs, threads: int) -> tuple[float, int]:
    """The seconds to the first result, and the peak bytes of a process that does nothing else."""
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez(file, **inputs)
        file.flush()
        command = [sys.executable, "-c", _LOAD_ALONE, str(path), file.name, str(threads)]
        seconds, peak = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    return seconds, peak
