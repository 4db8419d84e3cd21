//! A kill, and a full disk, at every step of pairing and saving. A slow disk under `pause`.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{LazyLock, Mutex};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::agent::column;
use crate::support::namespace::{execute, isolated};
use crate::support::process::Process;
use crate::support::rig::{Rig, gpu_id};
use crate::support::sandbox::Sandbox;
use crate::support::scripted::{CODE, Server};
use crate::support::{assert_says, for_each_at_once, shared_library, wait_until};

const FULL: &str = "free some space";
const ORPHAN: &str = "may be orphaned";
const SAVE: &str = "write state.json.new\nsync state.json.new\nrename state.json\nsync state\n";

static FAULTS: LazyLock<PathBuf> = LazyLock::new(|| shared_library("tests/stand_ins/faults.c"));

/// Step 0 never comes.
fn start_with_fault(mut command: Command, rig: &Rig, sandbox: &Sandbox, fault: &str, step: usize) -> Process {
    let files = [("FAULT_FOLDER", "state"), ("FAULT_LOG", "steps"), ("FAULT_MARK", "mark")];
    command.env("LD_PRELOAD", &*FAULTS).envs(files.map(|(name, file)| (name, rig.path(file))));
    command.env("FAULT", fault).env("FAULT_STEP", step.to_string());
    Process::start(command.env("FAULT_PORT", sandbox.address.port().to_string()))
}

#[derive(Clone, Copy, PartialEq)]
enum Pairer {
    Pair,
    Run,
}

/// A rig whose first GPU has a token to lose, and whose second is about to be paired.
struct Scene {
    sandbox: Sandbox,
    rig: Rig,
    stored: Value,
    code: String,
    pairer: Pairer,
}

impl Scene {
    fn new(pairer: Pairer) -> Self {
        let sandbox = Sandbox::start();
        let rig = Rig::per_card(&sandbox.url, &[""]);
        rig.pair(&sandbox);
        rig.gpus(&["card", "card"]);
        let (stored, code) = (rig.devices().remove(0), sandbox.code());
        if pairer == Pairer::Run {
            rig.sheet(&code);
        }
        Self { sandbox, rig, stored, code, pairer }
    }

    fn command(&self) -> Command {
        let arguments: &[&str] = if self.pairer == Pairer::Run { &["run"] } else { &["pair", &self.code] };
        let mut command = self.rig.command(arguments);
        // The first GPU's session would mix its steps among the pairing's, in no fixed order.
        command.env("MERIS_GPUS__EXCLUDE", gpu_id(1));
        command
    }

    fn start_with(&self, fault: &str, step: usize) -> Process {
        start_with_fault(self.command(), &self.rig, &self.sandbox, fault, step)
    }

    fn steps(&self) -> String {
        fs::read_to_string(self.rig.path("steps")).unwrap_or_default()
    }

    fn assert_earlier_token_is_whole(&self) {
        assert_eq!(self.rig.devices().first(), Some(&self.stored), "after:\n{}", self.steps());
    }

    fn is_paired(&self) -> bool {
        self.rig.devices().len() == 2
    }

    fn is_settled(&self) -> bool {
        self.is_paired() && self.steps().rsplit("rename state.json\n").next().unwrap().contains("sync state\n")
    }

    /// The server knows the same devices as the rig, and takes each token.
    fn assert_nothing_is_lost(&self) {
        self.assert_earlier_token_is_whole();
        assert_eq!(column(&self.sandbox.devices(), "worker_id"), column(&self.rig.state()["devices"], "worker_id"));
        self.rig.start_until(&["connected"; 2]);
    }
}

fn steps_without_a_fault(pairer: Pairer) -> String {
    let scene = Scene::new(pairer);
    let _process = scene.start_with("kill", 0);
    wait_until("the token to be saved", || scene.is_settled());
    scene.steps()
}

fn at_every_step(pairer: Pairer, test: impl Fn(Scene, usize) + Sync) {
    let steps = steps_without_a_fault(pairer);
    assert_says(&steps, &[SAVE, "send server", "receive server"]);
    for_each_at_once(1..=steps.lines().count(), |step| test(Scene::new(pairer), step));
}

