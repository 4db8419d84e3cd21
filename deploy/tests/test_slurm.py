"""The prolog and the epilog on a real one-node Slurm, installed by the role. The host has four simulated GPUs."""

import json
import re

import pytest
from guest import FILES, HOST, Site, agent_status, await_offered, guest, offered_in, per_card_config, write
from rig import VERSION, build_packages, eventually

ALL = {0, 1, 2, 3}
SLURM_CONF = """
ClusterName=simulated
SlurmctldHost=guest(127.0.0.1)
SlurmUser=slurm
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
GresTypes=gpu,shard
NodeName=guest NodeAddr=127.0.0.1 CPUs=8 Gres=gpu:2,shard:4
PartitionName=all Nodes=guest Default=YES

Prolog=/etc/slurm/prolog.d/*
Epilog=/etc/slurm/epilog.d/*
PrologFlags=Alloc
"""
# Slurm has only two of the GPUs, so its positions 0 and 1 are the GPUs 2 and 3.
GRES_CONF = "Name=gpu File=/dev/nvidia[2-3]\nName=shard Count=4\n"


@pytest.fixture(scope="module")
def sandbox(sandbox):
    """The shared fixture, which here also prints Slurm's log at the end."""
    yield sandbox
    print(guest("journalctl --unit=slurmd --unit=slurmctld --lines=40"))


@pytest.fixture(scope="module")
def site(tmp_path_factory, sandbox):
    folder = tmp_path_factory.mktemp("site")
    build_packages(folder, VERSION)
    site = Site(folder, per_card_config(sandbox))
    site.sheet.write_text("".join(f"{HOST},{sandbox.code()}\n" for _ in ALL))
    site.variables |= {"meris_agent_codes_file": str(site.sheet), "meris_agent_slurm": True}
    return site


@pytest.fixture(scope="module", autouse=True)
def slurm(site, sandbox):
    # Major 60 is reserved for experiments, so no driver answers. The agent has no GPU at /dev/nvidia4.
    guest("for gpu in 0 1 2 3 4; do mknod /dev/nvidia$gpu c 60 $gpu; done")
    # Slurm resolves no address on a host that has only 127.0.0.1.
    guest("ip address add 127.0.0.2/8 dev lo")
    write("/etc/slurm/slurm.conf", SLURM_CONF)
    write("/etc/slurm/gres.conf", GRES_CONF)
    write("/etc/slurm/cgroup.conf", "CgroupPlugin=cgroup/v1\n")
    write("/etc/slurm/prolog.d/site", "#!/bin/sh\necho $SLURM_JOB_ID >>/tmp/site-prolog\n")
    guest("chmod +x /etc/slurm/prolog.d/site")
    ask_server = f"urlopen('{sandbox.url}/sandbox/devices', context=create_default_context(cafile='{FILES}/ca.pem'))"
    imports = "from ssl import create_default_context\nfrom urllib.request import urlopen"
    write("/opt/devices.py", f"{imports}\nprint({ask_server}.read().decode())\n")
    assert site.changes("site.yml") > 0
    guest("systemctl start munge slurmctld slurmd")
    eventually(lambda: node_state() == "idle", "the node")


@pytest.fixture(autouse=True)
def idle_node(slurm, sandbox):
    await_offered(sandbox, ALL)
    yield
    guest("scancel --user=root")
    await_no_jobs()
    assert node_state() == "idle"


def node_state():
    return guest("sinfo --noheader --format=%T || true")


def await_no_jobs():
    """A job leaves the queue once its epilog has run."""
    eventually(lambda: guest("squeue --noheader") == "", "the jobs to end")


def start_job(options):
    """The job's id, and the GPUs that the server had when the job's first command asked it."""
    script = "python3 /opt/devices.py; sleep 600"
    job = guest(f"cd /tmp; sbatch --parsable --output=/tmp/job-%j {options} --wrap '{script}'")
    seen = eventually(lambda: guest(f"cat /tmp/job-{job} || true"), f"job {job} to start")
    return job, offered_in(json.loads(seen))


def cancel(job):
    guest(f"scancel {job}")
    eventually(lambda: job not in guest("squeue --noheader --format=%i").split(), f"the epilog of job {job}")


def run_prolog(gres_conf, positions):
    """Runs it as Slurm does, with no PATH, for a node with that gres.conf. It must exit 0."""
    slurm_conf = SLURM_CONF if "shard" in gres_conf else SLURM_CONF.replace(",shard:4", "")
    write("/tmp/other/slurm.conf", slurm_conf)
    write("/tmp/other/gres.conf", gres_conf)
    guest("cp /etc/slurm/cgroup.conf /tmp/other")
    job = f"SLURM_CONF=/tmp/other/slurm.conf SLURMD_NODENAME={HOST} SLURM_JOB_ID=9999 SLURM_JOB_GPUS={positions}"
    guest(f"env -i {job} /etc/slurm/prolog.d/meris-agent")


def run_epilog():
    guest("env -i SLURM_JOB_ID=9999 /etc/slurm/epilog.d/meris-agent")


