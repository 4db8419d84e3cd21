"""The command line."""

import argparse
from pathlib import Path


class Options(argparse.Namespace):
    parts: list[str]
    binary: Path | None
    seconds: int | None
    peers: bool
    isolated: bool


def parse(parts: list[str]) -> Options:
    parser = argparse.ArgumentParser(
        prog="benches/run", description="Measures the agent on simulated cards. Exits 1 unless every target is met."
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}; all by default")
    parser.add_argument("--binary", type=Path, help="the agent to measure; by default a release build of this tree")
    parser.add_argument("--seconds", type=int, help="how long footprint and scale (60) or soak (1800) measure")
    parser.add_argument("--no-peers", dest="peers", action="store_false", help="leave the peers out of footprint")
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    chosen = parser.parse_intermixed_args(namespace=Options())
    if unknown := set(chosen.parts) - set(parts):
        parser.error(f"there is no part {min(unknown)!r}; choose from {', '.join(parts)}")
    if chosen.binary and not chosen.binary.is_file():
        parser.error(f"--binary {chosen.binary} is not a file")
    if chosen.seconds is not None and chosen.seconds < 15:
        parser.error("--seconds must be at least 15, the time between scrapes")
    chosen.parts = chosen.parts or parts
    return chosen
