use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use jiff::Timestamp;
use proptest::prelude::*;

use super::*;
use crate::os::files::Stamp;
use meris_core::protocol::Token;
use meris_core::state::*;
use meris_core::testing::{SERVER, damaged, device, seeded};

const VERSION_1: &str = include_str!("../../tests/fixtures/state-v1.json");

fn folder() -> (tempfile::TempDir, Folder) {
    let place = tempfile::tempdir().unwrap();
    let folder = Folder::prepare(&place.path().join("state")).unwrap();
    (place, folder)
}

fn paired(token: &str) -> State {
    let mut state = State::default();
    state.apply(&Change::Paired(device(Owner::Host, token), None));
    state
}

fn writer(folder: &Folder) -> StateWriter {
    StateWriter::new(folder.clone(), &folder.load().unwrap_or_default())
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
    writer(&folder).save(&paired("a"), false).unwrap();
    let stamp = || Stamp::of(&folder.path().join("state.json"));
    let before = stamp();
    writer(&folder).save(&paired("a"), false).unwrap();
    assert_eq!(stamp(), before, "nothing is written the second time");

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
        let error = folder.load().unwrap_err().to_string();
        assert!(writer(&folder).save(&paired("a"), false).is_err());
        assert!(error.contains(expected) && error.contains("state.json") && !error.contains("mw_"), "{error}");
        assert_eq!(fs::read_to_string(folder.path().join("state.json")).unwrap(), text);
    }
}

#[test]
fn no_link_in_the_folder_is_followed() {
    for name in ["state.json", "state.json.new", "state.json.reserve", "run.lock"] {
        let (place, folder) = folder();
        let target = place.path().join("target");
        fs::write(&target, VERSION_1).unwrap();
        symlink(&target, folder.path().join(name)).unwrap();

        let worked = writer(&folder).save(&paired("a"), true).is_ok() && RunLock::take(&folder).is_ok();

        assert_eq!(worked, name.starts_with("state.json."), "{name}");
        assert_eq!(fs::read_to_string(&target).unwrap(), VERSION_1);
    }
}

#[test]
fn a_backup_that_is_put_back_under_a_running_agent_is_not_overwritten() {
    let (_place, folder) = folder();
    let mut writer = writer(&folder);
    writer.save(&paired("a"), false).unwrap();
    fs::write(folder.path().join("state.json"), VERSION_1).unwrap();

    assert!(writer.save(&paired("a"), false).unwrap_err().to_string().contains("restart the agent"));
    assert_eq!(fs::read_to_string(folder.path().join("state.json")).unwrap(), VERSION_1);
    assert_eq!(fs::read(folder.path().join("state.json.rescued")).unwrap(), paired("a").to_bytes());
}

#[test]
fn the_lock_has_one_holder_and_only_an_agent_counts_as_running() {
    let (_place, folder) = folder();
    let command = CommandLock::take(&folder).unwrap();
    assert!(CommandLock::take(&folder).is_err_and(|error| error.is_busy()));
    assert!(!folder.is_locked_by_an_agent().unwrap());

    std::thread::scope(|scope| {
        let agent = scope.spawn(|| RunLock::take(&folder));
        while !folder.is_locked_by_an_agent().unwrap() {
            std::thread::yield_now();
        }
        drop(command);
        let _agent = agent.join().unwrap().expect("an agent waits for a command");
        assert!(CommandLock::take(&folder).is_err_and(|error| error.is_busy()));
    });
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
    let mut lock = RunLock::take(&folder).unwrap();

    fs::remove_file(folder.path().join("run.lock")).unwrap();
    assert!(RunLock::take(&folder).is_err_and(|error| error.is_busy()));
    assert!(folder.is_locked_by_an_agent().unwrap(), "the agent isn't taken for gone");

    fs::remove_dir_all(folder.path()).unwrap();
    lock.restore().unwrap();
    assert!(folder.is_locked_by_an_agent().unwrap() && CommandLock::take(&folder).is_err());
}

#[test]
fn a_save_restores_a_deleted_folder_and_calls_no_new_or_forgotten_token_restored() {
    let (_place, folder) = folder();
    let mut writer = writer(&folder);
    assert!(writer.save(&paired("a"), false).unwrap().restored.is_empty());

    fs::remove_dir_all(folder.path()).unwrap();
    assert_eq!(writer.save(&paired("a"), false).unwrap().restored, ["paired-host"]);
    assert_eq!(folder.load().unwrap(), paired("a"));

    assert!(writer.save(&State::default(), false).unwrap().restored.is_empty());
    assert_eq!(folder.load().unwrap().devices, []);
}

