"""Our agent, set up to see only simulated cards and the measuring server."""

import json
import os
import signal
from contextlib import suppress
from pathlib import Path

from .cards import Cards
from .install import STAND_INS
from .processes import family
from .program import Program, values
from .server import Server
from .waiting import polling

PORT = 9477
BUILT_IN_BACKENDS = ["nvml", "rocm-smi", "nvidia-smi", "sysfs"]


class Agent(Program):
    def __init__(self, binary: Path, cards: Cards, server: Server, per_card: bool, plugins: int) -> None:
        folder = cards.folder
        super().__init__("meris-agent", [binary, "run", "--config", folder / "agent.toml"], cards, PORT)
        self.server = server
        self.card_count = len(cards) + plugins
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
        await super().stop()
        async for _ in polling("the sessions to end"):
            if not self.server.sessions:
                return

    async def restarts(self) -> int:
        return int(sum(values(await self.scrape(), "meris_probe_restarts_total")))

    async def restart_backends(self) -> None:
        """Kills every child, and returns once all cards are read again."""
        before = await self.restarts()
        for child in family(self.pid)[1:]:
            with suppress(ProcessLookupError):
                os.kill(child, signal.SIGKILL)
        lending = 1 + self.card_count - len(self.cards)
        async for _ in polling("the back ends to restart", interval=0.5):
            scrape = await self.scrape()
            restarted = sum(values(scrape, "meris_probe_restarts_total")) >= before + lending
            working = sum(values(scrape, "meris_probe_up")) >= lending
            if restarted and working and sum(values(scrape, "meris_gpu_up")) == self.card_count:
                return
