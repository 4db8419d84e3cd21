"""The command line."""

import argparse
from pathlib import Path

from .install import AGENT


class Options(argparse.Namespace):
    parts: list[str]
    binary: Path | None
    kubernetes_binary: Path | None
    real_nvml: Path | None
    seconds: int | None
    peers: bool
    isolated: bool

    @property
    def agent(self) -> Path:
        return self.binary or AGENT

    @property
    def kubernetes_watcher(self) -> Path:
        return self.kubernetes_binary or self.agent.with_name("meris-agent-kubernetes")


def existing_file(text: str) -> Path:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"{text} is not a file")
    return Path(text).absolute()


def parse(default_parts: list[str], other_parts: list[str]) -> Options:
    parser = argparse.ArgumentParser(
        prog="benches/run", description="Measures the agent on simulated GPUs. Exits 1 unless every target is met."
    )
    parser.add_argument(
        "parts",
        nargs="*",
        metavar="PART",
        help=f"default: {' '.join(default_parts)}. Only when named: {' '.join(other_parts)}",
    )
    file_options = {
        "--binary": "the agent to measure; default: a release build of this tree",
        "--kubernetes-binary": "meris-agent-kubernetes; default: the one next to the agent",
        "--real-nvml": "NVIDIA's libnvidia-ml.so.1; without it, the part real-nvml is skipped",
    }
    for flag, text in file_options.items():
        parser.add_argument(flag, type=existing_file, metavar="FILE", help=text)
    parser.add_argument("--seconds", type=int, help="how long footprint (60), scale (15) or soak (1800) measures")
    parser.add_argument("--no-peers", dest="peers", action="store_false", help="leave the peers out")
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    chosen = parser.parse_intermixed_args(namespace=Options())

    known_parts = default_parts + other_parts
    for part in chosen.parts:
        if part not in known_parts:
            parser.error(f"there is no part {part!r}; choose from {', '.join(known_parts)}")
    if chosen.seconds is not None and chosen.seconds < 15:
        parser.error("--seconds must be at least 15, the time between scrapes")
    chosen.parts = chosen.parts or default_parts
    return chosen
