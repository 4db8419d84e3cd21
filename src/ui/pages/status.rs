//! `status`: what is offered, what isn't and why, then the sessions and the details.

use std::time::Duration;

use ratatui::text::{Line, Span};

use super::gpus;
use super::page::{Layout, Page};
use super::table::Column::{Left, Right};
use super::table::Table;
use crate::ui::explain::{self, Explanation};
use crate::ui::report::{Report, Session, State};
use crate::ui::totals::Totals;
use crate::ui::{lines, style, units};

pub fn render(report: &Report, layout: Layout) -> String {
    let mut page = Page::new(layout);
    add_summary(&mut page, report);
    add_states(&mut page, report);
    add_sessions(&mut page, report);
    add_readings(&mut page, report);
    add_details(&mut page, report);
    page.finish()
}

/// For when there is no agent to ask.
pub fn render_failure(reason: &str, layout: Layout) -> String {
    let mut page = Page::new(layout);
    page.paragraph(vec![Span::styled("not ready", style::BAD.bold()), format!(": {reason}").into()]);
    page.finish()
}

fn add_summary(page: &mut Page, report: &Report) {
    let totals = Totals::of([report]);
    page.paragraph(lines::join([explain::verdict(report).into(), ": ".into(), totals.line()]));
    for reason in &report.reasons {
        page.labelled("  - ".into(), reason.clone());
    }
    if let Some((seconds, uptime)) = totals.seconds_offered.zip(report.uptime) {
        let hours = units::hours(Some(seconds));
        page.paragraph(format!("{hours} GPU-hours offered since the start, {} ago", units::duration(uptime)));
    }
    for warning in &report.warnings {
        page.paragraph(vec![Span::styled("warning", style::NOTICE.bold()), format!(": {warning}").into()]);
    }
}

fn add_states(page: &mut Page, report: &Report) {
    let mut table = Table::new([Right("#"), Left("GPU"), Right("HOURS")], "STATE");
    for gpu in &report.gpus {
        let mut notes = vec![Explanation::of(report, gpu, Duration::ZERO).line()];
        if gpu.busy.is_some()
            && let Some(holders) = explain::holders(gpu)
        {
            notes.push(format!("held by {holders}").into());
        }
        let hours = if gpu.state == State::NotLent { String::new() } else { units::hours(gpu.seconds_offered) };
        table.row([gpu.index.to_string(), gpu.name.clone(), hours].map(Span::raw), notes);
    }
    table.add_to(page);
}

fn add_sessions(page: &mut Page, report: &Report) {
    let columns = [Left("SESSION"), Left("STATE"), Left("GPUS"), Right("STATUSES"), Right("RECONNECTS")];
    let mut table = Table::new(columns, "DETAIL");
    for (position, session) in report.sessions.iter().enumerate() {
        let gpus = report.gpus.iter().filter(|gpu| gpu.session == Some(position));
        let indexes: Vec<u64> = gpus.map(|gpu| gpu.index).collect();
        let cells = [
            session.name.clone().into(),
            session_state(session),
            if indexes.is_empty() { "none".into() } else { units::ranges(&indexes).into() },
            session.statuses_sent.to_string().into(),
            session.reconnects.to_string().into(),
        ];
        table.row(cells, session_notes(report, session));
    }
    table.add_to(page);
}

fn session_state(session: &Session) -> Span<'static> {
    let style = match session.state.as_str() {
        "connected" => style::GOOD,
        "withheld" => style::WITHHELD,
        "released" => style::ACCENT,
        "connecting" | "backoff" | "no_gpu" => style::NOTICE,
        _ => style::BAD,
    };
    Span::styled(session.state.clone(), style)
}

fn session_notes(report: &Report, session: &Session) -> Vec<Line<'static>> {
    let mut notes = Vec::new();
    let is_said_above = report.reasons.iter().any(|reason| reason.contains(&session.detail));
    if !session.detail.is_empty() && !is_said_above {
        notes.push(session.detail.clone().into());
    }
    if session.is_paused {
        notes.push("paused by the server".into());
    }
    if let Some(percent) = session.allocation_percent.filter(|percent| *percent < 100.0) {
        notes.push(format!("allocation {percent:.0}%").into());
    }
    notes
}

fn add_readings(page: &mut Page, report: &Report) {
    let columns = [Right("#"), Left("ID"), Right("LOAD"), Right("MEMORY"), Right("TEMP"), Right("POWER")];
    let mut table = Table::new(columns, "");
    for gpu in report.gpus.iter().filter(|gpu| gpu.state != State::NotLent) {
        let cells = [
            gpu.index.to_string(),
            gpu.id.clone(),
            units::figure(gpu.reading.compute_percent, "%"),
            units::memory(gpu.reading.memory_used_bytes, gpu.memory_total_bytes),
            units::figure(gpu.reading.temperature_celsius, " °C"),
            units::figure(gpu.reading.power_watts, " W"),
        ];
        table.row(cells.map(Span::raw), Vec::new());
    }
    table.add_to(page);
}

fn add_details(page: &mut Page, report: &Report) {
    page.gap();
    for gpu in &report.gpus {
        for note in gpus::reading_problems(gpu) {
            page.paragraph(format!("GPU {}: {note}", gpu.index));
        }
    }
    gpus::add_backends(page, &report.backends);
    for token in &report.unused_tokens {
        page.paragraph(format!("kept and not in use: the token of {} ({}, {})", token.name, token.mode, token.server));
    }
    let pid = report.pid.map_or("?".into(), |pid| pid.to_string());
    let agent = format!("meris-agent {}, pid {pid}, {}, {}", report.version, report.mode, report.server);
    page.paragraph(Span::styled(agent, style::FAINT));
}
