//! Pauses, the owner's check, the Kubernetes socket and reloads, through the real binary.

use std::fs;
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;

use rustix::process::Signal;
use serde_json::json;

use crate::support::agent::{Agent, column};
use crate::support::rig::{NO_SERVER, Rig, gpu_id};
use crate::support::sandbox::Sandbox;
use crate::support::scripted::Server;
use crate::support::{assert_says, wait_until};

fn two_gpus(sandbox: &Sandbox) -> (Rig, Agent) {
    let rig = Rig::per_card(&sandbox.url, &["", ""]);
    rig.offer_codes(sandbox, 2);
    let agent = rig.start_until(&["connected"; 2]);
    (rig, agent)
}

#[test]
fn pause_returns_once_the_gpu_has_left_and_unpause_names_what_remains() {
    let sandbox = Sandbox::start();
    let (rig, agent) = two_gpus(&sandbox);
    rig.run(&["pause", "--gpu", "1", "--reason", "a\x1b[2J render"]).exits(0);
    assert_eq!(column(&agent.status()["sessions"], "offered_gpus"), [json!([gpu_id(1)]), json!([])]);
    assert_eq!(agent.status()["gpus"][1]["withheld"][0]["detail"], "a [2J render");

    rig.run(&["pause", "--id", "../job 7"]).exits(0);
    rig.run(&["status"]).exits(0);
    rig.run(&["unpause"]).exits(0).says(&["ended 1 pause", "still paused", "../job 7"]);
    rig.run(&["unpause", "--id", "../job 7", "--gpu", "0000:02:00.0"]).exits(0);
    agent.wait_for_states(&["withheld", "connected"]);
    assert_eq!(rig.run(&["unpause", "--json"]).exits(0).json()["changed"], false);
    rig.run(&["pause", "--gpu", "7"]).exits(2).says(&["no GPU is"]);
}

#[test]
fn pause_returns_though_the_server_has_stopped_answering() {
    let server = Server::start();
    let rig = Rig::with_token(&server.url, "mw_any");
    let _agent = rig.start();
    let mut session = server.welcome();
    rig.run(&["pause"]).exits(0);
    assert_eq!(session.answer(), Err(1001));
}

#[test]
fn a_pause_binds_the_next_agent_and_one_that_is_stuck() {
    let sandbox = Sandbox::start();
    let rig = Rig::paired(&sandbox);
    let no_agent = format!("no agent is running on {}", rig.path("state").display());
    rig.run(&["pause", "--until", "reboot"]).exits(0).says(&[&no_agent]);
    let mut agent = rig.start_until(&["withheld"]);
    assert_eq!(column(&sandbox.devices(), "connections"), [0]);
    rig.run(&["unpause"]).exits(0);
    agent.wait_for_states(&["connected"]);

    agent.process.signal(Signal::STOP);
    rig.run(&["pause", "--", "echo", "started"]).exits(0).says(&["started", "may still be offered"]);
    rig.run(&["pause"]).exits(1).says(&["the pause is stored"]);
    agent.process.signal(Signal::CONT);
    agent.wait_for_states(&["withheld"]);
}

#[test]
fn a_commands_pause_lasts_exactly_as_long_as_the_command() {
    let sandbox = Sandbox::start();
    let (rig, agent) = two_gpus(&sandbox);
    // It closes whatever it has inherited, and leaves a child behind.
    let script = "for fd in 3 4 5 6 7 8 9; do eval \"exec $fd>&-\"; done; sleep 20 & echo $$; wait";
    let mut job = rig.spawn(&["pause", "--gpu", "0", "--", "sh", "-c", script]);
    wait_until("the command to start", || job.stdout().ends_with('\n'));
    assert_eq!(job.stdout(), format!("{}\n", job.pid()), "the command is the process that was started");
    rig.run(&["unpause"]).exits(0).says(&["while sh runs"]);
    agent.wait_for_states(&["withheld", "connected"]);

    assert_eq!(job.signal(Signal::KILL).wait().signal(), Some(Signal::KILL.as_raw()));
    agent.wait_for_states(&["connected"; 2]);
    rig.run(&["pause", "--", "sh", "-c", "exit 7"]).exits(7);
    rig.run(&["pause", "--", "no-such-program"]).exits(127);
}

#[test]
fn a_command_starts_with_every_gpu_paused_where_a_hung_driver_cannot_say_which_is_meant() {
    let rig = Rig::per_card(NO_SERVER, &["fault=hang", ""]);
    let mut job = rig.run(&["pause", "--gpu", "0", "--json", "--", "true"]);
    job.exits(0).says(&["so all are paused"]);
    assert!(job.json()["pause"]["gpus"].is_null());
}

