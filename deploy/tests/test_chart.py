"""What the chart renders, with no cluster."""

import json
import shutil
import tomllib

import pytest
import yaml
from rig import BINARY, DEPLOY, attempt, run

CHART = DEPLOY / "helm"
OPTIONAL = yaml.safe_load((DEPLOY / "tests/values-optional.yaml").read_text())
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def render(values, chart=CHART):
    rendered = run("helm", "template", "meris-agent", chart, "--values=-", stdin=json.dumps(values).encode())
    return {(o["kind"], o["metadata"]["name"]): o for o in yaml.safe_load_all(rendered)}


def pod(objects, vendor="amd"):
    return objects["DaemonSet", f"meris-agent-{vendor}"]["spec"]["template"]


def names(items):
    return [item["name"] for item in items]


def agent_toml(objects):
    return objects["ConfigMap", "meris-agent"]["data"]["agent.toml"]


def alerts(objects):
    groups = objects["PrometheusRule", "meris-agent"]["spec"]["groups"]
    return {rule["alert"]: rule for group in groups for rule in group["rules"] if "alert" in rule}


def test_a_copy_of_the_folder_renders_the_same(tmp_path):
    copy = shutil.copytree(CHART, tmp_path / "chart", symlinks=True)
    values = {"prometheusRule": {"enabled": True}, "dashboard": {"enabled": True}}

    assert render(values, copy) == render(values)


@pytest.fixture
def chart_with_old_values(tmp_path):
    """As `helm upgrade --reuse-values` sees the chart: with the defaults of the installed one."""
    copy = shutil.copytree(CHART, tmp_path / "chart")
    shutil.copy(DEPLOY / "tests/values-0.2.0.yaml", copy / "values.yaml")
    return copy


def test_reused_values_of_the_last_release_get_the_new_defaults(chart_with_old_values):
    values = {part: {"enabled": True} for part in ("podMonitor", "prometheusRule", "dashboard")}

    assert render(values, chart_with_old_values) == render(values | {"watchNode": False})


def test_reused_values_of_the_last_release_take_each_new_value(chart_with_old_values):
    assert render(OPTIONAL, chart_with_old_values) == render(OPTIONAL)


def test_with_no_watcher_the_agent_does_not_wait_for_one_and_nothing_may_use_the_api():
    objects = render({"yieldToPods": False, "watchNode": False})

    assert names(pod(objects)["spec"]["containers"]) == ["agent"]
    assert "kubernetes" not in tomllib.loads(agent_toml(objects))
    assert {kind for kind, _ in objects} == {"ConfigMap", "DaemonSet"}


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({}, {"ClusterRole": ["nodes"], "Role": ["events"]}),
        ({"watchNode": False}, {"Role": ["events"]}),
        ({"watchNode": False, "events": False}, {}),
        (OPTIONAL, {"ClusterRole": ["nodes"], "Role": ["events", "leases"]}),
    ],
)
def test_the_watcher_gets_only_the_rights_that_the_values_need(values, expected):
    roles = [role for role in render(values).values() if "rules" in role]

    assert {role["kind"]: [rule["resources"][0] for rule in role["rules"]] for role in roles} == expected


@pytest.mark.parametrize(
    ("config", "restarts"),
    [
        ({"lend": {"schedule": "Sat", "dry_run": True}, "log": {"level": "debug"}}, False),
        ({"gpus": {"rules": [{"model": "H100", "busy": {"jobs": False}}]}}, False),
        ({"kubernetes": {"gpu_resources": ["example.com/accel"]}}, False),
        ({"mode": "per-card"}, True),
        ({"log": {"format": "json"}}, True),
        ({"telemetry": {"plugins": [{"name": "mine", "command": ["/bin/true"]}]}}, True),
    ],
)
def test_only_a_key_that_needs_a_restart_replaces_the_pods(config, restarts):
    assert (pod(render({"config": config})) != pod(render({}))) == restarts


def test_a_dry_run_needs_no_code_no_token_and_no_folder_on_the_node():
    objects = render({"config": {"lend": {"dry_run": True}}, "stateHostPath": ""})

    secrets = [volume["secret"] for volume in pod(objects)["spec"]["volumes"] if "secret" in volume]
    assert [secret["optional"] for secret in secrets] == [True]
    assert tomllib.loads(agent_toml(objects))["lend"]["dry_run"] is True


