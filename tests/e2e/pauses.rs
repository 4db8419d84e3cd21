//! A pause holds whatever is wrong with the disk, the agent or the driver.

use std::fs::{self, File};
use std::io;
use std::net::TcpStream;
use std::os::unix::fs::DirEntryExt;
use std::process::Command;

use rustix::process::Signal;
use serde_json::json;

use crate::support::agent::{Agent, column};
use crate::support::namespace::{execute, isolated};
use crate::support::process::run;
use crate::support::rig::{NO_SERVER, Rig, gpu_id};
use crate::support::sandbox::Sandbox;
use crate::support::{assert_says, in_repository, wait_until};

fn stored_pauses(rig: &Rig) -> usize {
    let files = fs::read_dir(rig.path("state/pauses")).into_iter().flatten().flatten();
    files.filter(|file| file.path().extension().is_some_and(|ending| ending == "json")).count()
}

#[test]
#[ignore = "needs root and namespaces"]
fn on_a_full_or_read_only_disk_the_agent_holds_pauses_and_releases_until_it_can_save_them() {
    isolated(|| {
        let sandbox = Sandbox::start();
        let rig = Rig::per_card(&sandbox.url, &["", "", ""]);
        let (folder, ballast) = (rig.path("state"), rig.path("state/ballast"));
        fs::create_dir(&folder).unwrap();
        execute(&format!("mount -t tmpfs -o size=256k tmpfs {}", folder.display()));
        for _ in 0..3 {
            rig.pair(&sandbox);
        }
        let agent = rig.start_until(&["connected"; 3]);
        io::copy(&mut io::repeat(1), &mut File::create(&ballast).unwrap()).unwrap_err();

        rig.run(&["pause", "--gpu", "0"]).exits(0).says(&["free some space", "in memory"]);
        rig.run(&["release", "--gpu", "1"]).exits(0).says(&["in memory"]);
        let mut job = rig.spawn(&["pause", "--gpu", "2", "--", "sleep", "60"]);
        agent.wait_for_states(&["withheld", "released", "withheld"]);
        agent.wait_for_warning("pauses are held in memory");
        job.signal(Signal::KILL).wait();
        agent.wait_for_states(&["withheld", "released", "connected"]);
        rig.run(&["pause", "--id", "short"]).exits(0);
        rig.run(&["unpause", "--id", "short"]).exits(0).says(&["ended 1 pause", "still paused"]);

        fs::remove_file(ballast).unwrap();
        agent.wait_for_status("the warnings to go", |status| status["warnings"] == json!([]));
        assert_eq!((stored_pauses(&rig), rig.state()["released"]["gpus"].as_array().unwrap().len()), (1, 1));

        // A file that is open for writing keeps its own mount writable, so the folder gets a second one.
        execute(&format!("mount --bind -o ro {0} {0}", folder.display()));
        rig.run(&["pause"]).exits(0).says(&["Read-only", "in memory"]);
        agent.wait_for_states(&["withheld", "released", "withheld"]);
        drop(agent);
        execute(&format!("umount --lazy {0} {0}", folder.display()));
    });
}

#[test]
#[ignore = "needs root and namespaces"]
fn a_pause_on_a_full_disk_outlasts_restarts_and_an_ended_one_does_not_come_back() {
    isolated(|| {
        let sandbox = Sandbox::start();
        let rig = Rig::new(&sandbox.url);
        let folder = rig.path("state");
        fs::create_dir(&folder).unwrap();
        execute(&format!("mount -t tmpfs -o size=256k tmpfs {}", folder.display()));
        rig.pair(&sandbox);
        let mut agent = rig.start_until(&["connected"]);
        io::copy(&mut io::repeat(1), &mut File::create(folder.join("ballast")).unwrap()).unwrap_err();

        rig.run(&["pause", "--id", "too long to note", "--reason", &"x".repeat(4096)]).exits(0);
        rig.run(&["pause", "--for", "2h"]).exits(0).says(&["in memory"]);
        for _ in 0..2 {
            agent.stop();
            agent = rig.start_until(&["withheld"]);
        }
        assert_eq!(column(&sandbox.devices(), "connections"), [1]);

        rig.run(&["unpause"]).exits(0).says(&["ended 1 pause"]);
        agent.stop();
        rig.start_until(&["connected"]).stop();
        execute(&format!("umount --lazy {}", folder.display()));
    });
}

#[test]
fn a_running_commands_pause_outlasts_the_folder_and_still_ends_with_the_command() {
    let sandbox = Sandbox::start();
    let rig = Rig::paired(&sandbox);
    let agent = rig.start_until(&["connected"]);
    let mut job = rig.spawn(&["pause", "--", "sh", "-c", "echo started; exec sleep 60"]);
    wait_until("the command to start", || job.stdout().ends_with('\n'));

    fs::rename(rig.path("state"), rig.path("gone")).unwrap();

    wait_until("the pause to be saved again", || stored_pauses(&rig) == 1);
    assert_eq!(column(&sandbox.devices(), "connections"), [1]);
    job.signal(Signal::KILL).wait();
    agent.wait_for_states(&["connected"]);
}

