"""The role's plugins, which run on the control node."""

import csv
import hashlib
import json
import re
import runpy
import shutil
import tomllib

import pytest
from ansible.errors import AnsibleError
from rig import BINARY, DEPLOY, attempt, sign_release

ROLE = DEPLOY / "ansible/roles/meris_agent"
CONFIG = runpy.run_path(str(ROLE / "filter_plugins/meris_agent_config.py"))
HOURS = runpy.run_path(str(ROLE / "filter_plugins/meris_agent_hours.py"))
SCRAPE = runpy.run_path(str(ROLE / "filter_plugins/meris_agent_scrape.py"))
SIGNED = runpy.run_path(str(ROLE / "lookup_plugins/meris_agent_signed.py"))
TOKENS = runpy.run_path(str(ROLE / "lookup_plugins/meris_agent_own_tokens.py"))
SHEETS = json.loads((DEPLOY.parent / "tests/fixtures/token-sheets.json").read_text())
# What the role says where it stops, by the cases' word for the problem.
REFUSALS = {"cut": "half a copy", "near_name": "set name", "no_name_column": "call that one `name`"}


def entries_in(case):
    return TOKENS["read_entries"](TOKENS["decode"](case["sheet"].encode(case["encoding"])))


def judged_by_the_agent(file, name, mode):
    """How many of the sheet's tokens the agent can use, and whether it warns of the rest."""
    settings = [f"server={SHEETS['server']}", f"name={name}", f"mode={mode}", f"pairing.tokens_file={file}"]
    done = attempt(BINARY, "check", "--config=/dev/null", *(f"--set={setting}" for setting in settings))
    (count,) = re.findall(rb"tokens in the sheet: (\d+)", done.stdout)
    return int(count), str(file) in done.stderr.decode()


@pytest.mark.parametrize("case", SHEETS["cases"], ids=[case["about"] for case in SHEETS["cases"]])
def test_a_host_gets_from_the_role_what_the_agent_finds_in_the_whole_sheet(case, tmp_path):
    try:
        entries = entries_in(case)
        sheets = {mode: TOKENS["own_sheet"](entries, case["name"], mode) for mode in ("per-host", "per-card")}
    except TOKENS["SheetError"] as error:
        assert REFUSALS[case["problem"]] in str(error)
        assert "mw_" not in str(error)
        return

    given = {
        (row["name"].lower(), row["token"]) for text in sheets.values() for row in csv.DictReader(text.split("\n"))
    }
    assert given >= set(case["tokens"].items())
    assert {re.sub(r"-gpu\d$", "", name) for name, _ in given} <= {case["name"].lower()}
    usable = 0
    is_told = bool(TOKENS["skipped_lines"](entries))
    for mode, text in sheets.items():
        (tmp_path / mode).write_text(text)
        count, warns = judged_by_the_agent(tmp_path / mode, case["name"], mode)
        usable += count
        is_told |= warns
    assert (usable, is_told) == (len(case["tokens"]), case["problem"] is not None)


def test_the_mode_decides_whose_a_name_with_a_gpus_number_is():
    entries = TOKENS["read_entries"]("lab,mw_a\nlab-gpu1,mw_b\nlab-gpu1-gpu0,mw_c\nlab-gpu01,mw_d\n")

    assert TOKENS["own_sheet"](entries, "lab", "per-host").split() == ["name,token,server", "lab,mw_a,"]
    assert TOKENS["own_sheet"](entries, "lab", "per-card").split() == ["name,token,server", "lab-gpu1,mw_b,"]


def test_a_rule_may_name_its_keys_with_dots_or_in_tables():
    rule = {"model": 'RTX "3090"', "lend.max_temperature": 75, "lend": {"schedule": "22:00-06:00"}}
    config = {"gpus": {"rules": [rule]}}

    (written,) = tomllib.loads(CONFIG["to_toml"](config))["gpus"]["rules"]

    assert written == {"model": 'RTX "3090"', "lend": {"max_temperature": 75, "schedule": "22:00-06:00"}}
    assert CONFIG["config_problems"](config) == []


def test_a_misspelt_key_in_a_rule_is_named():
    config = {"gpus": {"rules": [{"model": "T4"}, {"model": "L4", "lend": {"shedule": "Sat"}}]}}

    problems = CONFIG["config_problems"](config)

    assert problems == ["entry 2 of gpus.rules has no key `lend.shedule`; did you mean `lend.schedule`?"]


