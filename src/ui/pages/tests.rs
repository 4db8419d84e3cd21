use serde_json::json;

use super::*;
use crate::ui::client::Failure;
use crate::ui::fixtures::{
    assert_snapshot, busy_gpu, gpu, half_busy_rig, host, paused_rig, read, rig, troubled_rig, with,
};

const PIPE: Layout = Layout { width: None, color: false };

fn terminal(width: usize) -> Layout {
    Layout { width: Some(width), color: false }
}

fn mixed_fleet(layout: Layout) -> String {
    let statuses = [rig(), half_busy_rig(), paused_rig(), troubled_rig()];
    let silent = Failure::Timeout("[fd00::7]:9477".into());
    let answers = statuses.iter().map(|status| Ok(fleet::Summary::of(status))).chain([Err(silent)]);
    let names = ["rig-01", "rig-02.lab.example:9500", "rig-03", "rig-04", "[fd00::7]"];
    let hosts: Vec<_> =
        names.into_iter().zip(answers).map(|(name, answer)| fleet::Host { name: name.into(), answer }).collect();
    fleet::render(&hosts, layout)
}

#[test]
fn the_pages_match_their_snapshots() {
    for width in [80, 160] {
        assert_snapshot("status", width, &status::render(&rig(), terminal(width)));
        assert_snapshot("status-verbose", width, &status::render_verbose(&rig(), terminal(width)));
        assert_snapshot("status-troubled", width, &status::render(&troubled_rig(), terminal(width)));
        assert_snapshot("fleet", width, &mixed_fleet(terminal(width)));
    }
    assert_snapshot("gpus", 80, &gpus::render(&rig(), terminal(80)));
}

#[test]
fn every_page_fits_any_terminal() {
    for width in [1, 2, 3, 13, 40, 66, 79, 110] {
        let layout = terminal(width);
        let pages = [status::render(&troubled_rig(), layout), gpus::render(&rig(), layout), mixed_fleet(layout)];
        for line in pages.iter().flat_map(|page| page.lines()) {
            assert!(line.chars().count() <= width, "wider than {width}: {line}");
        }
    }
}

#[test]
fn the_status_of_eight_gpus_fits_80_by_24_and_verbose_has_the_rest() {
    for words in [0, 5, 12, 20, 200] {
        let story = format!("{}the-end", "story ".repeat(words));
        let busy = json!({"name": "NVIDIA RTX PRO 6000 Blackwell Server Edition", "busy_reason": story});
        let gpus = (0..8).map(|index| with(busy_gpu(index), busy.clone())).collect();
        let reasons = Vec::from_iter((0..8).map(|index| format!("rig-gpu{index} is unpaired: {index} {story}")));
        for trouble in [json!({}), json!({"ready": false, "reasons": reasons, "warnings": [story, story]})] {
            let status = read(&with(host(Vec::clone(&gpus)), trouble));
            let text = status::render(&status, terminal(80));
            assert!(text.lines().count() < 24 && text.matches("busy: ").count() == 8, "{text}");
            let sentences = 8 + status.reasons.len() + status.warnings.len();
            assert_eq!(status::render_verbose(&status, terminal(80)).matches("the-end").count(), sentences);
        }
    }
}

#[test]
fn a_cause_that_sessions_share_is_said_once() {
    let reasons = Vec::from_iter((0..8).map(|index| format!("rig-gpu{index} is unpaired: it has no token")));
    let text = status::render(&read(&json!({"ready": false, "reasons": reasons})), PIPE);
    assert_eq!(text.matches("no token").count(), 1);
    assert!(text.contains("rig-gpu0, like 7 other sessions, is unpaired"), "{text}");
}

#[test]
fn a_pipe_gets_each_sentence_whole() {
    let mut status = troubled_rig();
    status.reasons.push("word ".repeat(300) + "end");
    let text = status::render(&status, PIPE);
    assert!(status.reasons.iter().all(|reason| text.contains(reason)), "{text}");
}

#[test]
fn a_host_that_the_server_has_paused_is_not_just_ready() {
    let text = status::render(&paused_rig(), PIPE);
    assert_eq!(text.lines().next(), Some("ready, but paused by the server: 0 of 1 GPU offered"));
}

#[test]
fn a_dry_run_says_that_nothing_is_lent_and_what_would_be() {
    let gpus = vec![with(gpu(0), json!({"state": "dry_run"})), busy_gpu(1)];
    let status = read(&with(host(gpus), json!({"dry_run": true})));
    let text = status::render(&status, PIPE);
    assert_eq!(text.lines().next(), Some("dry run, so nothing is lent: 0 of 2 GPUs offered, 1 would be, 1 busy"));
    assert!(text.contains("would be offered, for 3 h") && !text.contains("dry_run"), "{text}");
    let text = fleet::render(&[fleet::Host { name: "rig".into(), answer: Ok(fleet::Summary::of(&status)) }], PIPE);
    assert!(text.contains("rig   dry run    (1)/2"), "{text}");
}

#[test]
fn color_is_there_only_when_asked_for() {
    assert!(status::render(&rig(), Layout { width: Some(80), color: true }).contains('\x1b'));
    assert!(!status::render(&rig(), terminal(80)).contains('\x1b'));
}
