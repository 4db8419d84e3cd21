"""From the start of a full load to `busy` at the server."""

import asyncio
import time
from statistics import median

from ..cards import index_of
from ..rig import Rig
from ..server import STATUS_SECONDS
from ..verdict import Invalid, Verdict
from ..waiting import every, polling

# The delay depends on when a load starts between two statuses, so the cards' loads start evenly over that time.
CARDS = 100
# Long enough to fill the busy rule's window with idle readings, the slowest case.
IDLE_SECONDS = 7


async def run(rig: Rig) -> list[Verdict]:
    agent = await rig.agent(CARDS)
    sessions = sorted(rig.server.reporting(), key=lambda session: index_of(session.card_name))
    await asyncio.sleep(IDLE_SECONDS)

    starts = []
    async for card in every(STATUS_SECONDS / CARDS, CARDS):
        agent.cards.loads[card] = 100
        agent.cards.write()
        starts.append(time.monotonic())
    async for _ in polling("every session to say busy"):
        if all(session.statuses[-1].busy for session in sessions):
            break

    first_busy = [next(status.handled for status in session.statuses if status.busy) for session in sessions]
    delays = [busy - start for busy, start in zip(first_busy, starts, strict=True)]
    if min(delays) < 0:
        raise Invalid("an idle card was reported busy")
    print(f"{CARDS} loads: quickest {min(delays):.2f} s, median {median(delays):.2f} s")
    return [Verdict("load starts, to busy at the server, at worst", max(delays), STATUS_SECONDS + 3, "s")]
