"""From a job taking memory, or starting a full load, to `busy` at the server."""

import asyncio
import time
from statistics import median

from ..cards import Card
from ..rig import Rig
from ..server import STATUS_SECONDS, Server
from ..verdict import Invalid, Verdict
from ..waiting import every, polling

# The delay depends on when a job starts between two statuses, so the jobs of each kind start evenly over that time.
JOBS = 100
JOB_MIB = 20_000
# Long enough to fill the busy rule's window with idle readings, the slowest case.
IDLE_SECONDS = 7


async def worst_delay(kind: str, server: Server, cards: list[Card], starts: list[float]) -> float:
    delays = []
    for card, start in zip(cards, starts, strict=True):
        session = await server.session_of(card)
        first_busy = next(status for status in session.statuses if status.busy)
        delays.append(first_busy.handled - start)
    if min(delays) < 0:
        raise Invalid("an idle card was reported busy")
    print(f"{len(delays)} jobs that {kind}: quickest {min(delays):.2f} s, median {median(delays):.2f} s")
    return max(delays)


async def run(rig: Rig) -> list[Verdict]:
    agent = await rig.agent(rig.cards(2 * JOBS))
    take_memory = agent.cards.all[0::2]
    start_load = agent.cards.all[1::2]
    await asyncio.sleep(IDLE_SECONDS)

    starts = []
    async for job in every(STATUS_SECONDS / JOBS, JOBS):
        take_memory[job].used_mib = JOB_MIB
        start_load[job].load_percent = 100
        starts.append(time.monotonic())
        agent.cards.write()
    async for _ in polling("every session to say busy", seconds=30):
        if sum(session.statuses[-1].busy for session in rig.server.reporting()) == 2 * JOBS:
            break

    memory = await worst_delay("take memory", rig.server, take_memory, starts)
    load = await worst_delay("start a load", rig.server, start_load, starts)
    return [
        Verdict("a job takes memory, to busy at the server, at worst", memory, 6.2, "s"),
        Verdict("a full load starts, to busy at the server, at worst", load, 8, "s"),
    ]
