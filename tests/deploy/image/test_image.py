"""The image that ./dev image has built. ENGINE, IMAGE and BASE come from there."""

import contextlib
import json
import os
import re
import secrets
import urllib.request

import numpy as np
import pytest
from harness import PATIENCE, output_of, wait_until
from processes import free_ports, running

import tilewire as tw

ENGINE = os.environ["ENGINE"].split()
IMAGE = os.environ["IMAGE"]
BUILDAH = "buildah" in ENGINE


@contextlib.contextmanager
def container(image, environment=()):
    """Yields the command line that runs a program from the image, on the host's network."""
    settings = [f"--env={setting}" for setting in environment]
    if not BUILDAH:
        options = ["--rm", "--read-only", "--cap-drop=all", "--network=host", "--entrypoint="]
        yield [*ENGINE, "run", *options, *settings, image]
        return
    name = f"tilewire-{secrets.token_hex(4)}"
    output_of(*ENGINE, "from", "--pull-never", "--name", name, image)
    try:
        yield [*ENGINE, "run", *settings, name, "--"]
    finally:
        output_of(*ENGINE, "rm", name)


@pytest.fixture(scope="module")
def config():
    description = json.loads(output_of(*ENGINE, "inspect", "--type", "image", IMAGE))
    if BUILDAH:
        return description["Docker"]["config"]
    # Podman keeps the health check beside the configuration.
    return {"Healthcheck": description[0].get("Healthcheck"), **description[0]["Config"]}


def test_it_is_labelled_and_listens_everywhere_as_no_root(config):
    assert config["User"] == "65532:65532"
    assert config["Entrypoint"] == ["tilewire-server"]
    assert "TILEWIRE_LISTEN=:50051" in config["Env"]
    assert config["Labels"]["org.opencontainers.image.version"] == IMAGE.rpartition(":")[2]


def test_it_is_at_most_60_mb_above_its_base():
    def megabytes(image):
        with container(image) as run:
            # A few folders of the base are root's alone. Deleting its package lists frees nothing.
            command = "du -sb --exclude=/var/lib/apt/lists /etc /tmp /usr /var 2>/dev/null; true"
            return sum(map(int, output_of(*run, "sh", "-c", command).split()[::2])) / 1e6

    added = megabytes(IMAGE) - megabytes(os.environ["BASE"])
    print(f"\n{IMAGE} adds {added:.1f} MB to its base")
    assert 0 < added <= 60


def test_it_serves_and_stops(config, tmp_path, rng):
    grpc, health, metrics = (f"127.0.0.1:{port}" for port in free_ports(3))
    environment = [
        f"TILEWIRE_LISTEN={grpc}",
        f"TILEWIRE_HEALTH_LISTEN={health}",
        f"TILEWIRE_METRICS_LISTEN={metrics}",
    ]
    log = tmp_path / "server.log"
    a, b = rng.integers(-9, 9, (2, 64, 64)).astype(np.float32)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    entry = ["sh", "-c", 'echo $$; exec "$@"', "sh", *config["Entrypoint"]]

    with container(IMAGE, environment) as run, running(log, *run, *entry) as server:
        try:
            wait_until(lambda: " serving " in log.read_text(), f"the server starts (see {log})")
            output_of(*run, "sh", "-c", config["Healthcheck"]["Test"][1])
            with tw.Client(grpc, timeout=PATIENCE) as client:
                np.testing.assert_array_equal(client.matmul(a, b), a @ b)
            with opener.open(f"http://{metrics}/metrics", timeout=PATIENCE) as reply:
                assert b'op="matmul"' in reply.read()
        finally:
            if BUILDAH:  # It would turn the signal into SIGKILL.
                pid = re.search(r"^\d+$", log.read_text(), re.MULTILINE)[0]
                output_of(*run, "sh", "-c", f"kill {pid}")
            else:
                server.terminate()
            status = server.wait(PATIENCE)
    print(f"\n{log.read_text()}")
    assert status == 0
