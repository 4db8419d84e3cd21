"""10,000 readings, 1,000 backend restarts, and 200 pauses and reloads, with the live heap counted."""

import asyncio

from ..agent import Agent
from ..growth import at_rest, count_heap, no_growth
from ..rig import Rig
from ..verdict import Invalid, Verdict

READINGS = 10_000
RESTARTS = 1000
# The agent reads once a second and backs off a backend that dies, so it takes many of each to get there soon.
CARDS = 128
PLUGINS = 250
# Longer than any history that the agent keeps of a card.
WARM_UP_SECONDS = 60
# Queues and tables reach their working size within the first rounds.
WARM_UP_ROUNDS = 4
# With 250 plugins, the heap at rest goes up and down by some KiB for about ten rounds, and then stays the same.
SETTLING_ROUNDS = 8
PAUSED_CARDS = 8
PAUSE_ROUNDS = 25


async def read(rig: Rig) -> list[Verdict]:
    agent = await rig.agent(rig.cards(CARDS), per_card=False)
    await count_heap(agent)
    await agent.scrape()
    await asyncio.sleep(WARM_UP_SECONDS)
    warm_up = [await at_rest(agent) for _ in range(WARM_UP_ROUNDS)]
    readings = 0
    while readings < READINGS:
        counts = await agent.cards.count_readings(5)
        if not any(counts):
            raise Invalid("the agent stopped reading its cards")
        readings += sum(counts)
        await agent.scrape()
    end = await at_rest(agent)
    await agent.stop()
    return no_growth(f"{readings} readings", warm_up, end)


async def restart(rig: Rig) -> list[Verdict]:
    """The children are new after each round, so only the parent can leak."""
    agent = await rig.agent(rig.cards(8), per_card=False, plugins=PLUGINS)
    await count_heap(agent)
    for _ in range(SETTLING_ROUNDS):
        await agent.restart_backends()
    warm_up = []
    for _ in range(WARM_UP_ROUNDS):
        await agent.restart_backends()
        warm_up.append(await at_rest(agent, with_children=False))
    earlier = await agent.restarts()
    restarts = 0
    while restarts < RESTARTS:
        await agent.restart_backends()
        restarts = await agent.restarts() - earlier
    end = await at_rest(agent, with_children=False)
    await agent.stop()
    return no_growth(f"{restarts} backend restarts", warm_up, end)


async def pause_each_card(agent: Agent, rounds: int) -> None:
    for card in rounds * agent.cards.all:
        session = await agent.server.session_of(card)
        await agent.run_command("pause", "--gpu", card.uuid, "--reason", "benchmark")
        await session.withdrawn()
        agent.reload()
        await agent.run_command("unpause")
    await agent.connected()


async def pause(rig: Rig) -> list[Verdict]:
    agent = await rig.agent(rig.cards(PAUSED_CARDS))
    await count_heap(agent)
    warm_up = []
    for _ in range(WARM_UP_ROUNDS):
        await pause_each_card(agent, PAUSE_ROUNDS // WARM_UP_ROUNDS)
        warm_up.append(await at_rest(agent))
    await pause_each_card(agent, PAUSE_ROUNDS)
    return no_growth(f"{PAUSE_ROUNDS * PAUSED_CARDS} pauses and reloads", warm_up, await at_rest(agent))


async def run(rig: Rig) -> list[Verdict]:
    verdicts = await read(rig)
    verdicts += await restart(rig)
    verdicts += await pause(rig)
    return verdicts
