"""The images that ./dev image has built. ENGINE, IMAGE and BASE come from there."""

import contextlib
import json
import os
import re
import secrets
import urllib.request

import numpy as np
import onnx
import pytest
from harness import PATIENCE, output_of, wait_until
from networks import Net
from processes import free_ports, running

import tilewire as tw

ENGINE = os.environ["ENGINE"].split()
IMAGE = os.environ["IMAGE"]
SLIM = f"{IMAGE}-slim"
BUILDAH = "buildah" in ENGINE


@contextlib.contextmanager
def container(image, environment=(), volumes=()):
    """Yields the command line that runs a program from the image, on the host's network."""
    settings = [f"--env={setting}" for setting in environment]
    settings += [f"--volume={volume}" for volume in volumes]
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


def config_of(image):
    description = json.loads(output_of(*ENGINE, "inspect", "--type", "image", image))
    if BUILDAH:
        return description["Docker"]["config"]
    # Podman keeps the health check beside the configuration.
    return {"Healthcheck": description[0].get("Healthcheck"), **description[0]["Config"]}


@contextlib.contextmanager
def serving(image, tmp_path, *flags, volumes=()):
    """Yields a client and the metrics address of a healthy server, which must then stop cleanly."""
    config = config_of(image)
    grpc, health, metrics = (f"127.0.0.1:{port}" for port in free_ports(3))
    environment = [
        f"TILEWIRE_LISTEN={grpc}",
        f"TILEWIRE_HEALTH_LISTEN={health}",
        f"TILEWIRE_METRICS_LISTEN={metrics}",
    ]
    log = tmp_path / "server.log"
    entry = ["sh", "-c", 'echo $$; exec "$@"', "sh", *config["Entrypoint"], *flags]

    with container(image, environment, volumes) as run, running(log, *run, *entry) as server:
        try:
            wait_until(lambda: " serving " in log.read_text(), f"the server starts (see {log})")
            output_of(*run, "sh", "-c", config["Healthcheck"]["Test"][1])
            with tw.Client(grpc, timeout=PATIENCE) as client:
                yield client, metrics
        finally:
            if BUILDAH:  # It would turn the signal into SIGKILL.
                pid = re.search(r"^\d+$", log.read_text(), re.MULTILINE)[0]
                output_of(*run, "sh", "-c", f"kill {pid}")
            else:
                server.terminate()
            status = server.wait(PATIENCE)
    print(f"\n{log.read_text()}")
    assert status == 0


@pytest.fixture
def models(tmp_path):
    """A volume with the same model, which doubles its input, as source.onnx and converted.tw."""
    (folder := tmp_path / "models").mkdir()
    net = Net()
    y = net("MatMul", "x", 2 * np.eye(4, dtype=np.float32))
    onnx.save(net.model({"x": [4, 4]}, y), folder / "source.onnx")
    output_of("tilewire-convert", "source.onnx", "-o", "converted.tw", cwd=folder)
    output_of("chmod", "-R", "a+rX", folder)
    return f"{folder}:/models:ro"


@pytest.mark.parametrize("image", [IMAGE, SLIM])
def test_it_is_labelled_and_listens_everywhere_as_no_root(image):
    config = config_of(image)
    assert config["User"] == "65532:65532"
    assert config["Entrypoint"] == ["tilewire-server"]
    assert "TILEWIRE_LISTEN=:50051" in config["Env"]
    assert config["Labels"]["org.opencontainers.image.version"] == IMAGE.rpartition(":")[2]


@pytest.mark.parametrize(("image", "most"), [(IMAGE, 320), (SLIM, 60)])
def test_it_adds_few_megabytes_to_its_base(image, most):
    def megabytes(image):
        with container(image) as run:
            # A few folders of the base are root's alone. Deleting its package lists frees nothing.
            command = (
                "du -sb --exclude=/var/lib/apt/lists /etc /opt /tmp /usr /var 2>/dev/null; true"
            )
            return sum(map(int, output_of(*run, "sh", "-c", command).split()[::2])) / 1e6

    added = megabytes(image) - megabytes(os.environ["BASE"])
    print(f"\n{image} adds {added:.1f} MB to its base")
    assert 0 < added <= most


@pytest.mark.parametrize("image", [IMAGE, SLIM])
def test_it_serves_and_stops(image, tmp_path, rng):
    a, b = rng.integers(-9, 9, (2, 64, 64)).astype(np.float32)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with serving(image, tmp_path) as (client, metrics):
        np.testing.assert_array_equal(client.matmul(a, b), a @ b)
        with opener.open(f"http://{metrics}/metrics", timeout=PATIENCE) as reply:
            assert b'op="matmul"' in reply.read()


def test_the_default_image_serves_onnx_files(models, tmp_path):
    x = np.arange(16, dtype=np.float32).reshape(4, 4)
    with serving(IMAGE, tmp_path, "--model-dir=/models", volumes=[models]) as (client, _):
        for name in ("source", "converted"):
            np.testing.assert_array_equal(client.model(name).run({"x": x})["y"], 2 * x)


def test_the_slim_image_serves_only_converted_files(models, tmp_path):
    x = np.arange(16, dtype=np.float32).reshape(4, 4)
    with serving(SLIM, tmp_path, "--model-dir=/models", volumes=[models]) as (client, _):
        np.testing.assert_array_equal(client.model("converted").run({"x": x})["y"], 2 * x)
        errors = {model.name: model.error for model in client.models()}
    assert "needs tilewire-convert" in errors["source"]