def listening_on(address):
    return {"meris_agent_config": {"metrics": {"listen": address}}}


@pytest.mark.parametrize(
    ("variables", "targets"),
    [
        ({}, []),
        (listening_on("127.0.0.2:9477"), []),
        (listening_on("[::1]:9477"), []),
        (listening_on(False), []),
        (listening_on("OFF"), []),
        (listening_on("[::]:9000"), ["rig:9000"]),
        (listening_on("0.0.0.0:9477") | {"ansible_host": "2001:db8::1"}, ["[2001:db8::1]:9477"]),
        (listening_on("192.0.2.7:9477") | {"ansible_host": "192.0.2.1"}, ["192.0.2.7:9477"]),
        ({"meris_agent_config": {"metrics.listen": "[::]:9477"}}, ["rig:9477"]),
        (listening_on("[::]:9477") | {"meris_agent_environment": {"MERIS_METRICS__LISTEN": "127.0.0.1:1"}}, []),
    ],
)
def test_prometheus_is_given_only_the_addresses_that_it_can_reach(variables, targets):
    plan = SCRAPE["scrape_plan"](["rig"], {"rig": variables}, "prometheus")

    assert [address for entry in plan["targets"] for address in entry["targets"]] == targets
    assert plan["left_out"] == ([] if targets else ["rig"])


def test_two_metrics_tokens_in_one_fleet_are_refused():
    hosts = {host: listening_on("[::]:9477") | {"meris_agent_metrics_token_file": f"/{host}"} for host in "ab"}

    with pytest.raises(AnsibleError, match="must be the same for all hosts, and is /a or /b"):
        SCRAPE["scrape_plan"](["a", "b"], hosts, "prometheus")


def test_the_hours_are_summed_and_a_missing_host_is_named():
    def history(gpus, arrivals, joules, **seconds):
        return {"gpus": gpus, "arrivals": arrivals, "joules_by_state": joules, "seconds_by_state": seconds}

    results = {
        "rig-01": history(8, 3, {"offered": 7_200_000, "busy": 1e9}, offered=36_000, busy=1_800, paused=0),
        "rig-02": {"unreachable": True, "msg": "no route\nto host"},
        "rig-03": history(1, 1, {}, dry_run=7_200, busy=1_800),
    }

    assert HOURS["hours_lines"](results.items()) == [
        "host    GPUs  offered h  dry_run h  busy h  arrivals  kWh offered",
        "rig-01     8       10.0        0.0     0.5         3          2.0",
        "rig-03     1        0.0        2.0     0.5         1          0.0",
        "total      9       10.0        2.0     1.0         4          2.0",
        "rig-02 is not counted: no route to host",
    ]


@pytest.fixture(scope="module")
def signed_release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    for version in ("1", "2"):
        (folder / f"meris-agent_{version}.deb").write_text(f"version {version}")
    sign_release(folder, folder / "public.asc")
    SIGNED["check"](folder / "meris-agent_2.deb", folder / "public.asc")
    return folder


def pass_off_an_older_package(folder):
    shutil.copy(folder / "meris-agent_1.deb", folder / "meris-agent_2.deb")


def change_the_package_and_its_checksum(folder):
    (folder / "meris-agent_2.deb").write_bytes(b"other")
    (folder / "SHA256SUMS").write_text(f"{hashlib.sha256(b'other').hexdigest()}  meris-agent_2.deb\n")


@pytest.mark.parametrize(
    ("change", "refusal"),
    [
        (pass_off_an_older_package, "is not the file that was signed"),
        (change_the_package_and_its_checksum, "has no valid signature"),
        (lambda folder: sign_release(folder, folder / "other.asc"), "has no valid signature"),
        (lambda folder: (folder / "SHA256SUMS.asc").unlink(), "has no file .*SHA256SUMS.asc"),
        (lambda folder: (folder / "public.asc").write_text(""), "holds no OpenPGP public key"),
    ],
    ids=["older package", "new checksum", "other key", "no signature", "no key"],
)
def test_a_release_that_was_tampered_with_is_refused(signed_release, tmp_path, change, refusal):
    folder = shutil.copytree(signed_release, tmp_path / "release")
    change(folder)

    with pytest.raises(AnsibleError, match=refusal):
        SIGNED["check"](folder / "meris-agent_2.deb", folder / "public.asc")