def test_the_pod_monitor_gets_the_token_and_the_certificate_that_the_agent_has():
    objects = render(OPTIONAL | {"podMonitor": {"enabled": True}})

    (endpoint,) = objects["PodMonitor", "meris-agent"]["spec"]["podMetricsEndpoints"]
    assert endpoint["scheme"] == "https"
    assert endpoint["authorization"] == {"credentials": {"name": "my-token", "key": "token"}}
    assert endpoint["tlsConfig"] == {"ca": {"secret": {"name": "my-tls", "key": "ca.crt"}}, "serverName": "meris-agent"}


@pytest.mark.parametrize(("yields", "is_accepted"), [("true", False), ("false", True)])
def test_a_kubelet_that_the_watcher_could_crash_is_not_asked(yields, is_accepted):
    done = attempt("helm", "template", CHART, "--kube-version=1.29.15-eks-1", f"--set=yieldToPods={yields}")

    assert (done.returncode == 0) == is_accepted


def test_the_agent_accepts_the_rendered_settings(tmp_path):
    config = {
        "server": "https://127.0.0.1:9",
        "mode": "per-card",
        "busy": {"util_percent": 30, "memory_used": "25%"},
        "lend": {"schedule": "Mon-Fri 19:00-07:00", "timezone": "Europe/Paris", "max_temperature": 80},
        "telemetry": {"plugins": [{"name": "mine", "command": ["/bin/true"]}]},
        "kubernetes": {"gpu_resources": ["example.com/accel"]},
        "gpus": {
            "rules": [
                {"model": "RTX 3090", "lend": {"max_temperature": 75}},
                {"match": ["0000:c1:00.0"], "busy": {"jobs": False}},
            ]
        },
    }
    file = tmp_path / "agent.toml"
    file.write_text(agent_toml(render({"config": config, "tokens": OPTIONAL["tokens"]})))

    shown = run(BINARY, "--config", file, "check")

    for value in (
        "Europe/Paris",
        "rtx 3090",
        "example.com/accel",
        "gpu-pool",
        "/etc/meris-agent-tokens/tokens",
        "/run/meris-agent/kubernetes.sock",
    ):
        assert value in shown


def test_a_secret_of_your_own_is_mounted_and_not_created():
    objects = render({"tokens": {"secretName": "mine"}, "stateHostPath": ""})

    volumes = {volume["name"]: volume for volume in pod(objects)["spec"]["volumes"]}
    assert volumes["tokens"]["secret"]["secretName"] == "mine"
    assert "emptyDir" in volumes["state"]
    assert "Secret" not in [kind for kind, _ in objects]


