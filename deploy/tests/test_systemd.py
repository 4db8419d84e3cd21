"""The role, the packages and the unit on a guest with real systemd. The tests follow one host's life, in order."""

import json
import re
import shutil
import tomllib

import pytest
import yaml
from guest import FILES, HOST, Site, agent_status, guest, unit
from rig import VERSION, attempt, build_packages, eventually, prometheus_on, query, run, sign_release

PROXY_PASSWORD = "hunter%402"
UPGRADE = f"{VERSION}.1"


@pytest.fixture(scope="module")
def site(tmp_path_factory, sandbox):
    folder = tmp_path_factory.mktemp("site")
    build_packages(folder, VERSION, "deb rpm")
    build_packages(folder, UPGRADE)
    sign_release(folder, folder / "public.asc")
    site = Site(folder, sandbox.agent_config(FILES) | {"busy": {"util_percent": 30}})
    site.variables["meris_agent_public_key"] = str(folder / "public.asc")
    site.variables["meris_agent_environment"] = {
        "HTTPS_PROXY": f"http://me:{PROXY_PASSWORD}@127.0.0.1:1",
        "NO_PROXY": "*",
    }
    return site


def test_check_mode_on_a_new_host_reports_changes_and_makes_none(site):
    assert site.changes("site.yml", "--check", "--diff") > 0
    assert guest("find /etc /usr/bin /var/cache -name '*meris*'") == ""


def test_check_mode_on_a_new_host_catches_a_misspelt_key_and_a_missing_sheet(site):
    misspelt = site.config | {"lend": {"shedule": "Sat-Sun"}}

    assert "did you mean `lend.schedule`" in site.failure("site.yml", "--check", meris_agent_config=misspelt)
    assert "no file /no/codes.csv" in site.failure("pair.yml", "--check", meris_agent_codes_file="/no/codes.csv")
    assert "no file /no/tokens.csv" in site.failure("site.yml", "--check", meris_agent_tokens_file="/no/tokens.csv")


def test_a_package_that_was_changed_after_signing_never_reaches_the_host(site, tmp_path):
    (deb,) = site.folder.glob(f"meris-agent_{VERSION}-1_*.deb")
    for file in site.folder.glob("SHA256SUMS*"):
        shutil.copy(file, tmp_path)
    (tmp_path / deb.name).write_bytes(deb.read_bytes() + b"\n")

    output = site.failure("install.yml", meris_agent_package_dir=str(tmp_path))

    assert "is not the file that was signed" in output
    assert guest("find /etc /usr/bin /var/cache -name '*meris*'") == ""


def test_a_dry_run_needs_no_code_and_prometheus_scrapes_it_through_tls_with_the_token(site, sandbox, tmp_path):
    token = "simulated-metrics-token"
    (tmp_path / "token").write_text(f"{token}\n")
    certificate = str(sandbox.files / "ca.pem")
    rule = {"model": "simulated", "busy.util_percent": 90}
    variables = {
        "meris_agent_config": site.config | {"lend": {"dry_run": True}, "gpus": {"rules": [rule]}},
        "meris_agent_metrics_token_file": str(tmp_path / "token"),
        "meris_agent_metrics_tls_cert": certificate,
        "meris_agent_metrics_tls_key": str(sandbox.files.parent / "key.pem"),
        "meris_agent_metrics_ca_file": certificate,
        "meris_agent_targets_file": str(tmp_path / "targets.json"),
        "meris_agent_prometheus_group": "root",
    }
    guest(f"mkdir -p {tmp_path}")

    output, recap = site.play("site.yml", "-vvv", "--diff", **variables)

    assert recap["failed"] == 0
    assert [secret for secret in [token, "PRIVATE KEY"] if secret in output] == []
    assert sandbox.ask("devices") == []
    # Prometheus runs beside the guest, on the files that the role wrote there.
    run("tar", "-x", "-C", tmp_path, stdin=attempt("guest", "tar", "-c", "-C", tmp_path, ".").stdout)
    config = yaml.safe_load((tmp_path / "meris-agent.scrape.yml").read_text())
    (job,) = config["scrape_configs"]
    stranger = {key: value for key, value in job.items() if key != "authorization"} | {"job_name": "stranger"}
    with prometheus_on(tmp_path, {"scrape_configs": [job, stranger]}):
        eventually(lambda: query('meris_gpu_state{job="meris-agent", state="dry_run"} == 1'), "a scrape")
        eventually(lambda: query('up{job="stranger"} == 0'), "a scrape without the token to fail")
    assert json.loads((tmp_path / "targets.json").read_text())[0]["labels"]["__scheme__"] == "https"


def test_the_fleets_hours_come_from_the_history(site):
    output, _ = site.play("hours.yml")

    assert re.search(r'"host +GPUs +offered h .*dry_run h', output)
    assert re.search(r'"total +1 +0\.0 ', output)


def test_a_host_with_no_code_fails_with_the_agents_own_reason(site):
    output, recap = site.play("site.yml")

    (reason, *_) = json.loads(guest("meris-agent status --json || true"))["reasons"]
    assert recap["failed"] == 1
    assert json.dumps(f"meris-agent is not ready: {reason}", ensure_ascii=False)[:-1] in output


