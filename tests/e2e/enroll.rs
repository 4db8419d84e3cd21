//! `enroll`, against the sandbox and against a server that misbehaves.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::support::agent::column;
use crate::support::process::{self, Process};
use crate::support::rig::Rig;
use crate::support::sandbox::Sandbox;
use crate::support::scripted::{Request, Server};
use crate::support::wait_until;

fn command(rig: &Rig, output: &str) -> Command {
    let mut command = rig.command(&["enroll", "--codes", "codes.csv", "--output", output]);
    command.current_dir(rig.path(""));
    command
}

fn enroll(rig: &Rig) -> Process {
    Process::start(&mut command(rig, "tokens.csv"))
}

fn tokens(rig: &Rig) -> String {
    fs::read_to_string(rig.path("tokens.csv")).unwrap_or_default()
}

/// In alphabetical order.
fn names(rig: &Rig) -> Vec<String> {
    let text = tokens(rig);
    let mut names: Vec<_> = text.lines().skip(1).map(|line| line.split(",mw_").next().unwrap().to_owned()).collect();
    names.sort();
    names
}

fn rig_with_hosts(server: &Server, count: usize) -> Rig {
    let rig = Rig::new(&server.url);
    rig.sheet(&String::from_iter((0..count).map(|n| format!("host-{n:02},TEST-{n:04}\n"))));
    rig
}

fn issue(request: Request) {
    let token = format!("mw_{}", request.body["name"].as_str().unwrap());
    request.issue(&token);
}

#[test]
fn a_sheet_is_enrolled_once_and_a_refused_line_keeps_its_name() {
    let sandbox = Sandbox::start();
    let rig = Rig::per_card(&sandbox.url, &[]);
    let [a, b, c] = [(); 3].map(|()| sandbox.code());
    let sheet = format!("name;code\nrig;DEAD-CODE\nrig;{a}\n\"hall 2, left\";{b}\n{c}\n");
    rig.sheet(&sheet);

    let mut first = enroll(&rig);
    first.exits(1).says(&["refused: rig-gpu0 (line 2)", "unnamed: line 5", "2 paired", "3 of 3 done"]);
    assert_eq!(names(&rig), ["\"hall 2, left-gpu0\"", "rig-gpu1"]);
    assert_eq!(fs::metadata(rig.path("tokens.csv")).unwrap().permissions().mode() & 0o777, 0o600);
    let shown = first.stdout() + &first.stderr();
    assert!(!shown.contains("mw_") && !shown.contains(&c));

    rig.sheet(&sheet.replace("DEAD-CODE", &sandbox.code()));
    let report = process::run(command(&rig, "tokens.csv").arg("--json")).exits(0).json();
    assert_eq!([&report["paired"], &report["skipped"], &report["unnamed"]], [1, 2, 1]);
    assert_eq!(report["lines"][0]["name"], "rig-gpu0");
    assert_eq!(sandbox.pairings(), [3, 1]);
    assert!(!rig.path("state").exists());
}

#[test]
fn a_hosts_next_code_is_spent_only_if_the_last_was_refused() {
    let sandbox = Sandbox::start();
    let rig = Rig::new(&sandbox.url);
    rig.sheet(&format!("rig,DEAD-CODE\nrig,{}\nrig,{}\n", sandbox.code(), sandbox.code()));

    enroll(&rig).exits(1).says(&["skipped: rig (line 3)"]);

    assert_eq!(names(&rig), ["rig"]);
    assert_eq!(sandbox.pairings(), [1, 1]);
}

#[test]
fn nothing_is_spent_without_a_place_for_the_tokens() {
    let sandbox = Sandbox::start();
    let rig = Rig::new(&sandbox.url);
    rig.offer_codes(&sandbox, 1);
    let codes = fs::read(rig.path("codes.csv")).unwrap();

    for output in ["missing/tokens.csv", "codes.csv", "agent.toml", "/dev/null", "."] {
        process::run(&mut command(&rig, output)).exits(1).says(&["no code was spent", output]);
    }
    process::run(&mut command(&rig, "-")).exits(2);

    assert_eq!(sandbox.pairings(), [0, 0]);
    assert_eq!(fs::read(rig.path("codes.csv")).unwrap(), codes);
}

#[test]
fn sixteen_are_in_flight_and_a_signal_waits_for_their_tokens() {
    let server = Server::start();
    let rig = rig_with_hosts(&server, 20);
    let mut enroll = enroll(&rig);
    let mut in_flight = Vec::from_iter((0..16).map(|_| server.request()));

    issue(in_flight.remove(0));
    in_flight.push(server.request());
    assert_eq!(names(&rig).len(), 1, "a token is saved before the next code is sent");
    enroll.signal(Signal::INT);
    wait_until("the signal to be noticed", || enroll.stderr().contains("interrupted"));
    for request in in_flight {
        issue(request);
    }

    enroll.exits(1).says(&["17 paired", "3 failed", "host-19 (line 20): not sent"]);
    assert_eq!(names(&rig).len(), 17);
}

