"""Starts the server and the command, which the wheel for Linux puts in this folder.

It is apart from `tilewire` so that they start without importing NumPy and gRPC.
"""

import os
import signal
import sys
from typing import NoReturn


def server() -> NoReturn:
    """Becomes tilewire-server."""
    _become("tilewire-server")


def command() -> NoReturn:
    """Becomes tilewire."""
    _become("tilewire")


def _become(name: str) -> NoReturn:
    # Python ignores these, and a program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(os.path.join(os.path.dirname(__file__), name), [name, *sys.argv[1:]])
