"""Whether what an agent holds stays flat."""

from .processes import Holdings
from .verdict import Verdict

# An allocator's heap moves by a few pages without a leak.
SLACK_KIB = 64


def flatness(over: str, before: Holdings, after: Holdings) -> list[Verdict]:
    print(f"over {over}: anonymous memory {before.anonymous_kib} to {after.anonymous_kib} KiB,", end=" ")
    print(f"descriptors {before.descriptors} to {after.descriptors}, processes {before.processes} to {after.processes}")
    return [
        Verdict(f"memory gained over {over}", after.anonymous_kib - before.anonymous_kib, SLACK_KIB, "KiB"),
        Verdict(f"descriptors gained over {over}", after.descriptors - before.descriptors, 0),
        Verdict(f"processes gained over {over}", after.processes - before.processes, 0),
    ]
