"""A private server that lives as long as its client."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sysconfig
import tempfile
import time
import weakref
from pathlib import Path
from typing import Any

import grpc

from tilewire.client import Client
from tilewire.errors import Error, invalid

_SERVER = "tilewire-server"
_SERVERS: weakref.WeakSet[_Server] = weakref.WeakSet()


def local(**flags: Any) -> LocalClient:
    """Starts a server that only this user can reach, and returns a client of it once it is ready.

    The server ends when the client is closed or collected, and when Python ends in any way.

    Args:
        flags: The server's flags, such as `threads=2` or `model_dir="models"`.
    """
    return LocalClient(_Server(flags))


class LocalClient(Client):
    """What `local` returns. Other clients can use its `addresses` while it is open."""

    def __init__(self, server: _Server) -> None:
        super().__init__(server.address)
        self._server = server

    def server_log(self) -> list[dict[str, Any]]:
        """The fields of each line that the server has logged."""
        return self._server.log()

    def close(self) -> None:
        """Closes the connections, and ends the server."""
        super().close()
        self._server.stop()

    def __enter__(self) -> LocalClient:
        return self


class _Server:
    def __init__(self, flags: dict[str, Any]) -> None:
        path = _search_path()
        if (program := shutil.which(_SERVER, path=path)) is None:
            message = f"{_SERVER} is not on PATH; it comes with tilewire's wheel for Linux"
            raise Error(grpc.StatusCode.FAILED_PRECONDITION, message)

        folder = Path(tempfile.mkdtemp(prefix="tilewire-"))
        self._log = folder / "log"
        settings = {
            "listen": f"unix:{folder / 'grpc'}",
            "shared_memory_socket": folder / "memory",
            "metrics_listen": "off",
            "shutdown_delay": 0,
            "shutdown_grace": 0,
            **flags,
            "log_format": "json",
            "log_level": "debug" if flags.get("log_level") == "debug" else "info",
            "exit_with_stdin": "on",
        }
        arguments = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
        # Such variables are meant for another server, whose token this client would lack.
        environment = {k: v for k, v in os.environ.items() if not k.startswith("TILEWIRE_")}
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [program, *arguments],
                env={**environment, "PATH": path},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C is for the code that is running.
            )
        self.stop = weakref.finalize(self, _stop, self._process, folder)
        _SERVERS.add(self)
        try:
            self.address = self._wait_until_serving()
        except BaseException:
            self.stop()
            raise

    def disown(self) -> None:
        """In a forked child, leaves the server to the parent, with whom it must end."""
        self.stop.detach()
        assert self._process.stdin is not None
        self._process.stdin.close()

    def log(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self._lines() if line.startswith("{")]

    def _lines(self) -> list[str]:
        return self._log.read_text(encoding="utf-8", errors="replace").split("\n")[:-1]

    def _wait_until_serving(self) -> str:
        while self._process.poll() is None:
            for line in self.log():
                if line["message"] == "serving":
                    return str(line["listen"]).split(",")[0]
            time.sleep(0.005)
        causes = (line for line in self._lines() if not line.startswith("{"))
        raise invalid(next(causes, f"{_SERVER} ended with status {self._process.returncode}"))


def _search_path() -> str:
    """Where the server is looked for, and where it looks for the converter."""
    package = Path(__file__).resolve().parent
    folders = [package.with_name("tilewire_programs"), Path(sysconfig.get_path("scripts"))]
    if package.parent.match("client/python"):  # A checkout, in which ./dev build has run.
        folders.append(package.parents[2] / "build" / "bin")
    return os.pathsep.join([*map(str, folders), *os.get_exec_path()])


def _stop(process: subprocess.Popen[bytes], folder: Path) -> None:
    with process:
        process.terminate()
    shutil.rmtree(folder, ignore_errors=True)


def _disown_servers() -> None:
    for server in _SERVERS:
        server.disown()


if hasattr(os, "register_at_fork"):  # The client alone also runs on Windows.
    os.register_at_fork(after_in_child=_disown_servers)