def test_the_role_pairs_from_the_sheet_and_shows_no_secret(site, sandbox):
    codes = [sandbox.code() for _ in range(3)]
    site.sheet.write_text(f"\ufeffHost;Code\r\nanother;{codes[0]}\r\n{HOST.upper()};{codes[1]}\r\n;{codes[2]}\r\n")
    site.variables["meris_agent_codes_file"] = str(site.sheet)
    guest("rm /etc/meris-agent/environment")

    output, recap = site.play("site.yml", "-vvv", "--diff")

    assert recap["failed"] == 0
    assert sandbox.await_status(HOST)["hello"]["gpu"]["name"] == "Simulated GPU"
    assert sandbox.ask("pairings") == {"paired": 1, "refused": 0}
    assert [secret for secret in [*codes, PROXY_PASSWORD, "mw_"] if secret in output] == []
    guest("test ! -e /etc/meris-agent/codes")
    assert tomllib.loads(guest("cat /etc/meris-agent/agent.toml"))["on_fatal"] == "hold"
    # The guest is the Prometheus host too, so it reaches its own loopback.
    own_target = {"targets": ["127.0.0.1:9477"], "labels": {"instance": HOST}}
    assert json.loads(guest("cat /etc/targets.json")) == [own_target]


def test_a_second_run_changes_nothing(site):
    assert site.changes("site.yml") == 0


def test_a_bad_setting_is_named_and_the_running_config_stays(site):
    before = guest("cat /etc/meris-agent/agent.toml")

    output, recap = site.play("install.yml", meris_agent_config=site.variables["meris_agent_config"] | {"mdoe": "x"})

    assert (recap["failed"], guest("cat /etc/meris-agent/agent.toml")) == (1, before)
    assert "mdoe" in output


def test_a_bad_value_is_named_in_check_mode_and_never_written(site):
    before = guest("cat /etc/meris-agent/agent.toml")
    bad = site.config | {"busy": {"window": "soon"}}

    assert "busy.window" in site.failure("install.yml", "--check", meris_agent_config=bad)
    assert "busy.window" in site.failure("install.yml", meris_agent_config=bad)
    assert guest("cat /etc/meris-agent/agent.toml") == before


def install_until_the_files_are_written(site):
    """A run that is cut off before it touches the service."""
    tasks = site.playbooks / "roles/meris_agent/tasks/service.yml"
    whole = tasks.read_text()
    tasks.write_text("- ansible.builtin.fail: {msg: cut off}")
    assert "cut off" in site.failure("install.yml")
    tasks.write_text(whole)


def test_the_run_after_an_interrupted_one_puts_the_written_rule_in_force(site):
    before = agent_status()
    site.config["busy"]["util_percent"] = 35
    install_until_the_files_are_written(site)
    assert agent_status()["config_hash"] == before["config_hash"]

    assert site.changes("install.yml") == 1

    written = json.loads(guest("meris-agent check --json"))["config_hash"]
    assert agent_status()["config_hash"] == written != before["config_hash"]
    assert agent_status()["pid"] == before["pid"]


def test_the_run_after_an_interrupted_one_puts_the_written_environment_in_force(site):
    site.variables["meris_agent_environment"]["NO_PROXY"] = "127.0.0.1"
    install_until_the_files_are_written(site)

    assert site.changes("install.yml") == 1

    assert "NO_PROXY=127.0.0.1" in guest(f"cat /proc/{unit('MainPID')}/environ").split("\0")


def test_an_upgrade_keeps_the_token(site, sandbox):
    with sandbox.keeps_token(HOST):
        assert site.changes("site.yml", meris_agent_version=UPGRADE) > 0

    assert guest("dpkg-query --show meris-agent").split() == ["meris-agent", f"{UPGRADE}-1"]


def test_a_drained_host_is_offline_until_it_is_resumed(site, sandbox):
    with sandbox.keeps_token(HOST):
        assert [site.changes("drain.yml") for _ in range(2)] == [1, 0]
        assert not sandbox.device(HOST)["connected"]
        assert site.changes("resume.yml") == 1


def test_resuming_a_host_that_is_not_drained_adopts_no_foreign_token(site, sandbox):
    state_file = "/var/lib/meris-agent/state.json"
    with sandbox.keeps_token(HOST):
        guest("systemctl stop meris-agent")
        state = json.loads(guest(f"cat {state_file}"))
        state["devices"][0]["gpu_uuids"] = ["GPU-of-another-host"]
        guest(f"cat >{state_file}; systemctl start meris-agent", stdin=json.dumps(state).encode())

        assert site.changes("resume.yml") == 0

        assert json.loads(guest("meris-agent resume --adopt --json"))["adopted"]


def test_the_unit_is_hardened_and_runs_as_its_own_user(site):
    assert "Overall exposure level" in guest("systemd-analyze security --threshold=22 meris-agent")
    assert guest(f"stat --format=%U /proc/{unit('MainPID')}/status") == "meris-agent"
    process = guest(f"cat /proc/{unit('MainPID')}/status").splitlines()
    assert {"CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2", "Umask:\t0077"} <= set(process)


