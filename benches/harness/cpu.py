"""The CPU time of a process and its descendants, in nanoseconds.

A process's CPU clock is the scheduler's own sum over its threads, living or ended. It omits children, and /proc gives
those that have exited only in 10 ms ticks. So children born during a measurement are counted with perf's task clock.
"""

import ctypes
import os
import platform
import struct
import time
from contextlib import suppress

from .processes import GONE, family
from .verdict import Invalid

PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241}
SOFTWARE, TASK_CLOCK, CLOSE_ON_EXEC = 1, 1, 8
# The task clock counts time in the kernel regardless; EXCLUDE_KERNEL only spares the need for a privilege.
INHERIT, EXCLUDE_KERNEL, THREADS_ONLY = 1 << 1, 1 << 5, 1 << 35
ATTRIBUTES = struct.Struct("IIQ24xQ16x")
LIBC = ctypes.CDLL(None, use_errno=True)


def process_clock(pid: int) -> int:
    clock = ctypes.c_int()
    if error := LIBC.clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(error, os.strerror(error))
    return time.clock_gettime_ns(clock.value)


def open_task_clock(thread: int, flags: int) -> int:
    attributes = ATTRIBUTES.pack(SOFTWARE, ATTRIBUTES.size, TASK_CLOCK, INHERIT | EXCLUDE_KERNEL | flags)
    counter: int = LIBC.syscall(PERF_EVENT_OPEN[platform.machine()], attributes, thread, -1, -1, CLOSE_ON_EXEC)
    if counter < 0:
        error = OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        if isinstance(error, PermissionError):
            raise Invalid("cannot count the CPU time of children; run `sysctl kernel.perf_event_paranoid=2`")
        raise error
    return counter


def close_task_clock(counter: int) -> int:
    with open(counter, "rb", buffering=0) as file:
        return int(struct.unpack("Q", file.read(8))[0])


class ProcessMeter:
    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.counters = []
        for thread in map(int, os.listdir(f"/proc/{pid}/task")):
            with suppress(*GONE):
                self.counters.append((open_task_clock(thread, 0), open_task_clock(thread, THREADS_ONLY)))
        self.at_start = process_clock(pid)

    def stop(self) -> int:
        with_children = sum(close_task_clock(counter) for counter, _ in self.counters)
        without_children = sum(close_task_clock(counter) for _, counter in self.counters)
        try:
            return process_clock(self.pid) - self.at_start + max(0, with_children - without_children)
        except ProcessLookupError:
            return with_children


class CpuMeter:
    def __init__(self, root: int) -> None:
        self.meters = []
        for pid in family(root):
            with suppress(*GONE):
                self.meters.append(ProcessMeter(pid))

    def stop(self) -> int:
        return sum(meter.stop() for meter in self.meters)
