"""The server goes away under 128 sessions, and comes back."""

import asyncio
import time
from bisect import bisect_left

from ..rig import Rig
from ..verdict import Verdict

SESSIONS = 128
# Long enough for the backoff to reach its longest wait.
OUTAGE_SECONDS = 35


async def run(rig: Rig) -> list[Verdict]:
    agent = await rig.agent(rig.cards(SESSIONS))
    server = rig.server
    tokens = set(server.sessions)
    await server.stop()
    await asyncio.sleep(OUTAGE_SECONDS)
    await server.start()
    returned = time.monotonic()
    await agent.connected()

    back = sorted(session.statuses[0].handled - returned for session in server.reporting())
    peak = max(bisect_left(back, moment + 1) - earlier for earlier, moment in enumerate(back))
    print(f"after {OUTAGE_SECONDS} s without a server: first back in {back[0]:.1f} s, at most {peak} in one second")
    saved = agent.state.read_text()
    lost = [token for token in tokens if token not in server.sessions or token not in saved]
    return [
        Verdict(f"the server's return, to all {len(tokens)} sessions back", back[-1], 40, "s"),
        Verdict("tokens lost", len(lost), 0),
    ]
