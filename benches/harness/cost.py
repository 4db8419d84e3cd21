"""A program's memory and CPU time over a while, scrapes included."""

import time
from dataclasses import dataclass

from .cpu import CpuMeter
from .processes import Holdings, typical
from .program import Program
from .waiting import every

SCRAPE_SECONDS = 15
DEFAULT_SECONDS = 60


@dataclass(frozen=True)
class Cost:
    held: Holdings
    cpu_ms_per_second: float

    HEADINGS = f"{'PSS, MiB':>10}{'anonymous':>11}{'CPU, ms/s':>11}"

    def __str__(self) -> str:
        return f"{self.held.pss_kib / 1024:10.2f}{self.held.anonymous_kib / 1024:11.2f}{self.cpu_ms_per_second:11.3f}"


async def measure(program: Program, seconds: int | None) -> Cost:
    samples = []
    meter, start = CpuMeter(program.pid), time.monotonic()
    async for second in every(1, seconds or DEFAULT_SECONDS):
        if program.port and second % SCRAPE_SECONDS == 0:
            await program.scrape()
        samples.append(program.holdings())
    return Cost(typical(samples), meter.stop() / 1e6 / (time.monotonic() - start))
