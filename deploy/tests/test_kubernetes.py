"""The chart and the image on a real one-node cluster. The tests share one release, and run in order."""

import json
import os
import re
import signal
import ssl
import subprocess
import time
from contextlib import contextmanager
from http.client import HTTPConnection, HTTPSConnection
from pathlib import Path
from statistics import median

import pytest
from cluster import (
    CHART,
    NODE,
    agent_status,
    apply,
    await_gpus_offered,
    deploy,
    give_gpu_to_pod,
    gpus_offered,
    helm_install,
    kubectl,
    only_pod,
    pods,
    refresh_volumes,
    watcher_process,
)
from device_plugin import device_plugin
from other_nodes import claim_at_once, lease_holders
from rig import BINARY, DEPLOY, eventually, prometheus_on, query, run, sandbox_at, scrape_config, simulate_card

STATE_ON_NODE = Path("/var/lib/meris-agent-k8s")
POOL = ["gpu-pool-1", "gpu-pool-2"]
TOKEN = {"Authorization": "Bearer simulated"}
OPERATOR_LABEL = "nvidia.com/gpu.deploy.client"


def withheld_gpus():
    """Why each GPU is withheld, by its PCI address."""
    return {gpu["pci"]: gpu["withheld"] for gpu in agent_status()["gpus"] if gpu["withheld"]}


def watcher_log_file():
    """On the node, so that reading it needs no API server. The logs of earlier pods stay there for up to a minute."""
    pod = only_pod()
    (watcher,) = [container for container in pod["status"]["containerStatuses"] if container["name"] == "watcher"]
    folder = "{namespace}_{name}_{uid}".format_map(pod["metadata"])
    return Path("/var/log/pods", folder, "watcher", f"{watcher['restartCount']}.log")


def event_reasons(namespace):
    """Of the watcher's Events that `kubectl describe` shows for the pod."""
    described = kubectl("describe", "pod", only_pod(namespace)["metadata"]["name"], namespace=namespace)
    return re.findall(r"^ +(?:Normal|Warning) +(\w+) +\S+ +meris-agent ", described, re.MULTILINE)


def files_seen_by(process, folder):
    return os.listdir(f"{process}/root{folder}") if os.path.isdir(f"{process}/root{folder}") else []


@contextmanager
def api_server_away():
    pid = int(Path(os.environ["TESTBED_PIDS"], "kube-apiserver").read_text())
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def sheet_flag(sandbox):
    """A sheet as a spreadsheet saves it, with a spare code that a careless restart would spend."""
    rows = ["\ufeffhost;code", f"another-node;{sandbox.code()}", f"{NODE};{sandbox.code()}", f";{sandbox.code()}"]
    sheet = sandbox.files.parent / "codes.csv"
    sheet.write_text("\r\n".join(rows))
    return f"--set-file=codes.sheet={sheet}"


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    with sandbox_at(tmp_path_factory.mktemp("sandbox"), os.environ["NODE_IP"]) as sandbox:
        deploy(sandbox, sheet_flag(sandbox))
        yield sandbox
        print(kubectl("describe", "pods"), kubectl("logs", "--selector=app.kubernetes.io/name", "--all-containers"))


@pytest.fixture(scope="module")
def plugin(sandbox):
    """From here on the node has two GPUs and a device plugin."""
    gpus = ["0000:03:00.0", simulate_card(sandbox.files / "sys", 1)]
    with device_plugin(gpus) as plugin:
        # With no wait before a GPU returns, a moment of wrong news would show at the server.
        with sandbox.keeps_token(NODE):
            deploy(sandbox, sheet_flag(sandbox), lend={"return_after": "0s"}, log={"format": "json"})
        await_gpus_offered(sandbox, 2)
        yield plugin


def test_the_pod_pairs_from_the_secret_as_its_node_and_sends_statuses(sandbox):
    device = sandbox.await_status(NODE)

    assert device["hello"]["gpu"]["name"] == "Simulated GPU"
    assert device["last_status"]["tempC"] == 50
    assert sandbox.ask("pairings") == {"paired": 1, "refused": 0}
    assert agent_status()["ready"]


