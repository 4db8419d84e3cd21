"""Whether what an agent holds stays flat, counted in live heap bytes."""

import struct
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from . import install
from .agent import Agent
from .processes import GONE, descriptors, family
from .verdict import Invalid, Verdict
from .waiting import every

LOOK_SECONDS = 5
LOOKS_PER_SECOND = 10


@dataclass(frozen=True)
class Usage:
    heap_bytes: int
    descriptors: int
    processes: int


async def count_heap(agent: Agent) -> None:
    """Restarts the agent with heap_counter.c loaded into it and its children."""
    (agent.folder / "heap").mkdir()
    agent.environment["HEAP_COUNTS"] = str(agent.folder / "heap")
    agent.environment["LD_PRELOAD"] = str(install.heap_counter(agent.folder))
    await agent.stop()
    agent.start()
    await agent.connected()
    if heap_bytes(agent, [agent.pid]) <= 0:
        raise Invalid("the heap counter sees nothing; measure an agent that is dynamically linked with glibc")


def heap_bytes(agent: Agent, pids: Sequence[int]) -> int:
    total = 0
    for pid in pids:
        # A child that is just starting has no count yet.
        with suppress(*GONE, struct.error):
            total += struct.unpack("q", (agent.folder / "heap" / str(pid)).read_bytes())[0]
    return total


async def at_rest(agent: Agent, *, with_children: bool = True) -> Usage:
    """The least of each figure over a few seconds. That leaves out buffers and children that come and go."""
    await agent.scrape()
    looks = []
    async for _ in every(1 / LOOKS_PER_SECOND, LOOK_SECONDS * LOOKS_PER_SECOND):
        processes = family(agent.pid)
        counted = processes if with_children else [agent.pid]
        looks.append(Usage(heap_bytes(agent, counted), descriptors(counted), len(processes)))
    return Usage(
        heap_bytes=min(look.heap_bytes for look in looks),
        descriptors=min(look.descriptors for look in looks),
        processes=min(look.processes for look in looks),
    )


def no_growth(over: str, warm_up: Sequence[Usage], end: Usage) -> list[Verdict]:
    """Compares the end with the most that the agent held at rest during its warm-up."""
    # On a loaded machine the agent starts spare children, whose heaps would hide a leak.
    comparable = [usage for usage in warm_up if usage.processes <= end.processes]
    if not comparable:
        raise Invalid("the agent had spare children throughout the warm-up; run this on an idle machine")
    before = max(comparable, key=lambda usage: usage.heap_bytes)
    print(f"over {over}: live heap {before.heap_bytes} to {end.heap_bytes} bytes,", end=" ")
    print(f"descriptors {before.descriptors} to {end.descriptors}, processes {before.processes} to {end.processes}")
    return [
        Verdict(f"live heap gained over {over}", end.heap_bytes - before.heap_bytes, 0, "bytes"),
        Verdict(f"descriptors gained over {over}", end.descriptors - before.descriptors, 0),
        Verdict(f"processes gained over {over}", end.processes - before.processes, 0),
    ]
