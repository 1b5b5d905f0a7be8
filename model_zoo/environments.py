"""Runs programs in the environments that `need_model_zoo` in scripts/common.sh has made."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tilewire"


def run_module(environment: str, module: str, *arguments: str | Path) -> None:
    """`python -m module`, with the Python of "pytorch" or "optimum". Only a failure prints."""
    command = [CACHE / environment / "bin" / "python", "-m", module, *arguments]
    # A wheel that loads first would bring the system's C++ library, which PyTorch finds too old.
    variables = {**os.environ, "LD_LIBRARY_PATH": str(CACHE / "pytorch" / "lib")}
    root = Path(__file__).parent.parent
    result = subprocess.run(
        command, cwd=root, env=variables, capture_output=True, text=True, check=False
    )
    if result.returncode:
        raise RuntimeError(f"{module} failed on {arguments}:\n{result.stderr[-4000:]}")
