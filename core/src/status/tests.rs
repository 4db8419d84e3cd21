use serde_json::{Value, json};

use super::*;

fn read(status: Value) -> Status {
    Status::from_json(status.to_string().as_bytes()).unwrap()
}

#[test]
fn a_newer_agents_fields_are_ignored_and_its_names_are_kept() {
    let gpu =
        json!({"state": "working", "withheld": [{"reason": "tariff"}], "seconds_by_state": {"working": 5}, "job": 7});
    let status = read(json!({"ready": true, "gpus": [gpu], "sessions": [{"state": "migrating"}], "x": {"y": []}}));
    assert_eq!(status.gpus[0].state.name(), "working");
    assert_eq!(status.gpus[0].withheld[0].reason.name(), "tariff");
    assert_eq!(status.sessions[0].state, SessionState::Unknown);
}

#[test]
fn a_status_reads_back_as_it_was_written() {
    let written = serde_json::to_value(full_of_secrets()).unwrap();
    assert_eq!(written["gpus"][0]["state"], "withheld");
    assert_eq!(serde_json::to_value(read(written.clone())).unwrap(), written);
}

#[test]
fn other_json_is_not_taken_for_a_status() {
    let deep = "[".repeat(100_000);
    for body in ["<html>", "[]", r#"{"status":"ok"}"#, r#"{"ready":"yes"}"#, r#"{"ready":true,"gpus":5}"#, &deep] {
        assert!(Status::from_json(body.as_bytes()).is_err());
    }
}

#[test]
fn text_lists_and_numbers_are_cleaned_and_bounded() {
    let text = format!("a\x1b[2J\r\n\u{9b}\u{202e}{}", "y".repeat(10_000));
    let gpu = json!({"state": text, "problems": {&text: text}, "reading": {"power_watts": 1e300}});
    let status = read(json!({"ready": true, "version": text, "gpus": [gpu], "warnings": vec![""; 5000]}));

    let gpu = &status.gpus[0];
    let (backend, problem) = gpu.problems.first_key_value().unwrap();
    for text in [&status.version, gpu.state.name(), backend, problem] {
        assert!(text.starts_with("a [2J    yyy") && text.ends_with('…') && text.chars().count() <= 2001, "{text}");
    }
    assert_eq!(gpu.reading.as_ref().unwrap().power_watts, None);
    assert_eq!(status.warnings.len(), 4096);
}

/// Each secret is a word that says who is the first to get it.
fn full_of_secrets() -> Status {
    let withheld = json!([
        {"reason": "paused", "detail": "trusted-reason", "who": "local-user"},
        {"reason": "heat", "detail": "83 °C"},
        {"reason": "check", "detail": "trusted-output"},
        {"reason": "kubernetes", "detail": "given to pod trusted-pod"},
    ]);
    let reading = json!({"processes": [{"pid": 3141592}], "unknown": {"power_watts": "cannot read /report-sysfs"}});
    let gpu = json!({
        "id": "GPU-1", "state": "withheld", "withheld": withheld, "busy_who": "local-program", "busy_detail": "local-program runs",
        "reading": reading,
        "process_names": {"7": "local-process"}, "pods": [{"namespace": "trusted-lab", "name": "trusted-train"}],
        "problems": {"sysfs": "report-problem"}, "device_files": ["/dev/nvidia0"], "process_count": 1,
    });
    let detail = "it has no token in /srv/my report-folder/tokens.csv";
    let mut status = read(json!({
        "ready": false, "reasons": [format!("b is unpaired: {detail}")], "pid": 2718281, "state_dir": "/report-state",
        "sessions": [{"name": "a", "state": "withheld", "gpus": ["GPU-1"]}, {"name": "b", "state": "unpaired", "detail": detail}],
        "gpus": [gpu], "backends": [{"detail": "report-backend", "pids": [1618033]}], "warnings": ["report-warning"],
    }));
    status.gpus[0].not_lent_reason = status.gpus[0].not_lent_as_withheld();
    status.explain_withheld_sessions();
    status
}

#[test]
fn each_audience_gets_its_own_secrets_and_no_others() {
    let secrets = [
        (Audience::BugReport, ["report-"].as_slice()),
        (Audience::Trusted, &["trusted-", "3141592", "2718281", "1618033"]),
        (Audience::Local, &["local-"]),
    ];
    let all = serde_json::to_string(&full_of_secrets()).unwrap();
    for audience in [Audience::Stranger, Audience::BugReport, Audience::Trusted, Audience::Local] {
        let shown = serde_json::to_string(&full_of_secrets().for_audience(audience)).unwrap();
        for (least, words) in secrets {
            for word in words {
                let expected = if audience >= least { all.matches(word).count() } else { 0 };
                assert_eq!(shown.matches(word).count(), expected, "{word} for {audience:?}: {shown}");
            }
        }
    }
}

#[test]
fn a_stranger_still_gets_every_state_and_reason() {
    let status = full_of_secrets().for_audience(Audience::Stranger);
    assert_eq!(status.reasons, ["b is unpaired: it has no token in …"]);
    assert_eq!(status.sessions[0].detail, "paused; heat: 83 °C; check; kubernetes");
    assert_eq!(status.gpus[0].state, GpuState::Withheld);
    assert_eq!(status.gpus[0].process_count, Some(1));
    assert_eq!(status.gpus[0].device_files[0].to_str(), Some("/dev/nvidia0"));
}
