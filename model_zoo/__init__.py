"""Real networks as ONNX files, for the tests and the benchmarks. Each is exported once.

    path = model_zoo.path("minilm", "dynamo", "dynamic-int8")
    inputs = model_zoo.NETWORKS["minilm"].sample(rng, batch=8, length=128)

`need_model_zoo` in scripts/common.sh installs the exporters. This process needs no PyTorch.
"""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from huggingface_hub import hf_hub_download

from model_zoo.catalog import FULL_SIZE, NETWORKS, PUBLISHED, TINY
from model_zoo.environments import CACHE, run_module
from model_zoo.tools import TOOLS

__all__ = ["EXPORTERS", "FULL_SIZE", "NETWORKS", "TINY", "TOOLS", "path"]

EXPORTERS = ("dynamo", "torchscript")

_EXPORTS = CACHE / "exports-1"  # Raise the number with any change to what a name stands for.
_FILE = "model.onnx"


def path(name: str, exporter: str = "dynamo", *tools: str) -> Path:
    """The file of one of `NETWORKS`, after any of ONNX Runtime's `TOOLS`.

    The exporter is one of `EXPORTERS`, "optimum" for a whole model on Hugging Face, or the name of
    a file in `catalog.PUBLISHED`.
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
    network = NETWORKS[name]
    if (name, exporter) in PUBLISHED:
        shutil.copyfile(hf_hub_download(*PUBLISHED[name, exporter]), file)
    elif exporter == "optimum":
        is_decoder = network.options.get("head") == "AutoModelForCausalLM"
        options = ["--model", network.source, "--library-name", "transformers"]
        task = "text-generation" if is_decoder else "feature-extraction"
        run_module("optimum", "optimum.exporters.onnx", *options, "--task", task, file.parent)
    else:
        run_module("pytorch", "model_zoo.export", name, exporter, file)