fn kill_at_every_step(pairer: Pairer) {
    let orphans = Mutex::new(Vec::new());
    at_every_step(pairer, |scene, step| {
        let mut victim = scene.start_with("kill", step);
        assert_eq!(victim.wait().signal(), Some(Signal::KILL.as_raw()), "step {step}");
        scene.assert_earlier_token_is_whole();

        let mut again = Process::start(&mut scene.command());
        wait_until("a token or a warning", || scene.is_paired() || again.stderr().contains(ORPHAN));
        let is_orphan = !scene.is_paired();
        if pairer == Pairer::Pair {
            again.exits(is_orphan.into());
        }
        if is_orphan {
            again.says(&["rig-gpu1"]);
            scene.assert_earlier_token_is_whole();
            assert_eq!(scene.sandbox.pairings(), [2, 1], "the warning is for a code that was spent");
        } else {
            drop(again);
            scene.assert_nothing_is_lost();
        }
        orphans.lock().unwrap().push(is_orphan);
    });
    let orphans = orphans.into_inner().unwrap();
    assert!(orphans.contains(&true) && orphans.contains(&false), "both endings are reached");
}

#[test]
fn the_pending_code_is_synced_before_it_is_sent_and_the_token_before_pair_ends() {
    let steps = steps_without_a_fault(Pairer::Pair);
    assert_says(&steps, &[&format!("{SAVE}send server\n")]);
    assert!(steps.ends_with(SAVE), "{steps}");
}

#[test]
fn pair_killed_at_any_step_keeps_every_token_and_ends_in_a_new_one_or_a_warning() {
    kill_at_every_step(Pairer::Pair);
}

#[test]
fn run_killed_at_any_step_keeps_every_token_and_ends_in_a_new_one_or_a_warning() {
    kill_at_every_step(Pairer::Run);
}

fn fill_the_disk_at_every_step(pairer: Pairer) {
    at_every_step(pairer, |scene, step| {
        let mut victim = scene.start_with("full", step);
        wait_until("the disk to fill", || scene.rig.path("mark").exists());
        wait_until("a complaint", || victim.has_ended() || victim.stderr().contains(FULL) || scene.is_paired());
        scene.assert_earlier_token_is_whole();
        fs::remove_file(scene.rig.path("mark")).unwrap();

        wait_until("a token or an exit", || victim.has_ended() || scene.is_paired());
        if scene.is_paired() {
            drop(victim);
        } else {
            victim.exits(1).says(&[FULL]);
            assert_eq!(scene.sandbox.pairings(), [1, 0], "it gave up at step {step} with the code spent");
            scene.rig.run(&["pair", &scene.code]).exits(0);
        }
        scene.assert_nothing_is_lost();
    });
}

#[test]
fn pair_on_a_disk_that_fills_at_any_step_loses_neither_token_nor_code() {
    fill_the_disk_at_every_step(Pairer::Pair);
}

#[test]
fn run_on_a_disk_that_fills_at_any_step_loses_neither_token_nor_code() {
    fill_the_disk_at_every_step(Pairer::Run);
}

#[test]
fn a_token_that_cannot_be_saved_is_used_from_memory_and_no_more_codes_are_spent() {
    let server = Server::start();
    let rig = Rig::per_card(&server.url, &["", ""]);
    rig.sheet("rig,AAAA-0001\nrig,AAAA-0002\n");
    let agent = rig.start();
    let (request, obstacle) = (server.request(), rig.path("state/state.json.new"));
    fs::create_dir(&obstacle).unwrap();
    request.issue("mw_first");

    let _session = server.welcome();
    agent.wait_for_warning("used from memory");
    assert!(rig.devices().is_empty());
    assert_eq!(agent.metric("meris_pairing_attempts_total", &["failed"]), Some(0.0));

    fs::remove_dir(obstacle).unwrap();
    let second = server.request();
    assert_eq!((&second.body["code"], rig.token()), (&"AAAA-0002".into(), "mw_first".into()));
}

/// The server has the code, and the agent will never have the answer.
fn kill_once_sent(rig: &Rig, server: &Server, code: &str) -> String {
    let mut pair = rig.spawn(&["pair", code]);
    let _request = server.request();
    pair.signal(Signal::KILL).wait();
    pair.stderr()
}

#[test]
fn a_lost_reply_is_reported_when_a_token_is_imported_in_its_place() {
    let server = Server::start();
    let rig = Rig::new(&server.url);
    kill_once_sent(&rig, &server, CODE);
    rig.import("mw_other").exits(0).says(&[ORPHAN]);
}

#[test]
fn a_lost_reply_is_reported_even_if_the_try_with_a_new_code_is_killed_too() {
    let server = Server::start();
    let rig = Rig::new(&server.url);
    kill_once_sent(&rig, &server, CODE);
    let said_before_dying = kill_once_sent(&rig, &server, "AAAA-0002");
    let mut last = rig.spawn(&["pair", "AAAA-0002"]);
    server.request().issue("mw_second");
    assert_says(said_before_dying + &last.exits(0).stderr(), &[ORPHAN]);
}

