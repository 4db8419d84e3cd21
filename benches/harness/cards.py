"""One program's own copy of the scripted NVML, and the script of its cards."""

import asyncio
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from . import install

EVERY_READING = "extras=1 corrected=0 uncorrected=0"


@dataclass
class Card:
    index: int
    load_percent: int = 5
    used_mib: int = 1000
    reading_ms: int = 0
    # Off by default: a made-up pid would cost the peers a failed look-up on every reading.
    has_job: bool = False

    @property
    def uuid(self) -> str:
        return f"GPU-51a1a7ed-0000-4000-8000-{self.index + 1:012x}"

    @property
    def name(self) -> str:
        """As a `hello` gives it."""
        return f"Simulated GPU {self.index}"

    def script_line(self) -> str:
        identity = f"name={self.name.replace(' ', '_')} uuid={self.uuid}"
        # The scripted NVML's first process also draws, so it takes a second to make a job.
        processes = 2 if self.has_job else 0
        state = f"util={self.load_percent} used={self.used_mib} processes={processes}"
        # Every reading asks for the load once, so delaying that query sets the time of a reading.
        return f"card {identity} {state} slow=util:{self.reading_ms} {EVERY_READING}"


class Cards:
    def __init__(self, folder: Path, count: int, variant: install.Arguments) -> None:
        self.folder = folder
        self.library = install.nvml(folder, variant)
        # The name that all-smi asks for.
        (folder / "libnvidia-ml.so").symlink_to(self.library)
        (folder / "libnvidia-ml.so.script").symlink_to(f"{self.library}.script")
        self.all = [Card(index) for index in range(count)]
        self.write()

    def write(self, *settings: str) -> None:
        """Makes changes to the cards take effect."""
        lines = [*settings, *(card.script_line() for card in self.all), ""]
        draft = self.folder / "draft.script"
        draft.write_text("\n".join(lines))
        draft.replace(f"{self.library}.script")

    async def count_calls(self, seconds: float) -> Counter[str]:
        """How often each query is made, by "QUERY INDEX". Counting is costly, so nothing is timed meanwhile."""
        log = self.folder / "calls.log"
        log.write_text("")
        self.write(f"log {log}")
        await asyncio.sleep(seconds)
        self.write()
        return Counter(log.read_text().splitlines())

    async def count_readings(self, seconds: float) -> list[int]:
        """How often each card's load is read."""
        calls = await self.count_calls(seconds)
        return [calls[f"util {card.index}"] for card in self.all]
