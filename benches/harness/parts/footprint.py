"""Memory and CPU on eight cards: the peers and the agent, side by side."""

import asyncio

from .. import peers
from ..agent import Agent
from ..cost import Cost, measure, print_costs
from ..peers import Peer
from ..program import series, values
from ..rig import Rig
from ..verdict import Invalid, Verdict

CARDS = 8
START_SECONDS = 5
MEASURE_SECONDS = 60
# One whole cycle of the agent's slowest readings.
AUDIT_SECONDS = 15
AUDIT_PERCENT = 17
# One metric for each kind of query that the agent makes beyond load, memory, temperature and power.
EXTRA_READINGS = [
    "meris_gpu_clock_hertz",
    "meris_gpu_ecc_errors_total",
    "meris_gpu_energy_joules_total",
    "meris_gpu_fan_speed_ratio",
    "meris_gpu_memory_temperature_celsius",
    "meris_gpu_needs_reset",
    "meris_gpu_nvlink_bytes_total",
    "meris_gpu_pcie_bytes_total",
    "meris_gpu_pcie_link_width",
    "meris_gpu_pcie_replays_total",
    "meris_gpu_power_limit_watts",
    "meris_gpu_processes",
    "meris_gpu_remapped_rows_total",
]


async def audit(program: Agent | Peer, load_metric: str, expected_load: float) -> None:
    """Checks that the program reads every card once a second, and exports a change of load."""
    for card in program.cards.all:
        card.load_percent = AUDIT_PERCENT
    readings = await program.cards.count_readings(AUDIT_SECONDS)
    if any(abs(count - AUDIT_SECONDS) > 1 for count in readings):
        raise Invalid(f"in {AUDIT_SECONDS} s {program.name} read its cards {readings} times, not once a second")
    scrape = await program.scrape()
    loads = values(scrape, load_metric)
    if loads != [expected_load] * CARDS:
        raise Invalid(f"{program.name} gives {loads} for {load_metric}, not {expected_load} for {CARDS} cards")
    print(f"{program.name} exports {len(series(scrape))} series")


async def check_extra_readings(agent: Agent) -> None:
    scrape = await agent.scrape()
    missing = [metric for metric in EXTRA_READINGS if len(values(scrape, metric)) < CARDS]
    if missing:
        raise Invalid(f"the agent doesn't export {', '.join(missing)} for every card")


async def run(rig: Rig) -> list[Verdict]:
    agent = await rig.agent(rig.cards(CARDS))
    others = []
    if rig.options.peers:
        others = [rig.add(peers.all_smi(rig.cards(CARDS))), rig.add(peers.nvitop(rig.cards(CARDS)))]
    for peer in others:
        peer.start()
    await asyncio.sleep(START_SECONDS)

    audits = [audit(peer, peer.load_metric, AUDIT_PERCENT) for peer in others]
    await asyncio.gather(audit(agent, "meris_gpu_utilization_ratio", AUDIT_PERCENT / 100), *audits)
    await check_extra_readings(agent)

    welcomed = rig.server.welcomed
    programs = [agent, *others]
    costs = await asyncio.gather(*(measure(program, rig.options.seconds or MEASURE_SECONDS) for program in programs))
    if rig.server.welcomed != welcomed or len(rig.server.reporting()) != CARDS:
        raise Invalid("the agent did not hold its sessions")

    print_costs({program.name: cost for program, cost in zip(programs, costs, strict=True)})
    if not others:
        return []
    return judge(costs[0], costs[1:])


def judge(ours: Cost, theirs: list[Cost]) -> list[Verdict]:
    memory = ours.held.pss_kib / min(cost.held.pss_kib for cost in theirs)
    anonymous = ours.held.anonymous_kib / min(cost.held.anonymous_kib for cost in theirs)
    cpu = ours.cpu_ms_per_second / min(cost.cpu_ms_per_second for cost in theirs)
    return [
        Verdict("memory (PSS) against the leanest peer", memory, 0.75, "times"),
        Verdict("anonymous memory against the leanest peer", anonymous, 0.9, "times"),
        Verdict("CPU against the leanest peer", cpu, 0.5, "times"),
        Verdict("CPU against the leanest peer", cpu, 0.33, "times", is_aim=True),
    ]
