"""`meris-agent history` over a made-up record of 90 days, and over ten times that. Also the agent's memory beside each."""

import asyncio
import fcntl
import json
import resource
import shutil
import subprocess
import time
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from ..agent import Agent
from ..rig import Rig
from ..verdict import Invalid, Verdict

GPUS = 8
DAYS = 90
CHANGES_A_DAY = 200
GROWTH = 10
ROUNDS = 3
FORMATS = {"text": [], "JSON": ["--json"], "CSV": ["--csv"]}
HOUR_MS = 3_600_000
DAY_MS = 24 * HOUR_MS
OFFERED = ["offered", "", 0, 2, 440_401_920, 29_376.0, "", ""]
BUSY = ["busy", "job", 1, 98, 21_581_791_232, 129_600.0, "python3 (alice)", "python3 (alice) holds 20.1 GiB"]
# The agent has counted the last week by then, and handed its free memory back.
SETTLE_SECONDS = 4.5


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_mib: float


def line(*fields: object) -> str:
    content = "\t".join(map(str, fields))
    return f"{zlib.crc32(content.encode()):08x}\t{content}\n"


def lines_of_day(midnight: int, ids: list[str], changes: int) -> Iterator[str]:
    """Each GPU is offered and busy by turns. As the agent does, it starts a new entry at each full hour too."""
    for index, gpu in enumerate(ids):
        yield line("gpu", json.dumps({"id": gpu, "index": index, "name": "Simulated GPU"}))
    step = DAY_MS // changes
    starts = sorted({*range(0, DAY_MS, step), *range(0, DAY_MS, HOUR_MS)})
    for start, end in zip(starts, [*starts[1:], DAY_MS], strict=True):
        fields = BUSY if start // step % 2 else OFFERED
        for gpu in ids:
            yield line("entry", gpu, midnight + start, midnight + end, *fields)


def write_record(agent: Agent, changes: int) -> float:
    """Replaces the record with one that ends at the last midnight. Gives its size in MiB."""
    folder = agent.state.parent / "history"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    ids = [f"GPU-00000000-0000-0000-0000-{index:012}" for index in range(GPUS)]
    today = int(time.time() * 1000) // DAY_MS * DAY_MS
    for midnight in range(today - DAYS * DAY_MS, today, DAY_MS):
        date = datetime.fromtimestamp(midnight / 1000, UTC).date()
        (folder / f"{date}.0.v1.tsv").write_text("".join(lines_of_day(midnight, ids, changes)))
    return sum(file.stat().st_size for file in folder.iterdir()) / 2**20


def peak_kib(pid: int) -> int:
    """0 once the process has ended."""
    rows = Path(f"/proc/{pid}/status").read_text().splitlines()
    return max((int(row.split()[1]) for row in rows if row.startswith("VmHWM:")), default=0)


def cpu_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_once(agent: Agent, flags: list[str]) -> tuple[Cost, bytes]:
    """The peak is read while the command still waits to print, as a child's rusage starts from its parent's memory."""
    command = agent.command_line("history", "--since", f"{DAYS + 2}d", *flags)
    output = bytearray()
    cpu_before = cpu_seconds_of_children()
    start = time.monotonic()
    with subprocess.Popen(command, env=agent.environment, stdout=subprocess.PIPE, bufsize=0, pipesize=4096) as process:
        assert process.stdout
        output += process.stdout.read(1)
        peak = peak_kib(process.pid)
        fcntl.fcntl(process.stdout, fcntl.F_SETPIPE_SZ, 2**16)
        output += process.stdout.read()
    seconds = time.monotonic() - start
    if process.returncode != 0 or not peak:
        raise Invalid(f"`history` exited {process.returncode}, or before its memory was read")
    return Cost(seconds, cpu_seconds_of_children() - cpu_before, peak / 1024), bytes(output)


def measure(agent: Agent, changes: int) -> dict[str, Cost]:
    costs = {}
    for name, flags in FORMATS.items():
        rounds = []
        for _ in range(ROUNDS):
            cost, output = run_once(agent, flags)
            rounds.append(cost)
        if name != "text" and output.count(b"busy") < GPUS * DAYS * changes // 2:
            raise Invalid(f"the {name} lacks some of the spans")
        cost = sorted(rounds, key=lambda cost: cost.seconds)[ROUNDS // 2]
        costs[name] = cost
        print(f"  {name:6}{cost.seconds:8.2f} s{cost.cpu_seconds:8.2f} s of CPU{cost.peak_mib:8.1f} MiB")
    return costs


async def anonymous_kib(agent: Agent) -> int:
    agent.start()
    await agent.connected()
    await asyncio.sleep(SETTLE_SECONDS)
    held = agent.holdings().anonymous_kib
    await agent.stop()
    print(f"  the running agent holds {held} KiB of anonymous memory")
    return held


async def run(rig: Rig) -> list[Verdict]:
    agent = rig.new_agent(rig.cards(GPUS))
    print("no record")
    await anonymous_kib(agent)

    print(f"{DAYS} days of {GPUS} GPUs, {CHANGES_A_DAY} changes a day: {write_record(agent, CHANGES_A_DAY):.1f} MiB")
    small = await asyncio.to_thread(measure, agent, CHANGES_A_DAY)
    held_beside_small = await anonymous_kib(agent)

    print(f"{GROWTH} times the changes: {write_record(agent, GROWTH * CHANGES_A_DAY):.1f} MiB")
    large = await asyncio.to_thread(measure, agent, GROWTH * CHANGES_A_DAY)
    # The agent cuts a record of this size down, so it runs last.
    held_beside_large = await anonymous_kib(agent)

    time_growth = max(large[name].cpu_seconds / small[name].cpu_seconds for name in FORMATS)
    memory_growth = max(large[name].peak_mib / small[name].peak_mib for name in FORMATS)
    return [
        Verdict(f"`history` over {DAYS} days, slowest format", max(cost.seconds for cost in small.values()), 1, "s"),
        Verdict(f"`history` over {DAYS} days, peak memory", max(cost.peak_mib for cost in small.values()), 100, "MiB"),
        Verdict(f"its CPU time with {GROWTH} times the changes", time_growth, GROWTH, "times"),
        Verdict(f"its memory with {GROWTH} times the changes", memory_growth, GROWTH, "times"),
        Verdict("what they add to the running agent's memory", held_beside_large - held_beside_small, 100, "KiB"),
    ]