#[test]
fn a_second_signal_ends_it_and_names_the_codes_in_doubt() {
    let server = Server::start();
    let rig = rig_with_hosts(&server, 1);
    let mut enroll = enroll(&rig);
    let _unanswered = server.request();

    enroll.signal(Signal::INT);
    wait_until("the signal to be noticed", || enroll.stderr().contains("interrupted"));

    enroll.signal(Signal::INT).exits(1).says(&["may have been spent, for: host-00"]);
}

#[test]
fn the_run_after_a_kill_names_the_codes_that_may_be_spent() {
    let server = Server::start();
    let rig = rig_with_hosts(&server, 3);
    let mut killed = enroll(&rig);
    let mut requests = [server.request(), server.request(), server.request()];
    requests.sort_by_key(|request| request.body["name"].to_string());
    let [saved, _lost, _never_handled] = requests;
    issue(saved);
    wait_until("the first token", || names(&rig).len() == 1);
    killed.signal(Signal::KILL);

    let mut again = Process::start(command(&rig, "tokens.csv").arg("--json"));
    for request in [server.request(), server.request()] {
        if request.body["name"] == "host-01" {
            request.reply("400 Bad Request", r#"{"error": "used"}"#);
        } else {
            issue(request);
        }
    }
    assert_eq!(column(&again.exits(1).json()["lines"], "may_be_spent"), [false, true, false]);

    rig.sheet("host-01,CODE-0NEW\n");
    let mut with_a_new_code = enroll(&rig);
    issue(server.request());
    with_a_new_code.exits(0).says(&["may have been spent, for: host-01"]);
    assert!(!rig.path("tokens.csv.in-flight").exists());
}

#[test]
fn nothing_is_spent_on_names_that_are_unclear() {
    let sandbox = Sandbox::start();
    let rig = Rig::new(&sandbox.url);
    rig.sheet(&format!("Rechner,Rack,Code\nrig,A1,{}\n", sandbox.code()));
    enroll(&rig).exits(2).says(&["line 1", "`name`"]);

    assert_eq!(sandbox.pairings(), [0, 0]);
}

#[test]
fn retry_after_is_waited_out_and_a_lost_reply_is_told() {
    let server = Server::start();
    let rig = rig_with_hosts(&server, 1);
    let mut enroll = enroll(&rig);

    let request = server.request();
    let asked_to_wait = Instant::now();
    request.reply("429 Too Many Requests\r\nRetry-After: 2", "{}");
    let lost = server.request();
    assert!(asked_to_wait.elapsed() >= Duration::from_secs(2));
    drop(lost);
    let again = server.request();
    assert_eq!(again.body["code"], "TEST-0000");
    again.reply("400 Bad Request", r#"{"error": "TEST-0000 is used"}"#);

    enroll.exits(1).says(&[
        "refused: host-00 (line 1): [code] is used",
        "may have been spent, for: host-00",
        "orphaned",
    ]);
}

#[test]
fn two_at_once_spend_each_code_once() {
    let server = Server::start();
    let rig = rig_with_hosts(&server, 1);
    let mut first = enroll(&rig);
    let request = server.request();
    let mut second = enroll(&rig);
    wait_until("the second to wait", || second.stderr().contains("waiting for another"));

    issue(request);

    first.exits(0).says(&["1 paired"]);
    second.exits(0).says(&["0 paired, 1 skipped"]);
    assert_eq!(names(&rig), ["host-00"]);
}

#[test]
fn no_token_is_lost_when_the_output_is_taken_away() {
    let server = Server::start();
    let rig = rig_with_hosts(&server, 2);
    let mut enroll = enroll(&rig);
    let [first, second] = [server.request(), server.request()];
    issue(first);
    wait_until("the first token", || names(&rig).len() == 1);

    fs::remove_file(rig.path("tokens.csv")).unwrap();
    issue(second);

    enroll.exits(0);
    assert_eq!(names(&rig), ["host-00", "host-01"]);
}

#[test]
fn a_token_that_the_output_cannot_take_goes_to_the_temporary_folder() {
    let server = Server::start();
    let rig = rig_with_hosts(&server, 1);
    fs::create_dir(rig.path("out")).unwrap();
    fs::create_dir(rig.path("tmp")).unwrap();
    let mut enroll = Process::start(command(&rig, "out/tokens.csv").env("TMPDIR", rig.path("tmp")));
    let request = server.request();

    fs::remove_dir_all(rig.path("out")).unwrap();
    issue(request);

    enroll.exits(1);
    let copy = fs::read_dir(rig.path("tmp")).unwrap().next().unwrap().unwrap().path();
    enroll.says(&[copy.to_str().unwrap()]);
    assert!(fs::read_to_string(&copy).unwrap().contains("host-00,mw_host-00,"));
    assert_eq!(fs::metadata(copy).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn an_output_that_a_spreadsheet_saved_is_added_to() {
    let server = Server::start();
    let rig = rig_with_hosts(&server, 2);
    let saved = "\u{feff}Name\tToken\r\nHOST-00\tmw_old";
    fs::write(rig.path("tokens.csv"), Vec::from_iter(saved.encode_utf16().flat_map(u16::to_le_bytes))).unwrap();
    let mut enroll = enroll(&rig);

    issue(server.request());

    enroll.exits(0);
    assert_eq!(tokens(&rig), format!("Name\tToken\tserver\nHOST-00\tmw_old\nhost-01\tmw_host-01\t{}\n", server.url));
}
