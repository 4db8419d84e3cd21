"""What the pod's second container costs, and the time from the kubelet listing a card to the close at the server."""

import asyncio
import random
import time
from itertools import cycle, islice
from pathlib import Path

from .. import install
from ..agent import Agent
from ..cards import Card
from ..cost import SCRAPE_SECONDS, measure, print_costs
from ..delays import describe_ms, p99
from ..kubelet import NAMESPACE, OWN_POD, Kubelet
from ..program import Program
from ..rig import Rig
from ..verdict import Invalid, Verdict

CARDS = 8
ALLOCATIONS = 100


def watcher(rig: Rig, kubelet_socket: Path, agent_socket: Path) -> Program:
    if not rig.options.kubernetes_watcher.is_file():
        raise Invalid(f"{rig.options.kubernetes_watcher} is missing; pass --kubernetes-binary")
    folder = rig.new_folder()
    binary = install.private_copy(rig.options.kubernetes_watcher, folder)
    flags = [f"--agent-socket={agent_socket}", f"--kubelet-socket={kubelet_socket}", f"--own-pod={NAMESPACE}/{OWN_POD}"]
    return rig.add(Program("meris-agent-kubernetes", [binary, *flags], folder))


async def time_allocation(agent: Agent, kubelet: Kubelet, card: Card) -> float:
    """Milliseconds from the kubelet listing the card to the close."""
    session = await agent.server.session_of(card)
    start = time.monotonic()
    kubelet.allocated_gpu = card.uuid
    closed = await session.withdrawn()
    kubelet.allocated_gpu = None
    return 1000 * (closed - start)


async def run(rig: Rig) -> list[Verdict]:
    agent = await rig.agent(rig.cards(CARDS))
    await agent.stop()
    agent_socket = rig.folder / "kubernetes.sock"
    # A card returns at once after its pod, so that eight cards give many samples.
    agent.configure({"kubernetes.socket": agent_socket, "lend.return_after": "0s"})

    async with Kubelet(rig.folder / "kubelet.sock") as kubelet:
        container = watcher(rig, kubelet.socket, agent_socket)
        agent.start()
        container.start()
        await agent.connected()

        earlier_calls = kubelet.calls
        ours, theirs = await asyncio.gather(measure(agent, SCRAPE_SECONDS), measure(container, SCRAPE_SECONDS))
        print_costs({agent.name: ours, container.name: theirs})
        print(f"calls to the kubelet: {(kubelet.calls - earlier_calls) / SCRAPE_SECONDS:.1f} a second")

        delays = []
        # Random waits keep the samples out of step with the container's polling.
        waits = random.Random(1)
        for card in islice(cycle(agent.cards.all), ALLOCATIONS):
            await agent.server.session_of(card)
            await asyncio.sleep(waits.uniform(0, 0.5))
            delays.append(await time_allocation(agent, kubelet, card))
        await container.stop()

    print(f"to the close at the server: {describe_ms(delays)}")
    return [Verdict("a card listed by the kubelet, to the close at the server, 99%", p99(delays), 500, "ms")]
