//! What a server, or a mistake in the network's settings, can't make the agent do.

use std::io::Write;
use std::time::Duration;
use std::{fs, thread};

use serde_json::json;
use tokio_tungstenite::tungstenite::Message;

use crate::support::agent::Agent;
use crate::support::rig::{NO_SERVER, Rig, gpu_id};
use crate::support::scripted::{CODE, Server, Session};
use crate::support::{process, shared_library, wait_until};

const MIB: usize = 1 << 20;

/// `VmRSS` is the agent's memory now, and `VmHWM` its peak.
fn memory_mib(agent: &Agent, field: &str) -> usize {
    let status = fs::read_to_string(format!("/proc/{}/status", agent.process.pid())).unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    let kib: usize = line.split_whitespace().nth(1).unwrap().parse().unwrap();
    kib >> 10
}

/// One text message, in frames of at most `frame_bytes`.
fn frames(text: &str, frame_bytes: usize) -> Vec<u8> {
    let count = text.len().div_ceil(frame_bytes);
    let mut bytes = Vec::new();
    for (index, payload) in text.as_bytes().chunks(frame_bytes).enumerate() {
        let opcode = if index == 0 { 0x01 } else { 0x00 };
        let last = if index + 1 == count { 0x80 } else { 0x00 };
        bytes.extend([opcode | last, 127]);
        bytes.extend((payload.len() as u64).to_be_bytes());
        bytes.extend(payload);
    }
    bytes
}

