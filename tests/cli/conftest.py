"""Runs the `tilewire` command in a folder of the test's own."""

import os
import subprocess

import numpy as np
import pytest
from harness import BIN, PATIENCE


class Command:
    """An array among the arguments is saved to a file, whose name takes its place."""

    def __init__(self, folder, address):
        self.folder = folder
        self.address = address
        self._saved = 0

    def run(self, *arguments, status=0, env=None, stdin=None):
        """With `stdin`, which is bytes, the output is bytes too."""
        finished = subprocess.run(
            [BIN / "tilewire", *map(self._word, arguments)],
            cwd=self.folder,
            env={"PATH": os.environ["PATH"], "TILEWIRE_SERVER": self.address, **(env or {})},
            capture_output=True,
            input=stdin,
            text=stdin is None,
            timeout=PATIENCE,
            check=False,
        )
        assert finished.returncode == status, finished.stderr
        return finished

    def result(self, *arguments):
        self.run(*arguments, "-o", "result.npy")
        return np.load(self.folder / "result.npy")

    def error(self, *arguments):
        return self.run(*arguments, "-o", "result.npy", status=1).stderr

    def _word(self, argument):
        if not isinstance(argument, np.ndarray):
            return str(argument)
        self._saved += 1
        np.save(self.folder / f"{self._saved}.npy", argument)
        return f"{self._saved}.npy"


@pytest.fixture
def command(tmp_path, server):
    return Command(tmp_path, server.address)