def test_the_unit_may_open_device_nodes_that_appear_after_it_starts(site):
    # A reload command runs under the same confinement as the agent.
    guest(
        "mkdir /run/systemd/system/meris-agent.service.d; cat >/run/systemd/system/meris-agent.service.d/open.conf;"
        "systemctl daemon-reload; systemctl restart meris-agent",
        stdin=b"[Service]\nExecReload=-/bin/sh -c 'cat /dev/simulated-* 2>/var/lib/meris-agent/opened'",
    )
    # Major 60 is reserved for experiments, so no driver answers: an open that is allowed fails with ENXIO.
    for minor, group in enumerate(["video", "render"]):
        guest(f"mknod -m 660 /dev/simulated-{group} c 60 {minor}; chgrp {group} /dev/simulated-{group}")

    errors = guest("systemctl reload meris-agent; cat /var/lib/meris-agent/opened; rm /var/lib/meris-agent/opened")

    assert errors.count("No such device or address") == 2, errors


def test_starting_the_agent_has_root_create_nvidias_missing_device_nodes(site):
    stand_in = b"#!/bin/sh\nmknod /dev/nvidia0 c 60 2"
    guest("install /dev/stdin /usr/bin/nvidia-smi; systemctl restart meris-agent", stdin=stand_in)

    eventually(lambda: guest("find /dev -name nvidia0"), "the device node", seconds=30)


def test_the_unit_restarts_after_a_crash_but_not_after_a_fatal_close(site, sandbox):
    sandbox.await_status(HOST)
    with sandbox.keeps_token(HOST):
        guest("echo MERIS_ON_FATAL=exit >>/etc/meris-agent/environment; systemctl kill --signal=KILL meris-agent")

    sandbox.ask(f"devices/{HOST}/close/4003", "POST")

    # A unit that is to be restarted is "activating", never "failed".
    eventually(lambda: unit("ActiveState") == "failed", "the unit to stay down", seconds=30)
    assert (unit("ExecMainStatus"), unit("NRestarts")) == ("43", "1")
    assert {"41", "42", "43"} <= set(unit("RestartPreventExitStatus").split())


def test_a_reinstall_lends_nothing_until_its_settings_are_written_and_checked(site, sandbox):
    guest("systemctl reset-failed meris-agent")
    assert site.changes("remove.yml") > 0
    before = sandbox.device(HOST)["connections"]
    starts = "journalctl --unit=meris-agent --output=cat | grep --count ^Starting"
    starts_before = guest(starts)
    # The package alone would start on this.
    guest("mkdir /etc/meris-agent; cat >/etc/meris-agent/agent.toml", stdin=f'server = "{sandbox.url}"'.encode())
    paused_by_rule = site.config | {"lend": {"check": ["/bin/false"]}}

    assert "busy.window" in site.failure("install.yml", meris_agent_config=paused_by_rule | {"busy.window": "soon"})
    assert (unit("ActiveState"), unit("UnitFileState"), guest(starts)) == ("inactive", "masked", starts_before)

    assert site.changes("install.yml", meris_agent_config=paused_by_rule) > 0
    eventually(lambda: [gpu["state"] for gpu in agent_status()["gpus"]] == ["withheld"], "the rule")
    assert sandbox.device(HOST)["connections"] == before
    assert unit("UnitFileState") == "enabled"


def test_the_token_outlives_removal_and_a_purge_and_serves_the_rpm(site, sandbox):
    config = guest("grep -v ^lend.check /etc/meris-agent/agent.toml")
    (rpm,) = site.folder.glob(f"meris-agent-{VERSION}-1.*.rpm")

    with sandbox.keeps_token(HOST):
        assert site.changes("remove.yml") > 0
        guest("dpkg --purge meris-agent; test ! -e /usr/bin/meris-agent")
        guest("mkdir /etc/meris-agent; cat >/etc/meris-agent/agent.toml", stdin=config.encode())
        guest("cat >/tmp/public.asc; rpm --import /tmp/public.asc", stdin=(site.folder / "public.asc").read_bytes())
        guest("cat >/tmp/agent.rpm; rpm --install --nodeps /tmp/agent.rpm", stdin=rpm.read_bytes())
    assert "signatures OK" in guest("rpm --checksig /tmp/agent.rpm")
    assert unit("UnitFileState") == "enabled"
    guest("test -x /usr/share/meris-agent/slurm/prolog; test -f /usr/lib/systemd/user/meris-agent.service")

    guest("rpm --erase meris-agent")

    assert (unit("ActiveState"), unit("LoadState")) == ("inactive", "not-found")
    assert guest("grep -rl mw_ /var/lib/meris-agent")


def test_tokens_are_deleted_only_on_request(site):
    assert site.changes("remove.yml", meris_agent_delete_tokens=True) > 0
    assert guest("find /etc /var/lib /var/cache -maxdepth 1 -name meris-agent") == ""
