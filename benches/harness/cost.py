"""A program's memory and CPU time over a while, scrapes included."""

import time
from collections.abc import Mapping
from dataclasses import dataclass

from .cpu import CpuMeter
from .processes import Holdings, typical
from .program import Program
from .waiting import every

SCRAPE_SECONDS = 15


@dataclass(frozen=True)
class Cost:
    held: Holdings
    cpu_ms_per_second: float

    HEADINGS = f"{'PSS, MiB':>10}{'anonymous':>11}{'CPU, ms/s':>11}"

    def __str__(self) -> str:
        return f"{self.held.pss_kib / 1024:10.2f}{self.held.anonymous_kib / 1024:11.2f}{self.cpu_ms_per_second:11.3f}"


async def measure(program: Program, seconds: int) -> Cost:
    samples = []
    meter = CpuMeter(program.pid)
    start = time.monotonic()
    async for second in every(1, seconds):
        if program.port and second % SCRAPE_SECONDS == 0:
            await program.scrape()
        samples.append(program.holdings())
    return Cost(typical(samples), meter.stop() / 1e6 / (time.monotonic() - start))


def print_costs(costs: Mapping[str, Cost]) -> None:
    print(f"{'program':36}{Cost.HEADINGS}{'processes':>11}")
    for name, cost in costs.items():
        print(f"{name:36}{cost}{cost.held.processes:11}")