def test_your_affinity_is_added_to_the_rules_that_keep_one_agent_on_a_node():
    objects = render(OPTIONAL)

    def keys(vendor):
        terms = pod(objects, vendor)["spec"]["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]
        return [[rule["key"] for rule in term["matchExpressions"]] for term in terms]

    label = OPTIONAL["nvidia"]["nodeLabel"]
    not_for_vms = ["nvidia.com/gpu.workload.config", "nvidia.com/gpu.deploy.sandbox-validator"]
    assert keys("nvidia") == [["pool", *not_for_vms], ["lab", *not_for_vms]]
    assert keys("amd") == [["pool", label], ["lab", label]]
    for vendor in ("nvidia", "amd"):
        rules = pod(objects, vendor)["spec"]["affinity"]["podAntiAffinity"][REQUIRED]
        avoided = [rule["labelSelector"]["matchLabels"] for rule in rules]
        assert avoided == [{"app": "database"}, {"app.kubernetes.io/name": "meris-agent"}]


def test_labels_digest_init_containers_and_readiness_reach_the_pod():
    template = pod(render(OPTIONAL))

    assert template["metadata"]["labels"]["team"] == "research"
    assert template["metadata"]["labels"]["app.kubernetes.io/name"] == "meris-agent"
    assert template["spec"]["hostPID"]
    own_state, wait = template["spec"]["initContainers"]
    agent, watcher = template["spec"]["containers"]
    assert wait == OPTIONAL["extraInitContainers"][0]
    for container in (own_state, agent, watcher):
        assert container["image"].endswith("@" + OPTIONAL["image"]["digest"])
    assert agent["readinessProbe"]["httpGet"]["path"] == "/readyz"
    assert agent["livenessProbe"]["httpGet"]["path"] == "/healthz"


def test_only_the_nvidia_agent_gets_the_dra_claim():
    objects = render(OPTIONAL)

    nvidia = pod(objects, "nvidia")["spec"]
    agent, watcher = nvidia["containers"]
    assert ("ResourceClaimTemplate", nvidia["resourceClaims"][0]["resourceClaimTemplateName"]) in objects
    assert names(agent["resources"]["claims"]) == names(nvidia["resourceClaims"])
    assert "runtimeClassName" not in nvidia
    assert "--ignore-claims-in=gpu-operator" in watcher["args"]
    assert "claims" not in pod(objects, "amd")["spec"]["containers"][0]["resources"]


def test_the_network_policy_admits_only_whom_it_names_and_limits_egress_only_if_asked():
    plain = render({"networkPolicy": {"enabled": True}})["NetworkPolicy", "meris-agent"]["spec"]
    full = render(OPTIONAL)["NetworkPolicy", "meris-agent"]["spec"]

    assert plain["policyTypes"] == ["Ingress"]
    assert "ingress" not in plain
    assert full["policyTypes"] == ["Ingress", "Egress"]
    assert full["ingress"][0]["from"] == OPTIONAL["networkPolicy"]["from"]
    assert full["egress"] == OPTIONAL["networkPolicy"]["egress"]


def test_single_alerts_can_be_switched_off_and_the_runbook_moved():
    shipped = alerts(render({"prometheusRule": {"enabled": True}}))
    settings = {"enabled": True, "disabledAlerts": ["MerisGpuLost"], "runbookUrl": "https://wiki.example.com/meris"}

    changed = alerts(render({"prometheusRule": settings}))

    assert shipped.keys() - changed.keys() == {"MerisGpuLost"}
    for name, rule in changed.items():
        anchor = shipped[name]["annotations"]["runbook_url"].partition("#")[2]
        assert rule["annotations"]["runbook_url"] == f"https://wiki.example.com/meris#{anchor}"


@pytest.mark.parametrize(("disabled", "hosts_are_silenced"), [("MerisGpuLost", True), ("MerisFleetOutage", False)])
def test_an_outage_silences_the_hosts_alerts_only_if_it_has_its_own(disabled, hosts_are_silenced):
    objects = render({"prometheusRule": {"enabled": True, "disabledAlerts": [disabled]}})

    groups = objects["PrometheusRule", "meris-agent"]["spec"]["groups"]
    records = {rule.get("record") for group in groups for rule in group["rules"]}
    assert ("meris:hosts_in_outage" in records) == hosts_are_silenced


def test_the_scrape_interval_can_be_set():
    monitor = render({"podMonitor": {"enabled": True, "interval": "15s"}})["PodMonitor", "meris-agent"]

    assert monitor["spec"]["podMetricsEndpoints"][0]["interval"] == "15s"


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
        ("stateHostPath=", "tokens.sheet"),
        ("config.busy.util_precent=30", "util_precent"),
        ("config.lend.shedule=Sat", "shedule"),
        ("config.kubernetes.socket=/run/x", "kubernetes"),
        ("image.digest=3f1c", "digest"),
        ("prometheusRule.enabled=true,prometheusRule.disabledAlerts={MerisGpuLots}", "MerisGpuLots"),
        ("config.gpus.rules[0].lend.dry_run=true", "dry_run"),
        ("tokens.secretName=t,tokens.pool.prefix=GPU_pool,tokens.pool.size=4", "prefix"),
        ("tokens.secretName=t,tokens.pool.prefix=pool", "tokens.pool.size"),
        ("tokens.pool.prefix=pool,tokens.pool.size=4", "tokens.secretName"),
        ("tokens.secretName=t,tokens.pool.prefix=pool,tokens.pool.size=4,watchNode=false", "watchNode"),
        ("networkPolicy.enabled=true,podMonitor.enabled=true", "networkPolicy.from"),
    ],
)
def test_the_schema_names_a_harmful_or_misspelt_value(setting, named):
    done = attempt("helm", "template", CHART, "--set", setting)

    assert done.returncode != 0
    assert named in done.stderr.decode()
