//! The protocol on a real socket.

use rustix::process::Signal;
use serde_json::json;
use tokio_tungstenite::tungstenite::Message;

use crate::support::certificate::{ALWAYS, Certificate};
use crate::support::rig::Rig;
use crate::support::sandbox::Sandbox;
use crate::support::scripted::{CODE, Server};

#[test]
fn hello_and_the_first_status_tell_of_a_loaded_host() {
    let server = Server::start();
    let mut rig = Rig::with_token(&server.url, "mw_any");
    rig.variables.insert("TZ", "Europe/Paris".into());
    rig.gpus(&["card total=8000 util=90 temp=70", "card total=16000 util=10 name=Simulated_Large"]);
    let _agent = rig.start();

    let mut session = server.session();
    let mut hello = session.receive().unwrap();
    assert!(hello["os"].take().as_str().unwrap().starts_with("linux "));
    let gpu =
        json!({"name": "Simulated Large", "vendor": "nvidia", "vramMb": 24_000, "driver": "560.35.03", "count": 2});
    let expected = json!({
        "type": "hello", "token": "mw_any", "version": env!("CARGO_PKG_VERSION"), "os": null, "gpu": gpu,
        "runtime": "gpu", "models": [], "timezone": "Europe/Paris",
    });
    assert_eq!(hello, expected);
    session.send(json!({"type": "welcome", "config": {}}));
    let status = json!({"type": "status", "gpuUtil": 50, "vramUsedMb": 2000, "tempC": 70, "busy": true});
    assert_eq!(session.receive(), Ok(status));
}

#[test]
fn tls_trusts_the_systems_roots_and_ca_file() {
    let issued = || Certificate::issued("127.0.0.1", ALWAYS);
    let self_signed = Certificate::self_signed("127.0.0.1", false);
    for (certificate, variable) in
        [(issued(), "SSL_CERT_FILE"), (issued(), "MERIS_CA_FILE"), (self_signed, "MERIS_CA_FILE")]
    {
        let sandbox = Sandbox::with_tls(&certificate, CODE);
        let mut rig = Rig::new(&sandbox.url);
        rig.variables.insert(variable, certificate.root());
        rig.set("pairing.codes", [CODE]).start_until(&["connected"]);
    }
}

#[test]
fn rubbish_is_counted_and_skipped_and_a_job_is_declined_by_its_id() {
    let server = Server::start();
    let rig = Rig::with_token(&server.url, "mw_any");
    let agent = rig.start();
    let mut session = server.welcome();
    ["", "null", "{", &"[".repeat(100_000), r#"{"type": "novel"}"#].into_iter().for_each(|text| session.send(text));
    session.0.send(Message::binary(vec![0xff; 9])).unwrap();
    for id in [json!("job-1"), json!(7), json!({"a": "\"\n"})] {
        session.send(json!({"type": "job", "workload": "x".repeat(1 << 20), "id": id}));
        let answer = session.answer().unwrap();
        assert_eq!((&answer["type"], &answer["id"]), (&json!("error"), &id));
    }
    let counts = ["malformed", "unknown"].map(|kind| agent.metric("meris_messages_received_total", &[kind]));
    assert_eq!(counts, [Some(5.0), Some(1.0)]);
}

#[test]
fn a_ping_is_answered() {
    let server = Server::start();
    let rig = Rig::with_token(&server.url, "mw_any");
    let _agent = rig.start();
    let mut session = server.welcome();
    session.0.send(Message::Ping("there?".into())).unwrap();
    let answer = std::iter::repeat_with(|| session.0.read().unwrap()).take(3).find(|message| !message.is_text());
    assert_eq!(answer, Some(Message::Pong("there?".into())));
}

#[test]
fn a_message_over_the_limit_is_refused_unread_and_the_session_comes_back() {
    let server = Server::start();
    let rig = Rig::with_token(&server.url, "mw_any");
    let agent = rig.start();
    let mut session = server.welcome();
    let text_frame_of_a_terabyte = [&[0x81, 127][..], &(1_u64 << 40).to_be_bytes()].concat();
    std::io::Write::write_all(session.0.get_mut(), &text_frame_of_a_terabyte).unwrap();
    assert_eq!(session.answer(), Err(1009));
    drop(session);
    let _session = server.welcome();
    assert_eq!(agent.metric("meris_reconnects_total", &["protocol_error"]), Some(1.0));
}

#[test]
fn a_signal_closes_the_session_with_1001_and_exits_0() {
    for signal in [Signal::TERM, Signal::INT] {
        let server = Server::start();
        let rig = Rig::with_token(&server.url, "mw_any");
        let mut agent = rig.start();
        let mut session = server.welcome();
        agent.process.signal(signal);
        assert_eq!(session.answer(), Err(1001));
        drop(session);
        agent.process.exits(0);
    }
}

#[test]
fn a_server_that_floods_and_never_reads_holds_up_neither_http_nor_the_exit() {
    let server = Server::start();
    let rig = Rig::with_token(&server.url, "mw_any");
    let agent = rig.start();
    let mut session = server.welcome();
    session.0.get_ref().set_write_timeout(Some(std::time::Duration::from_millis(300))).unwrap();
    let job = Message::text(json!({"type": "job", "id": "x".repeat(200)}).to_string());
    while session.0.send(job.clone()).is_ok() {}
    assert!(agent.metric("meris_jobs_declined_total", &[]).unwrap() > 0.0);
    agent.stop();
}
