"""What one part runs on: a folder, the server, and programs that are stopped when it ends."""

import asyncio
import tempfile
from pathlib import Path
from typing import Self, TypeVar

from . import install
from .agent import Agent, lending_rules
from .cards import Cards
from .options import Options
from .program import Program
from .server import Server

AnyProgram = TypeVar("AnyProgram", bound=Program)


class Rig:
    def __init__(self, folder: Path, options: Options) -> None:
        self.folder = folder
        self.options = options
        self.server = Server(folder)
        self.programs: list[Program] = []

    async def __aenter__(self) -> Self:
        await self.server.start()
        return self

    async def __aexit__(self, failure: type[BaseException] | None, *_: object) -> None:
        for program in self.programs:
            if failure and program.process:
                print(f"The log of {program.name} ends:", *program.log.read_text().splitlines()[-10:], sep="\n  ")
            await program.scraper.close()
        # All at once, as an agent's stop lasts until the server has no session left.
        await asyncio.gather(*(program.stop() for program in self.programs))
        await self.server.stop()

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    def cards(self, count: int, variant: install.Arguments = ()) -> Cards:
        return Cards(self.new_folder(), count, variant)

    def add(self, program: AnyProgram) -> AnyProgram:
        self.programs.append(program)
        return program

    def new_agent(self, cards: Cards, *, per_card: bool = True, plugins: int = 0) -> Agent:
        """An agent that has its tokens, and hasn't started."""
        binary = install.private_copy(self.options.agent, cards.folder)
        agent = self.add(Agent(binary, cards, self.server, per_card, plugins))
        agent.configure(lending_rules())
        return agent

    async def agent(self, cards: Cards, *, per_card: bool = True, plugins: int = 0) -> Agent:
        """A connected agent that has recorded its cards in an earlier run, as on any day but its first."""
        agent = self.new_agent(cards, per_card=per_card, plugins=plugins)
        agent.start()
        await agent.connected()
        await agent.stop()
        agent.start()
        await agent.connected()
        return agent
