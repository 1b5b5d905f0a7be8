"""Real networks as ONNX files, for the tests and the benchmarks. Each is exported once.

    path = model_zoo.path("minilm", "dynamo", "dynamic-int8")
    inputs = model_zoo.NETWORKS["minilm"].sample(rng, batch=8, length=128)

`need_model_zoo` in scripts/common.sh installs the exporters. This process needs only ONNX Runtime.
"""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from model_zoo.catalog import FULL_SIZE, NETWORKS, TINY
from model_zoo.tools import TOOLS

__all__ = ["EXPORTERS", "FULL_SIZE", "NETWORKS", "TINY", "TOOLS", "path"]

EXPORTERS = ("dynamo", "torchscript")

_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tilewire"
_EXPORTS = _CACHE / "exports-1"  # Raise the number with any change to what a name stands for.
_FILE = "model.onnx"


def path(name: str, exporter: str = "dynamo", *tools: str) -> Path:
    """The file of one of `NETWORKS`, after any of ONNX Runtime's `TOOLS`.

    The exporter is one of `EXPORTERS` or, for a whole model on Hugging Face, "optimum".
    """
    folder = _EXPORTS / ".".join([name, exporter, *tools])
    if not tools:
        return _once(folder, lambda file: _export(name, exporter, file))
    tool, network = TOOLS[tools[-1]], NETWORKS[name]
    return _once(folder, lambda file: tool(network, path(name, exporter, *tools[:-1]), file))


def _once(folder: Path, write: Callable[[Path], object]) -> Path:
    """The folder appears only when it is whole. It may also hold a file of weights."""
    if not folder.exists():
        _EXPORTS.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=_EXPORTS, prefix=".") as scratch:
            (partial := Path(scratch, "model")).mkdir()
            write(partial / _FILE)
            if not folder.exists():  # Another process may have been quicker.
                partial.rename(folder)
    return folder / _FILE


def _export(name: str, exporter: str, file: Path) -> None:
    if exporter == "optimum":
        network = NETWORKS[name]
        tasks = {"AutoModelForCausalLM": "text-generation"}
        task = tasks.get(network.options.get("head", ""), "feature-extraction")
        command = [_CACHE / "optimum/bin/python", "-m", "optimum.exporters.onnx", file.parent]
        command += ["--model", network.source, "--task", task, "--library-name", "transformers"]
    else:
        command = [_CACHE / "pytorch/bin/python", "-m", "model_zoo.export", name, exporter, file]
    root = Path(__file__).parent.parent
    result = subprocess.run(command, cwd=root, capture_output=True, text=True, check=False)
    if result.returncode:
        raise RuntimeError(f"exporting {name} with {exporter} failed:\n{result.stderr[-4000:]}")
