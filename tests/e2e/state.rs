//! Tokens across restarts, switches, clones and users.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::os::unix::process::CommandExt;

use serde_json::json;

use crate::support::agent::{Agent, column};
use crate::support::rig::{NO_SERVER, Rig, gpu_id};
use crate::support::sandbox::Sandbox;
use crate::support::{for_each_at_once, process, wait_until};

/// Another rig, with other GPUs and a copy of this one's state.
fn clone_of(original: &Rig, sandbox: &Sandbox) -> Rig {
    let mut clone = Rig::new(&sandbox.url);
    clone.set("name", "clone").gpus(&["card uuid=GPU-other"]);
    fs::create_dir(clone.path("state")).unwrap();
    fs::copy(original.path("state/state.json"), clone.path("state/state.json")).unwrap();
    clone
}

#[test]
fn a_switch_of_mode_or_server_and_back_needs_no_code() {
    let (home, away) = (Sandbox::start(), Sandbox::start());
    let mut rig = Rig::paired(&home);
    for (sandbox, mode, unused) in [(&home, "per-card", 1), (&away, "per-host", 2)] {
        let agent = rig.set("server", &sandbox.url).set("mode", mode).start();
        assert_eq!(agent.wait_for_states(&["unpaired"])["unused_tokens"].as_array().unwrap().len(), unused);
        rig.run(&["status"]).exits(1).says(&[&format!("the token of rig (per-host, {})", home.url)]);
        rig.pair(sandbox);
    }
    rig.set("server", format!("{}/", home.url));
    for mode in ["per-host", "per-card"] {
        rig.set("mode", mode).start_until(&["connected"]);
    }
    assert_eq!([home.pairings(), away.pairings()], [[2, 0], [1, 0]]);
}

#[test]
fn a_clone_leaves_the_original_online_and_takes_only_a_code_that_names_it() {
    let sandbox = Sandbox::start();
    let original = Rig::paired(&sandbox);
    let _original = original.start_until(&["connected"]);
    let (clone, unnamed) = (clone_of(&original, &sandbox), sandbox.code());
    clone.sheet(&unnamed);
    let agent = clone.start_until(&["foreign"]);
    clone.run(&["doctor"]).exits(1).says(&["cloned disk", "meris-agent resume"]);

    clone.sheet(&format!("{unnamed}\nclone,{}\n", sandbox.code()));
    agent.wait_for_states(&["connected"]);
    assert_eq!(column(&sandbox.devices(), "name"), ["rig", "clone"]);
    assert_eq!(column(&sandbox.devices(), "connections"), [1, 1]);
    assert!(sandbox.redeem(&unnamed).is_some());
}

#[test]
fn resume_adopts_a_foreign_token_after_a_gpu_swap() {
    let sandbox = Sandbox::start();
    let swapped = clone_of(&Rig::paired(&sandbox), &sandbox);
    let agent = swapped.start_until(&["foreign"]);
    swapped.run(&["resume", "--adopt"]).exits(0).says(&["adopted"]);
    agent.wait_for_states(&["connected"]);
    wait_until("the new GPU to be recorded", || swapped.devices()[0]["gpu_uuids"] == json!(["GPU-other"]));
    assert_eq!(sandbox.pairings(), [1, 0]);
}

#[test]
fn unpair_closes_only_the_session_that_it_names_and_its_spent_code_is_not_sent_again() {
    let sandbox = Sandbox::start();
    let (rig, codes) = (Rig::per_card(&sandbox.url, &["", ""]), [(); 3].map(|()| format!("rig,{}\n", sandbox.code())));
    rig.sheet(&codes[..2].concat());
    let agent = rig.start_until(&["connected"; 2]);
    assert_eq!(rig.run(&["unpair", "--json"]).exits(0).json()["changed"], false);
    rig.run(&["unpair", "--gpu", &gpu_id(2).to_uppercase()]).exits(0).says(&["rig-gpu1"]);
    sandbox.wait_for_device("rig-gpu1", |device| device["connected"] == false);
    agent.wait_for_states(&["connected", "unpaired"]);
    agent.stop();

    rig.sheet(&codes.concat());
    rig.start_until(&["connected"; 2]);
    assert_eq!(sandbox.pairings(), [3, 0]);
}

#[test]
fn a_second_run_on_one_folder_is_refused() {
    let sandbox = Sandbox::start();
    let rig = Rig::paired(&sandbox);
    let _first = rig.start_until(&["connected"]);
    rig.run(&["run"]).exits(1).says(&["only one `run`"]);
    rig.run(&["status"]).exits(0);
    assert_eq!(column(&sandbox.devices(), "connections"), [1]);
}

