"""What the tests and the measurement do on the cluster of testbeds/kubernetes."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from device_plugin import RESOURCE, DevicePlugin
from rig import DEPLOY, Sandbox, eventually, run

NODE = "testbed"
CHART = DEPLOY / "helm"


def helm_install(namespace: str, values: dict[str, Any], *arguments: str) -> None:
    release = ["meris-agent", CHART, f"--namespace={namespace}", "--create-namespace", "--wait", "--values=-"]
    run("helm", "upgrade", "--install", *release, *arguments, stdin=json.dumps(values).encode())


def deploy(sandbox: Sandbox, *arguments: str, **config: object) -> None:
    values = {
        "config": sandbox.agent_config("/simulated") | config,
        "extraVolumes": [{"name": "simulated", "hostPath": {"path": str(sandbox.files)}}],
        "extraVolumeMounts": [{"name": "simulated", "mountPath": "/simulated", "readOnly": True}],
    }
    helm_install("meris-agent", values, *arguments)


def apply(*objects: dict[str, Any]) -> None:
    manifest = {"apiVersion": "v1", "kind": "List", "items": objects}
    run("kubectl", "apply", "--filename=-", stdin=json.dumps(manifest).encode())


def watcher_process() -> Path:
    return Path("/proc", run("pgrep", "--full", "^/usr/bin/meris-agent-kubernetes").strip())


def cards_offered(sandbox: Sandbox) -> int:
    device = sandbox.device(NODE)
    return int(device["hello"]["gpu"]["count"]) if device.get("connected") else 0


def await_cards_offered(sandbox: Sandbox, count: int) -> None:
    eventually(lambda: cards_offered(sandbox) == count, f"the node to offer {count} cards")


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


def give_card_to_pod(sandbox: Sandbox, plugin: DevicePlugin, name: str) -> tuple[str, float]:
    """Starts a pod that asks for a card. Gives the card, and the seconds from its allocation to the close."""
    connection = sandbox.device(NODE)["connections"]
    with ThreadPoolExecutor(1) as pool:
        closed = pool.submit(time_of_close, sandbox, connection)
        apply(gpu_pod(name))
        allocation = plugin.allocations.get(timeout=60)
        return allocation.card, closed.result() - allocation.time
