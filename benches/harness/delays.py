"""Percentiles, and how late statuses are."""

from collections.abc import Sequence
from math import ceil
from statistics import median

from .server import STATUS_SECONDS, Status


def p99(samples: Sequence[float]) -> float:
    return sorted(samples)[ceil(0.99 * len(samples)) - 1]


def describe_ms(samples: Sequence[float]) -> str:
    spread = f"quickest {min(samples):.1f}, median {median(samples):.1f}, 99% {p99(samples):.1f}"
    return f"{spread}, slowest {max(samples):.1f} ms ({len(samples)} samples)"


def lateness_ms(statuses: Sequence[Status]) -> list[float]:
    """How far each of one session's statuses is behind the 5 s grid of its most punctual one."""
    offsets = [status.arrived - STATUS_SECONDS * count for count, status in enumerate(statuses)]
    most_punctual = min(offsets)
    return [1000 * (offset - most_punctual) for offset in offsets]
