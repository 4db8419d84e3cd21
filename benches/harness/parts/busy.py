"""From a job opening a context, taking memory or starting a full load, to `busy` at the server."""

import asyncio
import time
from collections.abc import Callable

from ..cards import Card
from ..delays import describe_ms, p99
from ..rig import Rig
from ..server import STATUS_SECONDS
from ..verdict import Verdict
from ..waiting import every

# One for each GPU. They start evenly over the time between two statuses, to meet every phase of the agent's timers.
JOBS = 100
JOB_MIB = 20_000
# Long enough to fill the busy rule's window with idle readings, the slowest case.
IDLE_SECONDS = 7


def open_context(card: Card) -> None:
    card.has_job = True


def take_memory(card: Card) -> None:
    card.used_mib = JOB_MIB


def start_load(card: Card) -> None:
    card.load_percent = 100


async def time_jobs(rig: Rig, what: str, start_job: Callable[[Card], None], limit_seconds: float) -> Verdict:
    agent = await rig.agent(rig.cards(JOBS))
    sessions = [await rig.server.session_of(card) for card in agent.cards.all]
    await asyncio.sleep(IDLE_SECONDS)

    starts = []
    async for job in every(STATUS_SECONDS / JOBS, JOBS):
        start_job(agent.cards.all[job])
        starts.append(time.monotonic())
        agent.cards.write()
    delays_ms = [1000 * await session.time_to_busy(start) for session, start in zip(sessions, starts, strict=True)]
    await agent.stop()

    print(f"{what}: {describe_ms(delays_ms)}")
    return Verdict(f"{what}, to busy at the server, 99%", p99(delays_ms) / 1000, limit_seconds, "s")


async def run(rig: Rig) -> list[Verdict]:
    return [
        await time_jobs(rig, "a job opens a context", open_context, 1.2),
        await time_jobs(rig, "a job takes memory", take_memory, 1.2),
        await time_jobs(rig, "a full load starts", start_load, 3.2),
    ]
