"""The parts of the benchmark, in the order that they run."""

from collections.abc import Awaitable, Callable

from ..rig import Rig
from ..verdict import Verdict
from . import (
    battery,
    busy,
    crowd,
    fleet,
    footprint,
    game,
    history,
    kubernetes,
    leak,
    outage,
    pause,
    real_nvml,
    scale,
    slow,
    soak,
    start,
)

Part = Callable[[Rig], Awaitable[list[Verdict]]]

# Together these take under 10 minutes.
DEFAULT_PARTS: dict[str, Part] = {
    "footprint": footprint.run,
    "real-nvml": real_nvml.run,
    "pause": pause.run,
    "busy": busy.run,
    "game": game.run,
    "crowd": crowd.run,
    "battery": battery.run,
    "kubernetes": kubernetes.run,
    "slow": slow.run,
    "scale": scale.run,
    "fleet": fleet.run,
    "history": history.run,
}
OTHER_PARTS: dict[str, Part] = {
    "start": start.run,
    "outage": outage.run,
    "leak": leak.run,
    "soak": soak.run,
}