#[test]
fn faults_are_stored_beside_the_tokens_and_a_damaged_list_costs_no_token() {
    let (_place, folder) = folder();
    let version_1 = include_str!("../../tests/fixtures/faults-v1.json");
    let faults = Faults::parse(version_1.as_bytes()).unwrap();
    fs::write(folder.path().join("state.json"), VERSION_1).unwrap();

    let mut state = folder.load().unwrap();
    state.apply(&Change::XidSeen(faults.xids[0].clone()));
    writer(&folder).save(&state, false).unwrap();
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
    let pause = Pause { command: Some("game".into()), uid: Some(1000), ..Pause::starting(Timestamp::UNIX_EPOCH) };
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
    let damages: [&dyn Fn(); 5] = [
        &|| fs::create_dir(&file).unwrap(),
        &|| fs::create_dir_all(file.join("inner")).unwrap(),
        &|| fs::write(&file, "").unwrap(),
        &|| fs::write(&file, r#"{"version": 2}"#).unwrap(),
        &|| symlink("../state.json", &file).unwrap(),
    ];
    for damage in damages {
        damage();
        pauses::end(&folder, &Unpause { scope: Scope::WithoutId { uid: 0 }, gpus: Vec::new() }).unwrap();
        assert!(stored_pauses(&folder).unreadable.unwrap().contains("unpause --all"));

        pauses::end(&folder, &Unpause { scope: Scope::All, gpus: Vec::new() }).unwrap();
        assert_eq!(stored_pauses(&folder), Pauses::default());
    }
}

/// Writes the files as a script would, with no regard for the limits.
fn write_pauses(folder: &Folder, count: usize, pause: &Pause) {
    pauses::prepare(folder).unwrap();
    for number in 0..count {
        fs::write(folder.path().join(format!("pauses/{number}.json")), pause.to_bytes()).unwrap();
    }
}

#[test]
fn pauses_that_have_ended_count_against_no_limit() {
    let (_place, folder) = folder();
    let now = Timestamp::UNIX_EPOCH;
    write_pauses(&folder, 1100, &Pause { until: Some(now), ..Pause::starting(now) });
    pauses::add(&folder, &Pause::starting(now)).unwrap();
    assert_eq!((stored_pauses(&folder).list.len(), stored_pauses(&folder).unreadable), (1, None));
}

#[test]
fn pauses_past_a_limit_are_not_loaded_and_unpause_all_ends_every_one() {
    let plain = Pause::starting(Timestamp::UNIX_EPOCH);
    let large = Pause { gpus: Some(vec!["a".into(); 3000]), ..plain.clone() };
    for (count, pause, loaded) in [(2100, &plain, 1024), (20, &large, 1)] {
        let (_place, folder) = folder();
        write_pauses(&folder, count, pause);
        let stored = stored_pauses(&folder);
        assert!(stored.list.len() == loaded && stored.unreadable.is_some());
        assert!(pauses::add(&folder, pause).is_err());

        assert_eq!(pauses::end(&folder, &Unpause { scope: Scope::All, gpus: Vec::new() }).unwrap(), count);
        assert_eq!(stored_pauses(&folder), Pauses::default());
    }
}

#[test]
fn the_agents_pauses_outlast_their_folder_even_if_a_command_makes_it_again_first() {
    let (_place, folder) = folder();
    let now = Timestamp::UNIX_EPOCH;
    pauses::add(&folder, &Pause::starting(now)).unwrap();
    let lock = pauses::add(&folder, &Pause { command: Some("game".into()), ..Pause::starting(now) }).unwrap().lock;
    let mut kept = pauses::KeptPauses::read(&folder, now, "boot");

    fs::remove_dir_all(folder.path()).unwrap();
    pauses::add(&folder, &Pause::starting(now)).unwrap();
    assert!(kept.notice_a_lost_folder());
    kept.read_again(now);
    kept.store_the_rest().unwrap();
    assert_eq!((kept.pauses().list.len(), stored_pauses(&folder).list.len()), (3, 3));

    lock.unwrap().unlock().unwrap();
    assert!(kept.any_command_has_ended());
    kept.read_again(now);
    assert!(!kept.has_a_command());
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
