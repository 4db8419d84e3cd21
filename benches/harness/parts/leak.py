"""10,000 readings, then 1,000 back-end restarts."""

from collections.abc import Callable
from dataclasses import replace

from ..agent import Agent
from ..growth import flatness
from ..processes import Holdings, family, holdings, typical
from ..rig import Rig
from ..verdict import Invalid, Verdict
from ..waiting import every

READINGS = 10_000
RESTARTS = 1000
# The agent reads once a second and backs off a back end that dies, so it takes many of each to get there soon.
CARDS = 256
PLUGINS = 250
WARM_UP_SECONDS = 20
WARM_UP_ROUNDS = 2
LOOKS = 5


async def at_rest(agent: Agent, look: Callable[[], Holdings], seconds: int = LOOKS) -> Holdings:
    """Scraped meanwhile, so that every look finds the heap after the same work."""
    samples = []
    async for _ in every(1, seconds):
        await agent.scrape()
        samples.append(look())
    return typical(samples[-LOOKS:])


async def read(rig: Rig) -> list[Verdict]:
    agent = await rig.agent(CARDS, per_card=False)
    before, readings = await at_rest(agent, agent.holdings, WARM_UP_SECONDS), 0
    while readings < READINGS:
        calls = await agent.cards.record_calls(5)
        if not calls:
            raise Invalid("the agent stopped reading its cards")
        readings += sum(count for (query, _), count in calls.items() if query == "util")
    after = await at_rest(agent, agent.holdings)
    await agent.stop()
    return flatness(f"{readings} readings", before, after)


async def restart(rig: Rig) -> list[Verdict]:
    agent = await rig.agent(8, per_card=False, plugins=PLUGINS)

    def parent_alone() -> Holdings:
        """The children are new after each round, and their sizes vary by more than the leak that is sought."""
        return replace(holdings([agent.pid]), processes=len(family(agent.pid)))

    warm_up = []
    for _ in range(WARM_UP_ROUNDS):
        await agent.restart_backends()
        warm_up.append(await at_rest(agent, parent_alone))
    before, earlier = max(warm_up, key=lambda held: held.anonymous_kib), await agent.restarts()
    while (restarts := await agent.restarts() - earlier) < RESTARTS:
        await agent.restart_backends()
    return flatness(f"{restarts} back-end restarts", before, await at_rest(agent, parent_alone))


async def run(rig: Rig) -> list[Verdict]:
    return await read(rig) + await restart(rig)
