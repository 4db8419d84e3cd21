//! The state folder misbehaves under a running agent, and commands miss the agent.

use std::fs;

use serde_json::json;

use crate::support::agent::column;
use crate::support::rig::{Rig, gpu_id};
use crate::support::sandbox::Sandbox;
use crate::support::{assert_says, for_each_at_once, wait_until};

#[test]
fn a_deleted_file_or_folder_costs_no_token_no_session_and_no_code() {
    for_each_at_once(["state/state.json", "state"], |name| {
        let sandbox = Sandbox::start();
        let rig = Rig::paired(&sandbox);
        rig.offer_codes(&sandbox, 1);
        let agent = rig.start_until(&["connected"]);
        let token = rig.token();

        // Moved, as the agent might put a file back in the middle of a slower deletion.
        fs::rename(rig.path(name), rig.path("gone")).unwrap();

        wait_until("the token to be saved again", || !rig.devices().is_empty());
        assert_eq!(rig.token(), token);
        wait_until("the socket", || rig.path("state/agent.sock").exists());
        rig.run(&["run"]).exits(1).says(&["only one `run`"]);
        assert_eq!((sandbox.pairings(), column(&sandbox.devices(), "connections")), ([1, 0], vec![json!(1)]));
        rig.run(&["pause"]).exits(0);
        assert_says(agent.stop(), &["was saved again"]);
    });
}

#[test]
fn a_deleted_folder_ends_no_pause() {
    for_each_at_once(["state/pauses", "state"], |name| {
        let sandbox = Sandbox::start();
        let rig = Rig::paired(&sandbox);
        let agent = rig.start_until(&["connected"]);
        rig.run(&["pause", "--id", "render"]).exits(0);

        fs::rename(rig.path(name), rig.path("gone")).unwrap();

        wait_until("the pause to be saved again", || agent.process.stderr().contains("the pauses had disappeared"));
        assert_eq!(agent.status()["gpus"][0]["state"], "withheld");
        assert_eq!(column(&sandbox.devices(), "connections"), [1]);
        rig.run(&["unpause", "--id", "render"]).exits(0).says(&["ended 1 pause"]);
        agent.wait_for_states(&["connected"]);
    });
}

#[test]
fn a_file_that_is_deleted_just_before_the_agent_stops_is_saved_again() {
    let sandbox = Sandbox::start();
    let rig = Rig::paired(&sandbox);
    let agent = rig.start_until(&["connected"]);
    let token = rig.token();
    fs::remove_file(rig.path("state/state.json")).unwrap();
    agent.stop();
    assert_eq!(rig.token(), token);
}

#[test]
fn without_its_lock_file_the_agent_is_still_found_and_still_alone() {
    let sandbox = Sandbox::start();
    let rig = Rig::paired(&sandbox);
    let _agent = rig.start_until(&["connected"]);
    fs::remove_file(rig.path("state/run.lock")).unwrap();
    rig.run(&["release"]).exits(0);
    assert_eq!(column(&sandbox.devices(), "connected"), [false]);
    rig.run(&["run"]).exits(1).says(&["only one `run`"]);
}

#[test]
fn commands_change_and_spend_nothing_beside_an_agent_on_another_folder() {
    let sandbox = Sandbox::start();
    let mut rig = Rig::paired(&sandbox);
    let _agent = rig.start_until(&["connected"]);
    let (theirs, other, code) = (rig.path("state"), rig.path("other"), sandbox.code());
    rig.set("state_dir", &other);
    for command in [&["release"][..], &["pause"], &["unpause"], &["resume"], &["status"], &["pair", &code]] {
        rig.run(command).exits(1).says(&[theirs.to_str().unwrap(), other.to_str().unwrap(), "--state-dir"]);
    }
    rig.run(&["pause", "--", "echo", "started"]).exits(0).says(&["started", "may still be offered"]);
    assert_eq!((other.exists(), sandbox.pairings()), (false, [1, 0]));

    rig.run(&["pair", &code, "--state-dir", other.to_str().unwrap()]).exits(0).says(&["warning: an agent"]);
    rig.run(&["pause", "--state-dir", theirs.to_str().unwrap()]).exits(0);
}

#[test]
fn taking_gpus_back_from_one_agent_names_a_second_that_goes_on_lending() {
    let sandbox = Sandbox::start();
    let mut rig = Rig::new(&sandbox.url);
    let (own, other) = (rig.path("state"), rig.path("other"));
    let _own = rig.start_until(&["unpaired"]);
    let _other = rig.set("state_dir", &other).spawn(&["run"]);
    wait_until("the second agent", || other.join("agent.sock").exists());
    rig.set("state_dir", &own);

    for command in ["pause", "release"] {
        rig.run(&[command]).exits(0).says(&[other.to_str().unwrap(), "may go on lending"]);
        assert_eq!(rig.run(&[command, "--state-dir", own.to_str().unwrap()]).exits(0).stderr(), "");
    }
}

#[test]
fn a_user_unit_that_keeps_its_state_under_config_is_noticed_without_a_port() {
    let sandbox = Sandbox::start();
    let mut rig = Rig::new(&sandbox.url);
    let home = rig.path("home");
    rig.variables.insert("HOME", home.display().to_string());
    let _agent = rig.set("metrics.listen", "off").set("state_dir", home.join(".config/meris-agent")).spawn(&["run"]);
    wait_until("the agent", || rig.run(&["status", "--json"]).json()["pid"].is_number());

    rig.set("state_dir", home.join(".local/state/meris-agent"));
    rig.run(&["release"]).exits(1).says(&[".config/meris-agent"]);
}

#[test]
fn undoing_a_release_adopts_no_foreign_token_and_adopt_does() {
    let sandbox = Sandbox::start();
    let rig = Rig::paired(&sandbox);
    rig.gpus(&["card bus=7", "card bus=8"]);
    let agent = rig.start_until(&["foreign"]);
    let gpu = gpu_id(7);
    let undoings: [&[&str]; 2] = [&["resume", "--gpu", &gpu, "--json"], &["resume", "--json"]];
    for resume in undoings {
        rig.run(&["release", "--gpu", &gpu]).exits(0);
        assert_eq!(rig.run(resume).exits(0).json()["adopted"], false);
    }
    assert_says(&agent.wait_for_states(&["foreign"])["reasons"], &["resume --adopt"]);

    rig.run(&["resume", "--adopt"]).exits(0).says(&["adopted"]);
    agent.wait_for_states(&["connected"]);
}
