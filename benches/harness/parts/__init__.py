"""The parts of the benchmark, in the order that they run."""

from collections.abc import Awaitable, Callable

from ..rig import Rig
from ..verdict import Verdict
from . import busy, footprint, leak, scale, soak, start

PARTS: dict[str, Callable[[Rig], Awaitable[list[Verdict]]]] = {
    "footprint": footprint.run,
    "busy": busy.run,
    "start": start.run,
    "scale": scale.run,
    "leak": leak.run,
    "soak": soak.run,
}
