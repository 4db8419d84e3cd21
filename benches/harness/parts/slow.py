"""How many processes load NVML for 16 cards that each take a second to read."""

import asyncio

from ..agent import Agent
from ..processes import count_with_library
from ..program import total
from ..rig import Rig
from ..verdict import Verdict
from ..waiting import every

CARDS = 16
WATCH_SECONDS = 20
LOOKS_PER_SECOND = 10


async def most_stale_cards(agent: Agent) -> int:
    """Few processes are no gain if the readings go stale."""
    fewest_fresh = CARDS
    async for _ in every(1, WATCH_SECONDS):
        fewest_fresh = min(fewest_fresh, total(await agent.scrape(), "meris_gpu_up"))
    return CARDS - fewest_fresh


async def run(rig: Rig) -> list[Verdict]:
    cards = rig.cards(CARDS)
    for card in cards.all:
        card.reading_ms = 1000
    cards.write()
    agent = rig.new_agent(cards)
    agent.start()
    counts = []

    async def count_processes() -> None:
        while True:
            counts.append(count_with_library(agent.pid, agent.cards.library))
            await asyncio.sleep(1 / LOOKS_PER_SECOND)

    counting = asyncio.create_task(count_processes())
    try:
        await agent.connected()
        stale, readings = await asyncio.gather(most_stale_cards(agent), agent.cards.count_readings(WATCH_SECONDS))
    finally:
        counting.cancel()

    print(f"in {WATCH_SECONDS} s, each card was read {min(readings)} to {max(readings)} times")
    return [
        Verdict(f"processes with NVML loaded, for {CARDS} cards that take 1 s each, at most", max(counts), 3),
        Verdict("of those cards, the most with no reading in 10 s", stale, 0),
    ]