def withheld():
    """The numbers of the GPUs that the agent withholds."""
    gpus = json.loads(guest("meris-agent status --json"))["gpus"]
    return {int(gpu["name"].split()[-1]) for gpu in gpus if gpu["withheld"]}


def test_a_jobs_gpu_is_gone_before_its_first_instruction_and_back_after_scancel(sandbox):
    job, offered = start_job("--gres=gpu:1")

    assert offered == {0, 1, 3}
    assert f"Slurm job {job}" in guest("meris-agent status --json")
    assert job in guest("cat /tmp/site-prolog").split()

    cancel(job)

    await_offered(sandbox, ALL)


def test_two_jobs_on_one_gpu_do_not_end_each_others_pause(sandbox):
    first, _ = start_job("--gres=shard:1")
    second, offered = start_job("--gres=shard:1")
    assert offered == {0, 1, 3}

    cancel(first)

    assert withheld() == {2}
    assert offered_in(sandbox.ask("devices")) == {0, 1, 3}

    cancel(second)

    await_offered(sandbox, ALL)


def test_salloc_waits_for_the_pause_of_all_its_gpus():
    seen = guest("salloc --quiet --gres=gpu:2 python3 /opt/devices.py")

    assert offered_in(json.loads(seen)) == {0, 1}


def test_a_job_with_no_gpu_pauses_none():
    job, offered = start_job("")

    assert offered == ALL
    cancel(job)


def test_a_job_that_starts_while_the_agent_is_stopped_binds_the_next_agent(sandbox):
    guest("systemctl stop meris-agent")
    job, _ = start_job("--gres=gpu:1")

    guest("systemctl start meris-agent")

    await_offered(sandbox, {0, 1, 3})
    eventually(lambda: agent_status()["ready"], "the agent to be ready")
    assert withheld() == {2}
    cancel(job)


@pytest.mark.parametrize(
    ("gres_conf", "positions", "paused"),
    [
        ("Name=gpu File=/dev/nvidia3\nName=gpu File=/dev/nvidia1\nName=shard Count=4\n", "0", {3}),
        ("NodeName=other Name=gpu File=/dev/nvidia[0-1]\nNodeName=guest Name=gpu File=/dev/nvidia[1,3]\n", "1", {3}),
        ("Name=gpu MultipleFiles=/dev/null,/dev/nvidia1\nName=gpu MultipleFiles=/dev/zero,/dev/nvidia0\n", "1", ALL),
        ("Name=gpu File=/dev/nvidia[2-3]\nName=shard Count=4 File=/dev/nvidia3\n", "1", {3}),
        ("Name=gpu File=/dev/nvidia[3-4]\n", "1", ALL),
        (GRES_CONF, "2", ALL),
        (GRES_CONF, "GPU-0", ALL),
        ("misspelt\n", "0", ALL),
    ],
    ids=["order", "nodes", "multiple files", "some shared", "unknown file", "past the end", "no number", "bad file"],
)
def test_positions_are_mapped_and_every_gpu_is_paused_where_that_is_uncertain(gres_conf, positions, paused):
    run_prolog(gres_conf, positions)
    during_the_job = withheld()
    run_epilog()

    assert during_the_job == paused, guest("slurmd -G -f /tmp/other/slurm.conf 2>&1 || true")


def test_every_gpu_is_paused_if_slurmd_hangs():
    guest("install /dev/stdin /usr/local/sbin/slurmd", stdin=b"#!/bin/sh\ntrap '' TERM\nsleep 600")

    run_prolog(GRES_CONF, "0")

    guest("rm /usr/local/sbin/slurmd")
    assert withheld() == ALL
    run_epilog()


def test_the_prologs_time_limits_add_up_to_less_than_slurms_message_timeout():
    prolog = guest("cat /etc/slurm/prolog.d/meris-agent")
    limits = {name: float(seconds) for name, seconds in re.findall(r"^(\w+)_seconds=(.+)", prolog, re.MULTILINE)}
    (message_timeout,) = re.findall(r"MessageTimeout += (\d+) sec", guest("scontrol show config"))

    assert limits["lookup"] + 2 * limits["pause"] < int(message_timeout)


def test_an_epilog_without_a_prolog_leaves_other_pauses():
    guest("meris-agent pause --gpu /dev/nvidia0")

    run_epilog()

    assert withheld() == {0}
    guest("meris-agent unpause")


def test_jobs_still_run_when_the_agent_is_broken_or_removed(site):
    guest("mv /usr/bin/meris-agent /usr/bin/meris-agent.real; cp /bin/false /usr/bin/meris-agent")
    assert guest("srun --quiet --gres=gpu:1 echo ran") == "ran"
    await_no_jobs()
    warnings = "journalctl --identifier=meris-agent-slurm --priority=warning"
    eventually(lambda: "may stay paused" in guest(warnings), "the epilog's warning")
    guest("mv /usr/bin/meris-agent.real /usr/bin/meris-agent")

    assert site.changes("remove.yml") > 0

    assert guest("srun --quiet --gres=gpu:1 echo ran") == "ran"
