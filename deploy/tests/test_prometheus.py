"""The scrape config, the rules and the dashboard on a real Prometheus that scrapes real agents once a minute."""

import json
import os
import re
import signal
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml
from rig import (
    BINARY,
    DEPLOY,
    VERSION,
    background,
    build_packages,
    eventually,
    fetch,
    prometheus_on,
    query,
    run,
    sandbox_at,
    scrape_config,
)

DASHBOARD = json.loads((DEPLOY / "grafana/dashboard.json").read_text())
TARGETS = [(panel["title"], target) for panel in DASHBOARD["panels"] for target in panel.get("targets", [])]
RULE_GROUPS = yaml.safe_load((DEPLOY / "prometheus/rules.yml").read_text())["groups"]
RULES = [rule for group in RULE_GROUPS for rule in group["rules"]]
ALERTS = {rule["alert"]: rule for rule in RULES if "alert" in rule}

# Prometheus's default, and the longest that the rules and the dashboard support.
SCRAPE_SECONDS = 60
# What Grafana assumes unless the data source or the query says otherwise.
GRAFANA_SCRAPE_SECONDS = 15
PORTS = {"packaged": 9477, "healthy": 9478, "paused": 9479, "faulty": 9480, "no-driver": 9481, "dry-run": 9482}


def flags(sandbox, name, config):
    return ["--config", config, "--server", sandbox.url, "--state-dir", sandbox.files.parent / name]


def agent(sandbox, name, config, *settings, binary=BINARY):
    codes = sandbox.files.parent / f"{name}.csv"
    codes.write_text(f"{name},{sandbox.code()}")
    settings = [f"name={name}", f"ca_file={sandbox.files}/ca.pem", f"pairing.codes_file={codes}", *settings]
    if name != "packaged":
        settings.append(f"metrics.listen=127.0.0.1:{PORTS[name]}")
    return background(binary, "run", *flags(sandbox, name, config), *(f"--set={setting}" for setting in settings))


def status(name):
    return fetch(f"http://127.0.0.1:{PORTS[name]}/status")


def simulate_card_without_driver(sysfs):
    device = sysfs / "bus/pci/devices/0000:01:00.0"
    device.mkdir(parents=True)
    uevent = f"PCI_ID=10DE:2330\nPCI_SLOT_NAME={device.name}"
    files = {"vendor": "0x10de", "device": "0x2330", "class": "0x030200", "uevent": uevent}
    for name, value in files.items():
        (device / name).write_text(f"{value}\n")


def start_agents(stack, sandbox):
    folder = sandbox.files.parent
    empty = folder / "empty.toml"
    empty.touch()
    good_card = ["telemetry.backends=sysfs", f"telemetry.sysfs_root={sandbox.files}/sys"]

    build_packages(folder, VERSION)
    run("dpkg-deb", "--extract", *folder.glob("*.deb"), folder)
    packaged_config = folder / "etc/meris-agent/agent.toml"
    stack.enter_context(agent(sandbox, "packaged", packaged_config, *good_card, binary=folder / "usr/bin/meris-agent"))

    stack.enter_context(agent(sandbox, "healthy", empty, *good_card))

    stack.enter_context(agent(sandbox, "paused", empty, *good_card))
    sandbox.await_status("paused")
    run(BINARY, "pause", *flags(sandbox, "paused", empty))

    stack.enter_context(agent(sandbox, "dry-run", empty, *good_card, "lend.dry_run=true"))

    simulate_card_without_driver(folder / "no-driver-sys")
    unreadable_card = ["telemetry.backends=sysfs", f"telemetry.sysfs_root={folder}/no-driver-sys"]
    stack.enter_context(agent(sandbox, "no-driver", empty, *unreadable_card))

    config = folder / "faulty.toml"
    command = json.dumps([sys.executable, str(DEPLOY / "tests/faulty_card.py")])
    config.write_text(f'[telemetry]\nbackends = ["faulty"]\nplugins = [{{name = "faulty", command = {command}}}]')
    broken_rules = [f"kubernetes.socket={folder}/kubernetes.sock", f"lend.check={folder}/no-such-program"]
    stack.enter_context(agent(sandbox, "faulty", config, *broken_rules))
    eventually(lambda: status("faulty")["sessions"], "the faulty host's session")
    config.write_text("not TOML")
    os.kill(status("faulty")["pid"], signal.SIGHUP)


