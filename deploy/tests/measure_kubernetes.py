"""Measures what the watcher costs, and how soon a pod's card leaves the server. `measure-kubernetes` runs it."""

import math
import os
import random
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

from cluster import NODE, await_gpus_offered, deploy, give_gpu_to_pod, watcher_process
from device_plugin import DevicePlugin, device_plugin
from rig import Sandbox, run, sandbox_at, simulate_card

CPU_SECONDS = 30
TARGET_SECONDS = 0.5


def cpu_seconds(process: Path) -> float:
    nanoseconds = sum(int(file.read_text().split()[0]) for file in process.glob("task/*/schedstat"))
    return nanoseconds / 1e9


def cpu_percent(*processes: Path) -> list[float]:
    """The share of one core that each process uses from now on."""
    before = [cpu_seconds(process) for process in processes]
    time.sleep(CPU_SECONDS)
    return [(cpu_seconds(process) - start) / CPU_SECONDS * 100 for process, start in zip(processes, before)]


def memory(process: Path) -> str:
    kibibytes = dict(re.findall(r"^(\w+): +(\d+) kB$", (process / "smaps_rollup").read_text(), re.MULTILINE))
    return f"PSS {int(kibibytes['Pss']) / 1024:.1f} MiB, of which anonymous {int(kibibytes['Pss_Anon']) / 1024:.1f} MiB"


def measure_delays(sandbox: Sandbox, plugin: DevicePlugin, pods: int) -> None:
    delays = []
    for number in range(pods):
        # The agent reconnects at most once a second. The random part spreads the pods over the watcher's poll.
        time.sleep(1 + random.uniform(0, 0.1))
        _, delay = give_gpu_to_pod(sandbox, plugin, f"job-{number}")
        delays.append(delay)
        await_gpus_offered(sandbox, 1)
        run("kubectl", "delete", "pod", f"job-{number}", "--grace-period=0", "--force")
        await_gpus_offered(sandbox, 2)
    delays.sort()
    percentile = delays[math.ceil(0.99 * pods) - 1]
    in_time = sum(delay <= TARGET_SECONDS for delay in delays)
    print(f"allocation to close, {pods} pods: median {statistics.median(delays) * 1000:.0f} ms,", end=" ")
    print(f"99% within {percentile * 1000:.0f} ms, worst {delays[-1] * 1000:.0f} ms")
    print(f"within the target of {TARGET_SECONDS} s: {in_time} of {pods}")


def main() -> None:
    pods = int(sys.argv[1])
    kubelet = Path("/proc", Path(os.environ["TESTBED_PIDS"], "kubelet").read_text().strip())
    with tempfile.TemporaryDirectory() as folder, sandbox_at(Path(folder), os.environ["NODE_IP"]) as sandbox:
        cards = ["0000:03:00.0", simulate_card(sandbox.files / "sys", 1)]
        deploy(sandbox, f"--set=codes.sheet={sandbox.code()},yieldToPods=false,watchNode=false")
        await_gpus_offered(sandbox, 2)
        (kubelet_alone,) = cpu_percent(kubelet)

        with sandbox.keeps_token(NODE):
            deploy(sandbox, lend={"return_after": "0s"})
        watcher = watcher_process()
        watcher_cpu, kubelet_polled = cpu_percent(watcher, kubelet)
        print("Two simulated cards, with yieldToPods and watchNode.")
        print(f"watcher: {memory(watcher)}; {watcher_cpu:.2f}% of a core over {CPU_SECONDS} s")
        print(f"kubelet: {kubelet_polled:.2f}% of a core, and {kubelet_alone:.2f}% with no watcher")

        with device_plugin(cards) as plugin:
            measure_delays(sandbox, plugin, pods)
        print(f"watcher after those pods: {memory(watcher)}")
        print(f"load average: {os.getloadavg()[1]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
