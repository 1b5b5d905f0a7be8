"""Other people's clients of the Open Inference Protocol, behind the same few methods.

Each has `is_live()`, `is_ready()`, `is_model_ready(model)` and `infer(model, inputs)`, and
whichever of `server_metadata()`, `metadata(model)`, `config(model)` and `index()` its package has.
"""

import functools
import json
import os
import pickle
import subprocess
from pathlib import Path
from urllib.parse import quote

import numpy as np
from harness import PATIENCE

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tilewire"

# A package, a protocol, and whether the elements travel as raw bytes or as a list of numbers.
PEERS = [
    "tritonclient-grpc-raw",
    "tritonclient-http-raw",
    "tritonclient-http-list",
    "kserve-grpc-raw",
    "kserve-grpc-list",
    "kserve-http-raw",
    "kserve-http-list",
    "curl-http-list",
]

DATATYPES = {
    "bool": "BOOL",
    **{f"{u}int{bits}": f"{u.upper()}INT{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)},
    **{f"float{bits}": f"FP{bits}" for bits in (16, 32, 64)},
    "bfloat16": "BF16",
}


class RefusedError(Exception):
    """What the client raised, as text."""


def python_of(package):
    """The interpreter of the package's own environment, which ./dev makes."""
    return CACHE / package / "bin" / "python"


def without_proxies():
    return {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}


class Packages:
    """Connects peers. Each package gets one child process, since their generated code clashes."""

    def __init__(self):
        self._children = {}

    def connect(self, peer, server, token=None, ca=None):
        package, protocol, encoding = peer.split("-")
        address = server.http_address if protocol == "http" else server.address
        if package == "curl":
            return Curl(address, token, ca)
        if package not in self._children:
            self._children[package] = subprocess.Popen(
                [python_of(package), Path(__file__).with_name("children") / f"use_{package}.py"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=without_proxies(),
            )
        headers = {"authorization": f"Bearer {token}"} if token else {}
        settings = (address, encoding == "raw", headers, ca and str(ca))
        return InChild(self._children[package], protocol, settings)

    def close(self):
        for child in self._children.values():
            child.kill()
            child.communicate()


class InChild:
    def __init__(self, child, protocol, settings):
        self._child, self._client = child, (protocol, settings)

    def __getattr__(self, method):
        return functools.partial(self._call, method)

    def _call(self, method, *arguments, **keywords):
        pickle.dump((self._client, method, arguments, keywords), self._child.stdin)
        self._child.stdin.flush()
        result, error = pickle.load(self._child.stdout)
        if error:
            raise RefusedError(error)
        return result


class Curl:
    def __init__(self, address, token, ca):
        self._url = f"{'https' if ca else 'http'}://{address}/v2"
        self._command = ["curl", "-q", "-sS", "--fail-with-body", "--max-time", str(PATIENCE)]
        self._command += ["--oauth2-bearer", token] if token else []
        self._command += ["--cacert", ca] if ca else []

    def is_live(self):
        return self._ask("/health/live")["live"]

    def is_ready(self):
        return self._ask("/health/ready")["ready"]

    def is_model_ready(self, model):
        return self._run(f"{self._path(model)}/ready").returncode == 0

    def server_metadata(self):
        return self._ask("")

    def metadata(self, model, version=""):
        return self._ask(self._path(model, version))

    def config(self, model):
        return self._ask(f"{self._path(model)}/config")

    def index(self):
        return self._ask("/repository/index", {})

    def infer(self, model, inputs, version="", outputs=(), request_id=""):
        tensors = [
            {
                "name": name,
                "datatype": DATATYPES[x.dtype.name],
                "shape": x.shape,
                "data": x.tolist(),
            }
            for name, x in inputs.items()
        ]
        request = {"id": request_id, "inputs": tensors, "outputs": [{"name": n} for n in outputs]}
        reply = self._ask(f"{self._path(model, version)}/infer", request)
        dtypes = {datatype: dtype for dtype, datatype in DATATYPES.items()}
        arrays = {
            y["name"]: np.array(y["data"], dtypes[y["datatype"]]).reshape(y["shape"])
            for y in reply["outputs"]
        }
        return {"outputs": arrays, "version": reply["model_version"], "id": reply.get("id")}

    def _path(self, model, version=""):
        return f"/models/{quote(model)}" + (version and f"/versions/{version}")

    def _run(self, path, body=None):
        command = [*self._command, self._url + path, *([] if body is None else ["-d", "@-"])]
        options = {"env": without_proxies(), "capture_output": True, "text": True}
        return subprocess.run(command, input=json.dumps(body), check=False, **options)

    def _ask(self, path, body=None):
        result = self._run(path, body)
        if result.returncode:
            raise RefusedError(
                result.stderr + (result.stdout and json.loads(result.stdout)["error"])
            )
        return json.loads(result.stdout)


def assert_same_bits(actual, expected):
    """Of two {name: array}."""
    assert actual.keys() == expected.keys()
    for name, y in expected.items():
        assert (actual[name].dtype, actual[name].shape) == (y.dtype, y.shape), name
        assert actual[name].tobytes() == y.tobytes(), f"{name}: {actual[name]} is not {y}"


def declarations(tensors):
    """{name: (datatype, shape)} from metadata. Protobuf's JSON gives 64-bit numbers as text."""
    return {t["name"]: (t["datatype"], [int(n) for n in t.get("shape", [])]) for t in tensors}
