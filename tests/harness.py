"""Real tilewire-server processes for tests, on ports that they pick."""

import json
import os
import re
import signal
import subprocess
import time
import urllib.request
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BIN = Path(os.environ.get("TILEWIRE_BIN", ROOT / "build" / "bin")).resolve()

PATIENCE = 60  # Seconds. Only a failing test waits this long.

_SAMPLE = re.compile(r"(\w+)(?:\{(.*)\})? (\S+)")
_LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def wait_until(condition, what):
    """Polls `condition` and returns its first true value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting until {what}"
        time.sleep(0.01)
    return value


def memory_of(pid, field):
    """Bytes, by a field of /proc/PID/status: VmRSS now, or VmHWM at the peak."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+) kB", status)[1]) * 1024


class Server:
    """One server process. `flags` override the defaults, which are set through the environment.

    Attributes:
        address: The first gRPC address.
        addresses: All of them.
        http_address: Where HTTP is, with --http-listen.
        metrics_address: Where /metrics is.
        started: The fields of the start-up line.
        process: The current `subprocess.Popen`.
    """

    def __init__(self, folder, *flags, env=None, programs=BIN):
        self._program = programs / "tilewire-server"
        self._log = Path(folder) / "server.log"
        self._flags = [str(flag) for flag in flags]
        self._environment = {
            **{name: value for name, value in os.environ.items() if "TILEWIRE_" not in name},
            "TILEWIRE_LISTEN": "127.0.0.1:0",
            "TILEWIRE_METRICS_LISTEN": "127.0.0.1:0",
            "TILEWIRE_SHUTDOWN_DELAY": "0",
            "TILEWIRE_LOG_FORMAT": "json",
            "TILEWIRE_MODEL_CACHE": str(Path(folder) / "converted"),
            **(env or {}),
        }
        self.start()

    def start(self):
        """Starts the process and waits until it serves. A restart reuses the gRPC port."""
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [self._program, *self._flags],
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            self.started = wait_until(self._start_up_line, "the server starts")
        except BaseException:
            self.kill()
            raise
        self.addresses = self.started["listen"].split(",")
        self.address = self.addresses[0]
        self.http_address = self.started.get("http_listen")
        self.metrics_address = self.started.get("metrics_listen")
        self._environment["TILEWIRE_LISTEN"] = self.started["listen"]

    def stop(self):
        """Sends SIGTERM, and returns the exit status."""
        self.process.send_signal(signal.SIGTERM)
        try:
            return self.process.wait(PATIENCE)
        finally:
            self.kill()

    def kill(self):
        """Ends the process at once."""
        self.process.kill()
        self.process.wait()

    def restart(self):
        """A graceful stop, then a start with an empty store."""
        self.stop()
        self.start()

    @property
    def running(self):
        return self.process.poll() is None

    def log(self):
        """All that the current process has written."""
        return self._log.read_text(errors="replace")

    def logged(self, message):
        """The fields of each JSON line with this message."""
        lines = (json.loads(line) for line in self.log().split("\n")[:-1] if line.startswith("{"))
        return [fields for fields in lines if fields["message"] == message]

    def memory(self, field):
        return memory_of(self.process.pid, field)

    def metrics_text(self):
        with _DIRECT.open(f"http://{self.metrics_address}/metrics", timeout=PATIENCE) as reply:
            return reply.read().decode()

    def metrics(self):
        """Every sample, as (name, labels, value)."""
        samples = filter(None, map(_SAMPLE.match, self.metrics_text().splitlines()))
        return [(m[1], dict(_LABEL.findall(m[2] or "")), float(m[3])) for m in samples]

    def metric(self, name, **labels):
        """The sum of the series of `name` that have these labels; 0 if there is none."""
        return sum(v for n, has, v in self.metrics() if n == name and labels.items() <= has.items())

    def _start_up_line(self):
        running = self.running
        for line in self.log().split("\n")[:-1]:
            if line.startswith("{") and (fields := json.loads(line))["message"] == "serving":
                return fields
            if " serving " in line and not line.startswith("{"):
                return {key: value.strip('"') for key, value in re.findall(r"(\w+)=(\S*)", line)}
        assert running, f"the server exited with {self.process.returncode}:\n{self.log()}"
        return None


def make_certificates(folder):
    """Writes ca.pem, and {server,client}.{pem,key} signed by it, for localhost and 127.0.0.1."""

    def issue(name, *arguments):
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes"]
        files = ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
        command = ["openssl", "req", "-x509", "-days", "2", "-subj", f"/CN={name}", *key, *files]
        subprocess.run([*command, *arguments], cwd=folder, check=True, capture_output=True)

    issue("ca", "-addext", "keyUsage=keyCertSign")
    signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
    issue("server", *signed, "-addext", "subjectAltName=DNS:localhost,IP:127.0.0.1")
    issue("client", *signed)
    return Path(folder)


def output_of(*command, **options):
    """Runs a command that must succeed, and returns what it printed."""
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, f"{command} failed:\n{result.stdout}{result.stderr}"
    return result.stdout
