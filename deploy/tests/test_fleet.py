"""The role on a host with four GPUs and tokens made beforehand. The tests follow that host's life, in order."""

import csv
import json
import re

import pytest
from guest import (
    HOST,
    Site,
    agent_status,
    await_offered,
    connections,
    guest,
    per_card_config,
    unit,
)
from rig import BINARY, VERSION, build_packages, run

ALL = {0, 1, 2, 3}
BAD_GPU = "GPU-simulated-1"


def tokens_in(text):
    return {row["name"]: row["token"] for row in csv.DictReader(text.splitlines())}


def second_host(site):
    """Flags that add a host after the guest. Nothing answers at its address."""
    address = {"ansible_host": "127.0.0.1", "ansible_port": 1}
    file = site.folder / "second.json"
    file.write_text(json.dumps({"meris_agents": {"hosts": {"second": address}}}))
    return "-i", str(file)


@pytest.fixture(scope="module")
def site(tmp_path_factory, sandbox):
    folder = tmp_path_factory.mktemp("site")
    build_packages(folder, VERSION)
    return Site(folder, per_card_config(sandbox))


@pytest.fixture(scope="module")
def enrolled(site, sandbox):
    """The tokens of this host and of one with a similar name, by name."""
    names = [HOST] * 4 + [f"{HOST}-2"]
    site.sheet.write_text("".join(f"{name},{sandbox.code()}\n" for name in names))
    settings = "--server", sandbox.url, "--set", f"ca_file={sandbox.files}/ca.pem", "--mode", "per-card"
    run(BINARY, "enroll", "--codes", site.sheet, "--output", site.folder / "enrolled.csv", *settings)
    return tokens_in((site.folder / "enrolled.csv").read_text())


@pytest.fixture(scope="module")
def own_tokens(enrolled):
    return {f"{HOST}-gpu{gpu}": enrolled[f"{HOST}-gpu{gpu}"] for gpu in ALL}


def test_a_host_gets_only_its_own_tokens_from_an_encrypted_sheet(site, sandbox, enrolled, own_tokens):
    sheet = site.folder / "tokens.csv"
    rows = "".join(f'"{token}";{name}\r\n' for name, token in enrolled.items())
    sheet.write_text(f"Token;Name\r\n{rows}", encoding="utf-16")
    password = site.folder / "password"
    password.write_text("simulated")
    run("ansible-vault", "encrypt", "--vault-password-file", password, "--output", site.folder / "vault.csv", sheet)
    site.variables["meris_agent_tokens_file"] = str(sheet)
    flags = "-vvv", "--diff", f"--vault-password-file={password}"

    output, recap = site.play("site.yml", *flags, meris_agent_tokens_file=str(site.folder / "vault.csv"))

    assert recap["failed"] == 0
    await_offered(sandbox, ALL)
    assert "mw_" not in output
    assert tokens_in(guest("cat /etc/meris-agent/tokens")) == own_tokens
    assert guest("stat --format='%U %a' /etc/meris-agent/tokens") == "meris-agent 400"


def test_a_host_that_lost_its_state_returns_as_the_same_devices(site, sandbox):
    before = connections(sandbox)
    guest("systemctl stop meris-agent; rm -r /var/lib/meris-agent /etc/meris-agent/tokens")
    await_offered(sandbox, set())

    assert site.changes("site.yml") > 0

    await_offered(sandbox, ALL)
    assert connections(sandbox).keys() == before.keys()
    assert sandbox.ask("pairings") == {"paired": 5, "refused": 0}


def test_the_role_reloads_for_a_live_setting_and_keeps_the_other_sessions(site, sandbox):
    pid = unit("MainPID")
    before = connections(sandbox)
    live = {"gpus": {"exclude": ["GPU-simulated-3"]}, "busy": {"memory_used": False}, "log": {"level": "debug"}}

    assert site.changes("install.yml", meris_agent_config=site.config | live) == 2

    await_offered(sandbox, {0, 1, 2})
    assert unit("MainPID") == pid
    assert connections(sandbox) == before


def test_the_role_restarts_for_any_other_setting(site, sandbox):
    pid = unit("MainPID")
    # As YAML reads `listen: off`.
    site.config["metrics"] = {"listen": False}

    assert site.changes("site.yml") > 0

    await_offered(sandbox, ALL)
    assert unit("MainPID") != pid
    assert ":9477" not in guest("ss --listening --tcp --numeric")
    assert json.loads(guest("cat /etc/targets.json")) == []


def test_site_passes_on_a_drained_host_and_leaves_it_drained(site, sandbox):
    assert site.changes("drain.yml", meris_agent_gpu=BAD_GPU) == 1
    assert site.changes("drain.yml") == 1

    assert site.changes("site.yml") == 0

    assert agent_status()["all_released"]
    await_offered(sandbox, set())


def test_resume_leaves_out_a_gpu_that_was_released_before_the_drain(site, sandbox):
    (bad,) = (device for device in sandbox.ask("devices") if "GPU 1" in json.dumps(device["hello"]))

    output, recap = site.play("resume.yml", "-vvv")

    assert recap["failed"] == 0
    assert f"still released: {BAD_GPU}" in output
    assert "mw_" not in output
    await_offered(sandbox, {0, 2, 3})
    assert site.changes("resume.yml") == 0
    assert connections(sandbox)[bad["name"]] == bad["connections"]


def test_status_prints_one_line_for_each_host_with_the_metrics_port_closed(site):
    guest("meris-agent pause --gpu GPU-simulated-0")

    output, recap = site.play("status.yml", *second_host(site))

    guest("meris-agent unpause")
    assert recap["changed"] == 0
    assert re.search(rf'"guest +ready +{VERSION} +GPUs: 2 offered, 1 released, 1 withheld; 0\.\d h offered', output)
    assert re.search(r'"second +not ready +unreachable: ', output)


def test_that_gpu_returns_when_it_is_named(site, sandbox):
    assert site.changes("resume.yml", meris_agent_gpu=BAD_GPU) == 1

    await_offered(sandbox, ALL)


def test_export_collects_the_tokens_and_never_replaces_a_sheet(site, own_tokens):
    sheet = site.folder / "exported.csv"

    output, recap = site.play("export.yml", "-vvv", "--diff", meris_agent_export_file=str(sheet))

    assert recap["failed"] == 0
    assert "mw_" not in output
    assert tokens_in(sheet.read_text()) == own_tokens
    assert sheet.stat().st_mode & 0o777 == 0o600
    assert "doesn't exist yet" in site.failure("export.yml", meris_agent_export_file=str(sheet))


def test_an_install_stops_at_a_host_that_does_not_come_back(site):
    # Without the sandbox's certificate the config is valid, but the agent can't connect.
    untrusting = {key: value for key, value in site.config.items() if key != "ca_file"}

    output = site.failure("site.yml", *second_host(site), meris_agent_config=untrusting, meris_agent_ready_timeout=4)

    assert "meris-agent did not come back: " in output
    assert "[second]" not in output
