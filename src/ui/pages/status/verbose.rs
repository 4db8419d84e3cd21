//! What `status --verbose` adds: each GPU's hours, id and readings, the sessions and the backends.

use std::time::Duration;

use ratatui::text::{Line, Span};

use crate::ui::pages::table::Column::{Left, Right};
use crate::ui::pages::table::Table;
use crate::ui::pages::{Page, gpus};
use crate::ui::{style, units};
use meris_core::status::{GpuState, SessionReport, SessionState, Status};

pub(super) fn add(page: &mut Page, status: &Status) {
    add_states(page, status);
    add_sessions(page, status);
    add_readings(page, status);
    add_details(page, status);
}

fn add_states(page: &mut Page, status: &Status) {
    let mut table = Table::new([Right("#"), Left("GPU"), Right("HOURS")], "STATE");
    for gpu in &status.gpus {
        let hours = if gpu.is_left_out() { String::new() } else { units::hours(gpu.seconds_in(GpuState::Offered)) };
        table.row([gpu.index.to_string(), gpu.name.clone(), hours].map(Span::raw), super::state_notes(status, gpu));
    }
    table.add_to(page);
}

fn add_sessions(page: &mut Page, status: &Status) {
    let columns = [Left("SESSION"), Left("STATE"), Left("GPUS"), Right("STATUSES"), Right("RECONNECTS")];
    let mut table = Table::new(columns, "DETAIL");
    for session in &status.sessions {
        let gpus = status.gpus.iter().filter(|gpu| gpu.session.as_ref() == Some(&session.name));
        let indexes: Vec<usize> = gpus.map(|gpu| gpu.index).collect();
        let cells = [
            session.name.clone().into(),
            session_state(session),
            if indexes.is_empty() { "none".into() } else { units::ranges(&indexes).into() },
            session.statuses_sent.to_string().into(),
            session.reconnects.total().to_string().into(),
        ];
        table.row(cells, session_notes(status, session));
    }
    table.add_to(page);
}

fn session_state(session: &SessionReport) -> Span<'static> {
    let style = match session.state {
        SessionState::Connected | SessionState::DryRun => style::GOOD,
        SessionState::Withheld => style::WITHHELD,
        SessionState::Released => style::ACCENT,
        SessionState::Connecting | SessionState::Backoff | SessionState::NoGpu => style::NOTICE,
        _ => style::BAD,
    };
    Span::styled(session.state.name(), style)
}

fn session_notes(status: &Status, session: &SessionReport) -> Vec<Line<'static>> {
    let mut notes = Vec::new();
    let is_said_above =
        session.state == SessionState::Withheld || status.reasons.iter().any(|reason| reason.contains(&session.detail));
    if !session.detail.is_empty() && !is_said_above {
        notes.push(session.detail.clone().into());
    }
    if session.is_paused_by_server() {
        notes.push("paused by the server".into());
    }
    if let Some(percent) = session.allocation_percent.filter(|percent| *percent < 100.0) {
        notes.push(format!("allocation {percent:.0}%").into());
    }
    notes
}

fn add_readings(page: &mut Page, status: &Status) {
    let columns = [Right("#"), Left("ID"), Right("LOAD"), Right("MEMORY"), Right("TEMP"), Right("POWER")];
    let mut table = Table::new(columns, "");
    for gpu in status.gpus.iter().filter(|gpu| !gpu.is_left_out()) {
        let reading = gpu.reading.clone().unwrap_or_default();
        let cells = [
            gpu.index.to_string(),
            gpu.id.clone(),
            units::figure(reading.compute_percent, "%"),
            units::memory(reading.memory_used_bytes, gpu.memory_total_bytes),
            units::figure(reading.temperature_celsius, " °C"),
            units::figure(reading.power_watts, " W"),
        ];
        table.row(cells.map(Span::raw), Vec::new());
    }
    table.add_to(page);
}

fn add_details(page: &mut Page, status: &Status) {
    page.gap();
    for gpu in &status.gpus {
        for note in gpus::reading_problems(gpu) {
            page.paragraph(format!("GPU {}: {note}", gpu.index));
        }
    }
    gpus::add_backends(page, &status.backends);
    add_unused_tokens(page, status);
    let Status { version, pid, mode, server, .. } = status;
    let uptime = units::duration(Duration::from_secs(status.uptime_seconds));
    page.paragraph(Span::styled(
        format!("meris-agent {version}, pid {pid}, up {uptime}, {mode}, {server}"),
        style::FAINT,
    ));
}

pub(super) fn add_unused_tokens(page: &mut Page, status: &Status) {
    for token in &status.unused_tokens {
        page.paragraph(format!("kept and not in use: the token of {} ({}, {})", token.name, token.mode, token.server));
    }
}
