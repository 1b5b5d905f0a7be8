"""A Kubernetes API server on loopback. It has no nodes: it admits objects and runs nothing."""

import secrets
import subprocess
from pathlib import Path

import pytest
import yaml
from harness import make_certificates, output_of, wait_until
from processes import free_ports, running


@pytest.fixture(scope="session")
def kubeconfig(tmp_path_factory):
    """The file that leads kubectl and helm to that server, and to no other."""
    folder = make_certificates(tmp_path_factory.mktemp("kube"))
    etcd, peer, api = (f"127.0.0.1:{port}" for port in free_ports(3))
    token = secrets.token_hex()
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    cluster = {"server": f"https://{api}", "certificate-authority": "ca.pem"}
    config = folder / "kubeconfig"
    config.write_text(
        yaml.safe_dump(
            {
                "clusters": [{"name": "test", "cluster": cluster}],
                "users": [{"name": "admin", "user": {"token": token}}],
                "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
                "current-context": "test",
            }
        )
    )
    etcd_flags = [
        f"--data-dir={folder}/etcd",
        f"--listen-client-urls=http://{etcd}",
        f"--advertise-client-urls=http://{etcd}",
        f"--listen-peer-urls=http://{peer}",
        f"--initial-advertise-peer-urls=http://{peer}",
        f"--initial-cluster=default=http://{peer}",
    ]
    api_flags = [
        f"--etcd-servers=http://{etcd}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--secure-port={api.rpartition(':')[2]}",
        f"--tls-cert-file={folder}/server.pem",
        f"--tls-private-key-file={folder}/server.key",
        f"--token-auth-file={folder}/tokens.csv",
        f"--service-account-issuer=https://{api}",
        f"--service-account-key-file={folder}/client.pem",
        f"--service-account-signing-key-file={folder}/client.key",
        "--service-cluster-ip-range=10.0.0.0/24",
    ]
    ready = ["kubectl", "--kubeconfig", config, "get", "--raw", "/readyz"]
    with (
        running(folder / "etcd.log", "etcd", *etcd_flags),
        running(folder / "api.log", "kube-apiserver", *api_flags),
    ):
        wait_until(
            lambda: subprocess.run(ready, capture_output=True, check=False).returncode == 0,
            f"kube-apiserver is ready (logs are in {folder})",
        )
        yield config


@pytest.fixture(scope="session")
def dry_run(kubeconfig):
    """Sends manifests to a namespace that enforces the restricted Pod Security Standard."""
    kubectl = ["kubectl", "--kubeconfig", kubeconfig]
    output_of(*kubectl, "apply", "-f", Path(__file__).with_name("cluster.yaml"))
    output_of(*kubectl, "wait", "--for=condition=Established", "crd", "--all")
    apply = ["apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-oname"]
    return lambda text: output_of(*kubectl, *apply, "-n", "restricted", "-f", "-", input=text)