#[test]
fn a_reply_that_is_due_at_a_signal_is_stored() {
    let cases: [(&[&str], _); 3] =
        [(&["run"], Signal::TERM), (&["pair", CODE], Signal::TERM), (&["pair", CODE], Signal::HUP)];
    for_each_at_once(cases, |(command, signal)| {
        let server = Server::start();
        let rig = Rig::new(&server.url);
        rig.sheet(CODE);
        let mut process = rig.spawn(command);
        let request = server.request();
        process.signal(signal);
        request.issue("mw_late");
        process.exits(0);
        assert_eq!(rig.token(), "mw_late");
    });
}

#[test]
#[ignore = "needs root and namespaces"]
fn on_a_really_full_disk_no_code_is_sent_and_a_token_on_its_way_still_fits() {
    isolated(|| {
        let server = Server::start();
        let rig = Rig::per_card(&server.url, &["", ""]);
        let (folder, ballast) = (rig.path("state"), rig.path("state/ballast"));
        fs::create_dir(&folder).unwrap();
        execute(&format!("mount -t tmpfs -o size=256k tmpfs {}", folder.display()));
        let fill = || {
            let error = io::copy(&mut io::repeat(1), &mut File::create(&ballast).unwrap()).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::StorageFull);
        };
        rig.start_until(&["unpaired"; 2]).stop();

        let mut pair = rig.spawn(&["pair", CODE]);
        let request = server.request();
        fill();
        request.issue("mw_first");
        assert_eq!((pair.exits(0).stderr(), rig.token()), (String::new(), "mw_first".into()));

        fill();
        let before = rig.state();
        let mut pair = rig.spawn(&["pair", "AAAA-0002"]);
        assert_eq!(server.request().body, Value::Null);
        pair.exits(1).says(&["no code was sent", FULL]);
        rig.run(&["unpair", "--gpu", "0"]).exits(1).says(&[FULL]);
        assert_eq!(rig.state(), before);

        let agent = rig.start();
        let _session = server.welcome();
        agent.wait_for_states(&["connected", "unpaired"]);
        execute(&format!("umount --lazy {}", folder.display()));
    });
}

#[test]
fn a_lost_reply_is_reported_when_its_session_is_unpaired() {
    let server = Server::start();
    let rig = Rig::new(&server.url);
    kill_once_sent(&rig, &server, CODE);
    rig.run(&["unpair"]).exits(0).says(&[ORPHAN]);
}

#[test]
fn pause_takes_the_gpu_back_before_it_waits_for_the_disk() {
    let sandbox = Sandbox::start();
    let rig = Rig::paired(&sandbox);
    let agent = rig.start_until(&["connected"]);
    let steps = || fs::read_to_string(rig.path("steps")).unwrap();

    let mut pause = start_with_fault(rig.command(&["pause"]), &rig, &sandbox, "slow", 2);
    wait_until("the disk to stall", || rig.path("mark").exists());

    assert!(steps().lines().last().unwrap().starts_with("sync "), "{}", steps());
    assert_eq!(column(&agent.status()["sessions"], "offered_gpus"), [json!([])]);
    fs::remove_file(rig.path("mark")).unwrap();
    pause.exits(0);
    assert!(steps().ends_with(".json\nsync pauses\n"), "{}", steps());
}

#[test]
fn a_disk_that_does_not_answer_stalls_neither_a_pause_nor_the_exit() {
    let sandbox = Sandbox::start();
    let rig = Rig::per_card(&sandbox.url, &["", ""]);
    rig.pair(&sandbox);
    rig.pair(&sandbox);
    rig.start_until(&["connected"; 2]).stop();
    // With another server's port, the steps are the disk's alone. The third is in the first save.
    let mut agent = start_with_fault(rig.command(&["run"]), &rig, &Sandbox::start(), "slow", 3);
    sandbox.wait_for_device("rig-gpu0", |device| device["connections"] == 2);
    sandbox.wait_for_device("rig-gpu1", |device| device["connections"] == 2);

    sandbox.remove("rig-gpu0");
    wait_until("the disk to stall", || rig.path("mark").exists());
    rig.run(&["pause", "--gpu", "0"]).exits(0);
    sandbox.remove("rig-gpu1");
    agent.exits(41);
}
