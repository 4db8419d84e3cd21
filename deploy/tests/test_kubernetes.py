"""The chart and the image on a real one-node cluster. The tests share one release, and run in order."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml
from rig import DEPLOY, attempt, eventually, prometheus_on, query, run, sandbox_at, scrape_config

NODE = "testbed"
CHART = DEPLOY / "helm"
OPERATOR_LABEL = "nvidia.com/gpu.deploy.client"


def kubectl(*arguments, stdin=b""):
    return run("kubectl", "--namespace=meris-agent", *arguments, stdin=stdin)


def pods():
    return json.loads(kubectl("get", "pods", "--output=json"))["items"]


def only_pod():
    (pod,) = pods()
    return pod


def agent_status():
    command = ["exec", only_pod()["metadata"]["name"], "-c", "agent", "--", "meris-agent", "status", "--json"]
    return json.loads(attempt("kubectl", "--namespace=meris-agent", *command).stdout)


def deploy(sandbox, *arguments, **config):
    values = {
        "config": sandbox.agent_config("/simulated") | config,
        "extraVolumes": [{"name": "simulated", "hostPath": {"path": str(sandbox.files)}}],
        "extraVolumeMounts": [{"name": "simulated", "mountPath": "/simulated", "readOnly": True}],
    }
    release = ["meris-agent", CHART, "--namespace=meris-agent", "--create-namespace", "--wait", "--values=-"]
    run("helm", "upgrade", "--install", *release, *arguments, stdin=json.dumps(values).encode())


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


def test_the_plain_manifests_give_a_ready_pod_with_no_secret_and_no_card(sandbox):
    run("helm", "uninstall", "meris-agent", "--namespace=meris-agent", "--wait")
    eventually(lambda: not pods(), "the release's pod to go")

    kubectl("apply", "--filename", DEPLOY / "kubernetes/meris-agent.yaml")

    eventually(pods, "a pod")
    kubectl("wait", "--for=condition=Ready", "--timeout=120s", "pods", "--all")
    eventually(lambda: [session["state"] for session in agent_status()["sessions"]] == ["no_gpu"], "no_gpu")


def test_the_optional_objects_carry_the_shipped_rules_and_dashboard():
    flags = [f"--set={part}.enabled=true" for part in ("podMonitor", "prometheusRule", "dashboard")]
    rendered = run("helm", "template", "meris-agent", CHART, *flags, "--set=prometheusRule.labels.release=kps")
    objects = {(o["kind"], o["metadata"]["name"]): o for o in yaml.safe_load_all(rendered)}

    rules = objects["PrometheusRule", "meris-agent"]
    assert rules["spec"] == yaml.safe_load((DEPLOY / "prometheus/rules.yml").read_text())
    assert rules["metadata"]["labels"]["release"] == "kps"
    dashboard = objects["ConfigMap", "meris-agent-dashboard"]["data"]["meris-agent.json"]
    assert json.loads(dashboard) == json.loads((DEPLOY / "grafana/dashboard.json").read_text())
    selector = objects["PodMonitor", "meris-agent"]["spec"]["selector"]["matchLabels"]
    for vendor in ("nvidia", "amd"):
        labels = objects["DaemonSet", f"meris-agent-{vendor}"]["spec"]["template"]["metadata"]["labels"]
        assert selector.items() <= labels.items()


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        (r"resources.limits.nvidia\.com/gpu=1", "nvidia.com/gpu"),
        ("config.on_fatal=exit", "on_fatal"),
        ("config.mode=per-gpu", "mode"),
        ("codes.shet=x", "shet"),
        ("stateHostPath=/var/lib", "stateHostPath"),
    ],
)
def test_the_schema_names_a_harmful_or_misspelt_value(setting, named):
    done = attempt("helm", "template", CHART, "--set", setting)

    assert done.returncode != 0
    assert named in done.stderr.decode()
