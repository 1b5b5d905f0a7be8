"""Writes releases/VERSION: what a release offers and answers, for later versions to be held to.

It must run with that release's Python package and programs. See docs/development.md.
"""

import argparse
import hashlib
import json
import lzma
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import recordings
import scenarios
import surface
from harness import BIN, ROOT, Server, output_of

import tilewire as tw

# The Python client, and the programs that show how the C++ libraries are used.
KEPT_SOURCE = [
    "client/python/tilewire",
    ":!*.pyi",
    "client/examples",
    "tests/packaging/consumer",
    "tests/client",
    "tests/support/*.h",
]


def record_scenario(name, release):
    """The result of a scenario on a fresh server, and the calls that it made."""
    calls = []

    def forward(path, requests):
        calls.append(recordings.send(server.address, path, requests))
        return calls[-1]

    with tempfile.TemporaryDirectory() as folder:
        server = Server(folder)
        try:
            with recordings.serving(forward) as address:
                return scenarios.run(name, address, release, BIN / "tilewire", Path(folder)), calls
        finally:
            server.kill()


def record_metrics():
    with tempfile.TemporaryDirectory() as folder:
        server = Server(folder)
        try:
            return surface.metrics(server)
        finally:
            server.kill()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit", help="the commit that was released")
    commit = output_of("git", "rev-parse", parser.parse_args().commit, cwd=ROOT).strip()
    source = Path(tw.__file__).parents[3]
    release = Path(__file__).with_name("releases") / tw.__version__
    release.mkdir()

    archive = subprocess.check_output(["git", "archive", commit, "--", *KEPT_SOURCE], cwd=ROOT)
    (release / "source.tar.xz").write_bytes(lzma.compress(archive, preset=9))
    np.save(release / "tensor.npy", scenarios.numbers(6, 32))
    scenarios.save_program(release / "program.tw")

    results, calls = {}, {}
    for name in [*scenarios.PYTHON, *scenarios.COMMANDS]:
        results[name], calls[name] = record_scenario(name, release)
    recordings.save(release / "calls.json.xz", calls)

    def joined(lists):
        return {name: " ".join(words) for name, words in lists.items()}

    promises = {
        "commit": commit,
        "baseline_sha256": hashlib.sha256(recordings.BASELINE.read_bytes()).hexdigest(),
        "results": results,
        "flags": joined(surface.flags(BIN / "tilewire-server") | surface.flags(BIN / "tilewire")),
        "metrics": joined(record_metrics()),
        "headers": surface.headers(source),
        "python": surface.python_signatures(),
    }
    (release / "promises.json").write_text(json.dumps(promises, indent=1) + "\n")


if __name__ == "__main__":
    main()
