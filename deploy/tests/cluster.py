"""What the tests and the measurement do on the cluster of testbeds/kubernetes."""

import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from device_plugin import RESOURCE, DevicePlugin
from rig import DEPLOY, Sandbox, attempt, eventually, run

NODE = "testbed"
CHART = DEPLOY / "helm"


def kubectl(*arguments: object, stdin: bytes = b"", namespace: str = "meris-agent") -> str:
    return run("kubectl", f"--namespace={namespace}", *arguments, stdin=stdin)


def pods(namespace: str = "meris-agent") -> Any:
    return json.loads(kubectl("get", "pods", "--output=json", namespace=namespace))["items"]


def only_pod(namespace: str = "meris-agent") -> Any:
    """A pod that has been replaced may stay listed for a moment."""
    (pod,) = [pod for pod in pods(namespace) if "deletionTimestamp" not in pod["metadata"]]
    return pod


def refresh_volumes() -> None:
    """Any change to the pod makes the kubelet refresh its volumes now, not within a minute."""
    kubectl("annotate", "--overwrite", "pod", only_pod()["metadata"]["name"], f"refresh={time.monotonic()}")


def in_agent(*arguments: str, namespace: str = "meris-agent") -> subprocess.CompletedProcess[bytes]:
    pod = only_pod(namespace)["metadata"]["name"]
    return attempt("kubectl", f"--namespace={namespace}", "exec", pod, "-c", "agent", "--", "meris-agent", *arguments)


def agent_status(namespace: str = "meris-agent") -> Any:
    return json.loads(in_agent("status", "--json", namespace=namespace).stdout)


def helm_install(namespace: str, values: dict[str, Any], *arguments: str, chart: Path | str = CHART) -> None:
    release = ["meris-agent", chart, f"--namespace={namespace}", "--create-namespace", "--values=-"]
    run("helm", "upgrade", "--install", *release, *arguments, stdin=json.dumps(values).encode())


def deploy(sandbox: Sandbox, *arguments: str, chart: Path | str = CHART, **config: object) -> None:
    values = {
        "config": sandbox.agent_config("/simulated") | config,
        "extraVolumes": [{"name": "simulated", "hostPath": {"path": str(sandbox.files)}}],
        "extraVolumeMounts": [{"name": "simulated", "mountPath": "/simulated", "readOnly": True}],
    }
    helm_install("meris-agent", values, "--wait", *arguments, chart=chart)


def apply(*objects: dict[str, Any]) -> None:
    manifest = {"apiVersion": "v1", "kind": "List", "items": objects}
    run("kubectl", "apply", "--filename=-", stdin=json.dumps(manifest).encode())


def watcher_process() -> Path:
    return Path("/proc", run("pgrep", "--full", "^/usr/bin/meris-agent-kubernetes").strip())


def gpus_offered(sandbox: Sandbox) -> int:
    device = sandbox.device(NODE)
    return int(device["hello"]["gpu"]["count"]) if device.get("connected") else 0


def await_gpus_offered(sandbox: Sandbox, count: int) -> None:
    eventually(lambda: gpus_offered(sandbox) == count, f"the node to offer {count} GPUs")


def gpu_pod(name: str) -> dict[str, Any]:
    container = {"name": "job", "image": "localhost/pause:1", "resources": {"limits": {RESOURCE: 1}}}
    spec = {"containers": [container], "terminationGracePeriodSeconds": 1}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "default"}, "spec": spec}


def time_of_close(sandbox: Sandbox, connection: int) -> float:
    """Polls the server until it has seen the end of the node's connection with this number."""
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        device = sandbox.device(NODE)
        if not device["connected"] or device["connections"] > connection:
            return time.monotonic()
        time.sleep(0.01)
    raise AssertionError("waited 60 s for the agent to close its connection")


def give_gpu_to_pod(sandbox: Sandbox, plugin: DevicePlugin, name: str) -> tuple[str, float]:
    """Starts a pod that asks for a GPU. Gives the GPU, and the seconds from its allocation to the close."""
    connection = sandbox.device(NODE)["connections"]
    with ThreadPoolExecutor(1) as pool:
        closed = pool.submit(time_of_close, sandbox, connection)
        apply(gpu_pod(name))
        allocation = plugin.allocations.get(timeout=60)
        return allocation.card, closed.result() - allocation.time
