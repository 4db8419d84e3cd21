"""Our agent, set up to see only simulated cards and the measuring server."""

import json
import os
import signal
from contextlib import suppress
from pathlib import Path

from .cards import Cards
from .install import STAND_INS
from .processes import family
from .program import Program, total, values
from .server import Server
from .waiting import polling

PORT = 9477
RESTARTS = "meris_probe_restarts_total"
BUILT_IN_BACKENDS = ["nvml", "rocm-smi", "nvidia-smi", "sysfs"]


class Agent(Program):
    def __init__(self, binary: Path, cards: Cards, server: Server, per_card: bool, plugins: int) -> None:
        folder = cards.folder
        super().__init__("meris-agent", [binary, "run", "--config", folder / "agent.toml"], cards, PORT)
        self.server = server
        self.card_count = len(cards) + plugins
        self.lending_backends = 1 + plugins
        self.session_count = self.card_count if per_card else 1
        self.state = folder / "state/state.json"
        (folder / "sys").mkdir()
        names = [f"simulated-{index}" for index in range(plugins)]
        settings = {
            "server": server.url,
            "ca_file": server.authority,
            "name": "bench",
            "mode": "per-card" if per_card else "per-host",
            "state_dir": self.state.parent,
            "pairing.codes": server.issue_codes(self.session_count),
            "metrics.listen": f"127.0.0.1:{PORT}",
            "telemetry.backends": BUILT_IN_BACKENDS + names,
            "telemetry.nvml_library": cards.library,
            "telemetry.sysfs_root": folder / "sys",
            "telemetry.rocm_library": folder / "absent",
            "telemetry.nvidia_smi": folder / "absent",
        }
        lines = [f"{key} = {json.dumps(value, default=str)}" for key, value in settings.items()]
        for name in names:
            command = json.dumps([str(STAND_INS / "plugin"), name])
            lines += ["[[telemetry.plugins]]", f'name = "{name}"', f"command = {command}"]
        (folder / "agent.toml").write_text("\n".join(lines))

    async def connected(self) -> None:
        async for _ in polling(f"a status from each of {self.session_count} sessions", seconds=300):
            if self.pid and len(self.server.reporting()) == self.session_count:
                return

    async def stop(self) -> None:
        if not self.process:
            return
        await super().stop()
        async for _ in polling("the sessions to end"):
            if not self.server.sessions:
                return

    async def restarts(self) -> int:
        return total(await self.scrape(), RESTARTS)

    async def restart_backends(self) -> None:
        """Kills every child, and returns once all are back and every card has a load again."""
        before = await self.scrape()
        for child in family(self.pid)[1:]:
            with suppress(ProcessLookupError):
                os.kill(child, signal.SIGKILL)
        async for _ in polling("the back ends to restart", interval=0.5):
            now = await self.scrape()
            died = total(now, RESTARTS) >= total(before, RESTARTS) + self.lending_backends
            back = total(now, "meris_probe_up") >= total(before, "meris_probe_up")
            if died and back and len(values(now, "meris_gpu_utilization_ratio")) == self.card_count:
                return
