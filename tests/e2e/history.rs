//! The record, from the running agent to `history` and `status`.

use std::fs;

use serde_json::Value;

use crate::support::agent::column;
use crate::support::rig::{NO_SERVER, Rig, gpu_id};
use crate::support::sandbox::Sandbox;
use crate::support::{assert_says, wait_until};

fn gpus(rig: &Rig, options: &[&str]) -> Value {
    rig.run(&[&["history", "--json"], options].concat()).exits(0).json()["gpus"].take()
}

fn wait_for_last_span(rig: &Rig, state: &str) {
    let last_state = || Some(gpus(rig, &[])[0]["spans"].as_array()?.last()?["state"].clone());
    wait_until(&format!("the history to end in {state}"), || last_state().is_some_and(|last| last == state));
}

#[test]
fn it_is_current_while_the_agent_runs_and_outlives_it() {
    let sandbox = Sandbox::start();
    let rig = Rig::paired(&sandbox);
    rig.run(&["history"]).exits(0).says(&["there is no record"]);

    let agent = rig.start_until(&["connected"]);
    wait_for_last_span(&rig, "offered");
    rig.run(&["pause", "--reason", "a render"]).exits(0);
    wait_for_last_span(&rig, "withheld");
    rig.run(&["history", "--at", "now"]).exits(0).says(&["0 of 1 GPU offered", "a pause", "a render"]);
    agent.stop();

    let gpu = &gpus(&rig, &[])[0];
    let states = column(&gpu["spans"], "state");
    assert!(
        states.contains(&"offered".into()) && states.ends_with(&["withheld", "stopped"].map(Value::from)),
        "{gpu:#}"
    );
    assert_eq!((&gpu["id"], &gpu["arrivals"]), (&gpu_id(1).into(), &1.into()));
    rig.run(&["history"]).exits(0).says(&["GPU-hours offered", "TOOK A GPU BACK"]);
    rig.run(&["history", "--csv"]).exits(0).says(&["gpu,from,to,state,reason,detail", ",withheld,paused,"]);

    let agent = rig.start_until(&["withheld"]);
    let status = agent.wait_for_status("the earlier hours", |status| status["seconds_offered"].is_object());
    assert_eq!(status["seconds_offered"]["last_7_days"], gpu["seconds_by_state"]["offered"]);
    rig.run(&["status"]).says(&["GPU-hours offered today", "in the last 7 days"]);
}

#[test]
fn gpus_are_selected_from_the_record_alone() {
    let rig = Rig::new(NO_SERVER);
    rig.gpus(&["card", "card"]);
    let agent = rig.start();
    wait_for_last_span(&rig, "offline");
    agent.stop();

    rig.gpus(&["init 9"]);
    for selector in ["1", "0000:02:00.0", &gpu_id(2).to_lowercase()] {
        assert_eq!(column(&gpus(&rig, &["--gpu", selector]), "id"), [gpu_id(2)]);
    }
    rig.run(&["history", "--gpu", "7"]).exits(2).says(&["no GPU is \"7\""]);
    rig.run(&["history", "--at", "1h"]).exits(0).says(&["doesn't go back that far"]);
    rig.run(&["history", "--since", "soon"]).exits(2).says(&["--since \"soon\" is not a time"]);
    rig.run(&["history", "--since", "1h", "--until", "2h"]).exits(2).says(&["ends before it starts"]);
}

#[test]
fn a_record_that_cannot_be_written_stops_nothing_else() {
    let sandbox = Sandbox::start();
    let rig = Rig::paired(&sandbox);
    fs::write(rig.path("state/history"), "a file in the folder's place").unwrap();
    let agent = rig.start_until(&["connected"]);
    wait_for_last_span(&rig, "offered");
    assert_says(agent.stop(), &["cannot record the history in"]);
}

#[test]
fn nothing_is_kept_while_it_is_off() {
    let sandbox = Sandbox::start();
    let mut rig = Rig::paired(&sandbox);
    let agent = rig.set("history.keep", "off").start_until(&["connected"]);
    assert_eq!(agent.status()["seconds_offered"], Value::Null);
    agent.stop();
    assert!(!rig.path("state/history").exists());
    rig.run(&["history"]).exits(0).says(&["history.keep is \"off\"", "there is no record"]);
}
