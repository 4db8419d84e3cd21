"""What a process and its descendants hold, from /proc."""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median_low

GONE = (FileNotFoundError, ProcessLookupError)


def family(root: int) -> list[int]:
    """`root`, then its descendants, unreaped ones too."""
    children = defaultdict(list)
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(*GONE):
            children[int(stat.read_text().rpartition(")")[2].split()[1])].append(int(stat.parent.name))
    members = [root]
    for member in members:
        members.extend(children[member])
    return members


def descriptors(pids: Sequence[int]) -> int:
    count = 0
    for pid in pids:
        with suppress(*GONE):
            count += len(os.listdir(f"/proc/{pid}/fd"))
    return count


def count_with_library(root: int, library: Path) -> int:
    """How many of `root` and its descendants have the library loaded."""
    count = 0
    for pid in family(root):
        with suppress(*GONE):
            if str(library.resolve()) in Path(f"/proc/{pid}/maps").read_text():
                count += 1
    return count


@dataclass(frozen=True)
class Holdings:
    pss_kib: int
    # Heap, stacks and written data: what other programs' use of libc can't change.
    anonymous_kib: int
    processes: int


def holdings(pids: Sequence[int]) -> Holdings:
    pss = 0
    anonymous = 0
    for pid in pids:
        with suppress(*GONE):
            sizes = dict(line.split()[:2] for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines())
            pss += int(sizes["Pss:"])
            anonymous += int(sizes["Pss_Anon:"])
    return Holdings(pss, anonymous, len(pids))


def typical(samples: Sequence[Holdings]) -> Holdings:
    """The median of each field, which a short-lived child doesn't move."""
    return Holdings(
        pss_kib=median_low(sample.pss_kib for sample in samples),
        anonymous_kib=median_low(sample.anonymous_kib for sample in samples),
        processes=median_low(sample.processes for sample in samples),
    )
