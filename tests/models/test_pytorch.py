"""The Python client with real PyTorch, which has an environment of its own and so a process."""

import re
from pathlib import Path

import pytest
from harness import ROOT
from model_zoo.environments import run_module

CHECKS = re.findall(
    r"^def (check_\w+)", Path(__file__).with_name("with_pytorch.py").read_text(), re.MULTILINE
)


@pytest.mark.parametrize("check", CHECKS)
def test_with_pytorch(server, monkeypatch, check):
    """The assertions are the check's, and `run_module` raises if one fails."""
    monkeypatch.setenv("PYTHONPATH", f"{ROOT / 'client' / 'python'}:{Path(__file__).parent}")
    run_module("pytorch", "with_pytorch", check, server.address)
