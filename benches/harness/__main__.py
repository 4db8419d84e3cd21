"""Installs what the chosen parts need, then runs them with no network but loopback."""

import asyncio
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from . import install, options
from .parts import PARTS
from .rig import Rig
from .verdict import Invalid

# A PID namespace too, so that no measured process outlives the run.
ISOLATE = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]


async def run_part(name: str, chosen: options.Options) -> bool:
    print(f"\n== {name} (simulated cards)")
    with tempfile.TemporaryDirectory(prefix="run-", dir=install.CACHE) as folder:
        try:
            async with Rig(Path(folder), chosen) as rig:
                verdicts = await PARTS[name](rig)
        except Invalid as error:
            print(f"no result: {error}")
            return False
    print(*verdicts, sep="\n")
    return all(verdict.met or verdict.is_aim for verdict in verdicts)


def main() -> int:
    chosen = options.parse(list(PARTS))
    if not chosen.isolated:
        if not chosen.binary:
            install.agent()
        if "footprint" in chosen.parts and chosen.peers:
            install.peers()
        os.execvp("unshare", [*ISOLATE, *sys.orig_argv, "--isolated"])
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    results = [asyncio.run(run_part(name, chosen)) for name in chosen.parts]
    return 0 if all(results) else 1


sys.exit(main())
