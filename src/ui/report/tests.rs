use serde_json::{Value, json};

use super::*;
use crate::ui::explain::Explanation;
use crate::ui::fixtures::{gpu, host, old_agent, read, with};
use crate::ui::pages::{self, Layout};
use crate::ui::totals::Totals;

fn states(status: &Value) -> Vec<State> {
    read(status).gpus.into_iter().map(|gpu| gpu.state).collect()
}

fn said(status: &Value, index: usize, seconds_later: u64) -> String {
    let report = read(status);
    Explanation::of(&report, &report.gpus[index], Duration::from_secs(seconds_later)).line().to_string()
}

#[test]
fn an_old_agents_states_are_worked_out_from_its_sessions() {
    let mut status = old_agent();
    assert_eq!(states(&status), [State::Offered, State::Busy]);
    assert_eq!(Totals::of([&read(&status)]).seconds_offered, None);

    status["sessions"][0]["paused"] = json!(true);
    status["sessions"][1]["state"] = json!("backoff");
    assert_eq!(states(&status), [State::Paused, State::Offline]);
}

#[test]
fn a_newer_agents_states_and_reasons_are_shown_by_their_names() {
    let tariff = json!({"state": "withheld", "withheld": [{"reason": "tariff", "detail": "41 ct", "price": 41}]});
    let status = host(vec![with(gpu(0), json!({"state": "working", "job": {"id": 7}})), with(gpu(1), tariff)]);
    assert_eq!(said(&status, 0, 0), "working, for 3 h");
    assert_eq!(said(&status, 1, 0), "withheld: tariff (41 ct), for 3 h");
}

#[test]
fn a_field_of_another_type_is_unknown_and_costs_no_other() {
    let odd = json!({"reading": {"compute_percent": {"mean": 3}, "temperature_celsius": 40, "power_watts": 1e300}});
    let report = read(&with(host(vec![with(gpu(0), odd)]), json!({"uptime_seconds": -1, "time": 5, "sessions": "x"})));
    let reading = &report.gpus[0].reading;
    assert_eq!([reading.compute_percent, reading.temperature_celsius, reading.power_watts], [None, Some(40.0), None]);
    assert_eq!([report.uptime, report.gpus[0].time_in_state], [None, None]);
}

#[test]
fn other_json_is_not_taken_for_a_status() {
    for body in ["<html>", "[]", r#"{"status":"ok"}"#, r#"{"ready":"yes"}"#, &"[".repeat(100_000)] {
        assert!(Report::from_json(body.as_bytes()).is_err());
    }
}

#[test]
fn a_countdown_follows_the_agents_clock_and_stops_at_zero() {
    let cooling = json!({"state": "busy", "busy": true, "busy_until": "2031-05-06T14:00:12+02:00"});
    let status = host(vec![with(gpu(0), cooling)]);
    assert_eq!(said(&status, 0, 0), "busy; free again in 12 s");
    assert_eq!(said(&status, 0, 5), "busy; free again in 7 s");
    assert_eq!(said(&status, 0, 50), "busy; free again in 0 s");
}

#[test]
fn a_withheld_gpu_is_free_again_only_when_its_last_cause_ends() {
    let pause = json!({"reason": "paused", "until": "2031-05-06T12:30:00Z"});
    let schedule = json!({"reason": "schedule", "until": "2031-05-06T19:00:00Z"});
    let heat = json!({"reason": "heat", "detail": "83 °C", "until": null});
    let withheld = |causes: Value| host(vec![with(gpu(0), json!({"state": "withheld", "withheld": causes}))]);
    assert_eq!(said(&withheld(json!([pause, schedule])), 0, 0), "withheld: paused, schedule; free again in 7 h");
    assert_eq!(said(&withheld(json!([pause, heat])), 0, 0), "withheld: paused, heat (83 °C), for 3 h");
}

#[test]
fn a_gpu_that_is_busy_for_another_names_that_one() {
    let mut status = old_agent();
    status["sessions"][1]["gpus"] = json!([status["gpus"][0]["id"], status["gpus"][1]["id"]]);
    assert_eq!(said(&status, 0, 0), "busy: GPU 1 of its session is busy");
}

/// Replaces every string but the states, which decide what is shown.
fn spoil(json: &mut Value, text: &str) {
    match json {
        Value::String(string) => text.clone_into(string),
        Value::Array(items) => items.iter_mut().for_each(|item| spoil(item, text)),
        Value::Object(fields) => {
            fields.iter_mut().filter(|(key, _)| *key != "state").for_each(|(_, field)| spoil(field, text));
        }
        _ => {}
    }
}

#[test]
fn a_peers_text_is_cleaned_and_bounded() {
    let text = format!("\x1b]0;x\x07\r\n\u{9b}\u{202e}{}", "y".repeat(10_000));
    let texts = json!({
        "state": "withheld", "withheld": [{"reason": "", "detail": ""}], "not_lent_reason": "", "problems": {&text: ""},
        "reading": {"throttled": [""], "needs_reset": "", "unknown": {&text: ""}},
    });
    let gpus = vec![with(gpu(0), texts), with(gpu(1), json!({"state": text}))];
    let mut status = with(host(gpus), json!({"reasons": [""], "warnings": [""], "unused_tokens": [{"name": ""}]}));
    spoil(&mut status, &text);

    let pipe = Layout { width: None, color: false };
    let shown = pages::status::render(&read(&status), pipe) + &pages::gpus::render(&read(&status), pipe);

    assert!(!shown.contains(|c: char| c != '\n' && c.is_control() || c == '\u{202e}'));
    assert!(shown.contains("yyy…") && !shown.contains(&"y".repeat(2001)));
}
