"""The Compose file, as Compose itself reads it."""

import os
from pathlib import Path

import yaml
from containers import assert_doubles, on_this_host, save_doubling, status_of
from harness import ROOT, output_of

import tilewire as tw


def services(**variables):
    compose = ROOT / "deploy" / "compose" / "compose.yaml"
    text = output_of("docker-compose", "-f", compose, "config", env=os.environ | variables)
    return yaml.safe_load(text)["services"]


def test_the_compose_file_is_valid():
    stack = services()
    volumes = [volume for service in stack.values() for volume in service["volumes"]]
    assert set(stack) == {"tilewire", "prometheus", "grafana"}
    assert all(Path(volume["source"]).is_dir() for volume in volumes if volume["type"] == "bind")
    assert {p["host_ip"] for service in stack.values() for p in service["ports"]} == {"127.0.0.1"}


def test_the_server_serves_the_folder_that_the_stack_is_given(start_server, tmp_path):
    save_doubling(tmp_path / "mine" / "twice.onnx")
    service = services(TILEWIRE_MODELS=str(tmp_path / "mine"))["tilewire"]
    models, cache = service["volumes"]
    assert (service["read_only"], models["read_only"], cache.get("read_only")) == (True, True, None)
    assert int(service["environment"]["TILEWIRE_HTTP_LISTEN"][1:]) == service["ports"][1]["target"]

    Path(on_this_host(models["target"], tmp_path)).symlink_to(models["source"])
    variables = service["environment"].items()
    server = start_server(env={name: on_this_host(value, tmp_path) for name, value in variables})
    with tw.Client(server.address) as client:
        assert_doubles(client, "twice")
    assert status_of(server, "/") == 200
    assert len(list(Path(on_this_host(cache["target"], tmp_path)).glob("*.tw"))) == 1