def test_the_agent_has_no_privilege_and_listens_on_both_families(sandbox):
    process = Path("/proc", run("pgrep", "--oldest", "--uid", 65532, "meris-agent").strip())
    status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())

    assert set(status["Uid"].split() + status["Gid"].split()) == {"65532"}
    assert [int(status[field], 16) for field in ("CapBnd", "NoNewPrivs", "Seccomp")] == [0, 1, 2]
    assert re.search(r"^\S+ / \S+ ro,", (process / "mounts").read_text(), re.MULTILINE)
    for address in ("127.0.0.1", "::1"):
        connect = f"import socket; socket.create_connection(({address!r}, 9477))"
        run("nsenter", f"--net={process}/ns/net", "python3", "-c", connect)


def test_a_deleted_pod_comes_back_with_its_token(sandbox):
    with sandbox.keeps_token(NODE):
        kubectl("delete", "pod", only_pod()["metadata"]["name"])


def test_a_new_schedule_takes_effect_with_no_pod_restarted(sandbox):
    before = only_pod()
    day_after_tomorrow = time.strftime("%a", time.gmtime(time.time() + 2 * 86400))

    deploy(sandbox, sheet_flag(sandbox), lend={"schedule": day_after_tomorrow, "timezone": "UTC"})
    refresh_volumes()
    await_gpus_offered(sandbox, 0)
    assert [causes[0]["reason"] for causes in withheld_gpus().values()] == ["schedule"]
    with sandbox.keeps_token(NODE):
        deploy(sandbox, sheet_flag(sandbox))
        refresh_volumes()

    after = only_pod()
    assert after["metadata"]["uid"] == before["metadata"]["uid"]
    assert [container["restartCount"] for container in after["status"]["containerStatuses"]] == [0, 0]


def test_the_scrape_config_finds_the_pod_under_its_nodes_name(sandbox, tmp_path):
    config = scrape_config("scrape-kubernetes.yml")
    config["scrape_configs"][0]["kubernetes_sd_configs"][0]["kubeconfig_file"] = os.environ["KUBECONFIG"]

    with prometheus_on(tmp_path, config):
        eventually(lambda: query("meris_session_up == 1"), "a scrape")
        assert query("up") == [{"__name__": "up", "job": "meris-agent", "instance": NODE}]


def test_a_removed_device_stays_up_and_pairs_from_a_changed_secret_without_a_restart(sandbox):
    pod = only_pod()["metadata"]["name"]
    sandbox.ask(f"devices/{NODE}", "DELETE")
    eventually(lambda: agent_status()["sessions"][0]["state"] == "removed", "the removal")

    deploy(sandbox, sheet_flag(sandbox))
    refresh_volumes()

    sandbox.await_status(NODE)
    after = only_pod()
    assert (after["metadata"]["name"], after["status"]["containerStatuses"][0]["restartCount"]) == (pod, 0)
    assert sandbox.ask("pairings") == {"paired": 2, "refused": 0}


def test_the_operators_label_moves_the_pod_and_pauses_it_with_never_two_on_the_node(sandbox):
    # The class stands in for NVIDIA's runtime, which this node doesn't have.
    runtime = "{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: nvidia}, handler: runc}"
    kubectl("apply", "--filename=-", stdin=runtime.encode())
    first = only_pod()["metadata"]["name"]
    columns = r'jsonpath={.type} {.object.metadata.name} {.object.status.phase} {.object.spec.nodeName}{"\n"}'
    watch = ["kubectl", "--namespace=meris-agent", "get", "pods", "--watch", "--output-watch-events", "-o", columns]

    with subprocess.Popen(watch, stdout=subprocess.PIPE, text=True) as watcher:
        try:
            assert first in watcher.stdout.readline()
            with sandbox.keeps_token(NODE):
                kubectl("label", "node", NODE, f"{OPERATOR_LABEL}=true")
            spec = only_pod()["spec"]
            with sandbox.keeps_token(NODE):
                kubectl("label", "--overwrite", "node", NODE, f"{OPERATOR_LABEL}=paused-for-driver-upgrade")
                eventually(lambda: not pods(), "the pod to step off")
                assert not sandbox.device(NODE)["connected"]
                kubectl("label", "--overwrite", "node", NODE, f"{OPERATOR_LABEL}=true")
        finally:
            watcher.terminate()
        events = [line.split() for line in watcher.stdout]

    assert (spec["runtimeClassName"], spec["nodeSelector"][OPERATOR_LABEL]) == ("nvidia", "true")
    assert {"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"} in spec["containers"][0]["env"]
    assert len({pod for _, pod, *_ in events}) == 3
    running = {first}
    for kind, pod, phase, *node in events:
        if node and kind != "DELETED" and phase not in ("Succeeded", "Failed"):
            running.add(pod)
        else:
            running.discard(pod)
        assert len(running) <= 1, events


