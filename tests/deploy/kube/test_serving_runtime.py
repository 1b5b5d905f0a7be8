"""KServe's ServingRuntime: its schema, the admission of its container, and its server's flags."""

import json
from pathlib import Path

import pytest
import yaml
from clients.peers import python_of
from containers import assert_doubles, on_this_host, save_doubling, status_of
from harness import ROOT, output_of

import tilewire as tw


@pytest.fixture
def runtime():
    return yaml.safe_load((ROOT / "deploy" / "kserve" / "serving-runtime.yaml").read_text())


def faults_of(runtime):
    script = Path(__file__).with_name("kserve_schema.py")
    return output_of(python_of("kserve"), script, input=json.dumps(runtime)).splitlines()


def test_it_follows_kserves_schema(runtime):
    assert faults_of(runtime) == []


def test_that_check_finds_mistakes(runtime):
    spec = runtime["spec"]
    spec["protocolVersion"] = spec.pop("protocolVersions")
    spec["supportedModelFormats"][0]["version"] = 1
    spec["containers"][0]["readinessProbe"]["period"] = 2
    assert sorted(faults_of(runtime)) == [
        ".spec.containers.0.readinessProbe.period is unknown",
        ".spec.protocolVersion is unknown",
        ".spec.supportedModelFormats.0.version is not of type str",
    ]


def test_its_container_meets_the_restricted_standard(dry_run, runtime):
    spec = {"containers": runtime["spec"]["containers"]}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": spec}
    assert dry_run(yaml.safe_dump(pod)) == "pod/a\n"


def test_the_server_runs_as_that_container_would(start_server, runtime, tmp_path):
    (container,) = runtime["spec"]["containers"]
    save_doubling(tmp_path / "mnt" / "models" / "twice" / "1" / "model.onnx")
    server = start_server(*(on_this_host(flag, tmp_path) for flag in container["args"]))

    with tw.Client(server.address) as client:
        assert_doubles(client, "twice")
    for probe in (container[name]["httpGet"] for name in ("livenessProbe", "readinessProbe")):
        assert f"--http-listen=:{probe['port']}" in container["args"]
        assert status_of(server, probe["path"]) == 200
