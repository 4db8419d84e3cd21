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


@dataclass(frozen=True)
class Holdings:
    pss_kib: int
    # Heap, stacks and written data: where a leak shows, and what other programs' use of libc can't change.
    anonymous_kib: int
    descriptors: int
    processes: int


def holdings(pids: Sequence[int]) -> Holdings:
    pss = anonymous = descriptors = 0
    for pid in pids:
        with suppress(*GONE):
            sizes = dict(line.split()[:2] for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines())
            pss += int(sizes["Pss:"])
            anonymous += int(sizes["Pss_Anon:"])
            descriptors += len(os.listdir(f"/proc/{pid}/fd"))
    return Holdings(pss, anonymous, descriptors, len(pids))


def typical(samples: Sequence[Holdings]) -> Holdings:
    """The median of each field, which a short-lived child doesn't move."""
    return Holdings(*map(median_low, zip(*(vars(sample).values() for sample in samples), strict=True)))
