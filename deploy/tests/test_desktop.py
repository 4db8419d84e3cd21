"""One machine with the package and no Ansible: the service's group, reloads, the journal, and the user unit."""

import json
import shlex

import pytest
from guest import FILES, HOST, agent_status, guest, install_deb, unit, write
from rig import DEPLOY, VERSION, attempt, build_packages, eventually

CONFIG = "/etc/meris-agent/agent.toml"
STATE = "/var/lib/meris-agent"


def command_as(user, script):
    """With a strict umask, which must not keep the agent from reading a pause."""
    script = f"export XDG_RUNTIME_DIR=/run/user/$(id -u); umask 077; set -e; {script}"
    return f"runuser --login {user} --command {shlex.quote(script)}"


def as_user(user, script):
    return guest(command_as(user, script))


def refusal(user, script):
    """The stderr of a script that must fail."""
    done = attempt("guest", "sh", "-c", command_as(user, script))
    assert done.returncode != 0, done.stdout
    return done.stderr.decode()


def settings(sandbox, name=HOST, more=""):
    return f"""
        server = "{sandbox.url}"
        ca_file = "{FILES}/ca.pem"
        name = "{name}"
        metrics.listen = "off"
        telemetry.backends = ["sysfs"]
        telemetry.sysfs_root = "{FILES}/sys"
        {more}
    """


def await_connected(sandbox, name=HOST, connected=True):
    eventually(lambda: sandbox.device(name).get("connected") == connected, f"connected={connected}", seconds=60)


def reasons_withheld(status):
    (gpu,) = status["gpus"]
    return [entry["reason"] for entry in gpu["withheld"]]


