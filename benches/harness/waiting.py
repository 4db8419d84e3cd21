"""Waiting for a moment or a condition."""

import asyncio
import time
from collections.abc import AsyncIterator

from .verdict import Invalid


async def every(interval: float, count: int) -> AsyncIterator[int]:
    """Yields 0 to `count - 1` without drift, and ends one interval after the last."""
    start = time.monotonic()
    for step in range(count):
        yield step
        await asyncio.sleep(start + (step + 1) * interval - time.monotonic())


async def polling(awaited: str, seconds: int = 90, interval: float = 0.05) -> AsyncIterator[None]:
    """Yields until the caller stops asking, and gives up after `seconds`."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        yield
        await asyncio.sleep(interval)
    raise Invalid(f"waited {seconds} s for {awaited}")
