"""Follows a page of the manual as a reader would. docs/development.md describes its blocks."""

import contextlib
import doctest
import io
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from harness import BIN, ROOT, output_of, wait_until

_BLOCK = re.compile(r"^(<!-- not run: .+ -->\n)?```(\w*)\n((?s:.*?))^```", re.MULTILINE)
# The log is as a reader sees it, and changes of the model folder are noticed sooner.
_SERVER_VARIABLES = {"TILEWIRE_LOG_FORMAT": "text", "TILEWIRE_MODEL_SCAN_INTERVAL": "50ms"}
_LOOSELY = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def matches(expected, actual):
    return doctest.OutputChecker().check_output(expected, actual, _LOOSELY)


class Reader:
    """Works in an empty folder. It changes nothing in a block but the ports, which servers pick."""

    def __init__(self, folder, monkeypatch, start_server):
        monkeypatch.chdir(folder)
        monkeypatch.setenv("PATH", f"{BIN}:{Path(sys.executable).parent}:{os.environ['PATH']}")
        self._monkeypatch = monkeypatch
        self._start_server = start_server
        self._server = None
        self._addresses = {}
        self._names = {}
        self._printed = ""
        self._log_seen = 0

    def use(self, server):
        """Makes this the server at the default addresses."""
        self._server, self._log_seen = server, 0
        self._monkeypatch.setenv("TILEWIRE_SERVER", server.address)
        self._addresses = {
            "127.0.0.1:50051": server.address,
            "127.0.0.1:8000": server.started.get("http_listen"),
            "127.0.0.1:9464": server.metrics_address,
        }

    def follow(self, page, until=None):
        """Does what the blocks say, up to the heading `until`. Returns how many it has run."""
        text = (ROOT / page).read_text()
        if until is not None:
            text = text[: text.index(f"\n{until}\n")]
        actions = {"python": self._python, "sh": self._shell}
        checks = {"output": self._check_output, "log": self._await_log}
        count = 0
        for block in _BLOCK.finditer(text):
            excuse, kind, content = block.groups()
            line = text.count("\n", 0, block.start()) + 1
            if excuse is None and (step := {**actions, **checks}.get(kind)):
                step(content, f"{page}:{line}")
                count += kind in actions
        return count

    def _with_ports(self, text):
        # Port 0 leads nowhere, so a page that lacks a server cannot reach somebody else's.
        return re.sub(
            r"127\.0\.0\.1:\d+", lambda found: self._addresses.get(found[0]) or "127.0.0.1:0", text
        )

    def _python(self, code, place):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(self._with_ports(code), place, "exec"), self._names)
        self._printed = printed.getvalue()

    def _shell(self, script, _place):
        before, *server = re.split(r"^tilewire-server\b", script, flags=re.MULTILINE)
        self._printed = output_of(
            "bash", "-euo", "pipefail", "-c", self._with_ports(before), stdin=subprocess.DEVNULL
        )
        if server:
            self._addresses = {}
            flags = shlex.split(self._with_ports(*server))
            self.use(self._start_server(*flags, env=_SERVER_VARIABLES))

    def _check_output(self, expected, place):
        assert matches(self._with_ports(expected), self._printed), f"{place}:\n{self._printed}"

    def _await_log(self, expected, place):
        pattern = "...".join(["", *self._with_ports(expected).splitlines(), ""])
        wait_until(lambda: matches(pattern, self._server.log()[self._log_seen :]), place)
        self._log_seen = len(self._server.log())
