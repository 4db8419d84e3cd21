//! What the agent tells the journal and systemd.

use std::os::unix::net::UnixDatagram;

use serde_json::{Value, json};

use crate::support::agent::column;
use crate::support::rig::{NO_SERVER, Rig};
use crate::support::sandbox::Sandbox;
use crate::support::scripted::{CODE, Server};
use crate::support::{PATIENCE, assert_says, for_each_at_once, wait_until};

#[test]
fn json_logs_have_one_object_for_each_change_of_state() {
    let sandbox = Sandbox::start();
    let mut rig = Rig::paired(&sandbox);
    rig.variables.insert("MERIS_AGENT_PORT", "tcp://injected".into());
    let agent = rig.set("log.format", "json").start_until(&["connected"]);
    sandbox.push("rig", "job", "");
    sandbox.wait_for_device("rig", |device| device["jobs_declined"] == 1);

    let lines = Value::from_iter(agent.stop().lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    assert_says(&lines[0]["message"], &["MERIS_AGENT_PORT"]);
    assert_eq!(column(&lines, "message")[1..], ["started", "read through nvml", "connected", "stopped"]);
    assert_eq!((&lines[3]["level"], &lines[3]["session"]), (&json!("INFO"), &json!("rig")));
}

#[test]
fn a_server_cannot_put_the_token_or_a_forged_line_in_any_output() {
    for_each_at_once(["mw_0123456789abcdef", "unprefixed-0123456789abcdef"], |token| {
        let server = Server::start();
        let mut rig = Rig::new(&server.url);
        let agent = rig.set("log.level", "trace").set("pairing.codes", [CODE]).start();
        server.request().reply("200 OK", &json!({"token": token, "workerId": token, "name": token}).to_string());
        let mut session = server.welcome();
        session.send(json!({"type": "error", "code": token, "message": format!("bad token {token}\nFORGED\x1b[2J")}));
        session.send(json!({"type": token}));
        session.send(token);
        session.send(json!({"type": "job", "id": token}));
        session.answer().unwrap();
        drop(session);

        let commands = [&["status"][..], &["status", "--json"], &["check"], &["gpus"], &["pair", CODE, "--json"]];
        let printed = commands.map(|command| rig.run(command).stdout()).concat();
        let shown = printed + &agent.get("/metrics").1 + &agent.stop();
        assert_says(&shown, &["bad token [token]"]);
        for secret in ["0123456789abcdef", CODE, "\nFORGED", "\x1b"] {
            assert!(!shown.contains(secret), "{secret:?} is in:\n{shown}");
        }
    });
}

#[test]
fn a_token_in_a_reply_that_cannot_be_used_is_not_shown() {
    let server = Server::start();
    let rig = Rig::new(&server.url);
    let mut pair = rig.spawn(&["pair", CODE]);
    server.request().reply("200 OK", r#"{"data": {"token": "mw_0123456789abcdef"}}"#);
    assert!(!pair.exits(1).says(&["data"]).stderr().contains("0123456789abcdef"));
}

#[test]
fn a_flood_of_errors_does_not_flood_the_log() {
    let server = Server::start();
    let rig = Rig::with_token(&server.url, "mw_any");
    let agent = rig.start();
    let mut session = server.welcome();
    (0..2000).for_each(|number| session.send(json!({"type": "error", "code": "odd", "message": number.to_string()})));
    agent.wait_for_metric("meris_messages_received_total", &["error"], 2000.0);
    wait_until("the first of them in the log", || agent.process.stderr().contains("the server says"));
    assert!(agent.stop().matches("the server says").count() < 200);
}

#[test]
fn systemd_hears_that_an_unpaired_agent_is_ready_and_then_that_it_lives() {
    let mut rig = Rig::new(NO_SERVER);
    let systemd = UnixDatagram::bind(rig.path("notify")).unwrap();
    systemd.set_read_timeout(Some(PATIENCE)).unwrap();
    rig.variables.insert("NOTIFY_SOCKET", rig.path("notify").display().to_string());
    // Only a shell knows the agent's process id before it starts.
    let agent = std::mem::replace(&mut rig.program, "/bin/sh".into());
    let _agent = rig.spawn(&["-c", r#"WATCHDOG_PID=$$ WATCHDOG_USEC=150000 exec "$0" run"#, agent.to_str().unwrap()]);
    for expected in ["READY=1", "WATCHDOG=1", "WATCHDOG=1"] {
        let mut message = [0; 64];
        let length = systemd.recv(&mut message).unwrap();
        assert_eq!(String::from_utf8_lossy(&message[..length]).trim(), expected);
    }
}

#[test]
fn an_unspent_code_that_an_error_page_quotes_is_not_shown() {
    let server = Server::start();
    let mut rig = Rig::new(&server.url);
    let agent = rig.set("pairing.codes", [CODE]).start();
    let request = server.request();
    let page = format!("cannot forward {}", request.body);
    request.reply("502 Bad Gateway", &page);
    agent.wait_for_warning("cannot forward");
    let shown = agent.get("/status").1 + &agent.process.stderr();
    assert!(!shown.contains(CODE), "{shown}");
}
