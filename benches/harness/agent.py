"""Our agent, set up to see only simulated cards and the measuring server."""

import asyncio
import json
import os
import signal
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from .cards import Cards
from .install import STAND_INS
from .processes import family
from .program import Program, total, values
from .server import Server
from .verdict import Invalid
from .waiting import polling

PORT = 9477
RESTARTS = "meris_probe_restarts_total"
BUILT_IN_BACKENDS = ["nvml", "rocm-smi", "nvidia-smi", "sysfs"]
# A zone with daylight saving, which costs more to follow than UTC.
ZONE = ZoneInfo("Europe/Paris")


def lending_rules() -> dict[str, object]:
    """A schedule and a temperature limit that are checked throughout a run, and withhold nothing."""
    closes = (datetime.now(ZONE).hour + 12) % 24
    opens = (closes + 1) % 24
    return {
        "lend.schedule": f"Mon-Sun {opens:02}:00-{closes:02}:00",
        "lend.timezone": ZONE.key,
        "lend.max_temperature": 80,
    }


class Agent(Program):
    def __init__(self, binary: Path, cards: Cards, server: Server, per_card: bool, plugins: int) -> None:
        folder = cards.folder
        self.binary = binary
        self.config_file = folder / "agent.toml"
        super().__init__("meris-agent", [binary, "run", "--config", self.config_file], folder, PORT)
        self.cards = cards
        self.server = server
        self.card_count = len(cards.all) + plugins
        self.session_count = self.card_count if per_card else 1
        self.state = folder / "state/state.json"
        self.plugins = [f"simulated-{index}" for index in range(plugins)]
        self.sysfs = folder / "sys"
        self.sysfs.mkdir()
        self.settings: dict[str, object] = {
            "server": server.url,
            "ca_file": server.authority,
            "name": "bench",
            "mode": "per-card" if per_card else "per-host",
            "state_dir": self.state.parent,
            "metrics.listen": f"127.0.0.1:{PORT}",
            "telemetry.backends": BUILT_IN_BACKENDS + self.plugins,
            "telemetry.nvml_library": cards.library,
            "telemetry.sysfs_root": self.sysfs,
            "telemetry.rocm_library": folder / "absent",
            "telemetry.nvidia_smi": folder / "absent",
        }
        self.configure({})
        self.write_tokens(per_card)

    def write_tokens(self, per_card: bool) -> None:
        """Writes the state of a paired host, as the measuring server gives out no codes."""
        owners: dict[str, object] = {"bench": "host"}
        if per_card:
            owners = {f"bench-gpu{card.index}": {"gpu": card.uuid} for card in self.cards.all}
        devices = [
            {"server": self.server.url, "owner": owner, "name": name, "token": self.server.new_token(), "gpu_uuids": []}
            for name, owner in owners.items()
        ]
        state = {
            "version": 1,
            "devices": devices,
            "pending": [],
            "spent_codes": [],
            "spare_codes": [],
            "cards": [],
            "released": {"all": False, "gpus": []},
        }
        self.state.parent.mkdir(mode=0o700)
        self.state.touch(mode=0o600)
        self.state.write_text(json.dumps(state))

    def configure(self, changes: Mapping[str, object]) -> None:
        """Writes the configuration file. It takes effect at the next start or reload."""
        self.settings.update(changes)
        lines = [f"{key} = {json.dumps(value, default=str)}" for key, value in self.settings.items()]
        for name in self.plugins:
            command = json.dumps([str(STAND_INS / "plugin"), name])
            lines += ["[[telemetry.plugins]]", f'name = "{name}"', f"command = {command}"]
        self.config_file.write_text("\n".join(lines))

    def reload(self) -> None:
        os.kill(self.pid, signal.SIGHUP)

    def command_line(self, command: str, *arguments: str | Path) -> list[str | Path]:
        return [self.binary, command, "--config", self.config_file, *arguments]

    async def run_command(self, command: str, *arguments: str | Path, exit_code: int = 0) -> str:
        """Runs a command such as `pause` as this agent's owner would, and returns its output."""
        process = await asyncio.create_subprocess_exec(
            *self.command_line(command, *arguments),
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        output, errors = await process.communicate()
        if process.returncode != exit_code:
            raise Invalid(f"`{command}` exited {process.returncode}, not {exit_code}: {errors.decode().strip()}")
        return output.decode()

    async def connected(self) -> None:
        async for _ in polling(f"a status from each of {self.session_count} sessions", seconds=300):
            self.check_running()
            if len(self.server.reporting()) == self.session_count:
                return

    async def stop(self) -> None:
        if not self.process:
            return
        await super().stop()
        await self.server.no_sessions()

    async def restarts(self) -> int:
        return total(await self.scrape(), RESTARTS)

    async def restart_backends(self) -> None:
        """Kills every child, and returns once all are back and every card has a load again."""
        before = await self.scrape()
        backends_with_cards = 1 + len(self.plugins)
        for child in family(self.pid)[1:]:
            with suppress(ProcessLookupError):
                os.kill(child, signal.SIGKILL)
        async for _ in polling("the backends to restart", interval=0.5):
            now = await self.scrape()
            died = total(now, RESTARTS) >= total(before, RESTARTS) + backends_with_cards
            back = total(now, "meris_probe_up") >= total(before, "meris_probe_up")
            if died and back and len(values(now, "meris_gpu_utilization_ratio")) == self.card_count:
                return
