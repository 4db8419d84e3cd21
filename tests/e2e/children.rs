//! The backends' child processes: how many there are, and what they leave behind.

use std::fs;

use serde_json::json;

use crate::support::agent::{Agent, column};
use crate::support::rig::{NO_SERVER, Rig};
use crate::support::wait_until;

/// Also those that have ended and haven't been reaped.
fn children(agent: &Agent) -> usize {
    let pid = agent.process.pid();
    fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap().split_whitespace().count()
}

#[test]
fn sixteen_gpus_that_take_two_seconds_each_are_read_by_a_child_or_two() {
    let mut rig = Rig::per_card(NO_SERVER, &["slow=util:2000"; 16]);
    // At the default, one second's delay on a busy test machine would pass for a hang.
    rig.set("telemetry.timeout", "10s");
    let agent = rig.start();
    for percent in [7, 8, 9] {
        rig.gpus(&[format!("card slow=util:2000 util={percent}").as_str(); 16]);
        agent.wait_for_status("fresh readings of all", |status| {
            let readings = column(&status["gpus"], "reading");
            readings.len() == 16 && readings.iter().all(|reading| reading["compute_percent"] == f64::from(percent))
        });
    }
    wait_until("two children at most", || children(&agent) <= 2);
}

#[test]
fn a_plugins_orphans_are_reaped_whatever_their_group() {
    let mut rig = Rig::new(NO_SERVER);
    let log = rig.path("reads");
    rig.plugin(
        "extra",
        json!({"pci": "0000:09:00.0"}),
        &format!("(true &); (setsid true &); echo >> {}", log.display()),
    );
    let agent = rig.start();
    wait_until("three reads", || fs::read(&log).is_ok_and(|lines| lines.len() >= 3));
    wait_until("only NVML's child and the plugin", || children(&agent) == 2);
}

#[test]
fn a_plugin_that_cannot_be_started_is_named_with_the_reason() {
    let mut rig = Rig::new(NO_SERVER);
    rig.set("telemetry.backends", ["extra"]);
    let plugin = "[[telemetry.plugins]]\nname = 'extra'\ncommand = ['no-such-plugin']\n";
    let settings = fs::read_to_string(rig.path("agent.toml")).unwrap();
    fs::write(rig.path("agent.toml"), settings + plugin).unwrap();
    let mut gpus = rig.run(&["gpus"]);
    gpus.wait();
    gpus.says(&["no-such-plugin can't be started", "No such file"]);
}

#[test]
fn a_gpu_that_nvml_cannot_open_keeps_its_reason() {
    let rig = Rig::per_card(NO_SERVER, &["", "fault=lost"]);
    rig.run(&["gpus"]).exits(0).says(&["doesn't answer"]);
    rig.gpus(&["card fault=lost"]);
    rig.start().wait_for_status("the reason", |status| status["reasons"].to_string().contains("doesn't answer"));
}
