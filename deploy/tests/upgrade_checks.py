"""What `upgrade` checks: from a running earlier release to this one and back, and then up with the role.

Of the host's four GPUs, 0 is lent, 1 is paused, 2 has a fault, and 3 is released.
"""

import os
import shutil
from pathlib import Path

import pytest
from guest import (
    FILES,
    HOST,
    Site,
    agent_status,
    await_offered,
    connections,
    guest,
    install_deb,
    per_card_config,
    write,
)
from rig import eventually, run

OLD_DEB = Path(os.environ["OLD_DEB"])
NEW_DEB = Path(os.environ["NEW_DEB"])


def version_of(deb):
    return run("dpkg-deb", "--field", deb, "Version").partition("-")[0]


def tokens():
    return guest("grep -o 'mw_[^\"]*' /var/lib/meris-agent/state.json").split()


def holds():
    """Each GPU's state, with why and since when it is withheld."""
    gpus = sorted(agent_status()["gpus"], key=lambda gpu: gpu["id"])
    return [(gpu["state"], [(hold["reason"], hold["since"]) for hold in gpu["withheld"]]) for gpu in gpus]


def assert_runs(deb):
    """The running agent is ready, and is the program in that package."""
    eventually(lambda: agent_status()["ready"], "the agent to be ready")
    status = agent_status()
    packed = run("sh", "-c", 'dpkg-deb --fsys-tarfile "$0" | tar -xO ./usr/bin/meris-agent | sha256sum', deb)
    assert guest(f"sha256sum </proc/{status['pid']}/exe") == packed.strip()
    assert status["version"] == version_of(deb)


@pytest.fixture(scope="module")
def before(sandbox):
    """Installs the old release, and gives what must outlast each change of version."""
    settings = f"""
        server = "{sandbox.url}"
        ca_file = "{FILES}/ca.pem"
        mode = "per-card"
        pairing.codes_file = "/etc/meris-agent/codes"
        telemetry.backends = ["simulated"]
        telemetry.plugins = [{{name = "simulated", command = ["/usr/bin/python3", "{FILES}/simulated_cards.py"]}}]
        telemetry.timeout = "20s"
    """
    write("/etc/meris-agent/agent.toml", settings)
    write("/etc/meris-agent/codes", "".join(f"{HOST},{sandbox.code()}\n" for _ in range(4)))
    install_deb(OLD_DEB, "--force-confold")
    await_offered(sandbox, {0, 1, 2, 3})
    assert_runs(OLD_DEB)

    guest("rm /etc/meris-agent/codes; useradd --groups meris-agent member")
    guest("runuser --user member -- meris-agent pause --gpu GPU-simulated-1 --until reboot --reason rendering")
    guest(f"touch {FILES}/xid-2; meris-agent release --gpu GPU-simulated-3")
    await_offered(sandbox, {0})
    # From here on, only the stored fault withholds that GPU.
    guest(f"rm {FILES}/xid-2")
    eventually(lambda: [state for state, _ in holds()] == ["offered", "withheld", "withheld", "released"], "the holds")
    assert [[reason for reason, _ in reasons] for _, reasons in holds()[1:3]] == [["paused"], ["fault"]]
    return {"tokens": sorted(tokens()), "holds": holds(), "connections": connections(sandbox)}


def assert_nothing_is_lost(sandbox, before):
    await_offered(sandbox, {0})
    eventually(lambda: holds() == before["holds"], "the same pause, fault and release", seconds=30)
    assert sorted(tokens()) == before["tokens"]
    assert sandbox.ask("pairings") == {"paired": 4, "refused": 0}
    # The other three were not on offer even for a moment.
    reconnected = [name for name, count in connections(sandbox).items() if count != before["connections"][name]]
    assert reconnected == [f"{HOST}-gpu0"]


def test_the_new_package_upgrades_a_running_agent_and_asks_nothing(sandbox, before):
    install_deb(NEW_DEB)

    assert_runs(NEW_DEB)
    assert_nothing_is_lost(sandbox, before)


def test_a_rollback_loses_nothing(sandbox, before):
    install_deb(OLD_DEB)

    assert_runs(OLD_DEB)
    assert_nothing_is_lost(sandbox, before)


def test_the_role_upgrades_with_settings_that_the_old_release_does_not_know(tmp_path, sandbox, before):
    arch = run("dpkg", "--print-architecture").strip()
    shutil.copy(NEW_DEB, tmp_path / f"meris-agent_{version_of(NEW_DEB)}-1_{arch}.deb")
    site = Site(tmp_path, per_card_config(sandbox) | {"busy": {"programs": ["blender"]}})

    assert site.changes("site.yml", meris_agent_version=version_of(NEW_DEB)) > 0

    assert_runs(NEW_DEB)
    assert_nothing_is_lost(sandbox, before)


def test_the_old_pause_fault_and_release_can_be_ended(sandbox):
    guest("runuser --user member -- meris-agent unpause")
    guest("meris-agent resume --gpu GPU-simulated-2; meris-agent resume --gpu GPU-simulated-3")

    await_offered(sandbox, {0, 1, 2, 3})