def test_a_key_that_needs_a_restart_takes_effect(plugin):
    log = kubectl("logs", only_pod()["metadata"]["name"], "--container=agent")

    assert isinstance(json.loads(log.splitlines()[0]), dict)


def test_a_gpu_that_a_pod_is_given_leaves_its_session_within_a_second(sandbox, plugin):
    delays = []
    for name in ("first", "second"):
        delays.append(give_gpu_to_pod(sandbox, plugin, name)[1])
        await_gpus_offered(sandbox, 1)
        run("kubectl", "delete", "pod", name)
        await_gpus_offered(sandbox, 2)
    gpu, delay = give_gpu_to_pod(sandbox, plugin, "training")
    delays.append(delay)

    # The median, since a busy test machine can hold up any one of them.
    assert 0 < median(delays) < 1, delays
    await_gpus_offered(sandbox, 1)
    withheld = withheld_gpus()
    assert list(withheld) == [gpu]
    assert [cause["reason"] for cause in withheld[gpu]] == ["kubernetes"]
    assert "default/training" in withheld[gpu][0]["detail"]


def test_a_kubelet_restart_lends_no_allocated_gpu(sandbox, plugin):
    run("kubectl", "wait", "--for=condition=Ready", "--timeout=120s", "pod/training")
    connections = sandbox.device(NODE)["connections"]
    log = watcher_log_file()
    earlier_log = log.read_text()

    def new_log():
        return log.read_text().removeprefix(earlier_log)

    # Until it hears from the API server, the new kubelet answers with an empty list.
    with api_server_away():
        run("restart-kubelet")
        eventually(lambda: "does not list our own pod" in new_log(), "an empty list")
        time.sleep(2)
    eventually(lambda: "has given to pods: 1" in new_log(), "the kubelet to list the pod again")
    plugin.start()
    # Longer than the watcher takes to trust a restarted kubelet.
    time.sleep(6)

    assert (gpus_offered(sandbox), sandbox.device(NODE)["connections"]) == (1, connections)


def test_the_gpu_returns_after_the_pod(sandbox, plugin):
    run("kubectl", "delete", "pod", "training")

    await_gpus_offered(sandbox, 2)
    assert withheld_gpus() == {}


@pytest.mark.parametrize(
    ("stop", "undo", "detail"),
    [
        (f"cordon {NODE}", f"uncordon {NODE}", "cordoned"),
        (f"annotate node {NODE} meris-agent/lend=false", f"annotate node {NODE} meris-agent/lend-", "annotated"),
    ],
    ids=["cordon", "annotation"],
)
def test_the_node_can_stop_all_lending(sandbox, plugin, stop, undo, detail):
    kubectl(*stop.split())

    eventually(lambda: gpus_offered(sandbox) == 0, "the node to stop lending", seconds=10)
    status = agent_status()
    assert [detail in gpu["withheld"][0]["detail"] for gpu in status["gpus"]] == [True, True]
    assert [session["state"] for session in status["sessions"]] == ["withheld"]

    kubectl(*undo.split())

    await_gpus_offered(sandbox, 2)


def test_the_watcher_answers_its_liveness_probe(plugin):
    pod = only_pod()
    probe = pod["spec"]["containers"][1]["livenessProbe"]["httpGet"]
    connection = HTTPConnection(pod["status"]["podIP"], probe["port"], timeout=10)

    connection.request("GET", probe["path"])

    assert connection.getresponse().status == 200


def test_routine_lending_has_made_no_event(plugin):
    assert event_reasons("meris-agent") == []


def test_only_the_watcher_has_the_api_token_and_only_the_agent_has_its_own(sandbox, plugin):
    watcher = watcher_process()
    agent = Path("/proc", run("pgrep", "--oldest", "--uid", 65532, "meris-agent").strip())
    status = dict(line.split(":", 1) for line in (watcher / "status").read_text().splitlines())

    assert [int(status[field], 16) for field in ("CapBnd", "NoNewPrivs", "Seccomp")] == [0, 1, 2]
    for folder, owner, other in [
        ("/var/run/secrets/kubernetes.io/serviceaccount", watcher, agent),
        ("/run/pod-resources", watcher, agent),
        ("/var/lib/meris-agent", agent, watcher),
        ("/etc/meris-agent-codes", agent, watcher),
    ]:
        assert files_seen_by(owner, folder), folder
        assert not files_seen_by(other, folder), folder


