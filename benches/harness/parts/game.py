"""From starting a game under Steam's wrapper, to `busy` at the server."""

import asyncio
import subprocess
import time
from pathlib import Path

from ..agent import PORT
from ..delays import describe_ms, p99
from ..rig import Rig
from ..verdict import Verdict
from ..waiting import every, polling

# A game with no context makes every GPU busy, so one agent gives one sample. Many watch each game.
AGENTS = 20
GAMES = 5
# Their starts are spread over this time, so that a game meets their timers at every phase.
SPREAD_SECONDS = 2


def start_game(folder: Path) -> subprocess.Popen[bytes]:
    """A shell with the name and arguments of Steam's wrapper. It ends when its input does."""
    command: list[str | Path] = [folder / "reaper", "SteamLaunch", "AppId=480", "--", "game"]
    return subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE)


async def all_idle(rig: Rig) -> None:
    async for _ in polling("every session to say idle"):
        if sum(not session.statuses[-1].busy for session in rig.server.reporting()) == AGENTS:
            return


async def run(rig: Rig) -> list[Verdict]:
    (rig.folder / "reaper").symlink_to("/bin/sh")
    (rig.folder / "SteamLaunch").write_text("read -r line\n")
    agents = [rig.new_agent(rig.cards(1)) for _ in range(AGENTS)]
    async for index in every(SPREAD_SECONDS / AGENTS, AGENTS):
        agents[index].configure({"metrics.listen": f"127.0.0.1:{PORT + index}", "busy.leave_after": "1s"})
        agents[index].start()

    delays_ms = []
    for _ in range(GAMES):
        await all_idle(rig)
        await asyncio.sleep(1)
        start = time.monotonic()
        with start_game(rig.folder):
            delays_ms += [1000 * await session.time_to_busy(start) for session in rig.server.reporting()]

    print(f"a game starts: {describe_ms(delays_ms)}")
    return [Verdict("a game starts, to busy at the server, 99%", p99(delays_ms) / 1000, 2.5, "s")]
