use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use jiff::Timestamp;
use proptest::prelude::*;

use super::*;
use meris_core::config::Mode;
use meris_core::protocol::Token;
use meris_core::state::*;
use meris_core::testing::{SERVER, damaged, device, seeded};

const VERSION_1: &str = include_str!("../../tests/fixtures/state-v1.json");

fn folder() -> (tempfile::TempDir, Folder) {
    let place = tempfile::tempdir().unwrap();
    let folder = Folder::prepare(&place.path().join("state")).unwrap();
    (place, folder)
}

fn paired(token: &str) -> [Change; 1] {
    [Change::Paired(device(Owner::Host, token), None)]
}

#[test]
fn a_version_1_file_opens_whole() {
    let state = State::parse(VERSION_1.as_bytes()).unwrap();
    assert_eq!(state.device(SERVER, &Owner::Host).unwrap().token, Token::parse("mw_fixture-host").unwrap());
    assert_eq!(String::from_utf8(state.to_bytes()).unwrap(), VERSION_1);
}

#[test]
fn a_token_is_stored_for_its_owners_eyes_only_and_goes_to_no_other_server() {
    let (_place, folder) = folder();
    assert!(folder.update(&paired("a")).unwrap());
    assert!(!folder.update(&paired("a")).unwrap(), "nothing changes the second time");

    let state = folder.load().unwrap();
    assert!(state.device(SERVER, &Owner::Host).is_some() && state.device("https://other.test", &Owner::Host).is_none());
    let mode = |name| fs::metadata(folder.path().join(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(""), mode("state.json")), (0o700, 0o600));
}

