"""The scrape config, the rules and the dashboard on a real Prometheus that scrapes two real agents."""

import json
import re
import sys

import pytest
import yaml
from rig import (
    BINARY,
    DEPLOY,
    VERSION,
    background,
    build_packages,
    eventually,
    prometheus_on,
    query,
    run,
    sandbox_at,
    scrape_config,
)

DASHBOARD = json.loads((DEPLOY / "grafana/dashboard.json").read_text())
QUERIES = [(panel["title"], target["expr"]) for panel in DASHBOARD["panels"] for target in panel.get("targets", [])]
RULES = [
    rule for group in yaml.safe_load((DEPLOY / "prometheus/rules.yml").read_text())["groups"] for rule in group["rules"]
]


def agent(binary, config, sandbox, name, *settings):
    folder = sandbox.files.parent
    (folder / f"{name}.csv").write_text(f"{name},{sandbox.code()}")
    settings = [f"name={name}", f"ca_file={sandbox.files}/ca.pem", f"pairing.codes_file={folder}/{name}.csv", *settings]
    flags = ["--config", config, "--server", sandbox.url, "--state-dir", folder / name]
    return background(binary, "run", *flags, *(f"--set={setting}" for setting in settings))


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """`packaged` runs on the .deb's binary and config, and is removed. `faulty` stays, with a failing card."""
    folder = tmp_path_factory.mktemp("fleet")
    build_packages(folder, VERSION)
    run("dpkg-deb", "--extract", *folder.glob("*.deb"), folder)
    command = json.dumps([sys.executable, str(DEPLOY / "tests/faulty_card.py")])
    plugin = f'[telemetry]\nbackends = ["faulty"]\nplugins = [{{name = "faulty", command = {command}}}]'
    (folder / "faulty.toml").write_text(plugin)
    ports = {"packaged": 9477, "faulty": 9478}
    targets = [{"targets": [f"127.0.0.1:{port}"], "labels": {"instance": name}} for name, port in ports.items()]
    (folder / "meris-agent.targets.json").write_text(json.dumps(targets))
    packaged = folder / "usr/bin/meris-agent", folder / "etc/meris-agent/agent.toml"

    with (
        sandbox_at(folder, "127.0.0.1") as sandbox,
        agent(*packaged, sandbox, "packaged", "telemetry.backends=sysfs", f"telemetry.sysfs_root={sandbox.files}/sys"),
        agent(BINARY, folder / "faulty.toml", sandbox, "faulty", "metrics.listen=127.0.0.1:9478"),
        prometheus_on(folder, scrape_config("scrape-hosts.yml")),
    ):
        eventually(lambda: len(query("meris_session_up == 1")) == 2, "both sessions")
        assert query('ALERTS{instance="packaged", alertstate="firing"}') == []
        sandbox.ask("devices/packaged", "DELETE")
        yield


@pytest.mark.parametrize(("title", "expression"), QUERIES, ids=[title for title, _ in QUERIES])
def test_the_panel_has_data(fleet, title, expression):
    variables = {variable["name"]: variable.get("allValue") for variable in DASHBOARD["templating"]["list"]}
    variables["__rate_interval"] = "5m"
    expanded = re.sub(r"\$(\w+)", lambda match: variables[match[1]], expression)

    eventually(lambda: query(expanded), f"data for {title}", seconds=30)


def test_every_metric_in_a_rule_or_a_panel_exists(fleet):
    expressions = [rule["expr"] for rule in RULES] + [expression for _, expression in QUERIES]
    used = set(re.findall(r"meris_\w+", " ".join(expressions)))

    assert used - {series["__name__"] for series in query('{__name__=~"meris_.+"}')} == set()


def test_a_close_with_4001_fires_the_removed_alert_and_no_other_for_that_host(fleet):
    firing = eventually(lambda: query('ALERTS{instance="packaged", alertstate="firing"}'), "an alert")

    assert [(alert["alertname"], alert["session"]) for alert in firing] == [("MerisSessionRemoved", "packaged")]
    assert query('meris_closes_total{instance="packaged", code="4001"} == 1')
    assert query('ALERTS{severity="critical"}') == []


def test_a_failing_card_raises_its_alerts(fleet):
    alerts = {(alert["alertname"], alert["alertstate"]) for alert in query('ALERTS{instance="faulty", gpu!=""}')}

    assert alerts == {
        ("MerisGpuXid", "firing"),
        ("MerisGpuUncorrectedEcc", "firing"),
        ("MerisGpuOverheating", "pending"),
    }


def test_every_alert_has_a_runbook_entry_and_a_rule_test():
    alerts = {rule["alert"] for rule in RULES if "alert" in rule}

    assert (
        set(re.findall(r"^### (Meris\w+)", (DEPLOY.parent / "docs/monitoring.md").read_text(), re.MULTILINE)) == alerts
    )
    assert set(re.findall(r"Meris\w+", (DEPLOY / "prometheus/rules.test.yml").read_text())) == alerts