def test_forget_tokens_leaves_no_token_on_the_node_and_spends_no_code(sandbox):
    def files_with_a_token():
        return [file for file in STATE_ON_NODE.rglob("*") if file.is_file() and b"mw_" in file.read_bytes()]

    assert files_with_a_token()
    pairings = sandbox.ask("pairings")

    upgrade = ["upgrade", "meris-agent", CHART, "--namespace=meris-agent", "--reuse-values"]
    run("helm", *upgrade, "--set=forgetTokens=true")
    kubectl("rollout", "status", "daemonset", "--selector=app.kubernetes.io/instance=meris-agent")

    eventually(lambda: [session["state"] for session in agent_status()["sessions"]] == ["unpaired"], "unpaired")
    assert files_with_a_token() == []
    assert sandbox.ask("pairings") == pairings


def test_the_plain_manifests_give_a_ready_pod_with_no_secret_and_no_gpu(sandbox):
    run("helm", "uninstall", "meris-agent", "--namespace=meris-agent", "--wait")
    eventually(lambda: not pods(), "the release's pod to go")

    manifests = (DEPLOY / "kubernetes/meris-agent.yaml").read_text()
    assert manifests.count("  agent.toml: |\n") == 1
    # The default server is the real service.
    manifests = manifests.replace("  agent.toml: |\n", f'  agent.toml: |\n    server = "{sandbox.url}"\n')

    kubectl("apply", "--filename=-", stdin=manifests.encode())

    eventually(pods, "a pod")
    kubectl("wait", "--for=condition=Ready", "--timeout=120s", "pods", "--all")
    eventually(lambda: [session["state"] for session in agent_status()["sessions"]] == ["no_gpu"], "no_gpu")


def enroll(sandbox, folder):
    """Pairs the node, as a new device, and the pool's names ahead of time. Gives the sheet with their tokens."""
    sandbox.ask(f"devices/{NODE}", "DELETE")
    (folder / "codes.csv").write_text("".join(f"{name},{sandbox.code()}\n" for name in [NODE, *POOL]))
    server = [f"MERIS_SERVER={sandbox.url}", f"MERIS_CA_FILE={sandbox.files}/ca.pem"]
    run("env", *server, BINARY, "enroll", "--codes", folder / "codes.csv", "--output", folder / "tokens.csv")
    return (folder / "tokens.csv").read_text()


