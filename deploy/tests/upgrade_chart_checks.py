"""What `upgrade-chart` checks: from a running earlier release to this one and back."""

import os

import pytest
from cluster import CHART, NODE, agent_status, await_gpus_offered, deploy, in_agent, kubectl, only_pod
from rig import eventually, run, sandbox_at, simulate_card

RELEASE = ["meris-agent", "--namespace=meris-agent", "--wait"]


def paused_gpus():
    return [gpu["pci"] for gpu in agent_status()["gpus"] if "paused" in [hold["reason"] for hold in gpu["withheld"]]]


def image_tags():
    return {container["image"].rpartition(":")[2] for container in only_pod()["spec"]["containers"]}


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    """The earlier release has paired from a code, and lends one of its two GPUs. The other is paused."""
    with sandbox_at(tmp_path_factory.mktemp("sandbox"), os.environ["NODE_IP"]) as sandbox:
        second_gpu = simulate_card(sandbox.files / "sys", 1)
        values = f"--set=codes.sheet={sandbox.code()},image.tag={os.environ['OLD_TAG']},networkPolicy.enabled=true"
        deploy(sandbox, values, chart=os.environ["OLD_CHART"], lend={"return_after": "0s", "max_temperature": 80})
        await_gpus_offered(sandbox, 2)
        in_agent("pause", "--gpu", second_gpu).check_returncode()
        await_gpus_offered(sandbox, 1)
        yield sandbox


@pytest.mark.parametrize("reuse", ["--reuse-values", "--reset-then-reuse-values"])
def test_an_upgrade_keeps_the_token_and_the_pause(sandbox, reuse):
    paused = paused_gpus()

    with sandbox.keeps_token(NODE):
        run("helm", "upgrade", *RELEASE, CHART, reuse, f"--set=image.tag={os.environ['NEW_TAG']}")

    assert image_tags() == {os.environ["NEW_TAG"]}
    assert len(paused) == 1
    assert paused_gpus() == paused
    assert agent_status()["warnings"] == []


def test_with_the_new_defaults_a_drained_node_lends_nothing(sandbox):
    kubectl("cordon", NODE)
    await_gpus_offered(sandbox, 0)

    kubectl("uncordon", NODE)
    await_gpus_offered(sandbox, 1)


def test_a_rollback_keeps_the_token(sandbox):
    with sandbox.keeps_token(NODE):
        run("helm", "rollback", *RELEASE, 1)

    eventually(lambda: image_tags() == {os.environ["OLD_TAG"]}, "the earlier release's pod")
