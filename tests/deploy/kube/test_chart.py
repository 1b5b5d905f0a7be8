"""The Helm chart: an API server admits what it renders, and tilewire-server takes its flags."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from harness import BIN, ROOT, output_of

import tilewire as tw

CHART = ROOT / "deploy" / "helm" / "tilewire"
VALUES = {
    "default": "replicas=2",
    "fixed": "autoscaling.enabled=false,disruptionBudget.enabled=false,extraArgs={--max-queue=9}",
    "secured": "tls.secretName=a,tls.clientCaSecretName=b,tokens.secretName=c,"
    "serviceMonitor.enabled=true,serviceMonitor.labels.release=d",
}
each_configuration = pytest.mark.parametrize("values", VALUES.values(), ids=VALUES)


def render(values):
    return output_of("helm", "template", "test", CHART, "--set", values)


def pod_of(values):
    objects = filter(None, yaml.safe_load_all(render(values)))
    return next(o for o in objects if o["kind"] == "Deployment")["spec"]["template"]["spec"]


@pytest.fixture(scope="module")
def dry_run(kubeconfig):
    """Sends manifests to a namespace that enforces the restricted Pod Security Standard."""
    kubectl = ["kubectl", "--kubeconfig", kubeconfig]
    output_of(*kubectl, "apply", "-f", Path(__file__).with_name("cluster.yaml"))
    output_of(*kubectl, "wait", "--for=condition=Established", "crd", "--all")
    apply = ["apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-oname"]
    return lambda text: output_of(*kubectl, *apply, "-n", "restricted", "-f", "-", input=text)


@each_configuration
def test_helm_lint_passes(values):
    assert "0 chart(s) failed" in output_of("helm", "lint", "--strict", CHART, "--set", values)


@pytest.mark.parametrize(
    ("name", "optional"),
    [
        ("default", {"horizontalpodautoscaler", "poddisruptionbudget"}),
        ("fixed", set()),
        ("secured", {"horizontalpodautoscaler", "poddisruptionbudget", "servicemonitor"}),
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


@pytest.mark.parametrize("values", ["tls.clientCaSecretName=b", "memoryLimitPercent=100"])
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


def test_the_compose_file_is_valid():
    compose = ROOT / "deploy" / "compose" / "compose.yaml"
    services = yaml.safe_load(output_of("docker-compose", "-f", compose, "config"))["services"]
    volumes = [volume for service in services.values() for volume in service.get("volumes", [])]
    assert set(services) == {"tilewire", "prometheus", "grafana"}
    assert all(Path(volume["source"]).is_dir() for volume in volumes if volume["type"] == "bind")
