"""The dashboard and the alerts, against a real Prometheus that scrapes a loaded server."""

import contextlib
import json
import math
import re
import urllib.parse
import urllib.request

import numpy as np
import pytest
import yaml
from containers import assert_doubles
from harness import ROOT, output_of, wait_until
from processes import free_ports, running

import tilewire as tw

PROMETHEUS = ROOT / "deploy" / "prometheus"
DASHBOARD = ROOT / "deploy" / "grafana" / "dashboards" / "tilewire.json"


def dashboard_queries():
    for panel in json.loads(DASHBOARD.read_text())["panels"]:
        for target in panel["targets"]:
            expression = target["expr"].replace("$__rate_interval", "1m")
            yield expression.replace("$instance", ".*").replace("$model", ".*")


def alert_measures():
    """Each alert's expression without its threshold, below which it would return nothing."""
    for group in yaml.safe_load((PROMETHEUS / "alerts.yml").read_text())["groups"]:
        for rule in group["rules"]:
            yield re.fullmatch(r"(.*) [<>] [\d.]+\s*", rule["expr"], re.DOTALL)[1]


@pytest.fixture
def server(start_server, tmp_path):
    """With a store that is soon full, and a model."""
    graph, folder = tw.Graph(), tmp_path / "models"
    folder.mkdir()
    graph.save(folder / "twice.tw", outputs={"y": graph.input("x", "float32", (1, 2)) * 2})
    return start_server("--store-limit", "8MiB", "--model-dir", folder)


def load(server, rng):
    """A little of everything: products, store hits and evictions, a model, and failures."""
    x = rng.standard_normal((8, 256), dtype=np.float32)
    with tw.Client(server.address, timeout=60) as client:
        client.matmul(x, client.put(rng.standard_normal((256, 1024), dtype=np.float32)))
        client.conv(x.reshape(1, 8, 16, 16), np.ones((4, 8, 3, 3), np.float32))
        with pytest.raises(tw.Error):
            client.matmul(
                np.full((1, 1 << 16), 255, np.uint8), np.full((1 << 16, 1), 255, np.uint8)
            )
        assert_doubles(client, "twice")
        with pytest.raises(tw.Error):
            client.model("twice").run({"x": x})


@contextlib.contextmanager
def prometheus(folder, target):
    """Prometheus with the shipped configuration, scraping often. Yields a function that queries."""
    config = yaml.safe_load((PROMETHEUS / "prometheus.yml").read_text())
    config["global"]["scrape_interval"] = "1s"
    config["rule_files"] = [str(PROMETHEUS / name) for name in config["rule_files"]]
    config["scrape_configs"][0]["static_configs"] = [{"targets": [target]}]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_ports(1)[0]}"
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def query(expression):
        url = f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': expression})}"
        with opener.open(url, timeout=60) as reply:
            return [float(series["value"][1]) for series in json.load(reply)["data"]["result"]]

    log = folder / "prometheus.log"
    with running(
        log,
        "prometheus",
        f"--config.file={folder}/prometheus.yml",
        f"--storage.tsdb.path={folder}/data",
        f"--web.listen-address={address}",
    ):
        wait_until(lambda: "Server is ready" in log.read_text(), "Prometheus starts")
        yield query


def test_every_dashboard_and_alert_query_returns_data(server, tmp_path, rng):
    silent = {*dashboard_queries(), *alert_measures()}
    assert len(silent) > 30

    with prometheus(tmp_path, server.metrics_address) as query:

        def all_have_answered():
            load(server, rng)
            silent.difference_update([q for q in silent if any(map(math.isfinite, query(q)))])
            return not silent

        try:
            wait_until(all_have_answered, "every query returns data")
        finally:
            print("No data from:", *silent, sep="\n")
        assert query('up{job="tilewire"}') == [1]


def test_metrics_follow_the_naming_conventions(server, rng):
    load(server, rng)
    assert output_of("promtool", "check", "metrics", input=server.metrics_text()) == ""


def test_every_metric_is_documented(server, rng):
    load(server, rng)
    names = set(re.findall(r"^# TYPE (tilewire_\w+)", server.metrics_text(), re.MULTILINE))
    manual = (ROOT / "docs" / "monitoring.md").read_text()
    assert names == set(re.findall(r"tilewire_\w+", manual.partition("## Metrics")[2]))


def test_prometheus_accepts_the_configuration():
    assert "SUCCESS" in output_of("promtool", "check", "config", PROMETHEUS / "prometheus.yml")


def test_alerts_fire_only_when_they_should():
    assert "SUCCESS" in output_of(
        "promtool", "test", "rules", ROOT / "tests/deploy/alerts_test.yml"
    )
