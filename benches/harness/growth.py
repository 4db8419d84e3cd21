"""Whether what an agent holds stays flat."""

from .processes import Holdings
from .verdict import Verdict

# Without any leak, the heap rises and falls by about this much as it fragments and is trimmed.
SLACK_PERCENT = 10


def flatness(over: str, before: Holdings, after: Holdings) -> list[Verdict]:
    print(f"over {over}: anonymous memory {before.anonymous_kib} to {after.anonymous_kib} KiB,", end=" ")
    print(f"descriptors {before.descriptors} to {after.descriptors}, processes {before.processes} to {after.processes}")
    gained = 100 * (after.anonymous_kib / before.anonymous_kib - 1)
    return [
        Verdict(f"memory gained over {over}", gained, SLACK_PERCENT, "%"),
        Verdict(f"descriptors gained over {over}", after.descriptors - before.descriptors, 0),
        Verdict(f"processes gained over {over}", after.processes - before.processes, 0),
    ]
