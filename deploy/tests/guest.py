"""What the suites on the systemd guest share: commands in the guest, a sandbox that it can use, and the playbooks."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rig import DEPLOY, VERSION, Sandbox, attempt, eventually, run, sandbox_at

HOST = "guest"
# Where the guest has the sandbox's certificate and the simulated GPUs.
FILES = "/opt/simulated"


def guest(script: str, stdin: bytes = b"") -> str:
    """The stdout of a script that must succeed, run as root."""
    return run("guest", "sh", "-ec", script, stdin=stdin).strip()


def write(path: str, text: str) -> None:
    guest(f"mkdir -p $(dirname {path}); cat >{path}", stdin=text.encode())


def unit(field: str) -> str:
    return guest(f"systemctl show meris-agent --value --property={field}")


def agent_status() -> Any:
    return json.loads(guest("meris-agent status --json || true"))


def install_deb(deb: Path, *options: str) -> str:
    """What dpkg and the package's scripts said."""
    install = f"dpkg {' '.join(options)} --install /tmp/agent.deb </dev/null 2>&1"
    return guest(f"cat >/tmp/agent.deb; {install}", stdin=deb.read_bytes())


@contextmanager
def sandbox_for_guest(folder: Path) -> Iterator[Sandbox]:
    with sandbox_at(folder, "127.0.0.1") as sandbox:
        shutil.copy(DEPLOY / "tests/simulated_cards.py", sandbox.files)
        files = attempt("tar", "-c", "-C", sandbox.files, ".").stdout
        guest(f"mkdir {FILES}; tar -x -C {FILES}", stdin=files)
        yield sandbox
        print(guest("journalctl --identifier=meris-agent --identifier=meris-agent-slurm --lines=100"))


def per_card_config(sandbox: Sandbox) -> dict[str, Any]:
    """Settings for the four GPUs of simulated_cards.py, each in a session of its own."""
    plugin = {"name": "simulated", "command": ["/usr/bin/python3", f"{FILES}/simulated_cards.py"]}
    telemetry = {"backends": ["simulated"], "plugins": [plugin], "timeout": "20s"}
    return sandbox.agent_config(FILES) | {"mode": "per-card", "telemetry": telemetry}


def offered_in(devices: list[dict[str, Any]]) -> set[int]:
    """The numbers of the simulated GPUs that are connected, given the sandbox's list of devices."""
    return {int(device["hello"]["gpu"]["name"].split()[-1]) for device in devices if device["connected"]}


def await_offered(sandbox: Sandbox, gpus: set[int]) -> None:
    eventually(lambda: offered_in(sandbox.ask("devices")) == gpus, f"the GPUs {gpus} alone to be offered", seconds=60)


def connections(sandbox: Sandbox) -> dict[str, int]:
    """How often each device has connected."""
    return {device["name"]: device["connections"] for device in sandbox.ask("devices")}


class Site:
    """The playbooks, with the guest as both the fleet and the Prometheus host. `folder` holds the packages."""

    def __init__(self, folder: Path, config: dict[str, Any]) -> None:
        self.folder = folder
        self.config = config
        self.sheet = folder / "codes.csv"
        self.variables: dict[str, Any] = {
            "meris_agent_version": VERSION,
            "meris_agent_package_dir": str(folder),
            "meris_agent_config": config,
            "meris_agent_targets_file": "/etc/targets.json",
        }
        # A copy, which shows that the role needs no file from the rest of the project.
        self.playbooks = shutil.copytree(DEPLOY / "ansible", folder / "ansible", symlinks=True)

    def play(self, playbook: str, *flags: str, **variables: Any) -> tuple[str, dict[str, int]]:
        """The output, and the guest's counts in the recap."""
        hosts = {"hosts": {HOST: None}}
        inventory = {"meris_agents": hosts | {"vars": self.variables | variables}, "meris_prometheus": hosts}
        (self.folder / "inventory.json").write_text(json.dumps(inventory))
        inventories = "-i", os.environ["INVENTORY"], "-i", self.folder / "inventory.json"
        done = attempt("ansible-playbook", *inventories, self.playbooks / playbook, *flags)
        output = (done.stdout + done.stderr).decode()
        print(output)
        (line,) = re.findall(rf"^{HOST} +: (.*)", output.partition("PLAY RECAP")[2], re.MULTILINE)
        recap = {name: int(count) for name, count in re.findall(r"(\w+)=(\d+)", line)}
        assert recap["unreachable"] == 0
        return output, recap

    def changes(self, playbook: str, *flags: str, **variables: Any) -> int:
        _, recap = self.play(playbook, *flags, **variables)
        assert recap["failed"] == 0
        return recap["changed"]

    def failure(self, playbook: str, *flags: str, **variables: Any) -> str:
        """The output of a run that must fail on the guest."""
        output, recap = self.play(playbook, *flags, **variables)
        assert recap["failed"] == 1
        return output
