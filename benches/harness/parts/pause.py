"""From starting `pause` to the close at the server, and what `pause --` adds to a command's start."""

import asyncio
import random
import subprocess
import time
from itertools import cycle, islice
from statistics import median

from ..agent import Agent
from ..cards import Card
from ..delays import describe_ms, p99
from ..install import Arguments
from ..rig import Rig
from ..verdict import Invalid, Verdict

CARDS = 8
PAUSES = 200
COMMANDS = 40
COMMAND = ["/bin/echo", "started"]


async def time_pause(agent: Agent, card: Card) -> tuple[float, float]:
    """Milliseconds to the close at the server, and to the exit of `pause`."""
    session = await agent.server.session_of(card)
    start = time.monotonic()
    await agent.run_command("pause", "--gpu", card.uuid)
    exited = time.monotonic()
    closed = await session.withdrawn()
    await agent.run_command("unpause")
    return 1000 * (closed - start), 1000 * (exited - start)


async def time_first_line(agent: Agent, command: Arguments) -> float:
    """Milliseconds from starting a command to its first line of output."""
    start = time.monotonic()
    process = await asyncio.create_subprocess_exec(*command, env=agent.environment, stdout=subprocess.PIPE)
    assert process.stdout
    line = await process.stdout.readline()
    elapsed = time.monotonic() - start
    exit_code = await process.wait()
    if line != b"started\n" or exit_code != 0:
        raise Invalid(f"{command} printed {line!r} and exited {exit_code}")
    return 1000 * elapsed


async def time_wrapping(agent: Agent, card: Card) -> float:
    """Milliseconds that `pause --` adds to the command's start."""
    session = await agent.server.session_of(card)
    bare = await time_first_line(agent, COMMAND)
    wrapped = await time_first_line(agent, agent.command_line("pause", "--gpu", card.uuid, "--", *COMMAND))
    await session.withdrawn()
    return wrapped - bare


async def run(rig: Rig) -> list[Verdict]:
    agent = await rig.agent(rig.cards(CARDS))
    # The cards take turns, as a session reconnects at most once a second.
    turns = cycle(agent.cards.all)
    # Random waits keep the samples out of step with the agent's timers.
    waits = random.Random(1)

    to_close = []
    to_exit = []
    for card in islice(turns, PAUSES):
        await asyncio.sleep(waits.uniform(0.05, 0.2))
        close_ms, exit_ms = await time_pause(agent, card)
        to_close.append(close_ms)
        to_exit.append(exit_ms)
    added = []
    for card in islice(turns, COMMANDS):
        await asyncio.sleep(waits.uniform(0.05, 0.2))
        added.append(await time_wrapping(agent, card))

    print(f"to the close at the server: {describe_ms(to_close)}")
    print(f"to the exit of `pause`: {describe_ms(to_exit)}")
    print(f"added to a command's start: {describe_ms(added)}")
    return [
        Verdict("`pause` started, to the close at the server, median", median(to_close), 20, "ms"),
        Verdict("`pause` started, to the close at the server, 99%", p99(to_close), 100, "ms"),
        Verdict("what `pause --` adds to a command's start, median", median(added), 100, "ms"),
    ]
