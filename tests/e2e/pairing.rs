//! From codes to tokens, by `pair` and by `run` itself.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::json;

use crate::support::agent::column;
use crate::support::process::{run, run_with_input};
use crate::support::rig::{NO_SERVER, Rig, gpu_id};
use crate::support::sandbox::Sandbox;
use crate::support::scripted::{CODE, Server};
use crate::support::{assert_says, for_each_at_once};

#[test]
fn a_second_pair_spends_nothing_unless_forced() {
    let sandbox = Sandbox::start();
    let (rig, code) = (Rig::paired(&sandbox), sandbox.code());
    let first = rig.token();
    rig.run(&["pair", &code]).exits(0).says(&["already paired"]);
    assert_eq!((sandbox.pairings(), rig.token()), ([1, 0], first.clone()));

    let typed = format!(" {}\r\n", code.to_lowercase());
    run_with_input(&mut rig.command(&["pair", "--force", "-"]), &typed).exits(0);
    assert_ne!(rig.token(), first);
}

#[test]
fn a_refused_code_shows_the_servers_reason_and_costs_no_token() {
    let sandbox = Sandbox::start();
    let rig = Rig::paired(&sandbox);
    let before = rig.state();
    rig.run(&["pair", "--force", CODE]).exits(1).says(&["invalid or expired code"]);
    assert_eq!(rig.state(), before);
}

#[test]
fn an_imported_token_opens_a_session_and_is_refused_for_a_second_gpu() {
    let sandbox = Sandbox::start();
    let (rig, token) = (Rig::per_card(&sandbox.url, &["", ""]), sandbox.redeem(&sandbox.code()).unwrap());
    let file = rig.path("token.txt");
    fs::write(&file, format!("\u{feff}{token}\r\n")).unwrap();
    let import = |gpu| rig.run(&["pair", "--token-file", file.to_str().unwrap(), "--gpu", gpu]);
    assert!(!import("0000:02:00.0").exits(0).stdout().contains(&token));
    import("0").exits(2).says(&["already has this token"]);
    assert_eq!(rig.start_until(&["unpaired", "connected"]).status()["sessions"][1]["gpus"], json!([gpu_id(2)]));
}

#[test]
fn pairs_at_once_beside_a_running_agent_each_take_another_gpu() {
    let sandbox = Sandbox::start();
    let rig = Rig::per_card(&sandbox.url, &[""; 4]);
    let agent = rig.start_until(&["unpaired"; 4]);
    for_each_at_once(0..4, |_| rig.pair(&sandbox));
    agent.wait_for_states(&["connected"; 4]);
    assert_eq!(column(&sandbox.devices(), "name"), ["rig-gpu0", "rig-gpu1", "rig-gpu2", "rig-gpu3"]);
}

#[test]
fn pair_spends_nothing_beside_an_agent_with_another_mode_or_server() {
    let (sandbox, other) = (Sandbox::start(), Sandbox::start());
    let rig = Rig::new(&sandbox.url);
    let _agent = rig.start();
    rig.run(&["pair", &sandbox.code(), "--mode", "per-card"]).exits(2).says(&["--mode per-host"]);
    rig.run(&["pair", &other.code(), "--server", &other.url]).exits(2).says(&[&sandbox.url]);
    assert_eq!([sandbox.pairings(), other.pairings()], [[0, 0]; 2]);
}

#[test]
fn a_sheet_swapped_through_the_data_link_of_kubernetes_is_picked_up() {
    let sandbox = Sandbox::start();
    let (rig, theirs) = (Rig::new(&sandbox.url), sandbox.code());
    let publish = |version: &str, sheet: String| {
        fs::create_dir(rig.path(version)).unwrap();
        fs::write(rig.path(version).join("codes.csv"), sheet).unwrap();
        symlink(version, rig.path("..data_tmp")).unwrap();
        fs::rename(rig.path("..data_tmp"), rig.path("..data")).unwrap();
    };
    publish("..first", format!("rig-2,{theirs}\n"));
    symlink("..data/codes.csv", rig.path("codes.csv")).unwrap();
    let agent = rig.start_until(&["unpaired"]);

    let ours = sandbox.code().to_lowercase();
    publish(
        "..second",
        format!("\u{feff}Fleet 2026\r\nHost;Code\r\nrig-2;{theirs}\r\n;\r\noops\r\n\"RIG\"; {ours}\r\n"),
    );
    agent.wait_for_states(&["connected"]);
    agent.wait_for_warning("skipped line 5");
    assert_eq!(sandbox.pairings(), [1, 0]);
    assert!(sandbox.redeem(&theirs).is_some());
}

