"""8, 80 and 1,000 sessions in one process."""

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

SIZES = (8, 80, 1000)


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


def kib_per_session(few: Row, many: Row) -> float:
    return (many.cost.held.pss_kib - few.cost.held.pss_kib) / (many.sessions - few.sessions)


def cpu_us_per_session(few: Row, many: Row) -> float:
    return 1000 * (many.cost.cpu_ms_per_second - few.cost.cpu_ms_per_second) / (many.sessions - few.sessions)


def judge(small: Row, medium: Row, large: Row) -> list[Verdict]:
    for few, many in [(small, medium), (medium, large)]:
        each = f"{kib_per_session(few, many):.1f} KiB, {cpu_us_per_session(few, many):.1f} µs of CPU a second"
        print(f"each further session, from {few.sessions} to {many.sessions}: {each}")
    cpu_growth = cpu_us_per_session(medium, large) / cpu_us_per_session(small, medium)
    return [
        Verdict(f"{large.sessions} sessions: lateness of 99% of statuses", large.late_p99_ms, 18, "ms"),
        Verdict(f"{large.sessions} sessions: memory for each", kib_per_session(medium, large), 52, "KiB"),
        Verdict(
            f"{large.sessions} sessions: worst lateness under unbroken scrapes", large.late_under_scrapes_ms, 100, "ms"
        ),
        Verdict("CPU for each further session, the second step against the first", cpu_growth, 1.5, "times"),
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