#[test]
fn a_damaged_pause_withholds_until_it_is_cleared() {
    let sandbox = Sandbox::start();
    let (rig, agent) = two_gpus(&sandbox);
    fs::write(rig.path("state/pauses/1.json"), "{").unwrap();
    agent.wait_for_states(&["withheld"; 2]);
    agent.wait_for_warning("unpause --all");
    rig.run(&["unpause", "--all"]).exits(0);
    agent.wait_for_states(&["connected"; 2]);
}

#[test]
fn with_no_port_and_a_broken_file_the_owner_can_still_pause() {
    let sandbox = Sandbox::start();
    let mut rig = Rig::paired(&sandbox);
    let _agent = rig.set("metrics.listen", "off").spawn(&["run"]);
    sandbox.wait_for_device("rig", |device| device["statuses"] != 0);

    rig.set("busy.windw", "5s");
    rig.run(&["pause", "--gpu", "0", "--for", "1h"]).exits(0).says(&["busy.windw", "paused"]);
    assert_eq!(rig.run(&["status", "--json"]).exits(0).json()["gpus"][0]["state"], "withheld");
    rig.run(&["unpause"]).exits(0);
    sandbox.wait_for_device("rig", |device| device["connections"] == 2);
}

#[test]
fn a_gpu_that_refuses_its_load_until_a_reset_is_withheld_until_it_answers_again() {
    let sandbox = Sandbox::start();
    let mut rig = Rig::paired(&sandbox);
    let agent = rig.set("lend.return_after", "0s").start_until(&["connected"]);

    // 16 is NVML_ERROR_RESET_REQUIRED.
    rig.gpus(&["card util=-16 total=-16"]);
    let status = agent.wait_for_states(&["withheld"]);
    assert_says(&status["gpus"][0]["withheld"], &["fault", "needs a reset"]);

    rig.gpus(&["card"]);
    agent.wait_for_states(&["connected"]);
}

#[test]
fn the_port_takes_no_command() {
    let rig = Rig::new(NO_SERVER);
    assert_eq!(crate::support::client::ask(rig.start().address, "POST /refresh", "").0, 405);
}

#[test]
fn the_owners_check_withholds_with_its_first_line_until_it_passes() {
    let sandbox = Sandbox::start();
    let mut rig = Rig::paired(&sandbox);
    let switch = rig.path("cheap");
    let script = format!("test -e {} && exit; echo power costs 0.41; echo more; exit 1", switch.display());
    rig.set("lend.check", ["sh", "-c", &script]).set("lend.check_every", "1s").set("lend.return_after", "0s");
    let agent = rig.start();
    agent.wait_for_status("its answer", |status| status["gpus"][0]["withheld"][0]["detail"] == "power costs 0.41");
    assert_eq!(column(&sandbox.devices(), "connections"), [0]);
    fs::write(switch, "").unwrap();
    agent.wait_for_states(&["connected"]);
}

#[test]
fn nothing_is_offered_before_the_kubelet_has_answered() {
    let sandbox = Sandbox::start();
    let mut rig = Rig::per_card(&sandbox.url, &["", ""]);
    let socket = rig.path("kubernetes.sock");
    rig.set("kubernetes.socket", &socket).offer_codes(&sandbox, 2);
    let agent = rig.start_until(&["withheld"; 2]);

    let line = json!({"v": 1, "devices": [{"resource": "nvidia.com/gpu", "id": gpu_id(1), "pod": "lab/train"}]});
    let mut watcher = UnixStream::connect(socket).unwrap();
    // It ends with the agent.
    std::thread::spawn(move || {
        while writeln!(watcher, "{line}").is_ok() {
            std::thread::sleep(std::time::Duration::from_millis(500));
        }
    });
    let status = agent.wait_for_states(&["withheld", "connected"]);
    assert_says(&status["gpus"][0]["withheld"], &["kubernetes", "lab/train"]);
    assert_eq!(agent.metric("meris_kubelet_up", &[]), Some(1.0));
}

#[test]
fn sighup_applies_a_good_file_and_refuses_a_bad_one_with_the_sessions_kept() {
    let sandbox = Sandbox::start();
    let (mut rig, mut agent) = two_gpus(&sandbox);
    rig.set("busy.memory_used", "100MiB").set("name", "renamed");
    agent.process.signal(Signal::HUP);
    agent.wait_for_status("busy GPUs", |status| column(&status["gpus"], "busy") == [true; 2]);
    agent.wait_for_warning("name needs a restart");

    rig.set("busy.memory_used", "lots");
    agent.process.signal(Signal::HUP);
    agent.wait_for_metric("meris_config_reloads_total", &["refused"], 1.0);
    agent.wait_for_warning("busy.memory_used");
    assert_eq!(column(&agent.status()["gpus"], "busy"), [true; 2]);
    assert_eq!(column(&sandbox.devices(), "connections"), [1; 2]);
}
