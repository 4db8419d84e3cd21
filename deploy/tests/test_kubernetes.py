"""The chart and the image on a real one-node cluster. The tests share one release, and run in order."""

import json
import os
import re
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import pytest
from cluster import (
    CHART,
    NODE,
    apply,
    await_cards_offered,
    cards_offered,
    deploy,
    give_card_to_pod,
    helm_install,
    watcher_process,
)
from device_plugin import device_plugin
from rig import BINARY, DEPLOY, attempt, eventually, prometheus_on, query, run, sandbox_at, scrape_config, simulate_card

STATE_ON_NODE = Path("/var/lib/meris-agent-k8s")
OPERATOR_LABEL = "nvidia.com/gpu.deploy.client"


def kubectl(*arguments, stdin=b""):
    return run("kubectl", "--namespace=meris-agent", *arguments, stdin=stdin)


def pods():
    return json.loads(kubectl("get", "pods", "--output=json"))["items"]


def only_pod():
    """A pod that has been replaced may stay listed for a moment."""
    (pod,) = [pod for pod in pods() if "deletionTimestamp" not in pod["metadata"]]
    return pod


def agent_status():
    command = ["exec", only_pod()["metadata"]["name"], "-c", "agent", "--", "meris-agent", "status", "--json"]
    return json.loads(attempt("kubectl", "--namespace=meris-agent", *command).stdout)


def withheld_cards():
    """Why each card is withheld, by its PCI address."""
    return {card["pci"]: card["withheld"] for card in agent_status()["gpus"] if card["withheld"]}


def watcher_log_file():
    """On the node, so that reading it needs no API server. The logs of earlier pods stay there for up to a minute."""
    pod = only_pod()
    (watcher,) = [container for container in pod["status"]["containerStatuses"] if container["name"] == "watcher"]
    folder = "{namespace}_{name}_{uid}".format_map(pod["metadata"])
    return Path("/var/log/pods", folder, "watcher", f"{watcher['restartCount']}.log")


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
    """From here on the node has two cards and a device plugin, and the release watches the node."""
    cards = ["0000:03:00.0", simulate_card(sandbox.files / "sys", 1)]
    with device_plugin(cards) as plugin:
        # With no wait before a card returns, a moment of wrong news would show at the server.
        with sandbox.keeps_token(NODE):
            deploy(sandbox, sheet_flag(sandbox), "--set=watchNode=true", lend={"return_after": "0s"})
        await_cards_offered(sandbox, 2)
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


def test_an_upgrade_applies_new_settings_and_keeps_the_token(sandbox):
    with sandbox.keeps_token(NODE):
        deploy(sandbox, sheet_flag(sandbox), busy={"util_percent": 3})

    eventually(lambda: sandbox.device(NODE)["last_status"]["busy"], "a load of 5% to count as busy")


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

    deploy(sandbox, sheet_flag(sandbox), busy={"util_percent": 3})
    # Any change to the pod makes the kubelet refresh its volumes now, not within a minute.
    kubectl("annotate", "pod", pod, "refresh=now")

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


def test_a_card_that_a_pod_is_given_leaves_its_session_within_a_second(sandbox, plugin):
    delays = []
    for name in ("first", "second"):
        delays.append(give_card_to_pod(sandbox, plugin, name)[1])
        await_cards_offered(sandbox, 1)
        run("kubectl", "delete", "pod", name)
        await_cards_offered(sandbox, 2)
    card, delay = give_card_to_pod(sandbox, plugin, "training")
    delays.append(delay)

    # The median, since a busy test machine can hold up any one of them.
    assert 0 < median(delays) < 1, delays
    await_cards_offered(sandbox, 1)
    withheld = withheld_cards()
    assert list(withheld) == [card]
    assert [cause["reason"] for cause in withheld[card]] == ["kubernetes"]
    assert "default/training" in withheld[card][0]["detail"]


