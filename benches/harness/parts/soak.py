"""Rounds of jobs, reconnects and backend restarts, with a look at the agent after each."""

import asyncio
import time

from ..agent import Agent
from ..growth import Usage, at_rest, count_heap, no_growth
from ..rig import Rig
from ..server import CONFIG
from ..verdict import Verdict
from ..waiting import polling

CARDS = 32
JOBS_PER_SESSION = 10
DEFAULT_SECONDS = 30 * 60
# With the look that follows, over 10 s. A session that has lasted so long reconnects after the shortest backoff.
REST_SECONDS = 6
FEWEST_ROUNDS = 4


async def disturb(agent: Agent) -> None:
    server = agent.server
    sessions = server.reporting()
    declined = server.declined + JOBS_PER_SESSION * len(sessions)
    for session in sessions:
        await session.websocket.send_json({"type": "config", "config": CONFIG})
        for job in range(JOBS_PER_SESSION):
            await session.websocket.send_json({"type": "job", "id": f"{declined}-{job}", "workload": "x" * 4096})
            await session.websocket.send_json({"type": "cancel", "id": f"{declined}-{job}"})
    async for _ in polling("every job to be declined"):
        if server.declined == declined:
            break
    for session in sessions[::2]:
        session.transport.abort()
    await asyncio.gather(*(session.websocket.close(code=1012) for session in sessions[1::2]))
    await agent.restart_backends()
    await agent.connected()


async def run(rig: Rig) -> list[Verdict]:
    agent = await rig.agent(rig.cards(CARDS))
    await count_heap(agent)
    start = time.monotonic()
    earlier_welcomes = rig.server.welcomed
    rounds: list[Usage] = []
    while time.monotonic() < start + (rig.options.seconds or DEFAULT_SECONDS) or len(rounds) < FEWEST_ROUNDS:
        await disturb(agent)
        await asyncio.sleep(REST_SECONDS)
        rounds.append(await at_rest(agent))
    reconnects = rig.server.welcomed - earlier_welcomes
    print(f"{(time.monotonic() - start) / 60:.1f} minutes: {reconnects} reconnects,", end=" ")
    print(f"{rig.server.declined} jobs, {await agent.restarts()} backend restarts")
    # The first half is the warm-up. A leak would keep every round of the last quarter above it.
    warm_up = rounds[: len(rounds) // 2]
    last_quarter = rounds[-(len(rounds) // 4) :]
    return no_growth("the soak", warm_up, min(last_quarter, key=lambda usage: usage.heap_bytes))
