"""A measured program: its process, its log and its metrics."""

import asyncio
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

import aiohttp

from .install import STAND_INS
from .processes import Holdings, family, holdings
from .verdict import Invalid


class Program:
    def __init__(self, name: str, command: Sequence[str | Path], folder: Path, port: int | None = None) -> None:
        self.name = name
        self.command = command
        self.folder = folder
        self.port = port
        self.log = folder / "log"
        self.environment = {"PATH": f"{STAND_INS}:{os.defpath}", "HOME": str(folder), "LD_LIBRARY_PATH": str(folder)}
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

    def check_running(self) -> subprocess.Popen[bytes]:
        if not self.process or self.process.poll() is not None:
            raise Invalid(f"{self.name} is not running")
        return self.process

    @property
    def pid(self) -> int:
        return self.check_running().pid

    def holdings(self) -> Holdings:
        return holdings(family(self.pid))

    async def scrape(self, route: str = "metrics") -> str:
        try:
            async with self.scraper.get(f"http://127.0.0.1:{self.port}/{route}", raise_for_status=True) as reply:
                return (await reply.read()).decode()
        except aiohttp.ClientError as error:
            raise Invalid(f"cannot scrape {self.name}: {error}") from error


def series(scrape: str) -> list[str]:
    return [line for line in scrape.splitlines() if line and not line.startswith("#")]


def values(scrape: str, metric: str) -> list[float]:
    return [float(line.split()[-1]) for line in series(scrape) if line.startswith(f"{metric}{{")]


def total(scrape: str, metric: str) -> int:
    return int(sum(values(scrape, metric)))
