"""A filter that lays out the results of the module meris_agent_history as a table."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

Result = Mapping[str, Any]
JOULES_PER_KWH = 3_600_000


def states_in(results: list[Result]) -> list[str]:
    """`offered`, and then the other states in which any time was spent, the longest first."""
    seconds: Counter[str] = Counter()
    for result in results:
        seconds.update(result["seconds_by_state"])
    return ["offered", *(state for state, spent in seconds.most_common() if spent > 0 and state != "offered")]


def row(name: str, results: list[Result], states: list[str]) -> list[str]:
    gpus = sum(result["gpus"] for result in results)
    hours = [sum(result["seconds_by_state"].get(state, 0) for result in results) / 3600 for state in states]
    arrivals = sum(result["arrivals"] for result in results)
    energy = sum(result["joules_by_state"].get("offered", 0) for result in results) / JOULES_PER_KWH
    return [name, str(gpus), *(f"{value:.1f}" for value in hours), str(arrivals), f"{energy:.1f}"]


def aligned(rows: list[list[str]]) -> list[str]:
    name_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = []
    for name, *figures in rows:
        cells = [figure.rjust(width) for figure, width in zip(figures, widths, strict=True)]
        lines.append("  ".join([name.ljust(name_width), *cells]))
    return lines


def hours_lines(hosts_and_results: Iterable[tuple[str, Result]]) -> list[str]:
    results = dict(hosts_and_results)
    counted = {host: result for host, result in results.items() if "seconds_by_state" in result}
    states = states_in(list(counted.values()))

    rows = [["host", "GPUs", *(f"{state} h" for state in states), "arrivals", "kWh offered"]]
    rows.extend(row(host, [result], states) for host, result in counted.items())
    rows.append(row("total", list(counted.values()), states))
    lines = aligned(rows)
    for host, result in results.items():
        if host not in counted:
            lines.append(f"{host} is not counted: {' '.join(result['msg'].split())}")
    return lines


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"meris_agent_hours_lines": hours_lines}
