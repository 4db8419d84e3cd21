"""One program's own copy of the scripted NVML, and the script of its cards."""

import asyncio
from collections import Counter
from pathlib import Path

from . import install

IDLE_PERCENT = 5


class Cards:
    def __init__(self, folder: Path, count: int) -> None:
        self.folder = folder
        self.library = install.nvml(folder)
        # The name that all-smi asks for.
        (folder / "libnvidia-ml.so").symlink_to(self.library)
        (folder / "libnvidia-ml.so.script").symlink_to(f"{self.library}.script")
        self.loads = [IDLE_PERCENT] * count
        self.write()

    def __len__(self) -> int:
        return len(self.loads)

    def write(self, *settings: str) -> None:
        cards = [f"card name=Simulated_GPU_{index} util={load}" for index, load in enumerate(self.loads)]
        draft = self.folder / "draft.script"
        draft.write_text("\n".join([*settings, *cards, ""]))
        draft.replace(f"{self.library}.script")

    async def record_calls(self, seconds: float) -> Counter[tuple[str, int]]:
        """Counts the calls by query and card. Recording is costly, so nothing is timed meanwhile."""
        log = self.folder / "calls.log"
        log.write_text("")
        self.write(f"log {log}")
        await asyncio.sleep(seconds)
        self.write()
        return Counter((query, int(card)) for query, card in map(str.split, log.read_text().splitlines()))


def index_of(name: str) -> int:
    """The card that a `hello` names."""
    return int(name.split()[-1])
