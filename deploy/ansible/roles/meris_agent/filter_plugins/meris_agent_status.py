"""Filters that read the answer of `meris-agent status --json`."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

Status = Mapping[str, Any]
STATES_THAT_WANT_A_CODE = ("unpaired", "foreign", "removed")


def parse_status(result: Mapping[str, Any]) -> Status:
    """The status in a command's result. With no agent, a bad config or no connection there is no JSON."""
    try:
        status: Status = json.loads(result.get("stdout", ""))
    except ValueError:
        if result.get("unreachable"):
            reason = f"unreachable: {result.get('msg', '')}"
        else:
            reason = result.get("stderr") or "it could not be run; install it first"
        return {"ready": False, "reasons": [reason]}
    return status


def session_states(status: Status) -> list[str]:
    return [session["state"] for session in status.get("sessions", [])]


def is_running(status: Status) -> bool:
    return "pid" in status


def is_drained(status: Status) -> bool:
    return bool(status.get("all_released")) or set(session_states(status)) == {"released"}


def wants_code(status: Status) -> bool:
    return any(state in STATES_THAT_WANT_A_CODE for state in session_states(status))


def wants_restart(status: Status) -> bool:
    pending = status.get("config_pending")
    return pending is not None and pending["action"] == "restart"


def is_dry_run(status: Status) -> bool:
    return bool(status.get("dry_run"))


def came_back(status: Status, before: Status) -> bool:
    """After an install the agent must run, and be ready again if it was ready before."""
    if not is_running(status):
        return False
    if status["ready"] or not before["ready"]:
        return True
    # A token belongs to one server and one mode, and a dry run has none. After such a change the host waits for pair.yml.
    needs_new_tokens = status["server"] != before["server"] or status["mode"] != before["mode"] or is_dry_run(before)
    return needs_new_tokens and wants_code(status)


def verdict(status: Status) -> str:
    if status["ready"] and is_dry_run(status):
        return "dry run"
    if status["ready"]:
        return "ready"
    if is_drained(status):
        return "drained"
    return "not ready"


def describe_gpus(status: Status) -> str:
    """Such as "GPUs: 1 busy, 3 offered; 12.5 h offered"."""
    gpus = [gpu for gpu in status["gpus"] if gpu["monitored"]]
    if not gpus:
        return "GPUs: 0"
    counts = Counter(gpu["state"] for gpu in gpus)
    states = ", ".join(f"{count} {state}" for state, count in sorted(counts.items()))
    hours = sum(gpu["seconds_by_state"].get("offered", 0) for gpu in gpus) / 3600
    return f"GPUs: {states}; {hours:.1f} h offered"


def summary(status: Status) -> str:
    """One line: the verdict, the version, the GPUs and the first problem."""
    columns = [f"{verdict(status):9}"]
    if is_running(status):
        columns.append(status["version"])
        columns.append(describe_gpus(status))
    problems = [*status["reasons"], *status.get("warnings", [])]
    if problems:
        columns.append(" ".join(problems[0].split()))
    return "  ".join(columns)


def status_lines(results: Iterable[tuple[str, Mapping[str, Any]]]) -> list[str]:
    """A line for each pair of a host and the result of its command."""
    statuses = {host: parse_status(result) for host, result in results}
    width = max(len(host) for host in statuses)
    return [f"{host:{width}}  {summary(status)}" for host, status in statuses.items()]


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {
            "meris_agent_parse_status": parse_status,
            "meris_agent_is_drained": is_drained,
            "meris_agent_wants_code": wants_code,
            "meris_agent_wants_restart": wants_restart,
            "meris_agent_came_back": came_back,
            "meris_agent_status_lines": status_lines,
        }
