use std::time::Duration;

use serde_json::json;

use super::model::{Detail, Model};
use super::view::{Key, Size, press, render};
use crate::ui::fixtures::{self, assert_snapshot, half_busy_rig, paused_rig, read, rig, troubled_rig, with};
use meris_core::status::Status;

const SMALL: Size = Size { width: 80, height: 24 };
const LARGE: Size = Size { width: 160, height: 40 };
const NOW: u64 = 90;

fn at(second: u64) -> Duration {
    Duration::from_secs(second)
}

fn picture(model: &Model, second: u64, size: Size) -> String {
    let lines = render(model, at(second), size);
    assert_eq!(lines.len(), size.height);
    lines.iter().map(|line| line.to_string().trim_end().to_owned()).collect::<Vec<_>>().join("\n")
}

fn add(model: &mut Model, name: &str, answer: Result<Status, &str>) -> usize {
    let host = model.add_host(name);
    model.record(host, at(NOW), answer.map_err(String::from));
    host
}

/// GPU 1's job has ramped up, and GPU 2's has just ended.
fn rig_with_history() -> Model {
    let mut model = Model::default();
    let host = model.add_host("rig-01");
    for second in 0..=NOW {
        let mut status = rig();
        status.gpus[1].reading.as_mut().unwrap().compute_percent = Some((second as f64 * 2.0 - 80.0).clamp(0.0, 92.0));
        if second < NOW - 18 {
            status.gpus[2].reading = rig().gpus.remove(1).reading;
        }
        model.record(host, at(second), Ok(status));
    }
    model
}

fn mixed_fleet() -> Model {
    let mut model = rig_with_history();
    add(&mut model, "rig-02", Ok(half_busy_rig()));
    add(&mut model, "rig-03", Ok(paused_rig()));
    add(&mut model, "rig-04", Ok(troubled_rig()));
    add(&mut model, "rig-05", Err("no answer from rig-05:9477 within 3 s"));
    model.add_host("rig-06");
    model
}

fn large_fleet() -> Model {
    let mut model = Model::default();
    let status = fixtures::host(vec![fixtures::gpu(0), fixtures::gpu(1)]);
    for number in 0..500 {
        let answer = if number % 10 == 9 { Err("no answer") } else { Ok(read(&status)) };
        add(&mut model, &format!("rig-{number:03}"), answer);
    }
    model
}

#[test]
fn the_views_match_their_snapshots() {
    for size in [SMALL, LARGE] {
        assert_snapshot("top", size.width, &picture(&rig_with_history(), NOW, size));
        let mut fleet = mixed_fleet();
        assert_snapshot("top-gpus", size.width, &picture(&fleet, NOW, size));
        press(&mut fleet, Key::NextView, size);
        assert_snapshot("top-hosts", size.width, &picture(&fleet, NOW, size));
    }
}

#[test]
fn every_view_fits_any_screen() {
    let mut model = mixed_fleet();
    model.captions = vec!["a caption".into()];
    model.add_event("an event".into());
    for detail in [Detail::Charts, Detail::Gpus, Detail::Hosts] {
        model.detail = Some(detail);
        for width in [1, 7, 9, 41, 139, 140] {
            for height in [1, 3, 24] {
                press(&mut model, Key::PageDown, Size { width, height });
                let text = picture(&model, NOW, Size { width, height });
                assert!(text.lines().all(|line| line.chars().count() <= width), "{text}");
            }
        }
    }
}

#[test]
fn a_countdown_goes_on_between_answers_and_outlasts_a_long_reason() {
    let pause = json!({"reason": "paused", "detail": "a long story ".repeat(20), "until": "2031-05-06T12:00:12Z"});
    let gpu = with(fixtures::gpu(0), json!({"state": "withheld", "withheld": [pause]}));
    let mut model = Model::default();
    add(&mut model, "rig", Ok(read(&fixtures::host(vec![gpu]))));
    assert!(picture(&model, NOW + 3, Size { height: 7, ..SMALL }).contains("…; free again in 9 s"));
    press(&mut model, Key::NextView, SMALL);
    assert!(picture(&model, NOW + 3, Size { height: 5, ..SMALL }).contains("withheld, 9 s left"));
}

#[test]
fn no_view_cuts_a_reason_while_it_has_lines_to_spare() {
    let story = format!("{}the-end", "a long story ".repeat(20));
    let gpu = with(fixtures::gpu(0), json!({"state": "withheld", "withheld": [{"reason": "paused", "detail": story}]}));
    let mut model = Model::default();
    add(&mut model, "rig", Ok(read(&with(fixtures::host(vec![gpu]), json!({"warnings": [story]})))));
    for (detail, stories) in [(Detail::Charts, 2), (Detail::Gpus, 2), (Detail::Hosts, 1)] {
        model.detail = Some(detail);
        let text = picture(&model, NOW, SMALL);
        assert!(text.matches("the-end").count() == stories && !text.contains('…'), "{text}");
    }
}

#[test]
fn idle_gpus_that_a_busy_one_holds_back_get_a_note_with_the_key() {
    let idle = with(fixtures::gpu(1), json!({"state": "busy", "session": "rig-gpu0"}));
    let mut status = read(&fixtures::host(vec![fixtures::busy_gpu(0), idle]));
    status.sessions[0].gpus.push(status.gpus[1].id.clone());
    let mut model = Model::default();
    add(&mut model, "rig", Ok(status));
    assert!(picture(&model, NOW, SMALL).contains("busy.withhold"));
}

#[test]
fn a_host_that_falls_silent_keeps_its_rows_and_loses_its_figures() {
    let mut model = rig_with_history();
    model.record(0, at(NOW + 4), Err("connection refused".into()));
    let text = picture(&model, NOW + 4, LARGE);
    assert_eq!(text.matches("unknown: no answer for 4 s").count(), 4);
    assert!(text.contains("connection refused") && !text.contains("offered") && !text.contains("92%"), "{text}");
}

#[test]
fn paging_reaches_each_of_500_hosts_and_stops_at_the_ends() {
    let mut model = large_fleet();
    let first = picture(&model, NOW, SMALL);
    let mut seen = String::new();
    for _ in 0..80 {
        seen += &picture(&model, NOW, SMALL);
        press(&mut model, Key::PageDown, SMALL);
    }
    assert!((0..500).all(|number| seen.contains(&format!("rig-{number:03}"))));

    press(&mut model, Key::Up, SMALL);
    assert!(!picture(&model, NOW, SMALL).contains("rig-499"));
    press(&mut model, Key::Home, SMALL);
    press(&mut model, Key::Up, SMALL);
    assert_eq!(picture(&model, NOW, SMALL), first);
}

#[test]
fn another_view_starts_at_the_same_host() {
    let mut model = large_fleet();
    for _ in 0..28 {
        press(&mut model, Key::Down, SMALL);
    }
    for _ in 0..3 {
        let text = picture(&model, NOW, SMALL);
        assert!(text.lines().take(3).any(|line| line.starts_with("rig-010")), "{text}");
        press(&mut model, Key::NextView, SMALL);
    }
}

#[test]
fn the_filter_leaves_the_hosts_with_a_problem() {
    let mut model = mixed_fleet();
    press(&mut model, Key::OnlyProblems, SMALL);
    let text = picture(&model, NOW, SMALL);
    let hosts: Vec<&str> = text.lines().filter(|line| line.starts_with("rig-0")).map(|line| &line[..6]).collect();
    assert_eq!(hosts, ["rig-03", "rig-04", "rig-05"]);
}