def claim_simulated_gpus(sandbox, namespace):
    """`restricted` admits no hostPath, so the simulated GPUs come as a persistent volume."""
    size = {"storage": "1Mi"}
    volume = {"accessModes": ["ReadOnlyMany"], "capacity": size, "hostPath": {"path": str(sandbox.files)}}
    claim = {"accessModes": ["ReadOnlyMany"], "resources": {"requests": size}, "volumeName": "simulated"}
    apply({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "simulated"}, "spec": volume})
    metadata = {"name": "simulated", "namespace": namespace}
    apply({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": claim})


def create_metrics_secrets(sandbox, namespace):
    """The port borrows the sandbox's certificate."""
    kubectl("create", "secret", "generic", "my-token", "--from-literal=token=simulated", namespace=namespace)
    files = f"--cert={sandbox.files}/ca.pem", f"--key={sandbox.files.parent}/key.pem"
    kubectl("create", "secret", "tls", "my-tls", *files, namespace=namespace)


def scrape_strict(sandbox, headers):
    context = ssl.create_default_context(cafile=sandbox.files / "ca.pem")
    context.check_hostname = False
    connection = HTTPSConnection(only_pod("strict")["status"]["podIP"], 9477, timeout=10, context=context)
    connection.request("GET", "/metrics", headers=headers)
    response = connection.getresponse()
    return response.status, response.read().decode()


def replace_strict_pod():
    kubectl("delete", "pods", "--all", namespace="strict")


@pytest.fixture(scope="module")
def strict_values(sandbox, tmp_path_factory):
    """From here on there is a second release, which keeps no state, in a namespace that is `restricted`."""
    run("kubectl", "create", "namespace", "strict")
    run("kubectl", "label", "namespace", "strict", "pod-security.kubernetes.io/enforce=restricted")
    claim_simulated_gpus(sandbox, "strict")
    create_metrics_secrets(sandbox, "strict")
    values = {
        "stateHostPath": "",
        "yieldToPods": False,
        "tokens": {
            "sheet": enroll(sandbox, tmp_path_factory.mktemp("enroll")),
            "pool": {"prefix": "gpu-pool", "size": 2},
        },
        # A code that a pod would spend if it missed its token.
        "codes": {"sheet": sandbox.code()},
        "metrics": {"tokenSecretName": "my-token", "tlsSecretName": "my-tls"},
        "readinessPath": "/readyz",
        "config": sandbox.agent_config("/simulated"),
        "extraVolumes": [{"name": "simulated", "persistentVolumeClaim": {"claimName": "simulated"}}],
        "extraVolumeMounts": [{"name": "simulated", "mountPath": "/simulated", "readOnly": True}],
    }
    helm_install("strict", values)
    yield values
    print(kubectl("logs", "--selector=app.kubernetes.io/name", "--all-containers", "--tail=40", namespace="strict"))


def test_a_release_in_another_namespace_puts_no_second_agent_on_the_node(strict_values):
    def scheduling():
        return [
            condition.get("message", "") for pod in pods("strict") for condition in pod["status"].get("conditions", [])
        ]

    eventually(lambda: any("anti-affinity" in message for message in scheduling()), "the pod to be refused")

    assert "nodeName" not in only_pod("strict")["spec"]


def test_the_stateless_chart_passes_restricted_and_takes_the_nodes_own_token(sandbox, strict_values):
    with sandbox.keeps_token(NODE):
        kubectl("delete", "daemonsets", "--all")

    pod = only_pod("strict")
    assert "initContainers" not in pod["spec"]
    assert not any("hostPath" in volume for volume in pod["spec"]["volumes"])
    assert lease_holders("strict") == {}


def test_the_closed_port_passes_its_probes_and_serves_only_the_token(sandbox, strict_values):
    kubectl("wait", "--for=condition=Ready", "--timeout=120s", "pods", "--all", namespace="strict")

    assert scrape_strict(sandbox, {})[0] == 401
    assert scrape_strict(sandbox, TOKEN)[0] == 200


def test_two_claims_at_once_get_two_names(strict_values, tmp_path_factory):
    nodes = ["other-a", "other-b"]

    names = claim_at_once(nodes, "gpu-pool", tmp_path_factory.mktemp("nodes"))

    assert sorted(names) == POOL
    assert lease_holders("strict") == dict(zip(names, nodes))


def test_an_empty_pool_shows_as_an_event_in_the_status_and_in_a_metric(sandbox, strict_values):
    rows = strict_values["tokens"]["sheet"].splitlines(keepends=True)
    strict_values["tokens"]["sheet"] = "".join(row for row in rows if not row.startswith(NODE))
    helm_install("strict", strict_values)
    replace_strict_pod()

    eventually(lambda: pods("strict") and "TokenPoolExhausted" in event_reasons("strict"), "an Event")
    assert any("has run out" in warning for warning in agent_status("strict")["warnings"])
    assert "\nmeris_token_pool_exhausted 1\n" in scrape_strict(sandbox, TOKEN)[1]


def test_a_lease_whose_node_is_deleted_is_free_for_the_next(sandbox, strict_values):
    with sandbox.keeps_token("gpu-pool-2"):
        kubectl("delete", "node", lease_holders("strict")["gpu-pool-2"])

    assert lease_holders("strict")["gpu-pool-2"] == NODE
    assert [session["name"] for session in agent_status("strict")["sessions"]] == ["gpu-pool-2"]
    assert "\nmeris_token_pool_exhausted 0\n" in scrape_strict(sandbox, TOKEN)[1]


def test_a_node_keeps_its_name_across_pods_though_another_is_free(sandbox, strict_values):
    kubectl("delete", "node", lease_holders("strict")["gpu-pool-1"])
    eventually(lambda: "gpu-pool-1" not in lease_holders("strict"), "the Lease to be collected")

    with sandbox.keeps_token("gpu-pool-2"):
        replace_strict_pod()

    assert lease_holders("strict") == {"gpu-pool-2": NODE}


def test_the_api_server_accepts_the_optional_objects():
    run("kubectl", "label", "namespace", "meris-agent", "resource.kubernetes.io/admin-access=true")
    values = DEPLOY / "tests/values-optional.yaml"
    manifests = run("helm", "template", "optional", CHART, "--namespace=meris-agent", "--values", values)

    accepted = kubectl("create", "--dry-run=server", "--validate=strict", "--filename=-", stdin=manifests.encode())

    kinds = {re.split("[./]", line)[0] for line in accepted.splitlines()}
    assert kinds >= {"daemonset", "networkpolicy", "resourceclaimtemplate", "role"}