@pytest.fixture(scope="module")
def deb(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    build_packages(folder, VERSION)
    (deb,) = folder.glob("*.deb")
    return deb


@pytest.fixture(scope="module", autouse=True)
def paired_machine(deb, sandbox):
    write(CONFIG, settings(sandbox))
    install_deb(deb, "--force-confold")
    guest("for user in member colleague; do useradd --create-home --groups meris-agent $user; done")
    guest("useradd --create-home outsider")
    guest(f"meris-agent pair {sandbox.code()}")
    await_connected(sandbox)


def test_a_member_of_the_group_sees_the_status_with_no_port_open():
    eventually(lambda: agent_status()["ready"], "the agent to be ready")

    assert json.loads(as_user("member", "meris-agent status --json"))["ready"]
    assert ":9477" not in guest("ss --listening --tcp --numeric")


def test_a_member_pauses_without_sudo_and_anothers_bare_unpause_leaves_that_alone(sandbox):
    with sandbox.keeps_token(HOST):
        as_user("member", "meris-agent pause --gpu 0 --reason gaming")
        assert not sandbox.device(HOST)["connected"]

        as_user("colleague", "meris-agent pause --reason rendering; meris-agent unpause")

        status = as_user("colleague", "meris-agent status")
        assert "gaming" in status
        assert "member" in status
        assert "rendering" not in status
        as_user("member", "meris-agent unpause")


def test_the_service_sees_another_users_game_and_names_that_user(sandbox):
    # A shell under the name and the arguments of the program in which Steam runs a game.
    as_user("outsider", "cp /bin/sh reaper; echo 'sleep 600' >SteamLaunch")
    game = "/home/outsider/reaper SteamLaunch AppId=620 -- portal2"
    guest(f"systemd-run --unit=game --uid=outsider --working-directory=/home/outsider {game}")

    eventually(lambda: agent_status()["gpus"][0]["busy_cause"] == "game", "the game to be seen", seconds=30)

    assert "outsider" in as_user("member", "meris-agent status")
    eventually(lambda: sandbox.device(HOST)["last_status"]["busy"], "the server to hear of it", seconds=30)
    assert "outsider" not in json.dumps(sandbox.device(HOST))
    guest("systemctl stop game")


def test_a_member_reads_the_history_with_the_agent_running_or_stopped():
    def reasons():
        (gpu,) = json.loads(as_user("member", "meris-agent history --json"))["gpus"]
        return {span["reason"] for span in gpu["spans"]}

    assert {"paused", "game"} <= reasons()
    guest("systemctl stop meris-agent")
    assert {"paused", "game"} <= reasons()
    guest("systemctl start meris-agent")


def test_a_members_pause_while_the_agent_is_stopped_binds_the_next_agent(sandbox):
    guest("systemctl stop meris-agent")
    before = sandbox.device(HOST)["connections"]

    as_user("member", "meris-agent pause --gpu 0 --for 1h")
    guest("systemctl start meris-agent")

    eventually(lambda: [session["state"] for session in agent_status()["sessions"]] == ["withheld"], "the session")
    assert sandbox.device(HOST)["connections"] == before
    as_user("member", "meris-agent unpause")
    await_connected(sandbox)


def test_a_members_command_runs_paused_and_keeps_its_output_and_exit_code(sandbox):
    # The sleep outlasts the time in which the agent drops a pause whose command it takes for ended.
    command = "sleep 3; meris-agent status --json; exit 7"

    with sandbox.keeps_token(HOST):
        done = attempt("guest", "sh", "-c", command_as("member", f"meris-agent pause -- sh -c '{command}'"))

        assert done.returncode == 7, done.stderr
        assert reasons_withheld(json.loads(done.stdout)) == ["paused"]


def test_a_member_can_neither_read_nor_replace_a_token(sandbox):
    before = guest(f"sha256sum {STATE}/state.json")

    assert "Permission denied" in refusal("member", f"cat {STATE}/state.json")
    assert "Permission denied" in refusal("member", f"echo >>{STATE}/state.json")
    assert "Permission denied" in refusal("member", f"touch own; mv own {STATE}/state.json")
    assert "sudo" in refusal("member", "meris-agent export --output -")
    assert "sudo" in refusal("member", "meris-agent unpair")
    assert "sudo" in refusal("member", f"meris-agent pair --force {sandbox.code()}")
    assert as_user("member", f"grep -rls mw_ {STATE} /etc/meris-agent || true") == ""
    assert guest(f"sha256sum {STATE}/state.json") == before


def test_a_user_outside_the_group_cannot_pause(sandbox):
    assert "group" in refusal("outsider", "meris-agent pause")

    assert reasons_withheld(agent_status()) == []


def test_a_reload_applies_new_settings_and_keeps_the_session(sandbox):
    pid = unit("MainPID")
    before = sandbox.await_status(HOST)
    # The simulated GPU's utilization is 5%.
    write(CONFIG, settings(sandbox, more="busy.util_percent = 1"))

    guest("systemctl reload meris-agent")

    eventually(lambda: sandbox.device(HOST)["last_status"]["busy"], "the new threshold to apply", seconds=30)
    assert sandbox.device(HOST)["connections"] == before["connections"]
    assert unit("MainPID") == pid


def test_a_reload_of_a_bad_file_fails_and_is_a_warning_in_the_journal(sandbox):
    pid = unit("MainPID")
    before = sandbox.device(HOST)["connections"]
    write(CONFIG, settings(sandbox, more="busy.util_precent = 1"))

    assert attempt("guest", "systemctl", "reload", "meris-agent").returncode != 0

    warnings = f"journalctl --priority=warning _PID={pid}"
    eventually(lambda: "util_precent" in guest(warnings), "the agent's warning", seconds=30)
    assert len(guest(warnings).splitlines()) < len(guest(f"journalctl _PID={pid}").splitlines())
    assert unit("MainPID") == pid
    assert sandbox.device(HOST)["connected"]
    assert sandbox.device(HOST)["connections"] == before
    write(CONFIG, settings(sandbox))


def test_an_upgrade_that_refuses_the_config_leaves_the_old_agent_running(deb, sandbox):
    pid = unit("MainPID")
    write(CONFIG, settings(sandbox, more="busy.util_precent = 1"))

    assert "util_precent" in install_deb(deb)

    assert unit("MainPID") == pid
    write(CONFIG, settings(sandbox))


def test_a_reinstall_that_finds_tokens_but_no_settings_starts_nothing(deb, sandbox):
    guest("dpkg --purge meris-agent")

    assert "left its tokens and not its settings" in install_deb(deb)
    # Nor does the upgrade after it.
    install_deb(deb)

    assert (unit("ActiveState"), unit("UnitFileState")) == ("inactive", "disabled")
    write(CONFIG, settings(sandbox))
    with sandbox.keeps_token(HOST):
        guest("systemctl enable meris-agent; systemctl restart meris-agent")


def test_the_service_stops_at_a_missing_config():
    guest(f"mv {CONFIG} /tmp/agent.toml; systemctl restart meris-agent || true")

    assert (unit("ActiveState"), unit("ExecMainStatus")) == ("failed", "2")
    guest(f"mv /tmp/agent.toml {CONFIG}; systemctl start meris-agent")


def test_the_package_has_examples_that_the_agent_accepts():
    examples = "/usr/share/meris-agent/examples"

    assert {"per-card.toml", "per-host.toml"} <= set(guest(f"ls {examples}").split())
    guest(f"for file in {examples}/*; do meris-agent check --config $file --server http://127.0.0.1:1; done")


def test_a_member_can_pause_in_a_state_folder_that_the_confined_agent_made(sandbox):
    guest(f"systemctl stop meris-agent; mv {STATE} /tmp/state; systemctl start meris-agent")
    eventually(lambda: agent_status().get("gpus"), "the GPU")

    as_user("member", "meris-agent pause --reason again")

    assert [entry["detail"] for entry in agent_status()["gpus"][0]["withheld"]] == ["again"]


def start_user_manager(user):
    guest(f"loginctl enable-linger {user}; systemctl start user@$(id -u {user})")


def write_own_config(user, text):
    write(f"/home/{user}/.config/meris-agent/agent.toml", text)
    guest(f"chown -R {user}: /home/{user}")


def check_user_unit(sandbox, user, agent):
    """The user's own commands, run as `agent`, must reach the user's service."""
    as_user(user, f"systemctl --user enable --now meris-agent; {agent} pair {sandbox.code()}")
    await_connected(sandbox, user)
    status = json.loads(as_user(user, f"{agent} status --json || true"))
    assert status["state_dir"] == f"/home/{user}/.local/state/meris-agent"
    assert str(status["pid"]) == as_user(user, "systemctl --user show meris-agent --value --property=MainPID")

    with sandbox.keeps_token(user):
        as_user(user, f"{agent} pause")
        assert not sandbox.device(user)["connected"]
        as_user(user, f"{agent} unpause")

    guest(f"echo 'lend.max_temperature = 45' >>/home/{user}/.config/meris-agent/agent.toml")
    as_user(user, "systemctl --user reload meris-agent")
    await_connected(sandbox, user, connected=False)
    assert reasons_withheld(json.loads(as_user(user, f"{agent} status --json"))) == ["heat"]
    as_user(user, "systemctl --user disable --now meris-agent")


def test_the_packages_user_unit_serves_the_users_own_commands(sandbox):
    guest("systemctl disable --now meris-agent")
    own_folder = 'state_dir = "/home/member/.local/state/meris-agent"'
    write_own_config("member", settings(sandbox, "member", own_folder))
    start_user_manager("member")

    check_user_unit(sandbox, "member", "meris-agent")


def test_the_user_unit_runs_a_binary_from_cargo_install(sandbox):
    guest("install -D -t /home/outsider/.cargo/bin /usr/bin/meris-agent")
    guest(f"dpkg --purge meris-agent; rm -rf {STATE} /etc/meris-agent")
    user_unit = (DEPLOY / "systemd/user/meris-agent.service").read_text()
    write("/home/outsider/.config/systemd/user/meris-agent.service", user_unit)
    write_own_config("outsider", settings(sandbox, "outsider"))
    start_user_manager("outsider")

    check_user_unit(sandbox, "outsider", "~/.cargo/bin/meris-agent")