fn job_of_16_mib() -> String {
    let job = |padding| format!(r#"{{"type":"job","workload":"{}","id":1}}"#, "x".repeat(padding));
    job(16 * MIB - job(0).len())
}

/// An agent with `count` GPUs, each in a session of its own.
fn sessions(server: &Server, count: u8) -> (Rig, Agent, Vec<Session>) {
    let rig = Rig::per_card(&server.url, &vec![""; count.into()]);
    for bus in 1..=count {
        let mut import = rig.command(&["pair", "--token-file", "-", "--gpu", &gpu_id(bus)]);
        process::run_with_input(&mut import, &format!("mw_card{bus}")).exits(0);
    }
    let agent = rig.start();
    let sessions = (0..count).map(|_| server.welcome()).collect();
    (rig, agent, sessions)
}

#[test]
fn eight_sessions_that_get_16_mib_at_once_share_a_budget_and_keep_none_of_it() {
    let server = Server::start();
    let (_rig, agent, mut sessions) = sessions(&server, 8);
    let idle = memory_mib(&agent, "VmRSS");
    // Not JSON, as an unoptimized build is slow to parse this much.
    let text = "x".repeat(16 * MIB);
    let whole_and_in_fragments = [frames(&text, 16 * MIB), frames(&text, 4 * MIB)];
    thread::scope(|scope| {
        for (session, bytes) in sessions.iter_mut().zip(whole_and_in_fragments.iter().cycle()) {
            scope.spawn(|| {
                session.0.get_mut().write_all(bytes).unwrap();
                session.send(json!({"type": "job", "id": 1}));
                assert_eq!(session.answer().unwrap()["id"], 1);
            });
        }
    });
    assert_eq!(agent.metric("meris_messages_received_total", &["malformed", "rig-gpu7"]), Some(1.0));
    let peak = memory_mib(&agent, "VmHWM");
    let after = memory_mib(&agent, "VmRSS");
    assert!(peak < idle + 44 && after < idle + 5, "{idle} MiB idle, {peak} at the peak, {after} after");
}

#[test]
fn sessions_that_stall_inside_large_messages_make_way_for_another() {
    let server = Server::start();
    let (_rig, _agent, mut sessions) = sessions(&server, 3);
    let bytes = frames(&job_of_16_mib(), 16 * MIB);
    for stalled in &mut sessions[..2] {
        stalled.0.get_mut().write_all(&bytes[..15 * MIB]).unwrap();
    }
    sessions[2].0.get_mut().write_all(&bytes).unwrap();
    assert_eq!(sessions[2].answer().unwrap()["id"], 1);
}

#[test]
fn pings_from_a_server_that_never_reads_cost_no_memory() {
    let server = Server::start();
    let rig = Rig::with_token(&server.url, "mw_any");
    let agent = rig.start();
    let mut session = server.welcome();
    let idle = memory_mib(&agent, "VmHWM");

    let ping = [&[0x89, 125][..], &[b'p'; 125]].concat();
    let pings = ping.repeat(32 * MIB / ping.len());
    // The agent may stop reading while its status can't be sent.
    session.0.get_ref().set_write_timeout(Some(Duration::from_secs(2))).unwrap();
    let _ = session.0.get_mut().write_all(&pings);

    let peak = memory_mib(&agent, "VmHWM");
    assert!(peak < idle + 5, "{idle} MiB idle, {peak} at the peak");
    agent.stop();
}

#[test]
fn a_job_with_a_huge_id_is_malformed_and_is_not_answered() {
    let server = Server::start();
    let rig = Rig::with_token(&server.url, "mw_any");
    let agent = rig.start();
    let mut session = server.welcome();
    session.send(json!({"type": "job", "id": "x".repeat(MIB)}));
    session.send(json!({"type": "job", "id": "small"}));
    assert_eq!(session.answer().unwrap()["id"], "small");
    agent.wait_for_metric("meris_messages_received_total", &["malformed"], 1.0);
}

#[test]
fn text_that_is_not_utf_8_closes_with_1007_and_the_session_comes_back() {
    let server = Server::start();
    let rig = Rig::with_token(&server.url, "mw_any");
    let _agent = rig.start();
    let mut session = server.welcome();
    session.0.get_mut().write_all(&[0x81, 1, 0xff]).unwrap();
    assert_eq!(session.answer(), Err(1007));
    drop(session);
    server.welcome();
}

#[test]
fn an_odd_setting_hides_no_other_and_an_impossible_one_reaches_no_metric() {
    let server = Server::start();
    let rig = Rig::with_token(&server.url, "mw_any");
    let agent = rig.start();
    let mut session = server.welcome();
    let config = r#"{"type":"config","config":{"allocation":250,"lentVramMb":1e999,"\ud83d":1,"paused":true}}"#;
    session.0.send(Message::text(config)).unwrap();
    agent.wait_for_metric("meris_session_paused", &[], 1.0);
    assert_eq!(agent.metric("meris_session_allocation_ratio", &[]), None);
}

#[test]
fn a_token_beside_a_broken_name_is_stored() {
    let server = Server::start();
    let rig = Rig::new(&server.url);
    let mut pair = rig.spawn(&["pair", CODE]);
    server.request().reply("200 OK", "\u{feff}{\"name\":\"rig \\ud83d\",\"token\":\"mw_kept\"}");
    pair.exits(0);
    assert_eq!(rig.token(), "mw_kept");
}

/// `check` connects to nothing.
#[test]
fn a_proxy_password_that_is_not_encoded_exits_2_and_is_not_shown() {
    for variable in ["HTTPS_PROXY", "https_proxy", "ALL_PROXY"] {
        let mut rig = Rig::new("https://meris.test");
        rig.variables.insert(variable, "http://alice:1234/sesame@127.0.0.1:9".into());
        let shown = rig.run(&["check"]).exits(2).says(&[variable, "percent-encode"]).stderr();
        assert!(["alice", "1234", "sesame"].iter().all(|part| !shown.contains(part)), "{shown}");
    }
}

#[test]
fn a_ca_file_that_is_a_pipe_exits_2() {
    let mut rig = Rig::new(&NO_SERVER.replace("http", "https"));
    let pipe = rig.path("ca.pem");
    rustix::fs::mkfifoat(rustix::fs::CWD, &pipe, rustix::fs::Mode::RWXU).unwrap();
    rig.set("ca_file", pipe).run(&["check"]).exits(2).says(&["ca_file", "not a plain file"]);
}

#[test]
fn a_lookup_that_gets_no_thread_is_retried() {
    let server = Server::start();
    let mut rig = Rig::with_token(&server.url.replace("127.0.0.1", "localhost"), "mw_any");
    let task_limit = rig.path("task-limit");
    rig.variables.insert("LD_PRELOAD", shared_library("tests/stand_ins/task_limit.c").display().to_string());
    rig.variables.insert("TASK_LIMIT_MARK", task_limit.display().to_string());
    let agent = rig.start();
    let session = server.welcome();

    fs::write(&task_limit, "").unwrap();
    drop(session);
    wait_until("the failed lookup", || agent.process.stderr().contains("cannot start a thread to look up localhost"));
    fs::remove_file(&task_limit).unwrap();
    server.welcome();
}
