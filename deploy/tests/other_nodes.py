"""Nodes that have no kubelet, each with a real watcher. The test plays their agents."""

import json
import os
import shutil
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TextIO

from cluster import apply, watcher_process
from rig import background, run

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


def next_name(connection: TextIO) -> str:
    for line in connection:
        if claim := json.loads(line).get("claim"):
            return str(claim["held"])
    raise AssertionError("the watcher hung up")


@contextmanager
def watcher_for(node: str, pool_flags: list[str], folder: Path) -> Iterator[TextIO]:
    """Gives the agent's end of the connection, once the watcher has read its node."""
    # With no label for its OS, it gets no pod.
    apply({"apiVersion": "v1", "kind": "Node", "metadata": {"name": node}})
    api_server = [f"KUBERNETES_SERVICE_HOST={os.environ['NODE_IP']}", "KUBERNETES_SERVICE_PORT=443"]
    flags = [f"--agent-socket={folder / node}", f"--node={node}", *pool_flags]
    with socket.create_server(str(folder / node), family=socket.AF_UNIX) as listener:
        listener.settimeout(60)
        with background("env", *api_server, folder / "watcher", *flags), listener.accept()[0] as stream:
            stream.settimeout(60)
            with stream.makefile("rw") as connection:
                connection.readline()
                yield connection


def claim_at_once(nodes: list[str], prefix: str, folder: Path) -> list[str]:
    """The name that each node gets from a pool with just enough of them, when all ask for the first."""
    # They get the program and the rights of the release's own watcher.
    pod = watcher_process()
    shutil.copy(pod / "exe", folder / "watcher")
    SERVICE_ACCOUNT.mkdir(parents=True)
    for name in ("token", "ca.crt", "namespace"):
        shutil.copy(f"{pod}/root{SERVICE_ACCOUNT}/{name}", SERVICE_ACCOUNT)

    pool_flags = [f"--pool-prefix={prefix}", f"--pool-size={len(nodes)}"]
    with ExitStack() as stack:
        connections = [stack.enter_context(watcher_for(node, pool_flags, folder)) for node in nodes]
        for connection in connections:
            print(json.dumps({"wants_name": True, "last_name": f"{prefix}-1"}), file=connection, flush=True)
        return [next_name(connection) for connection in connections]


def lease_holders(namespace: str) -> dict[str, str]:
    leases = json.loads(run("kubectl", f"--namespace={namespace}", "get", "leases", "--output=json"))["items"]
    return {lease["metadata"]["name"]: lease["spec"]["holderIdentity"] for lease in leases}