#[test]
fn a_corrupt_or_newer_file_is_an_error_and_is_never_overwritten() {
    let sandbox = Sandbox::start();
    let rig = Rig::paired(&sandbox);
    let (file, whole, code) = (rig.path("state/state.json"), rig.state().to_string(), sandbox.code());
    for content in ["", &whole[..whole.len() - 9], &whole.replace(r#""version":1"#, r#""version":2"#)] {
        fs::write(&file, content).unwrap();
        for command in [&["run"][..], &["pair", "--force", &code], &["unpair"], &["release"], &["doctor"]] {
            rig.run(command).exits(1).says(&["state.json"]);
        }
        assert_eq!(fs::read_to_string(&file).unwrap(), content);
    }
    assert_eq!(sandbox.pairings(), [1, 0]);
}

#[test]
fn a_link_in_the_folder_is_never_followed() {
    for name in ["state.json", "state.json.new", "run.lock"] {
        let rig = Rig::new(NO_SERVER);
        let target = rig.path("precious");
        fs::write(&target, "precious").unwrap();
        fs::create_dir(rig.path("state")).unwrap();
        symlink(&target, rig.path("state").join(name)).unwrap();
        rig.import("mw_any").exits((name != "state.json.new").into());
        assert_eq!(fs::read_to_string(target).unwrap(), "precious", "through {name}");
    }
}

#[test]
#[ignore = "needs root"]
fn what_root_stores_is_the_service_users_and_nobody_elses() {
    const SERVICE: u32 = 64_001;
    const VISITOR: u32 = 64_002;
    let sandbox = Sandbox::start();
    let mut rig = Rig::new(&sandbox.url);
    // The build folder may be closed to other users.
    rig.program = rig.copy_program();
    fs::create_dir(rig.path("state")).unwrap();
    fs::set_permissions(rig.path("state"), Permissions::from_mode(0o700)).unwrap();
    chown(rig.path("state"), Some(SERVICE), Some(SERVICE)).unwrap();

    rig.run(&["release"]).exits(0);
    let agent = Agent::start(&rig, rig.command(&["run"]).uid(SERVICE).gid(SERVICE));
    rig.run(&["resume"]).exits(0);
    agent.wait_for_states(&["unpaired"]);
    process::run(rig.command(&["pair", &sandbox.code()]).uid(VISITOR).gid(VISITOR)).exits(1).says(&["sudo"]);
    assert_eq!(sandbox.pairings(), [0, 0]);

    rig.pair(&sandbox);
    agent.wait_for_states(&["connected"]);
    agent.stop();
    for file in fs::read_dir(rig.path("state")).unwrap().flatten() {
        let metadata = file.metadata().unwrap();
        // The service's group may pause and ask for the status, and nothing else.
        let mode = match file.file_name().to_str().unwrap() {
            "pauses" => 0o770,
            "history" => 0o750,
            "agent.sock" => 0o660,
            _ => 0o600,
        };
        assert_eq!((metadata.uid(), metadata.mode() & 0o777), (SERVICE, mode), "{file:?}");
    }
}

#[test]
fn a_file_that_is_damaged_under_a_running_agent_closes_no_session() {
    let sandbox = Sandbox::start();
    let rig = Rig::paired(&sandbox);
    let (agent, file, whole) = (rig.start_until(&["connected"]), rig.path("state/state.json"), rig.state());
    fs::write(&file, "{").unwrap();
    agent.wait_for_warning("state.json");
    assert_eq!(fs::read_to_string(&file).unwrap(), "{");
    fs::write(&file, whole.to_string()).unwrap();
    agent.wait_for_status("the warning to go", |status| status["warnings"] == json!([]));
    sandbox.wait_for_device("rig", |device| device["connected"] == true && device["connections"] == 1);
    assert!(!rig.path("state/state.json.rescued").exists());
}

#[test]
fn the_tokens_of_a_damaged_file_outlast_the_agent_that_has_them() {
    let sandbox = Sandbox::start();
    let rig = Rig::paired(&sandbox);
    let (agent, file) = (rig.start_until(&["connected"]), rig.path("state/state.json"));
    fs::write(&file, "").unwrap();
    agent.wait_for_warning("state.json.rescued");
    agent.stop();

    rig.run(&["run"]).exits(1).says(&["damaged", "state.json.rescued"]);
    fs::rename(rig.path("state/state.json.rescued"), file).unwrap();
    rig.start_until(&["connected"]);
}

#[test]
fn what_an_earlier_unpair_has_left_neither_brings_a_token_back_nor_takes_one() {
    let sandbox = Sandbox::start();
    let rig = Rig::new(&sandbox.url);
    fs::create_dir(rig.path("state")).unwrap();
    fs::write(rig.path("state/unpaired.json"), json!([{"server": sandbox.url, "owner": "host"}]).to_string()).unwrap();
    let agent = rig.start_until(&["unpaired"]);
    rig.pair(&sandbox);
    fs::remove_file(rig.path("state/state.json")).unwrap();
    wait_until("the token to be saved again", || rig.devices().len() == 1);
    agent.wait_for_states(&["connected"]);
}

#[test]
fn commands_at_once_with_no_agent_take_turns() {
    let sandbox = Sandbox::start();
    let rig = Rig::per_card(&sandbox.url, &[""; 4]);
    for_each_at_once(0..4, |_| rig.pair(&sandbox));
    assert_eq!(column(&rig.state()["devices"], "name"), ["rig-gpu0", "rig-gpu1", "rig-gpu2", "rig-gpu3"]);
}

#[test]
fn a_fatal_mistake_in_the_settings_is_an_error_in_the_journal() {
    let mut rig = Rig::new(NO_SERVER);
    let journal = fs::File::create(rig.path("journal")).unwrap();
    let stream = journal.metadata().map(|file| format!("{}:{}", file.dev(), file.ino())).unwrap();
    let mut run = rig.set("busy.windw", "5s").command(&["run"]);
    assert_eq!(run.env("JOURNAL_STREAM", stream).stderr(journal).status().unwrap().code(), Some(2));
    assert!(fs::read_to_string(rig.path("journal")).unwrap().starts_with("<3>error: "));
}
