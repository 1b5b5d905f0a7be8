"""The Helm chart: an API server admits what it renders, and tilewire-server takes its flags."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from containers import assert_doubles, on_this_host, save_doubling, status_of
from harness import BIN, ROOT, output_of

import tilewire as tw

CHART = ROOT / "deploy" / "helm" / "tilewire"
VALUES = {
    "default": "replicas=2",
    "fixed": "autoscaling.enabled=false,disruptionBudget.enabled=false,extraArgs={--max-queue=9}",
    "secured": "tls.secretName=a,tls.clientCaSecretName=b,tokens.secretName=c,"
    "serviceMonitor.enabled=true,serviceMonitor.labels.release=d",
    "models": "models.volume.persistentVolumeClaim.claimName=a,models.subPath=b,http.enabled=true",
    "cached": "models.volume.configMap.name=a,models.cacheVolume.persistentVolumeClaim.claimName=b",
}
each_configuration = pytest.mark.parametrize("values", VALUES.values(), ids=VALUES)


def render(values):
    return output_of("helm", "template", "test", CHART, "--set", values)


def first_of(kind, values):
    return next(o for o in yaml.safe_load_all(render(values)) if o and o["kind"] == kind)


def pod_of(values):
    return first_of("Deployment", values)["spec"]["template"]["spec"]


@each_configuration
def test_helm_lint_passes(values):
    assert "0 chart(s) failed" in output_of("helm", "lint", "--strict", CHART, "--set", values)


@pytest.mark.parametrize(
    ("name", "optional"),
    [
        ("default", {"horizontalpodautoscaler", "poddisruptionbudget"}),
        ("fixed", set()),
        ("secured", {"horizontalpodautoscaler", "poddisruptionbudget", "servicemonitor"}),
        ("models", {"horizontalpodautoscaler", "poddisruptionbudget"}),
    ],
)
def test_the_api_server_admits_every_object(dry_run, name, optional):
    admitted = dry_run(render(VALUES[name])).split()
    kinds = sorted(line.split("/")[0].split(".")[0] for line in admitted)
    assert kinds == sorted(["deployment", "service", "service", *optional])


@each_configuration
def test_pods_meet_the_restricted_standard(dry_run, values):
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": pod_of(values)}
    assert dry_run(yaml.safe_dump(pod)) == "pod/a\n"

    del pod["spec"]["securityContext"]
    with pytest.raises(AssertionError, match="violates PodSecurity"):
        dry_run(yaml.safe_dump(pod))


@pytest.mark.parametrize(
    "values",
    ["tls.clientCaSecretName=b", "memoryLimitPercent=100", "models.volume=a", "models.claimName=a"],
)
def test_values_that_cannot_work_are_refused(values):
    with pytest.raises(AssertionError, match="needs tls.secretName|schema"):
        render(values)


def test_the_server_runs_as_the_pod_would(start_server, certificates, tmp_path):
    (container,) = pod_of(VALUES["secured"] + ",cpus=2,memoryMiB=1024")["containers"]
    for mount in container["volumeMounts"]:
        (tmp_path / Path(mount["mountPath"]).relative_to("/etc/tilewire")).mkdir()
    shutil.copy(certificates / "server.pem", tmp_path / "tls/tls.crt")
    shutil.copy(certificates / "server.key", tmp_path / "tls/tls.key")
    shutil.copy(certificates / "ca.pem", tmp_path / "client-ca/ca.crt")
    (tmp_path / "tokens/tokens").write_text("the-token-of-this-test\n")
    flags = [flag.replace("/etc/tilewire", str(tmp_path)) for flag in container["args"]]
    server = start_server(*flags, "--health-listen", "127.0.0.1:0")

    assert container["resources"]["limits"] == {"cpu": 2, "memory": "1024Mi"}
    assert (server.started["threads"], server.started["memory_limit"]) == (2, 768 << 20)
    for probe in ("livenessProbe", "readinessProbe"):
        health = ["health", "--service", container[probe]["grpc"]["service"]]
        output_of(BIN / "tilewire", "--server", server.started["health_listen"], *health)

    files = (certificates / name for name in ("ca.pem", "client.pem", "client.key"))
    with tw.Client(server.address, token="the-token-of-this-test", tls=tw.Tls(*files)) as client:
        assert client.matmul(np.ones(3), np.ones(3)) == 3


def test_a_release_that_lacks_the_newer_values_can_be_upgraded(tmp_path):
    """With --reuse-values, the defaults are those of the chart that made the release."""
    older = shutil.copytree(CHART, tmp_path / "chart")
    values = yaml.safe_load((CHART / "values.yaml").read_text())
    del values["models"], values["http"], values["service"]["httpPort"]
    (older / "values.yaml").write_text(yaml.safe_dump(values))
    for settings in VALUES.values():
        assert output_of("helm", "template", "test", older, "--set", settings) == render(settings)


def test_only_the_cache_can_be_written():
    pod = pod_of(VALUES["models"])
    (container,) = pod["containers"]
    assert container["securityContext"]["readOnlyRootFilesystem"]
    assert [m["name"] for m in container["volumeMounts"] if not m.get("readOnly")] == [
        "model-cache"
    ]
    assert pod["volumes"] == [
        {"name": "models", "persistentVolumeClaim": {"claimName": "a", "readOnly": True}},
        {"name": "model-cache", "emptyDir": {}},
    ]


def test_the_service_leads_to_the_http_port_only_if_it_is_asked_for():
    assert "http" not in [p["name"] for p in first_of("Service", VALUES["cached"])["spec"]["ports"]]

    values = VALUES["models"] + ",service.httpPort=80"
    (container,) = pod_of(values)["containers"]
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    targets = {
        p["port"]: ports[p["targetPort"]] for p in first_of("Service", values)["spec"]["ports"]
    }
    assert f"--http-listen=:{targets[80]}" in container["args"]


def test_the_server_serves_the_pods_models(start_server, tmp_path):
    (container,) = pod_of(VALUES["models"] + ",cpus=2,memoryMiB=1024")["containers"]
    mounts = {
        m["name"]: Path(on_this_host(m["mountPath"], tmp_path)) for m in container["volumeMounts"]
    }
    save_doubling(mounts["models"] / "twice.onnx")
    mounts["model-cache"].mkdir(parents=True)
    server = start_server(*(on_this_host(flag, tmp_path) for flag in container["args"]))

    with tw.Client(server.address) as client:
        assert_doubles(client, "twice")
    assert status_of(server, "/v2/models/twice/ready") == 200
    assert len(list(mounts["model-cache"].glob("*.tw"))) == 1
