"""A measured program: its process, its log and its metrics."""

import asyncio
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

import aiohttp

from .cards import Cards
from .install import STAND_INS
from .processes import Holdings, family, holdings
from .verdict import Invalid


class Program:
    def __init__(self, name: str, command: Sequence[str | Path], cards: Cards, port: int | None = None) -> None:
        self.name = name
        self.command = command
        self.cards = cards
        self.port = port
        self.log = cards.folder / "log"
        folder = str(cards.folder)
        self.environment = {"PATH": f"{STAND_INS}:{os.defpath}", "HOME": folder, "LD_LIBRARY_PATH": folder}
        self.process: subprocess.Popen[bytes] | None = None
        # Like Prometheus, it keeps its connection and accepts gzip.
        self.scraper = aiohttp.ClientSession(connector=aiohttp.TCPConnector(keepalive_timeout=60))

    def start(self) -> None:
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command, env=self.environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    async def stop(self) -> None:
        if self.process:
            self.process.terminate()
            await asyncio.to_thread(self.process.wait)
            self.process = None

    @property
    def pid(self) -> int:
        if not self.process or self.process.poll() is not None:
            raise Invalid(f"{self.name} is not running")
        return self.process.pid

    def holdings(self) -> Holdings:
        return holdings(family(self.pid))

    async def scrape(self) -> str:
        try:
            async with self.scraper.get(f"http://127.0.0.1:{self.port}/metrics", raise_for_status=True) as reply:
                return (await reply.read()).decode()
        except aiohttp.ClientError as error:
            raise Invalid(f"cannot scrape {self.name}: {error}") from error


def series(scrape: str) -> list[str]:
    return [line for line in scrape.splitlines() if line and not line.startswith("#")]


def values(scrape: str, metric: str) -> list[float]:
    return [float(line.split()[-1]) for line in series(scrape) if line.startswith(f"{metric}{{")]


def total(scrape: str, metric: str) -> int:
    return int(sum(values(scrape, metric)))
