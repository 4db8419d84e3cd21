"""A schedule's window opens for 1,000 sessions at once."""

import asyncio
import time
from datetime import datetime, timedelta

from ..agent import ZONE
from ..delays import describe_ms, lateness_ms
from ..rig import Rig
from ..server import STATUS_SECONDS
from ..verdict import Invalid, Verdict

SESSIONS = 1000
# Time for the reload to close every session before the window opens.
CLOSING_SECONDS = 8
STATUSES = 3


def next_opening() -> datetime:
    """Schedules count in minutes, so this is the first whole minute that leaves time to close."""
    earliest = datetime.now(ZONE) + timedelta(seconds=CLOSING_SECONDS)
    return earliest.replace(second=0, microsecond=0) + timedelta(minutes=1)


async def run(rig: Rig) -> list[Verdict]:
    agent = await rig.agent(rig.cards(SESSIONS))
    opening = next_opening()
    opens_at = time.monotonic() + opening.timestamp() - time.time()
    agent.configure({"lend.schedule": f"{opening:%H:%M}-{opening + timedelta(hours=6):%H:%M}"})
    agent.reload()
    await rig.server.no_sessions()
    if time.monotonic() > opens_at:
        raise Invalid("the sessions were still closing when the window opened")

    await asyncio.sleep(opens_at - time.monotonic())
    await agent.connected()
    sessions = rig.server.reporting()
    await asyncio.sleep((STATUSES - 1) * STATUS_SECONDS + 1)

    first_statuses = []
    later_statuses = []
    for session in sessions:
        if len(session.statuses) < STATUSES or session.ended_at is not None:
            raise Invalid(f"the session of {session.card_name} did not keep sending statuses")
        # The first status is due at the welcome. The kernel's clock is coarse, so it may seem to come before it.
        first_statuses.append(max(0, 1000 * (session.statuses[0].arrived - session.welcomed_at)))
        later_statuses += lateness_ms(session.statuses[1:])
    welcomes = [session.welcomed_at - opens_at for session in sessions]
    if min(welcomes) < -0.05:
        raise Invalid("a session connected before the window opened")

    print(f"from the opening: the first session in {min(welcomes):.2f} s, all {SESSIONS} in {max(welcomes):.2f} s")
    print(f"first statuses, after their welcome: {describe_ms(first_statuses)}")
    print(f"later statuses, behind their grid: {describe_ms(later_statuses)}")
    worst = max(first_statuses + later_statuses)
    return [Verdict(f"a window opens for {SESSIONS} sessions: the worst delay of a status", worst, 100, "ms")]
