"""Notes the hardware and the versions that a run was made with."""

from __future__ import annotations

import datetime
import importlib.metadata
import platform
import re
import subprocess
from pathlib import Path

_PYTHON_PEERS = {
    "ONNX Runtime": "onnxruntime",
    "OpenVINO": "openvino",
    "ncnn": "ncnn",
    "FAISS": "faiss-cpu",
}


def _output(*command: str) -> str:
    try:
        return subprocess.run(command, check=False, capture_output=True, text=True).stdout.strip()
    except FileNotFoundError:
        return ""


def describe(build: Path) -> dict[str, str]:
    cpu = dict(re.findall(r"^\s*([^:\n]+):\s+(.*)$", _output("lscpu"), re.MULTILINE))
    setting = {
        "Date": datetime.date.today().isoformat(),
        "Processor": f"{cpu.get('Model name')} ({platform.machine()}), {cpu.get('CPU(s)')} CPUs",
        "Caches": ", ".join(f"{key} {cpu[key]}" for key in cpu if re.match("L(1d|2|3)", key)),
    }
    for name, package in {"oneDNN": "onednn", "MKL": "mkl", "OpenBLAS": "libopenblas"}.items():
        for record in (build / "peers/conda-meta").glob(f"{package}-[0-9]*.json"):
            setting[name] = record.name.split("-")[1]
    for name, package in {"BLIS": "libblis4-openmp", "gemmlowp": "libgemmlowp-dev"}.items():
        setting[name] = _output("dpkg-query", "-W", "-f", "${Version}", package)
    for name, package in _PYTHON_PEERS.items():
        setting[name] = importlib.metadata.version(package)
    setting["ggml"] = "from " + (build / "peers/ggml.stamp").read_text()
    return setting
