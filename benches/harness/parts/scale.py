"""8, 80 and 1,000 sessions in one process, then a restart of the server under them."""

import asyncio
import time
from bisect import bisect_left
from dataclasses import dataclass
from itertools import pairwise
from math import ceil

from ..agent import Agent
from ..cost import Cost, measure
from ..program import series
from ..rig import Rig
from ..server import STATUS_SECONDS, Session
from ..verdict import Invalid, Verdict

SIZES = (8, 80, 1000)
LATE_MS = 100
# Long enough for the backoff to reach its longest wait.
OUTAGE_SECONDS = 35


@dataclass(frozen=True)
class Row:
    sessions: int
    cost: Cost
    series: int
    late_p99_ms: float
    late_under_scrapes_ms: float

    def __str__(self) -> str:
        return f"{self.sessions:8}{self.cost}{self.series:8}{self.late_p99_ms:14.0f}{self.late_under_scrapes_ms:20.0f}"


def lateness(session: Session, start: float, end: float) -> list[tuple[float, float]]:
    """Each status's arrival, and its milliseconds behind the 5 s grid of the session's most punctual one."""
    arrivals = [status.arrived for status in session.statuses if status.arrived >= start]
    if len(arrivals) < (end - start) // STATUS_SECONDS - 1:
        raise Invalid(f"a session sent {len(arrivals)} statuses in {end - start:.0f} s")
    offsets = [arrival - STATUS_SECONDS * count for count, arrival in enumerate(arrivals)]
    return [(arrival, 1000 * (offset - min(offsets))) for arrival, offset in zip(arrivals, offsets, strict=True)]


async def measure_row(agent: Agent, seconds: int | None) -> Row:
    exported = len(series(await agent.scrape()))
    await asyncio.sleep(STATUS_SECONDS + 1)
    sessions = agent.server.reporting()
    start = time.monotonic()
    cost = await measure(agent, seconds)
    # One scrape in 15 s seldom meets a status. Without a pause, scrapes meet them all.
    calm_until = time.monotonic()
    while time.monotonic() < calm_until + 2 * STATUS_SECONDS:
        await agent.scrape()
    statuses = [status for session in sessions for status in lateness(session, start, time.monotonic())]
    calm = sorted(late for arrival, late in statuses if arrival < calm_until)
    scraped = [late for arrival, late in statuses if arrival >= calm_until]
    return Row(len(sessions), cost, exported, calm[ceil(0.99 * len(calm)) - 1], max(scraped))


def judge(rows: list[Row]) -> list[Verdict]:
    verdicts, cpu_steps = [], []
    for few, many in pairwise(rows):
        further, step = many.sessions - few.sessions, f"from {few.sessions} to {many.sessions}"
        memory = (many.cost.held.pss_kib - few.cost.held.pss_kib) / further
        verdicts.append(Verdict(f"memory for each further session, {step}", memory, 64, "KiB"))
        cpu_steps.append(1000 * (many.cost.cpu_ms_per_second - few.cost.cpu_ms_per_second) / further)
        print(f"CPU for each further session, {step}: {cpu_steps[-1]:.1f} µs/s")
    return [
        *verdicts,
        Verdict("linear CPU: the second of those steps against the first", cpu_steps[1] / cpu_steps[0], 1.5, "times"),
        Verdict("lateness of 99% of statuses", max(row.late_p99_ms for row in rows), LATE_MS, "ms"),
        Verdict("worst lateness under unbroken scrapes", max(row.late_under_scrapes_ms for row in rows), LATE_MS, "ms"),
    ]


async def restart_server(agent: Agent) -> list[Verdict]:
    server = agent.server
    tokens = set(server.sessions)
    await server.stop()
    await asyncio.sleep(OUTAGE_SECONDS)
    await server.start()
    returned = time.monotonic()
    await agent.connected()
    back = sorted(session.statuses[0].handled - returned for session in server.reporting())
    peak = max(bisect_left(back, moment + 1) - earlier for earlier, moment in enumerate(back))
    print(f"after {OUTAGE_SECONDS} s without a server: first back in {back[0]:.1f} s, at most {peak} in one second")
    saved = agent.state.read_text()
    lost = [token for token in tokens if token not in server.sessions or token not in saved]
    return [
        Verdict(f"the server's return, to all {len(tokens)} sessions back", back[-1], 40, "s"),
        Verdict("tokens lost", len(lost), 0),
    ]


async def run(rig: Rig) -> list[Verdict]:
    print(f"sessions{Cost.HEADINGS}{'series':>8}{'p99 late, ms':>14}{'worst when scraped':>20}")
    rows = []
    for size in SIZES:
        agent = await rig.agent(size)
        rows.append(await measure_row(agent, rig.options.seconds))
        print(rows[-1])
        if size != SIZES[-1]:
            await agent.stop()
    return judge(rows) + await restart_server(agent)
