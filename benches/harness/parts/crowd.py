"""What looking for games costs among 2,000 processes, while a few start each second."""

import asyncio
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from ..agent import PORT
from ..cost import measure, print_costs
from ..rig import Rig
from ..verdict import Verdict
from ..waiting import every

PROCESSES = 2000
STARTS_PER_SECOND = 5
SETTLE_SECONDS = 5
MEASURE_SECONDS = 30


@contextmanager
def idle_processes() -> Iterator[None]:
    with ExitStack() as crowd:
        for _ in range(PROCESSES):
            sleeper = crowd.enter_context(subprocess.Popen(["sleep", "infinity"]))
            crowd.callback(sleeper.kill)
        yield


async def keep_starting_processes(seconds: int) -> None:
    """Each lives long enough for the agent to find it."""
    children = []
    async for _ in every(1 / STARTS_PER_SECOND, seconds * STARTS_PER_SECOND):
        children.append(await asyncio.create_subprocess_exec("sleep", "3"))
    for child in children:
        await child.wait()


async def run(rig: Rig) -> list[Verdict]:
    looking = rig.new_agent(rig.cards(1))
    not_looking = rig.new_agent(rig.cards(1))
    not_looking.port = PORT + 1
    not_looking.configure({"metrics.listen": f"127.0.0.1:{not_looking.port}", "busy.games": False, "busy.jobs": False})

    with idle_processes():
        looking.start()
        not_looking.start()
        await asyncio.sleep(SETTLE_SECONDS)
        with_looking, without, _ = await asyncio.gather(
            measure(looking, MEASURE_SECONDS),
            measure(not_looking, MEASURE_SECONDS),
            keep_starting_processes(MEASURE_SECONDS),
        )

    print_costs({"with games and jobs on": with_looking, "with both off": without})
    added = with_looking.cpu_ms_per_second - without.cpu_ms_per_second
    return [Verdict(f"CPU for looking among {PROCESSES} processes", added, 1, "ms/s")]
