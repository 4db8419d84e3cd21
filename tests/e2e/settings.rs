//! `check`, and settings that once made the agent panic, overflow or hang.

use std::fs;
use std::process::Command;

use crate::support::process;
use crate::support::rig::{NO_SERVER, Rig};

#[test]
fn an_absurd_file_exits_2() {
    let rig = Rig::new(NO_SERVER);
    let deep_tables = format!("x = {}1{}", format!("{{{}z = ", "a.".repeat(70)).repeat(70), "}".repeat(70));
    let cases = [
        ("busy.window = '18446744073709551615s 1000ms'".to_owned(), "`busy.window`"),
        (deep_tables, "levels deep"),
        (format!("[{}z]", "a.".repeat(100_000)), "levels deep"),
        (format!("{} = 1", "k".repeat(1_000_000)), "unknown key"),
    ];
    for (text, cause) in cases {
        fs::write(rig.path("agent.toml"), format!("server = '{NO_SERVER}'\n{text}")).unwrap();
        assert!(rig.run(&["check"]).exits(2).says(&[cause]).stderr().len() < 1000);
    }
}

#[test]
fn a_pipe_or_a_device_in_place_of_a_file_is_refused_and_not_waited_for() {
    let rig = Rig::new("https://127.0.0.1:1");
    let [unused, stalled] = ["unused", "stalled"].map(|name| rig.path(name).display().to_string());
    process::run(Command::new("mkfifo").args([&unused, &stalled])).exits(0);
    let _writer = fs::File::options().read(true).write(true).open(&stalled).unwrap();

    for (path, cause) in [(&*unused, "nothing in it"), (&stalled, "didn't finish"), ("/dev/zero", "not a plain file")] {
        rig.run(&["check", "--config", path]).exits(2).says(&[path, cause]);
        rig.run(&["check", "--set", &format!("ca_file={path}")]).exits(2).says(&[path]);
    }
}

#[test]
fn settings_can_come_from_a_command_or_from_no_file() {
    let rig = Rig::new(NO_SERVER);
    let script = r#""$0" check --server "$1" --config <(sleep 0.1; echo "name = 'piped'")"#;
    let mut bash = Command::new("bash");
    process::run(bash.args(["-c", script]).arg(&rig.program).arg(NO_SERVER)).exits(0).says(&["\"piped\""]);
    rig.run(&["check", "--server", NO_SERVER, "--config", "/dev/null"]).exits(0);
}

#[test]
fn check_shows_the_week_also_with_no_zone_files() {
    let mut rig = Rig::new(NO_SERVER);
    fs::create_dir(rig.path("zones")).unwrap();
    // A folder with one stray file stands in for a system whose zone files lack ours.
    fs::write(rig.path("zones/Stray"), "TZif").unwrap();
    rig.variables.insert("TZDIR", rig.path("zones").display().to_string());
    rig.set("lend.schedule", "mo\u{2013}fr 19:00-7:00").set("lend.timezone", "Asia/Kathmandu");

    let week = ["Mon-Fri 19:00-07:00 (Asia/Kathmandu)", "Sat  00:00-07:00\n", "Sun  not lent", "Next change", "+0545"];
    rig.run(&["check"]).exits(0).says(&week);
}

#[test]
fn check_says_which_tokens_this_host_would_use_and_shows_none() {
    let mut rig = Rig::new(NO_SERVER);
    let sheet = rig.path("tokens.csv");
    fs::write(&sheet, "rig-gpu0,mw_a\nrig-gpu1,mw_b\nrig-gpu1,mw_c\nrig,mw_d\nrig-2-gpu0,mw_e").unwrap();
    rig.set("pairing.tokens_file", sheet).set("mode", "per-card");

    let mut check = rig.run(&["check"]);

    check.exits(0).says(&["tokens in the sheet: 1 for rig (rig-gpu0)", "rig-gpu1: the sheet has two", "\"per-host\""]);
    assert!(!(check.stdout() + &check.stderr()).contains("mw_"));
}
