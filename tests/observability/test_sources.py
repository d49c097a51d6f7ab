"""The alerts, dashboards and their docs agree with each other and with the metrics."""

import re
import shutil
import subprocess

import pytest
import yaml

from infra.observability import generate
from moorage.telemetry import metrics
from moorage.telemetry.prometheus import name_of
from tests.support.host import ROOT

PROMETHEUS = ROOT / "infra/observability/prometheus"
GRAFANA = ROOT / "infra/observability/grafana"


def load(path):
    return yaml.safe_load(path.read_text())


RULES = [rule for group in load(PROMETHEUS / "alerts.yml")["groups"] for rule in group["rules"]]
ALERTS = [rule["alert"] for rule in RULES]


def test_the_generated_files_are_current():
    files = generate.files()
    assert [path.name for path, text in files.items() if path.read_text() != text] == [], "Run `make dashboards`."
    assert set((GRAFANA / "dashboards").iterdir()) <= files.keys()


def test_promtool_sees_every_alert_fire():
    if not shutil.which("promtool"):
        pytest.skip("The alerts' tests need promtool on PATH.")
    cases = [case for test in load(PROMETHEUS / "alerts.test.yml")["tests"] for case in test["alert_rule_test"]]
    assert {case["alertname"] for case in cases if case.get("exp_alerts")} == set(ALERTS)
    command = ["promtool", "test", "rules", "alerts.test.yml"]
    done = subprocess.run(command, cwd=PROMETHEUS, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("rule", RULES, ids=ALERTS)
def test_an_alert_uses_only_metrics_and_labels_that_exist(rule):
    """promtool's series are made up, so its tests would outlive a metric's renaming."""
    labels_of = {name_of(metric): metric.labels for metric in metrics.ALL.values()} | {"up": ()}
    names = re.findall(r"\b(up|(?:moorage|mcp_server)_\w+?)(?:_bucket|_count|_sum)?\b", rule["expr"])
    assert names
    known = {label.replace(".", "_") for name in names for label in labels_of[name]} | {"job", "instance", "le"}
    grouped = [label for labels in re.findall(r"by \((.*?)\)", rule["expr"]) for label in labels.split(", ")]
    assert {*grouped, *re.findall(r'(\w+)(?:=|!=|=~|!~)"', rule["expr"])} <= known


def test_each_alert_links_to_its_entry_in_the_runbook():
    assert re.findall(r"(?m)^## (.*)", (ROOT / "docs/runbook.md").read_text()) == ALERTS
    links = [rule["annotations"]["runbook_url"] for rule in RULES]
    assert links == [f"docs/runbook.md#{alert.lower()}" for alert in ALERTS]


def test_grafana_is_given_the_data_source_and_the_folder_that_the_dashboards_need():
    sources = {source["uid"]: source for source in load(GRAFANA / "datasources.yml")["datasources"]}
    interval = load(PROMETHEUS / "prometheus.yml")["global"]["scrape_interval"]
    used = {panel["datasource"]["uid"] for board in generate.dashboards.ALL.values() for panel in board["panels"]}
    assert [sources[uid]["jsonData"]["timeInterval"] for uid in used] == [interval]

    grafana = load(ROOT / "compose.observability.yaml")["services"]["grafana"]
    mounts = {volume.split(":")[1]: ROOT / volume.split(":")[0] for volume in grafana["volumes"]}
    (provider,) = load(GRAFANA / "dashboards.yml")["providers"]
    assert mounts[provider["options"]["path"]] == GRAFANA / "dashboards"
    folder, _, home = grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"].rpartition("/")
    assert (mounts[folder] / home).is_file()
