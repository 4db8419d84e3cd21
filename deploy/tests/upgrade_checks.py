"""What `upgrade` checks: from a running earlier release to this one and back, by hand and with the role."""

import os
import shutil
from pathlib import Path

import pytest
from guest import FILES, HOST, Site, agent_status, guest, install_deb, write
from rig import eventually, run

OLD_DEB = Path(os.environ["OLD_DEB"])
NEW_DEB = Path(os.environ["NEW_DEB"])


def version_of(deb):
    return run("dpkg-deb", "--field", deb, "Version").partition("-")[0]


def tokens():
    return guest("grep -o 'mw_[^\"]*' /var/lib/meris-agent/state.json").split()


def assert_runs(deb):
    """The running agent is ready, and is the program in that package."""
    eventually(lambda: agent_status()["ready"], "the agent to be ready")
    status = agent_status()
    packed = run("sh", "-c", 'dpkg-deb --fsys-tarfile "$0" | tar -xO ./usr/bin/meris-agent | sha256sum', deb)
    assert guest(f"sha256sum </proc/{status['pid']}/exe") == packed.strip()
    assert status["version"] == version_of(deb)


@pytest.fixture(scope="module")
def first_tokens(sandbox):
    """Installs and pairs the old release."""
    settings = f"""
        server = "{sandbox.url}"
        ca_file = "{FILES}/ca.pem"
        telemetry.backends = ["sysfs"]
        telemetry.sysfs_root = "{FILES}/sys"
    """
    write("/etc/meris-agent/agent.toml", settings)
    install_deb(OLD_DEB, "--force-confold")
    guest(f"meris-agent pair {sandbox.code()}; useradd --groups meris-agent member")
    assert_runs(OLD_DEB)
    return tokens()


def test_the_new_package_upgrades_a_running_agent_and_asks_nothing(sandbox, first_tokens):
    with sandbox.keeps_token(HOST):
        install_deb(NEW_DEB)

    assert_runs(NEW_DEB)
    assert tokens() == first_tokens


def test_the_group_can_pause_in_the_upgraded_state_folder(sandbox):
    guest("runuser --user member -- meris-agent pause")

    assert not sandbox.device(HOST)["connected"]


def test_a_rollback_keeps_the_tokens_and_ignores_the_pause(sandbox, first_tokens):
    with sandbox.keeps_token(HOST):
        install_deb(OLD_DEB)

    assert_runs(OLD_DEB)
    assert tokens() == first_tokens
    guest("rm /var/lib/meris-agent/pauses/*")


def test_the_role_upgrades_with_new_settings_and_rolls_back_without_them(tmp_path, sandbox, first_tokens):
    arch = run("dpkg", "--print-architecture").strip()
    for deb in (OLD_DEB, NEW_DEB):
        shutil.copy(deb, tmp_path / f"meris-agent_{version_of(deb)}-1_{arch}.deb")
    site = Site(tmp_path, sandbox.agent_config(FILES))
    new_config = site.config | {"lend": {"max_temperature": 80}}

    with sandbox.keeps_token(HOST):
        assert site.changes("site.yml", meris_agent_version=version_of(NEW_DEB), meris_agent_config=new_config) > 0
    assert_runs(NEW_DEB)

    with sandbox.keeps_token(HOST):
        assert site.changes("site.yml", meris_agent_version=version_of(OLD_DEB)) > 0
    assert_runs(OLD_DEB)
    assert tokens() == first_tokens
