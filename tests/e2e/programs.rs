//! Games, named programs, a check that can't start and a dry run, through the real binary.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::Value;

use crate::support::agent::{Agent, column};
use crate::support::process::{self, Process};
use crate::support::rig::{NO_SERVER, Rig};
use crate::support::sandbox::Sandbox;
use crate::support::{assert_says, replace_file};

fn wait_for_cause(agent: &Agent, cause: impl Into<Value>) {
    let cause = cause.into();
    agent.wait_for_status(&format!("the cause {cause}"), |status| {
        status["gpus"][0]["up"] == true && status["gpus"][0]["busy_cause"] == cause
    });
}

/// Makes up a process in the rig's own `/proc`. Without a command, reading its command line hangs.
fn start_process(rig: &Rig, pid: u32, name: &str, command: Option<&str>) {
    let draft = rig.path("draft");
    fs::create_dir(&draft).unwrap();
    fs::write(draft.join("stat"), format!("{pid} ({name}) S 1 {}", "0 ".repeat(20))).unwrap();
    match command {
        Some(command) => fs::write(draft.join("cmdline"), command.replace(' ', "\0")).unwrap(),
        None => {
            process::run(Command::new("mkfifo").arg(draft.join("cmdline"))).exits(0);
        }
    }
    fs::create_dir_all(rig.path("proc")).unwrap();
    fs::rename(draft, rig.path(&format!("proc/{pid}"))).unwrap();
}

#[test]
fn a_real_program_is_named_on_this_machine_and_nowhere_else() {
    let sandbox = Sandbox::start();
    let mut rig = Rig::paired(&sandbox);
    let name = format!("render-{}", std::process::id());
    std::os::unix::fs::symlink("/bin/sh", rig.path(&name)).unwrap();
    rig.set("busy.programs", [name.to_uppercase()]).set("busy.leave_after", "0s");
    let agent = rig.start_until(&["connected"]);

    let script = "while :; do sleep 1; done";
    let program = Process::start(Command::new(rig.path(&name)).args(["-c", script, "--key=hunter2"]));
    wait_for_cause(&agent, "program");
    let local = rig.run(&["status"]).says(&[&name]).stdout();
    let remote = agent.get("/status").1 + &agent.get("/metrics").1;
    drop(program);
    wait_for_cause(&agent, Value::Null);

    let log = agent.stop();
    assert_says(&log, &[&name]);
    assert!(!remote.contains(&name) && ![local, remote, log].concat().contains("hunter2"));
}

#[test]
fn a_process_whose_command_line_hangs_hides_no_game() {
    let mut rig = Rig::new(NO_SERVER);
    let proc_root = rig.path("proc");
    rig.set("lend.dry_run", true).set("telemetry.proc_root", proc_root).set("busy.games", true);
    start_process(&rig, 1, "init", Some("init"));
    start_process(&rig, 20, "stuck", None);
    let agent = rig.start_until(&["dry_run"]);

    start_process(&rig, 30, "reaper", Some("reaper SteamLaunch AppId=7 -- run.sh"));

    wait_for_cause(&agent, "game");
    rig.run(&["status"]).exits(0).says(&["steam-app-7", "busy.ignore_programs"]);
    agent.stop();
}

#[test]
fn hidden_processes_are_a_warning_once_a_program_is_named() {
    let mut rig = Rig::new(NO_SERVER);
    let proc_root = rig.path("proc");
    rig.set("lend.dry_run", true).set("telemetry.proc_root", proc_root).set("busy.programs", ["blender"]);
    rig.start().wait_for_warning("doesn't show other users' processes");
}

#[test]
fn a_check_that_cannot_start_says_why_and_differs_from_one_that_says_no() {
    let mut rig = Rig::new(NO_SERVER);
    let check = rig.path("check");
    let write_check = |text: &str| {
        replace_file(&check, text);
        fs::set_permissions(&check, fs::Permissions::from_mode(0o755)).unwrap();
    };
    rig.set("lend.dry_run", true).set("lend.check", [&check]).set("lend.check_every", "1s");
    let agent = rig.start();
    let cases = [
        ("#!/no/such/shell -e\n", "its interpreter /no/such/shell isn't here", 0.0),
        ("#!/bin/sh\r\nexit 0\r\n", "Windows line endings", 0.0),
        ("#!/bin/sh\necho too dear; exit 1\n", "too dear", 1.0),
    ];
    for (script, words, is_startable) in cases {
        write_check(script);
        agent.wait_for_status(words, |status| status["gpus"][0]["withheld"].to_string().contains(words));
        agent.wait_for_metric("meris_check_startable", &[], is_startable);
    }
}

#[test]
fn a_dry_run_is_ready_without_a_token_and_spends_no_code() {
    let sandbox = Sandbox::start();
    let rig = Rig::new(&sandbox.url);
    rig.offer_codes(&sandbox, 1);
    let agent = Agent::start(&rig, &mut rig.command(&["run", "--dry-run"]));
    agent.wait_for_status("a dry run", |status| column(&status["gpus"], "state") == ["dry_run"]);

    rig.run(&["status"]).exits(0).says(&["dry run"]);
    rig.run(&["pair", &sandbox.code()]).exits(2).says(&["lend.dry_run"]);

    assert_eq!(sandbox.pairings(), [0, 0]);
}

#[test]
fn a_command_whose_own_settings_are_a_dry_run_spends_no_code() {
    let sandbox = Sandbox::start();
    let mut rig = Rig::new(&sandbox.url);
    let _agent = rig.start_until(&["unpaired"]);
    let (codes, tokens) = (rig.path("fleet.csv"), rig.path("tokens.csv"));
    std::fs::write(&codes, format!("other,{}\n", sandbox.code())).unwrap();
    rig.set("lend.dry_run", true);

    rig.run(&["pair", &sandbox.code()]).exits(2).says(&["lend.dry_run"]);
    let enroll = ["enroll", "--codes", codes.to_str().unwrap(), "--output", tokens.to_str().unwrap()];
    rig.run(&enroll).exits(2).says(&["lend.dry_run"]);

    assert_eq!(sandbox.pairings(), [0, 0]);
}
