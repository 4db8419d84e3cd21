"""Memory and CPU on eight cards: the floor, the peers and the agent, side by side."""

import asyncio
from collections import Counter

from .. import install
from ..cost import Cost, measure
from ..program import Program, series, values
from ..rig import Rig
from ..verdict import Invalid, Verdict

CARDS = 8
START_SECONDS = 5
# One whole cycle of the agent's slowest calls.
AUDIT_SECONDS = 15
AUDIT_PERCENT = 17


def floor(rig: Rig) -> Program:
    cards = rig.cards(CARDS)
    return rig.add(Program("floor", [install.floor(cards.library)], cards))


def all_smi(rig: Rig) -> Program:
    cards, port = rig.cards(CARDS), 9090
    command = [str(install.private_copy(install.ALL_SMI, cards.folder)), "api", "--interval=1", f"--port={port}"]
    return rig.add(Program(f"all-smi {install.ALL_SMI_VERSION}", command, cards, port))


def nvitop(rig: Rig) -> Program:
    cards, port = rig.cards(CARDS), 8000
    install.private_interpreter(cards.folder)
    command = [str(install.NVITOP), "--hostname=bench", "--interval=1", f"--port={port}"]
    return rig.add(Program(f"nvitop-exporter {install.NVITOP_VERSION}", command, cards, port))


async def audit(program: Program) -> Counter[tuple[str, int]]:
    """Checks that every card is read once a second, and returns the calls."""
    program.cards.loads = [AUDIT_PERCENT] * CARDS
    calls = await program.cards.record_calls(AUDIT_SECONDS)
    readings = [calls["util", card] for card in range(CARDS)]
    if any(abs(count - AUDIT_SECONDS) > 1 for count in readings):
        raise Invalid(f"in {AUDIT_SECONDS} s {program.name} read its cards {readings} times, not once a second")
    return calls


async def check_report(program: Program, metric: str, load: float) -> int:
    """Checks that the load set by the audit is exported for every card, and returns the number of series."""
    scrape = await program.scrape()
    if values(scrape, metric) != [load] * CARDS:
        raise Invalid(f"{program.name} gives {values(scrape, metric)} for {metric}, not {load} for {CARDS} cards")
    return len(series(scrape))


async def run(rig: Rig) -> list[Verdict]:
    agent = await rig.agent(CARDS)
    bare = floor(rig)
    peers = {}
    if rig.options.peers:
        peers = {all_smi(rig): "all_smi_gpu_utilization", nvitop(rig): "gpu_utilization_Percentage"}
    for program in [bare, *peers]:
        program.start()
    await asyncio.sleep(START_SECONDS)

    programs = [bare, *peers, agent]
    calls = dict(zip(programs, await asyncio.gather(*map(audit, programs)), strict=True))
    # The audit's edges may cut a reading of either program, so each count may be off by one.
    surplus = (calls[agent] - calls[bare]) + (calls[bare] - calls[agent])
    if unlike := {query for (query, _), count in surplus.items() if count > 2}:
        raise Invalid(f"floor.c and the agent differ in their calls for {sorted(unlike)}; make the floor follow")
    exported = {peer: await check_report(peer, metric, AUDIT_PERCENT) for peer, metric in peers.items()}
    exported[agent] = await check_report(agent, "meris_gpu_utilization_ratio", AUDIT_PERCENT / 100)

    welcomed = rig.server.welcomed
    measured = await asyncio.gather(*(measure(program, rig.options.seconds) for program in programs))
    costs = dict(zip(programs, measured, strict=True))
    if rig.server.welcomed != welcomed or len(rig.server.reporting()) != CARDS:
        raise Invalid("the agent did not hold its sessions")

    print(f"{'program':22}{Cost.HEADINGS}{'processes':>11}{'series':>8}")
    for program, cost in costs.items():
        print(f"{program.name:22}{cost}{cost.held.processes:11}{exported.get(program, 0):8}")
    return judge(costs[agent], costs[bare], [costs[peer] for peer in peers])


def judge(ours: Cost, bare: Cost, peers: list[Cost]) -> list[Verdict]:
    aim = Verdict("CPU against the floor", ours.cpu_ms_per_second / bare.cpu_ms_per_second, 1.5, "times", is_aim=True)
    if not peers:
        return [aim]
    memory = ours.held.pss_kib / min(peer.held.pss_kib for peer in peers)
    cpu = ours.cpu_ms_per_second / min(peer.cpu_ms_per_second for peer in peers)
    return [
        Verdict("memory against the leanest peer", memory, 1 / 2, "times"),
        Verdict("CPU against the leanest peer", cpu, 1 / 3, "times"),
        aim,
    ]
