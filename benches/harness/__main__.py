"""Installs what the chosen parts need, then runs them with no network but loopback."""

import asyncio
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from . import install, options
from .parts import DEFAULT_PARTS, OTHER_PARTS
from .rig import Rig
from .verdict import Invalid, Verdict

# A PID namespace too, so that no measured process outlives the run.
ISOLATE = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]


async def run_part(name: str, chosen: options.Options) -> list[Verdict]:
    part = (DEFAULT_PARTS | OTHER_PARTS)[name]
    with tempfile.TemporaryDirectory(prefix="run-", dir=install.CACHE) as folder:
        async with Rig(Path(folder), chosen) as rig:
            return await part(rig)


def run_parts(chosen: options.Options) -> bool:
    """Prints each part's figures as they come, then every target. Returns whether all were met."""
    start = time.monotonic()
    summary = []
    passed = True
    for name in chosen.parts:
        print(f"\n== {name} (simulated GPUs; at {time.monotonic() - start:.0f} s; load {os.getloadavg()[0]:.1f})")
        try:
            verdicts = asyncio.run(run_part(name, chosen))
        except Invalid as error:
            print(f"no result: {error}")
            summary.append(f"{name:10} FAILED  no result: {error}")
            passed = False
            continue
        for verdict in verdicts:
            print(verdict)
            summary.append(f"{name:10} {verdict}")
            if not verdict.met and not verdict.is_aim:
                passed = False
    print(f"\n== every target (after {time.monotonic() - start:.0f} s)", *summary, sep="\n")
    return passed


def main() -> int:
    chosen = options.parse(list(DEFAULT_PARTS), list(OTHER_PARTS))
    if not chosen.isolated:
        if not chosen.binary:
            install.agent()
            if "kubernetes" in chosen.parts and not chosen.kubernetes_binary:
                install.kubernetes_watcher()
        if chosen.peers and {"footprint", "real-nvml"} & set(chosen.parts):
            install.peers()
        os.execvp("unshare", [*ISOLATE, *sys.orig_argv, "--isolated"])
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    return 0 if run_parts(chosen) else 1


sys.exit(main())
