"""The footprint with NVIDIA's own library loaded beside the scripted one. It has no target."""

import asyncio
from pathlib import Path

from .. import install, peers
from ..cards import Cards
from ..cost import SCRAPE_SECONDS, measure, print_costs
from ..processes import count_with_library
from ..program import Program
from ..rig import Rig
from ..verdict import Invalid, Verdict
from .footprint import CARDS, START_SECONDS


def cards_with(rig: Rig, library: Path) -> tuple[Cards, Path]:
    """Scripted cards that load a private copy of the library, and that copy."""
    copy = install.private_copy(library, rig.new_folder())
    return rig.cards(CARDS, install.with_real_nvml(copy)), copy


async def run(rig: Rig) -> list[Verdict]:
    if not rig.options.real_nvml:
        print("skipped: pass --real-nvml with the path of NVIDIA's libnvidia-ml.so.1")
        return []
    libraries: dict[Program, Path] = {}
    cards, library = cards_with(rig, rig.options.real_nvml)
    libraries[await rig.agent(cards)] = library
    if rig.options.peers:
        for make_peer in (peers.all_smi, peers.nvitop):
            cards, library = cards_with(rig, rig.options.real_nvml)
            peer = rig.add(make_peer(cards))
            peer.start()
            libraries[peer] = library
    await asyncio.sleep(START_SECONDS)

    costs = await asyncio.gather(*(measure(program, SCRAPE_SECONDS) for program in libraries))
    for program, library in libraries.items():
        if count_with_library(program.pid, library) == 0:
            raise Invalid(f"{program.name} did not load {rig.options.real_nvml}")
    print(f"with {rig.options.real_nvml.resolve().name} loaded:")
    print_costs({program.name: cost for program, cost in zip(libraries, costs, strict=True)})
    return []
