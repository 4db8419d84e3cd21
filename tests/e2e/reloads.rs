//! The settings in force, while their file and the host's zone change under a running agent.

use std::fs;
use std::os::unix::fs::symlink;
use std::time::UNIX_EPOCH;

use rustix::process::Signal;
use serde_json::json;

use crate::support::namespace::{execute, isolated};
use crate::support::rig::{Rig, gpu_id};
use crate::support::sandbox::Sandbox;
use crate::support::{assert_says, replace_file};

#[test]
fn a_file_that_is_not_in_force_is_pointed_out_until_it_is_reloaded() {
    let sandbox = Sandbox::start();
    let mut rig = Rig::paired(&sandbox);
    let hash_of_file = |rig: &Rig| rig.run(&["check", "--json"]).exits(0).json()["config_hash"].clone();
    let mut agent = rig.start_until(&["connected"]);
    let first_hash = hash_of_file(&rig);

    rig.set("lend.max_temperature", 120);

    let status = agent.wait_for_status("the change to be seen", |status| !status["config_pending"].is_null());
    assert_eq!(status["config_pending"], json!({"action": "reload", "keys": ["lend.max_temperature"]}));
    assert_eq!(status["config_hash"], first_hash);
    rig.run(&["status"]).says(&["needs a reload"]);

    agent.process.signal(Signal::HUP);

    let new_hash = hash_of_file(&rig);
    assert_ne!(new_hash, first_hash);
    agent.wait_for_metric("meris_config_info", &[new_hash.as_str().unwrap()], 1.0);
    assert!(agent.status()["config_pending"].is_null());
    assert_says(agent.stop(), &["lend.max_temperature changed from", "120"]);
}

#[test]
fn a_swapped_configmap_is_taken_with_no_signal_and_an_empty_one_is_refused() {
    let sandbox = Sandbox::start();
    let mut rig = Rig::paired(&sandbox);
    rig.set("reload_on_change", true);
    let settings = fs::read_to_string(rig.path("agent.toml")).unwrap();
    let publish = |version: &str, text: &str| {
        fs::create_dir(rig.path(version)).unwrap();
        fs::write(rig.path(version).join("agent.toml"), text).unwrap();
        symlink(version, rig.path("..next")).unwrap();
        fs::rename(rig.path("..next"), rig.path("..data")).unwrap();
    };
    publish("..1", &settings);
    fs::remove_file(rig.path("agent.toml")).unwrap();
    symlink("..data/agent.toml", rig.path("agent.toml")).unwrap();
    let agent = rig.start_until(&["connected"]);

    publish("..2", &format!("{settings}gpus.exclude = ['{}']\n", gpu_id(1)));
    let excluded = agent.wait_for_status("the GPU to be excluded", |status| status["gpus"][0]["lent"] == false);

    publish("..3", "");
    agent.wait_for_warning("is now empty");
    assert_eq!(agent.status()["config_hash"], excluded["config_hash"]);
}

/// A zone file of version 1, with no name and no transitions.
fn zone_file(hours_east: i32) -> Vec<u8> {
    let counts = [0u32, 0, 0, 0, 1, 4].map(u32::to_be_bytes).concat();
    [b"TZif", &[0; 16][..], &counts, &(hours_east * 3600).to_be_bytes(), b"\0\0ZZZ\0"].concat()
}

#[test]
#[ignore = "needs root and namespaces"]
fn a_schedule_follows_a_copied_localtime_and_its_change() {
    isolated(|| {
        let sandbox = Sandbox::start();
        let mut rig = Rig::paired(&sandbox);
        execute("mount -t tmpfs none /etc");
        fs::write("/etc/localtime", zone_file(9)).unwrap();
        let hour = (UNIX_EPOCH.elapsed().unwrap().as_secs() / 3600 + 9) % 24;
        rig.set("lend.schedule", format!("{hour:02}:00-{:02}:00", (hour + 2) % 24));
        let agent = rig.start_until(&["connected"]);

        replace_file("/etc/localtime".as_ref(), zone_file(-3));

        agent.wait_for_states(&["withheld"]);
    });
}
