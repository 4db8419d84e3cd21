"""8 and 128 GPUs, with a session for each."""

import asyncio
import time
from dataclasses import dataclass

from ..agent import Agent
from ..cost import SCRAPE_SECONDS, Cost, measure
from ..delays import lateness_ms, p99
from ..program import series
from ..rig import Rig
from ..server import STATUS_SECONDS
from ..verdict import Invalid, Verdict

SIZES = (8, 128)


@dataclass(frozen=True)
class Row:
    sessions: int
    cost: Cost
    series: int
    late_p99_ms: float
    late_under_scrapes_ms: float

    def __str__(self) -> str:
        return f"{self.sessions:8}{self.cost}{self.series:8}{self.late_p99_ms:14.0f}{self.late_under_scrapes_ms:20.0f}"


async def measure_row(agent: Agent, seconds: int) -> Row:
    await asyncio.sleep(STATUS_SECONDS + 1)
    exported = len(series(await agent.scrape()))
    sessions = agent.server.reporting()
    start = time.monotonic()
    cost = await measure(agent, seconds)
    # One scrape in 15 s seldom meets a status. Without a pause, scrapes meet them all.
    calm_until = time.monotonic()
    while time.monotonic() < calm_until + 2 * STATUS_SECONDS:
        await agent.scrape()
    elapsed = time.monotonic() - start

    calm = []
    scraped = []
    for session in sessions:
        statuses = [status for status in session.statuses if status.arrived >= start]
        if len(statuses) < elapsed // STATUS_SECONDS - 1:
            raise Invalid(f"a session sent {len(statuses)} statuses in {elapsed:.0f} s")
        for status, late in zip(statuses, lateness_ms(statuses), strict=True):
            if status.arrived < calm_until:
                calm.append(late)
            else:
                scraped.append(late)
    return Row(len(sessions), cost, exported, p99(calm), max(scraped))


def judge(few: Row, many: Row) -> list[Verdict]:
    more_gpus = many.sessions / few.sessions
    memory = many.cost.held.pss_kib / few.cost.held.pss_kib / more_gpus
    cpu = many.cost.cpu_ms_per_second / few.cost.cpu_ms_per_second / more_gpus
    return [
        Verdict(f"memory for each of {many.sessions} GPUs, against each of {few.sessions}", memory, 1, "times"),
        Verdict(f"CPU for each of {many.sessions} GPUs, against each of {few.sessions}", cpu, 1, "times"),
        Verdict(f"{many.sessions} sessions: lateness of 99% of statuses", many.late_p99_ms, 20, "ms"),
        Verdict(
            f"{many.sessions} sessions: worst lateness under unbroken scrapes", many.late_under_scrapes_ms, 100, "ms"
        ),
    ]


async def run(rig: Rig) -> list[Verdict]:
    print(f"sessions{Cost.HEADINGS}{'series':>8}{'p99 late, ms':>14}{'worst when scraped':>20}")
    rows = []
    for size in SIZES:
        agent = await rig.agent(rig.cards(size))
        rows.append(await measure_row(agent, rig.options.seconds or SCRAPE_SECONDS))
        print(rows[-1])
        await agent.stop()
    return judge(*rows)