#[test]
fn rigs_that_share_unnamed_codes_each_end_with_one() {
    let sandbox = Sandbox::start();
    let sheet = [(); 3].map(|()| sandbox.code()).join("\n");
    for_each_at_once(["a", "b", "c"], |name| {
        let mut rig = Rig::new(&sandbox.url);
        rig.set("name", name).sheet(&sheet);
        rig.start_until(&["connected"]);
    });
    assert_eq!(column(&sandbox.devices(), "name"), ["a", "b", "c"]);
}

#[test]
fn a_host_finds_its_line_among_100_000() {
    let sandbox = Sandbox::start();
    let rig = Rig::new(&sandbox.url);
    let others = String::from_iter((1..100_000).map(|row| format!("rig-{row},{:04}-{:04}\n", row / 100, row % 100)));
    rig.sheet(&format!("{others}rig,{}\n", sandbox.code()));
    rig.start_until(&["connected"]);
    assert_eq!(sandbox.pairings(), [1, 0]);
}

#[test]
fn a_huge_sheet_is_refused_with_its_limit() {
    let rig = Rig::new(NO_SERVER);
    fs::File::create(rig.path("codes.csv")).unwrap().set_len(1 << 36).unwrap();
    rig.run(&["check"]).exits(2).says(&["over the limit"]);
    rig.start().wait_for_warning("over the limit");
}

#[test]
fn run_keeps_a_code_that_the_server_has_not_judged_and_moves_on_from_a_refused_one() {
    let replies = [
        ("429 Too Many Requests\r\nRetry-After: 1", "{}", "AAAA-0001", "busy"),
        ("502 Bad Gateway", "<html>nginx</html>", "AAAA-0001", "in trouble"),
        ("403 Forbidden", "<html>Sign in to the Wi-Fi</html>", "AAAA-0001", "portal"),
        ("302 Found\r\nLocation: /login", "", "AAAA-0001", "redirects aren't followed"),
        ("200 OK", "{}", "AAAA-0001", "no token"),
        ("400 Bad Request", r#"{"error": "that code has expired"}"#, "AAAA-0002", "that code has expired"),
    ];
    for_each_at_once(replies, |(head, body, next_code, warning)| {
        let server = Server::start();
        let mut rig = Rig::new(&server.url);
        let agent = rig.set("pairing.codes", ["AAAA-0001", "AAAA-0002"]).start();
        server.request().reply(head, body);
        let next = server.request();
        assert_eq!(next.body, json!({"code": next_code, "name": "rig"}), "after {head}");
        assert_says(&agent.status()["warnings"], &[warning]);
    });
}

#[test]
fn an_endless_reply_is_cut_off_and_its_code_stays_pending() {
    let server = Server::start();
    let rig = Rig::new(&server.url);
    let mut pair = rig.spawn(&["pair", CODE]);
    server.request().reply_without_end();
    pair.exits(1).says(&["over the limit of 64 KiB"]);
    assert_eq!(column(&rig.state()["pending"], "code"), [CODE]);
}

#[test]
fn a_sheet_that_cannot_be_opened_without_waiting_stops_no_session() {
    let sandbox = Sandbox::start();
    let rig = Rig::paired(&sandbox);
    run(Command::new("mkfifo").arg(rig.path("codes.csv"))).exits(0);
    rig.start_until(&["connected"]).stop();
}

#[test]
fn no_code_is_spent_while_the_sheet_of_tokens_is_cut_or_has_this_host_under_its_short_name() {
    let cases = [("name,token,server\nrig.hpc.example,mw_ha", "half a copy"), ("rig,mw_a\n", "line 1 is for rig, and")];
    for_each_at_once(cases, |(sheet, advice)| {
        let sandbox = Sandbox::start();
        let mut rig = Rig::new(&sandbox.url);
        let tokens = rig.path("tokens.csv");
        fs::write(&tokens, sheet).unwrap();
        rig.set("name", "rig.hpc.example").set("pairing.tokens_file", &tokens).set("pairing.codes", [sandbox.code()]);

        let agent = rig.start();

        agent.wait_for_warning(advice);
        agent.wait_for_status("other advice", |status| status["reasons"].to_string().contains("about its sheet"));
        assert!(rig.devices().is_empty());
        assert_eq!(sandbox.pairings(), [0, 0]);
    });
}