#[test]
fn pauses_outlast_a_deleted_folder_and_a_restart_after_it() {
    let sandbox = Sandbox::start();
    let rig = Rig::per_card(&sandbox.url, &["", ""]);
    rig.offer_codes(&sandbox, 2);
    let agent = rig.start_until(&["connected"; 2]);
    rig.run(&["pause", "--gpu", "0"]).exits(0);
    fs::rename(rig.path("state"), rig.path("gone")).unwrap();
    agent.stop();
    let agent = rig.start_until(&["withheld", "connected"]);

    let mut job = rig.spawn(&["pause", "--gpu", "1", "--", "sh", "-c", "echo started; exec sleep 60"]);
    wait_until("the command to start", || job.stdout().ends_with('\n'));
    fs::rename(rig.path("state"), rig.path("gone again")).unwrap();
    wait_until("the command's holder to wait for the new lock", || is_a_lock_awaited(&rig));
    agent.stop();
    let agent = rig.start_until(&["withheld"; 2]);
    assert_eq!(stored_pauses(&rig), 2);

    job.signal(Signal::KILL).wait();
    agent.wait_for_states(&["withheld", "connected"]);
}

/// The kernel marks a waiter's line with an arrow, and names the file by its inode.
fn is_a_lock_awaited(rig: &Rig) -> bool {
    let locks = fs::read_to_string("/proc/locks").unwrap();
    let is_awaited = |inode: u64| locks.lines().any(|line| line.contains("->") && line.contains(&format!(":{inode} ")));
    fs::read_dir(rig.path("state/pauses")).into_iter().flatten().flatten().any(|file| is_awaited(file.ino()))
}

#[test]
fn a_command_whose_first_thread_has_ended_keeps_its_pause() {
    let rig = Rig::new(NO_SERVER);
    let program = rig.path("job");
    let source = in_repository("tests/stand_ins/first_thread_ends.c");
    run(Command::new("cc").arg("-pthread").arg("-o").arg(&program).arg(source)).exits(0);
    let remaining = || rig.run(&["unpause", "--json"]).exits(0).json()["remaining"].as_array().unwrap().len();

    let mut job = rig.spawn(&["pause", "--", program.to_str().unwrap()]);
    wait_until("the first thread to be long gone", || job.stdout().ends_with('\n'));
    assert_eq!(remaining(), 1);

    job.signal(Signal::KILL).wait();
    wait_until("the pause to end", || remaining() == 0);
}

#[test]
fn every_gpu_is_paused_where_a_stuck_agent_or_a_hung_driver_cannot_say_which_is_meant() {
    let rig = Rig::per_card(NO_SERVER, &["", ""]);
    let mut agent = rig.start_until(&["unpaired"; 2]);
    agent.process.signal(Signal::STOP);
    let mut pause = rig.run(&["pause", "--gpu", "0", "--json"]);
    assert!(pause.exits(1).says(&["so all are paused"]).json()["pause"]["gpus"].is_null());
    assert_eq!(stored_pauses(&rig), 1);

    let rig = Rig::per_card(NO_SERVER, &["fault=hang", ""]);
    rig.run(&["pause", "--gpu", "0"]).exits(0).says(&["so all are paused"]);
    assert_eq!(stored_pauses(&rig), 1);
}

#[test]
fn idle_clients_leave_the_descriptors_that_a_pause_needs() {
    let sandbox = Sandbox::start();
    let mut rig = Rig::paired(&sandbox);
    let program = std::mem::replace(&mut rig.program, "prlimit".into());
    let agent = Agent::start(&rig, &mut rig.command(&["--nofile=64:64", program.to_str().unwrap(), "run"]));
    rig.program = program;
    agent.wait_for_states(&["connected"]);

    let _idle: Vec<_> = (0..100).map(|_| TcpStream::connect(agent.address).unwrap()).collect();

    rig.run(&["pause", "--reason", "a render"]).exits(0);
    let status = agent.status();
    assert_says(&status["gpus"][0]["withheld"], &["paused"]);
    assert_eq!(status["warnings"], json!([]));
}

#[test]
fn a_pause_is_never_stored_for_another_gpu_or_for_a_name_that_fits_none() {
    let mut rig = Rig::per_card(NO_SERVER, &["fault=lost", "", ""]);
    rig.run(&["pause", "--gpu", "1"]).exits(0).says(&["so all are paused"]);

    rig.set("lend.typo", 1);
    for name in ["nvidia0", "gpu0", &gpu_id(2)[..39]] {
        rig.run(&["pause", "--gpu", name]).exits(2).says(&["give a UUID or a PCI address"]);
    }
    rig.run(&["pause", "--gpu", &gpu_id(2)]).exits(0);
    assert_eq!(stored_pauses(&rig), 2);
}
