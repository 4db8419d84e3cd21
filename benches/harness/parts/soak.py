"""Rounds of jobs, reconnects and back-end restarts, with a look at the agent after each."""

import asyncio
import time

from ..agent import Agent
from ..growth import flatness
from ..processes import Holdings, typical
from ..rig import Rig
from ..server import CONFIG
from ..verdict import Verdict
from ..waiting import polling

CARDS = 32
JOBS_PER_SESSION = 10
DEFAULT_SECONDS = 30 * 60
# A session that has lasted 10 s reconnects after the shortest backoff.
REST_SECONDS = 11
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
    agent = await rig.agent(CARDS)
    start, welcomed = time.monotonic(), rig.server.welcomed
    samples: list[Holdings] = []
    while time.monotonic() < start + (rig.options.seconds or DEFAULT_SECONDS) or len(samples) < FEWEST_ROUNDS:
        await disturb(agent)
        await asyncio.sleep(REST_SECONDS)
        samples.append(agent.holdings())
    print(f"{(time.monotonic() - start) / 60:.1f} minutes: {rig.server.welcomed - welcomed} reconnects,", end=" ")
    print(f"{rig.server.declined} jobs, {await agent.restarts()} back-end restarts")
    # The first quarter lets the heap reach its working size.
    quarter = len(samples) // 4
    return flatness("the soak", typical(samples[quarter : 2 * quarter]), typical(samples[-quarter:]))
