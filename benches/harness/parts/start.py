"""From starting a paired agent to its first status, beside the steps that no agent can skip."""

import subprocess
import time
from pathlib import Path
from statistics import median

from .. import install
from ..agent import Agent
from ..rig import Rig
from ..verdict import Verdict

CARDS = 8
ROUNDS = 31


def load_and_list(lister: Path, environment: dict[str, str]) -> float:
    start = time.monotonic()
    with subprocess.Popen([lister], env=environment, stdout=subprocess.PIPE) as process:
        assert process.stdout and int(process.stdout.readline()) == CARDS
        return time.monotonic() - start


async def time_start(agent: Agent) -> tuple[float, float]:
    """The time to the first status from the first TLS message, and from the start of the process.

    The handshake is the agent's own, since a client built on OpenSSL takes longer and would loosen the target.
    """
    greetings = []
    agent.server.tls.sni_callback = lambda *_: greetings.append(time.monotonic())
    start = time.monotonic()
    agent.start()
    await agent.connected()
    status = agent.server.reporting()[0].statuses[0].handled
    return status - greetings[-1], status - start


async def run(rig: Rig) -> list[Verdict]:
    agent = await rig.agent(rig.cards(CARDS), per_card=False)
    lister = install.card_lister(agent.cards.library)
    rounds = []
    for _ in range(ROUNDS):
        await agent.stop()
        rounds.append((load_and_list(lister, agent.environment), *await time_start(agent)))
    listing, handshake, ours = (1000 * median(times) for times in zip(*rounds, strict=True))
    print(f"medians of {ROUNDS}: load and list {listing:.2f} ms, handshake {handshake:.2f} ms, the agent {ours:.2f} ms")
    return [Verdict("start to first status, against those two steps", ours / (listing + handshake), 3, "times")]