#[test]
fn a_damaged_or_newer_file_is_an_error_that_quotes_nothing_and_is_never_overwritten() {
    let token_in_the_wrong_place = VERSION_1.replace("\"rejected\": 1", "\"rejected\": \"mw_secret\"");
    let cases = [("", "damaged"), (&token_in_the_wrong_place, "damaged at line 24"), (r#"{"version":2}"#, "version 2")];
    for (text, expected) in cases {
        let (_place, folder) = folder();
        fs::write(folder.path().join("state.json"), text).unwrap();
        let error = folder.update(&paired("a")).unwrap_err().to_string();
        assert!(error.contains(expected) && error.contains("state.json") && !error.contains("mw_"), "{error}");
        assert_eq!(fs::read_to_string(folder.path().join("state.json")).unwrap(), text);
    }
}

#[test]
fn no_link_in_the_folder_is_followed() {
    for name in ["state.json", "state.json.new", "state.json.reserve", "write.lock", "run.lock"] {
        let (place, folder) = folder();
        let target = place.path().join("target");
        fs::write(&target, VERSION_1).unwrap();
        symlink(&target, folder.path().join(name)).unwrap();

        let worked =
            folder.reserve_room().is_ok() && folder.update(&paired("a")).is_ok() && RunLock::take(&folder).is_ok();

        assert_eq!(worked, name.starts_with("state.json."), "{name}");
        assert_eq!(fs::read_to_string(&target).unwrap(), VERSION_1);
    }
}

#[test]
fn writers_at_once_lose_no_token() {
    let (_place, folder) = folder();
    std::thread::scope(|scope| {
        for number in 0..8 {
            let (folder, id) = (&folder, number.to_string());
            scope.spawn(move || folder.update(&[Change::Paired(device(Owner::Gpu(id.clone()), &id), None)]).unwrap());
        }
    });
    assert_eq!(folder.load().unwrap().devices.len(), 8);
}

#[test]
fn the_running_agent_is_found_only_while_it_holds_the_lock() {
    let (_place, folder) = folder();
    let agent = RunningAgent { pid: 1, server: SERVER.into(), mode: Mode::PerHost, listen: "[::1]:1".parse().ok() };
    let lock = RunLock::take(&folder).unwrap();
    lock.announce(&agent).unwrap();
    assert_eq!(RunningAgent::find(&folder).unwrap(), Some(agent));
    drop(lock);
    assert_eq!(RunningAgent::find(&folder).unwrap(), None);
}

#[test]
fn resuming_one_gpu_after_releasing_all_leaves_the_others_released() {
    let mut state = State::parse(VERSION_1.as_bytes()).unwrap();
    state.apply(&Change::Released(None));
    state.apply(&Change::Resumed(Some("GPU-1".into())));
    assert!(!state.released.covers("GPU-1") && state.released.covers("0000:02:00.0"));
}

#[test]
fn a_deleted_lock_file_or_folder_admits_no_second_agent_and_comes_back() {
    let (_place, folder) = folder();
    let agent = RunningAgent { pid: 1, server: SERVER.into(), mode: Mode::PerHost, listen: None };
    let mut lock = RunLock::take(&folder).unwrap();

    fs::remove_file(folder.path().join("run.lock")).unwrap();
    assert!(RunLock::take(&folder).is_err_and(|error| error.is_busy()));
    assert!(RunningAgent::find(&folder).is_err(), "the agent isn't taken for gone");
    lock.restore(&agent).unwrap();
    assert_eq!(RunningAgent::find(&folder).unwrap().as_ref(), Some(&agent));

    fs::remove_dir_all(folder.path()).unwrap();
    lock.restore(&agent).unwrap();
    assert_eq!(RunningAgent::find(&folder).unwrap(), Some(agent));
}

#[test]
fn sync_restores_a_deleted_folder_but_not_an_unpaired_token() {
    let (_place, folder) = folder();
    folder.update(&paired("a")).unwrap();
    let in_memory = folder.load().unwrap();

    fs::remove_dir_all(folder.path()).unwrap();
    assert_eq!(folder.sync(&in_memory, &[]).unwrap().restored, ["paired-host"]);
    assert_eq!(folder.load().unwrap(), in_memory);

    folder.update(&[Change::Unpaired { server: SERVER.into(), owner: Owner::Host }]).unwrap();
    assert_eq!(folder.sync(&in_memory, &[]).unwrap().state.devices, []);
    assert!(!folder.path().join("unpaired.json").exists(), "a later loss is a loss again");
}

#[test]
fn faults_are_stored_beside_the_tokens_and_a_damaged_list_costs_no_token() {
    let (_place, folder) = folder();
    let version_1 = include_str!("../../tests/fixtures/faults-v1.json");
    let faults = Faults::parse(version_1.as_bytes()).unwrap();
    fs::write(folder.path().join("state.json"), VERSION_1).unwrap();

    folder.update(&[Change::XidSeen(faults.xids[0].clone())]).unwrap();
    assert_eq!(fs::read_to_string(folder.path().join("faults.json")).unwrap(), version_1);
    assert_eq!(fs::read_to_string(folder.path().join("state.json")).unwrap(), VERSION_1);

    fs::write(folder.path().join("faults.json"), "{").unwrap();
    let state = folder.load().unwrap();
    assert_eq!(state.devices.len(), 2);
    assert!(state.faults.unreadable.unwrap().contains("faults.json is damaged"));
}

fn stored_pauses(folder: &Folder) -> Pauses {
    pauses::read(folder, Timestamp::UNIX_EPOCH, "boot")
}

#[test]
fn a_commands_pause_lasts_while_its_lock_is_held_and_leaves_no_file() {
    let (_place, folder) = folder();
    let pause = Pause { command: Some("game".into()), ..Pause::starting(Timestamp::UNIX_EPOCH) };
    let lock = pauses::add(&folder, &pause).unwrap().lock.unwrap();
    assert_eq!(stored_pauses(&folder).list, [pause]);

    lock.unlock().unwrap();
    assert_eq!(stored_pauses(&folder), Pauses::default());
    assert_eq!(fs::read_dir(folder.path().join("pauses")).unwrap().count(), 0);
}

#[test]
fn a_damaged_pause_is_never_no_pause_and_only_unpause_all_clears_it() {
    let (_place, folder) = folder();
    pauses::prepare(&folder).unwrap();
    let file = folder.path().join("pauses/1.json");
    let damages: [&dyn Fn(); 3] =
        [&|| fs::write(&file, "").unwrap(), &|| fs::write(&file, r#"{"version": 2}"#).unwrap(), &|| {
            symlink("../state.json", &file).unwrap()
        }];
    for damage in damages {
        damage();
        pauses::end(&folder, &Unpause { scope: Scope::WithoutId, gpus: Vec::new() }).unwrap();
        assert!(stored_pauses(&folder).unreadable.unwrap().contains("unpause --all"));

        pauses::end(&folder, &Unpause { scope: Scope::All, gpus: Vec::new() }).unwrap();
        assert_eq!(stored_pauses(&folder), Pauses::default());
    }
}

#[test]
fn a_link_in_place_of_the_pauses_is_not_followed() {
    let (place, folder) = folder();
    let elsewhere = place.path().join("elsewhere");
    fs::create_dir(&elsewhere).unwrap();
    symlink(&elsewhere, folder.path().join("pauses")).unwrap();

    assert!(pauses::add(&folder, &Pause::starting(Timestamp::UNIX_EPOCH)).is_err());
    assert!(stored_pauses(&folder).unreadable.is_some());
    assert_eq!(fs::read_dir(elsewhere).unwrap().count(), 0);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_damaged_file_is_refused_or_keeps_every_device(bytes in damaged(VERSION_1)) {
        if let Ok(state) = State::parse(&bytes) {
            prop_assert_eq!(state.devices.len(), 2);
            prop_assert_eq!(State::parse(&state.to_bytes()), Ok(state));
        }
    }
}
