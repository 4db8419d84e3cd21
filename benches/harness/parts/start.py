"""From starting a paired agent to its first status, beside the steps that no agent can skip."""

import ssl
import subprocess
import time
from pathlib import Path
from statistics import median

import aiohttp

from .. import install
from ..agent import Agent
from ..rig import Rig
from ..server import Server
from ..verdict import Verdict

CARDS = 8
ROUNDS = 31


def load_and_list(floor: Path, environment: dict[str, str]) -> float:
    start = time.monotonic()
    with subprocess.Popen([floor, "list"], env=environment, stdout=subprocess.PIPE) as process:
        assert process.stdout and int(process.stdout.readline()) == CARDS
        return time.monotonic() - start


async def shake_hands(server: Server, tls: ssl.SSLContext) -> float:
    """TCP, TLS, the upgrade, `hello` and `welcome`, from a client that is already running."""
    hello = {"type": "hello", "token": server.issue_token(), "gpu": {"name": "Simulated GPU"}}
    async with aiohttp.ClientSession() as client:
        start = time.monotonic()
        async with client.ws_connect(f"{server.url}/api/worker/ws", ssl=tls) as websocket:
            await websocket.send_json(hello)
            await websocket.receive_json()
            return time.monotonic() - start


async def first_status(agent: Agent) -> float:
    start = time.monotonic()
    agent.start()
    await agent.connected()
    return agent.server.reporting()[0].statuses[0].handled - start


async def run(rig: Rig) -> list[Verdict]:
    agent = await rig.agent(CARDS, per_card=False)
    floor = install.floor(agent.cards.library)
    tls = ssl.create_default_context(cafile=rig.server.authority)
    rounds = []
    for _ in range(ROUNDS):
        await agent.stop()
        steps = load_and_list(floor, agent.environment), await shake_hands(rig.server, tls)
        rounds.append((*steps, await first_status(agent)))
    listing, handshake, ours = (1000 * median(times) for times in zip(*rounds, strict=True))
    print(f"medians of {ROUNDS}: load and list {listing:.2f} ms, handshake {handshake:.2f} ms, the agent {ours:.2f} ms")
    return [Verdict("start to first status, against those two steps", ours / (listing + handshake), 3, "times")]
