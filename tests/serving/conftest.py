"""A model folder, and servers of it."""

import pytest


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "models").mkdir()
    return tmp_path / "models"


@pytest.fixture
def serve(start_server, folder):
    """`serve(*flags)` gives a server of the folder, which has HTTP and sees changes quickly."""
    usual = ["--model-dir", folder, "--http-listen", "127.0.0.1:0", "--model-scan-interval", "10ms"]
    return lambda *flags, env=None: start_server(*usual, *flags, env=env)
