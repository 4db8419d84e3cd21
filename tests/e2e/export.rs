//! `export`: which tokens are written, under which names.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use crate::support::namespace::{execute, isolated};
use crate::support::process::{Process, run_with_input};
use crate::support::rig::{NO_SERVER, Rig, gpu_id};
use crate::support::{for_each_at_once, replace_file};

fn print(rig: &Rig) -> Process {
    rig.run(&["export", "--output", "-"])
}

fn sheet(lines: &[&str]) -> String {
    let lines: String = lines.iter().map(|line| format!("{line},{NO_SERVER}\n")).collect();
    format!("name,token,server\n{lines}")
}

/// Three GPUs, paired from the last to the first under names that say nothing of their order.
fn three_paired_gpus() -> Rig {
    let rig = Rig::per_card(NO_SERVER, &["", "", ""]);
    for bus in [3, 2, 1] {
        let arguments = ["pair", "--token-file", "-", "--gpu", &gpu_id(bus), "--name", &format!("card {bus}")];
        run_with_input(&mut rig.command(&arguments), &format!("mw_{bus}")).exits(0);
    }
    rig
}

#[test]
fn a_hosts_line_is_replaced_with_a_warning_and_no_token_is_lost() {
    let rig = Rig::with_token(NO_SERVER, "mw_new");
    let file = rig.path("tokens.csv");
    let link = rig.path("link.csv");
    fs::write(&file, sheet(&["RIG,mw_old", "other,mw_other"])).unwrap();
    symlink(&file, &link).unwrap();

    let mut export = rig.run(&["export", "--json", "--output", link.to_str().unwrap()]);

    assert_eq!(export.exits(0).json()["exported"], json!([{"name": "rig", "paired_as": "rig", "gpu": null}]));
    assert!(!(export.stdout() + &export.stderr()).contains("mw_"));
    assert_eq!(fs::read_to_string(&file).unwrap(), sheet(&["# replaced: RIG,mw_old", "other,mw_other", "rig,mw_new"]));
    assert_eq!(export.says(&["replaced another token of RIG"]).json()["replaced"], json!(["RIG"]));
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(link.is_symlink());
}

#[test]
fn gpus_are_named_by_their_position_among_those_that_would_be_lent() {
    let mut rig = three_paired_gpus();
    assert_eq!(print(&rig).exits(0).stdout(), sheet(&["rig-gpu0,mw_1", "rig-gpu1,mw_2", "rig-gpu2,mw_3"]));

    rig.set("gpus.exclude", [gpu_id(2)]);

    let mut export = print(&rig);
    assert_eq!(export.exits(0).says(&["card 2 is not exported"]).stdout(), sheet(&["rig-gpu0,mw_1", "rig-gpu1,mw_3"]));
}

#[test]
fn a_gpu_that_is_down_keeps_its_line_until_it_is_unpaired() {
    let rig = three_paired_gpus();
    let file = rig.path("tokens.csv");
    let export = || rig.run(&["export", "--output", file.to_str().unwrap()]);
    export().exits(0);
    let before = fs::read_to_string(&file).unwrap();

    // While the driver lists it, the others keep their numbers.
    rig.gpus(&["card fault=lost", "card", "card"]);
    export().exits(0);
    assert_eq!(fs::read_to_string(&file).unwrap(), before);

    rig.gpus(&["card bus=2", "card bus=3"]);
    export().exits(1).says(&["line 2 would lose the token", "unpair --gpu"]);
    assert_eq!(fs::read_to_string(&file).unwrap(), before);
    rig.run(&["unpair", "--gpu", &gpu_id(1)]).exits(0);
    export().exits(0);
}

#[test]
fn a_drained_host_exports_the_same_names() {
    let rig = three_paired_gpus();
    let before = print(&rig).exits(0).stdout();
    for release in [&["release", "--gpu", &gpu_id(1)][..], &["release"]] {
        rig.run(release).exits(0);
        assert_eq!(print(&rig).exits(0).stdout(), before);
    }
}

#[test]
fn a_foreign_or_rejected_token_is_named_and_left_out() {
    for (field, value, word) in [("gpu_uuids", json!(["GPU-elsewhere"]), "foreign"), ("rejected", json!(0), "rejected")]
    {
        let rig = Rig::with_token(NO_SERVER, "mw_a");
        let mut state = rig.state();
        state["devices"][0][field] = value;
        replace_file(&rig.path("state/state.json"), state.to_string());

        assert_eq!(print(&rig).exits(1).says(&["rig is not exported", word]).stdout(), sheet(&[]));
    }
}

#[test]
fn a_host_with_no_token_for_these_settings_says_which_it_has() {
    print(&Rig::new(NO_SERVER)).exits(1).says(&["meris-agent pair CODE"]);
    print(Rig::with_token(NO_SERVER, "mw_a").set("mode", "per-card")).exits(1).says(&["--mode per-host"]);
}

#[test]
fn hosts_that_export_to_one_file_at_once_all_get_their_line() {
    let rig = Rig::with_token(NO_SERVER, "mw_a");
    let file = rig.path("tokens.csv");

    for_each_at_once(0..6, |n| {
        rig.run(&["export", "--output", file.to_str().unwrap(), "--set", &format!("name=rig-{n}")]).exits(0);
    });

    assert_eq!(fs::read_to_string(&file).unwrap().lines().count(), 7);
}

#[test]
#[ignore = "needs root and namespaces"]
fn a_file_that_is_mounted_into_a_container_is_written_in_place() {
    isolated(|| {
        let rig = Rig::with_token(NO_SERVER, "mw_new");
        let [outside, inside] = ["outside.csv", "inside.csv"].map(|name| rig.path(name).display().to_string());
        fs::write(&outside, sheet(&["rig,mw_old", "other,mw_other"])).unwrap();
        fs::write(&inside, "").unwrap();
        execute(&format!("mount --bind {outside} {inside}"));

        rig.run(&["export", "--output", &inside]).exits(0);

        execute(&format!("umount {inside}"));
        let expected = sheet(&["# replaced: rig,mw_old", "other,mw_other", "rig,mw_new"]);
        assert_eq!(fs::read_to_string(&outside).unwrap(), expected);
    });
}
