use std::fmt::Write;

use serde_json::json;

use super::args::Format;
use super::{Outcome, gpus, lookup, output, success_if};
use crate::observe::sessions::SessionReport;
use crate::observe::snapshot::Report;
use crate::settings::Config;

pub async fn run(config: Config, format: Format) -> Outcome {
    let reason = match lookup::running_agent(&config).await {
        Ok(Some(report)) => {
            output::either(format.json, &report, describe(&report))?;
            return success_if(report.ready);
        }
        Ok(None) => format!("no agent runs on {}; start it with `meris-agent run`", config.state_dir.display()),
        Err(error) => format!("{error:#}"),
    };
    output::either(format.json, &json!({"ready": false, "reasons": [reason]}), format_args!("not ready: {reason}"))?;
    success_if(false)
}

fn describe(report: &Report) -> String {
    let Report { version, pid, server, .. } = report;
    let verdict = if report.ready { "ready" } else { "not ready" };
    let mut text = format!("{verdict}: meris-agent {version}, pid {pid}, {}, {server}\n", report.mode.name());
    if report.sessions.is_empty() {
        text.extend(report.reasons.iter().map(|reason| format!("{reason}\n")));
    } else {
        let header = ["SESSION", "STATE", "CARDS", "STATUSES", "RECONNECTS", "DETAIL"];
        let _ = writeln!(text, "\n{}", output::table(header, report.sessions.iter().map(row)));
    }
    let _ = write!(text, "\n{}", gpus::describe(&report.gpus, &report.backends));
    for token in &report.unused_tokens {
        let _ = write!(
            text,
            "\nkept and not in use: the token of {} ({}, {})",
            token.name,
            token.mode.name(),
            token.server
        );
    }
    text.extend(report.warnings.iter().map(|warning| format!("\nwarning: {warning}")));
    text
}

fn row(session: &SessionReport) -> [String; 6] {
    let paused = session.detail.is_empty() && session.paused == Some(true);
    [
        session.name.clone(),
        session.state.name().into(),
        session.gpus.len().to_string(),
        session.statuses_sent.to_string(),
        session.reconnects.0.values().sum::<u64>().to_string(),
        if paused { "paused by its owner".into() } else { session.detail.clone() },
    ]
}