def prometheus_config(folder):
    """The shipped config and rules. Rules are evaluated every second, so that the tests wait only for scrapes."""
    targets = [{"targets": [f"127.0.0.1:{port}"], "labels": {"instance": name}} for name, port in PORTS.items()]
    (folder / "meris-agent.targets.json").write_text(json.dumps(targets))
    groups = [{**group, "interval": "1s"} for group in RULE_GROUPS]
    (folder / "quick-rules.yml").write_text(yaml.safe_dump({"groups": groups}))
    changes = {"global": {"scrape_interval": f"{SCRAPE_SECONDS}s"}, "rule_files": ["quick-rules.yml"]}
    return scrape_config("scrape-hosts.yml") | changes


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """Six hosts, each scraped at least twice.

    - `packaged` runs on the .deb's binary and config, and the server removes it after its first scrape.
    - `healthy` offers its card, `paused` withholds its own, and `dry-run` would offer its own.
    - `faulty` has a failing card, no kubelet, a check that can't start, and a broken config that it was told to reload.
    - `no-driver` has an NVIDIA card that shows only on the PCI bus.
    """
    folder = tmp_path_factory.mktemp("fleet")
    with ExitStack() as stack:
        sandbox = stack.enter_context(sandbox_at(folder, "127.0.0.1"))
        start_agents(stack, sandbox)
        sandbox.await_status("packaged")
        sandbox.await_status("healthy")
        stack.enter_context(prometheus_on(folder, prometheus_config(folder)))

        eventually(lambda: query('meris_session_up{instance="packaged"} == 1'), "the first scrape")
        assert query('ALERTS{instance="packaged"}') == []
        sandbox.ask("devices/packaged", "DELETE")
        eventually(lambda: len(query("count_over_time(meris_ready[5m]) >= 2")) == len(PORTS), "the second scrapes")
        yield


def expanded(target):
    """The query as Grafana would send it for all hosts, at its shortest step."""
    variables = {variable["name"]: variable.get("allValue") for variable in DASHBOARD["templating"]["list"]}
    # $__rate_interval is at least four scrapes. A query's "Min step" stands in for the scrape interval.
    assumed_scrape = GRAFANA_SCRAPE_SECONDS
    if "interval" in target:
        assumed_scrape = 60 * int(target["interval"].removesuffix("m"))
    variables["__rate_interval"] = f"{4 * assumed_scrape}s"
    variables["__range"] = "6h"
    return re.sub(r"\$(\w+)", lambda match: variables[match[1]], target["expr"])


def panel_query(title):
    [target] = [target for panel_title, target in TARGETS if panel_title == title]
    return expanded(target)


def alerts_of(host):
    return {alert["alertname"] for alert in query(f'ALERTS{{instance="{host}"}}')}


@pytest.mark.parametrize(("title", "target"), TARGETS, ids=[title for title, _ in TARGETS])
def test_the_panel_has_data(fleet, title, target):
    eventually(lambda: query(expanded(target)), f"data for {title}", seconds=10)


def test_the_panels_count_a_card_as_offered_only_while_the_server_has_it(fleet):
    assert query(panel_query("GPUs offered") + " == 1")
    assert query(panel_query("GPUs withheld") + " == 2")

    timeline = panel_query("State of each GPU")
    [panel] = [panel for panel in DASHBOARD["panels"] if panel["type"] == "state-timeline"]
    [mapping] = panel["fieldConfig"]["defaults"]["mappings"]
    shown = {}
    for value, option in mapping["options"].items():
        for series in query(f"({timeline}) == {value}"):
            shown[series["instance"]] = option["text"]
    assert shown == {
        "packaged": "offline",
        "healthy": "offered",
        "paused": "withheld",
        "faulty": "withheld",
        "dry-run": "dry_run",
    }


def test_every_metric_in_a_rule_or_a_panel_exists(fleet):
    expressions = [rule["expr"] for rule in RULES] + [target["expr"] for _, target in TARGETS]
    used = set(re.findall(r"meris_\w+", " ".join(expressions)))
    # Only a node of a pool, or a laptop, exports these, so the agent's binary must at least know their names.
    for name in ["meris_token_pool_exhausted", "meris_gpu_resting"]:
        assert name.encode() in Path(BINARY).read_bytes()
        used.remove(name)

    assert used - {series["__name__"] for series in query('{__name__=~"meris_.+"}')} == set()


def test_a_close_with_4001_fires_the_removed_alert_and_no_other_for_that_host(fleet):
    firing = eventually(lambda: query('ALERTS{instance="packaged", alertstate="firing"}'), "an alert")

    assert [(alert["alertname"], alert["session"]) for alert in firing] == [("MerisSessionRemoved", "packaged")]
    assert query('meris_closes_total{instance="packaged", code="4001"} == 1')
    assert query('ALERTS{severity="critical"}') == []


def test_a_failing_host_raises_one_alert_for_each_cause(fleet):
    assert alerts_of("faulty") == {
        "MerisCheckCannotStart",
        "MerisGpuOverheating",
        "MerisGpuWithheldForFault",
        "MerisKubeletSilent",
        "MerisReloadRefused",
    }


def test_a_host_that_can_read_no_card_raises_one_alert(fleet):
    assert alerts_of("no-driver") == {"MerisNoReadableGpu"}


def test_neither_a_pause_nor_a_dry_run_ever_raises_an_alert(fleet):
    assert query('count_over_time(ALERTS{instance=~"paused|dry-run"}[1h])') == []


def test_every_alert_links_to_its_runbook_entry_and_has_a_rule_test():
    manual = (DEPLOY.parent / "docs/monitoring.md").read_text()
    rule_tests = "".join(file.read_text() for file in (DEPLOY / "prometheus").glob("*.test.yml"))

    assert set(re.findall(r"^### (Meris\w+)", manual, re.MULTILINE)) == set(ALERTS)
    assert set(re.findall(r"Meris\w+", rule_tests)) == set(ALERTS)
    for name, rule in ALERTS.items():
        assert rule["annotations"]["runbook_url"] == f"docs/monitoring.md#{name.lower()}"
