//! Sessions that the server stops for good, and what may start them again.

use rustix::process::Signal;
use serde_json::json;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::CloseFrame;

use crate::support::agent::column;
use crate::support::rig::Rig;
use crate::support::sandbox::Sandbox;
use crate::support::scripted::Server;
use crate::support::{for_each_at_once, wait_until};

#[test]
fn each_fatal_close_has_its_exit_code_and_the_next_start_tries_the_token_again() {
    for_each_at_once([(4001, 41), (4002, 42), (4003, 43)], |(close_code, exit_code)| {
        let sandbox = Sandbox::start();
        let rig = Rig::paired(&sandbox);
        let mut agent = rig.start_until(&["connected"]);
        sandbox.push("rig", &format!("close/{close_code}"), "");
        agent.process.exits(exit_code).says(&[&close_code.to_string()]);
        assert_eq!(rig.devices()[0]["rejected"].is_null(), close_code != 4001);

        let _agent = rig.start_until(&["connected"]);
        wait_until("the mark to be cleared", || rig.devices()[0]["rejected"].is_null());
    });
}

#[test]
fn the_other_sessions_go_on_and_the_last_to_stop_gives_the_exit_code() {
    let sandbox = Sandbox::start();
    let rig = Rig::per_card(&sandbox.url, &["", ""]);
    rig.offer_codes(&sandbox, 2);
    let mut agent = rig.start_until(&["connected"; 2]);
    sandbox.push("rig-gpu1", "close/4003", "");
    agent.wait_for_states(&["connected", "outdated"]);
    assert_eq!(agent.get("/readyz").0, 503);
    agent.wait_for_metric("meris_closes_total", &["rig-gpu1", "4003"], 1.0);
    sandbox.push("rig-gpu0", "close/4002", "");
    agent.process.exits(42);
}

#[test]
fn spare_codes_do_not_undo_a_removal_but_a_new_named_one_does_after_a_restart() {
    let sandbox = Sandbox::start();
    let (rig, [spare, unnamed, new]) = (Rig::paired(&sandbox), [(); 3].map(|()| sandbox.code()));
    rig.sheet(&format!("rig,{spare}\n"));
    sandbox.remove("rig");
    rig.run(&["run"]).exits(41);
    rig.sheet(&format!("rig,{spare}\n{unnamed}\n"));
    rig.run(&["run"]).exits(41);
    assert_eq!(sandbox.pairings(), [1, 0]);

    rig.sheet(&format!("rig,{spare}\n{unnamed}\nrig,{new}\n"));
    rig.start_until(&["connected"]);
    assert_eq!([spare, unnamed, new].map(|code| sandbox.redeem(&code).is_some()), [true, true, false]);
}

#[test]
fn under_hold_a_new_named_code_or_pair_revives_a_removed_session() {
    let sandbox = Sandbox::start();
    let (mut rig, spare) = (Rig::paired(&sandbox), sandbox.code());
    let agent = rig.set("on_fatal", "hold").set("pairing.codes", [&spare]).start_until(&["connected"]);
    let remedies: [&dyn Fn(); 2] = [&|| rig.offer_codes(&sandbox, 1), &|| rig.pair(&sandbox)];
    for remedy in remedies {
        sandbox.remove("rig");
        agent.wait_for_states(&["removed"]);
        wait_until("the mark to be stored", || !rig.devices()[0]["rejected"].is_null());
        assert_eq!((agent.get("/healthz").0, agent.get("/readyz").0), (200, 503));
        remedy();
        agent.wait_for_states(&["connected"]);
    }
    assert!(sandbox.redeem(&spare).is_some());
}

#[test]
fn under_hold_an_evicted_agent_does_not_fight_for_its_token() {
    let sandbox = Sandbox::start();
    let mut rig = Rig::paired(&sandbox);
    let evicted = rig.set("on_fatal", "hold").start_until(&["connected"]);
    let twin = Rig::with_token(&sandbox.url, &rig.token());
    let _twin = twin.start_until(&["connected"]);
    evicted.wait_for_states(&["replaced"]);

    rig.run(&["pair", "--force", "--name", "rig-again", &sandbox.code()]).exits(0);
    evicted.wait_for_states(&["connected"]);
    assert_eq!(column(&sandbox.devices(), "evictions"), [1, 0]);
}

#[test]
fn a_verdict_counts_even_if_the_server_hangs_up_right_after_it() {
    let close = Message::Close(Some(CloseFrame { code: 4001.into(), reason: "".into() }));
    let error = |code| Message::text(json!({"type": "error", "code": code, "message": "no"}).to_string());
    for_each_at_once([(close, 41), (error("unpaired"), 41), (error("outdated"), 43)], |(verdict, exit_code)| {
        let server = Server::start();
        let rig = Rig::with_token(&server.url, "mw_any");
        let mut agent = rig.start();
        let mut session = server.welcome();
        // Declining these fails on the closed socket, before the verdict has been read.
        agent.process.signal(Signal::STOP);
        (0..20).for_each(|id| session.send(json!({"type": "job", "id": id})));
        session.0.send(verdict).unwrap();
        drop(session);
        agent.process.signal(Signal::CONT).exits(exit_code);
    });
}