def test_a_kubelet_restart_lends_no_allocated_card(sandbox, plugin):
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

    assert (cards_offered(sandbox), sandbox.device(NODE)["connections"]) == (1, connections)


def test_the_card_returns_after_the_pod(sandbox, plugin):
    run("kubectl", "delete", "pod", "training")

    await_cards_offered(sandbox, 2)
    assert withheld_cards() == {}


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

    eventually(lambda: cards_offered(sandbox) == 0, "the node to stop lending", seconds=10)
    status = agent_status()
    assert [detail in card["withheld"][0]["detail"] for card in status["gpus"]] == [True, True]
    assert [session["state"] for session in status["sessions"]] == ["withheld"]

    kubectl(*undo.split())

    await_cards_offered(sandbox, 2)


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


def test_the_plain_manifests_give_a_ready_pod_with_no_secret_and_no_card(sandbox):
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
    """Pairs the node ahead of time, as a new device, and gives the sheet with its token."""
    sandbox.ask(f"devices/{NODE}", "DELETE")
    (folder / "codes.csv").write_text(f"{NODE},{sandbox.code()}\n")
    server = [f"MERIS_SERVER={sandbox.url}", f"MERIS_CA_FILE={sandbox.files}/ca.pem"]
    run("env", *server, BINARY, "enroll", "--codes", folder / "codes.csv", "--output", folder / "tokens.csv")
    return (folder / "tokens.csv").read_text()


def claim_simulated_cards(sandbox, namespace):
    """`restricted` admits no hostPath, so the simulated cards come as a persistent volume."""
    size = {"storage": "1Mi"}
    volume = {"accessModes": ["ReadOnlyMany"], "capacity": size, "hostPath": {"path": str(sandbox.files)}}
    claim = {"accessModes": ["ReadOnlyMany"], "resources": {"requests": size}, "volumeName": "simulated"}
    apply({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "simulated"}, "spec": volume})
    metadata = {"name": "simulated", "namespace": namespace}
    apply({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": claim})


def test_the_stateless_chart_passes_restricted_and_its_pod_returns_as_the_same_device(sandbox, tmp_path):
    run("kubectl", "create", "namespace", "strict")
    run("kubectl", "label", "namespace", "strict", "pod-security.kubernetes.io/enforce=restricted")
    claim_simulated_cards(sandbox, "strict")
    values = {
        "stateHostPath": "",
        "yieldToPods": False,
        "watchNode": True,
        "tokens": {"sheet": enroll(sandbox, tmp_path)},
        # A code that a pod would spend if it missed its token.
        "codes": {"sheet": sandbox.code()},
        "readinessPath": "/readyz",
        "config": sandbox.agent_config("/simulated"),
        "extraVolumes": [{"name": "simulated", "persistentVolumeClaim": {"claimName": "simulated"}}],
        "extraVolumeMounts": [{"name": "simulated", "mountPath": "/simulated", "readOnly": True}],
    }

    with sandbox.keeps_token(NODE):
        helm_install("strict", values)
    (pod,) = json.loads(run("kubectl", "--namespace=strict", "get", "pods", "--output=json"))["items"]
    with sandbox.keeps_token(NODE):
        run("kubectl", "--namespace=strict", "delete", "pod", pod["metadata"]["name"])

    assert "initContainers" not in pod["spec"]
    assert not any("hostPath" in volume for volume in pod["spec"]["volumes"])


def test_the_api_server_accepts_the_optional_objects():
    run("kubectl", "label", "namespace", "meris-agent", "resource.kubernetes.io/admin-access=true")
    values = DEPLOY / "tests/values-optional.yaml"
    manifests = run("helm", "template", "optional", CHART, "--namespace=meris-agent", "--values", values)

    accepted = kubectl("create", "--dry-run=server", "--validate=strict", "--filename=-", stdin=manifests.encode())

    kinds = {re.split("[./]", line)[0] for line in accepted.splitlines()}
    assert kinds >= {"daemonset", "networkpolicy", "resourceclaimtemplate"}
