//! Draws the status from the agent's parts.

mod backends;
mod gpus;

use super::event::Now;
use super::gpus::Inventory;
use super::lending::Lending;
use super::probing::Process;
use super::recording::Recording;
use super::reload::Reloads;
use super::sessions::Sessions;
use crate::config::Config;
use crate::state::State;
use crate::status::{BackendReport, GpuReport, GpuState, SessionReport, Status, Tally, UnusedToken, sessions_at_fault};

/// The parts of the agent that the status is drawn from.
pub(super) struct Parts<'a> {
    pub now: Now,
    pub config: &'a Config,
    pub pid: u32,
    pub state: &'a State,
    pub inventory: &'a Inventory,
    pub processes: Vec<Process>,
    pub lending: &'a Lending,
    pub sessions: &'a Sessions,
    pub pairing_attempts: &'a Tally,
    pub reloads: &'a Reloads,
    pub pool_is_exhausted: bool,
    pub recording: &'a Recording,
    pub warnings: Vec<String>,
}

pub(super) fn status(parts: &Parts) -> Status {
    let uptime = parts.now.uptime;
    let reasons = reasons_not_ready(parts.sessions, parts.inventory);
    let sessions = session_reports(parts);
    let kubelet_up = parts.lending.rules.kubernetes.kubelet_is_up(uptime);
    let check_starts = parts.lending.rules.check.cannot_start().is_none();
    let mut status = Status {
        ready: reasons.is_empty(),
        reasons,
        version: crate::VERSION.into(),
        pid: parts.pid,
        server: parts.config.server.to_string(),
        mode: parts.config.mode.name().into(),
        state_dir: Some(parts.config.state_dir.display().to_string()),
        time: Some(parts.now.wall),
        uptime_seconds: uptime.as_secs(),
        gpus: GpuReport::of_agent(parts.now, parts.inventory, parts.lending, &parts.sessions.gpu_times, &sessions),
        sessions,
        backends: BackendReport::all(parts.inventory, &parts.processes),
        seconds_offered: parts.recording.recent_seconds(GpuState::Offered, parts.now, parts.config),
        seconds_dry_run: parts.recording.recent_seconds(GpuState::DryRun, parts.now, parts.config),
        all_released: parts.inventory.released.all,
        unused_tokens: unused_tokens(parts),
        pairing_attempts: parts.pairing_attempts.clone(),
        config_reloads: parts.reloads.results.clone(),
        last_reload_refused: parts.reloads.last_was_refused,
        config_hash: parts.config.hash(),
        config_pending: parts.reloads.pending.clone(),
        kubelet_up: parts.config.kubernetes.socket.as_ref().map(|_| kubelet_up),
        token_pool_exhausted: parts.config.kubernetes.token_pool.as_ref().map(|_| parts.pool_is_exhausted),
        check_startable: if parts.config.lend.check.is_empty() { None } else { Some(check_starts) },
        processes_hidden: parts.lending.lookups.found.hidden.clone(),
        dry_run: parts.config.lend.dry_run,
        warnings: parts.warnings.clone(),
    };
    status.explain_withheld_sessions();
    status
}

/// Empty if the agent is ready: some session is connected or withheld, and none needs an operator.
pub(super) fn reasons_not_ready(sessions: &Sessions, inventory: &Inventory) -> Vec<String> {
    if !inventory.started {
        return vec!["the GPUs are being read".into()];
    }
    if sessions.reports().next().is_none() {
        return vec![inventory.why_nothing_is_lent()];
    }
    sessions_at_fault(sessions.reports().collect()).into_iter().map(SessionReport::describe).collect()
}

fn session_reports(parts: &Parts) -> Vec<SessionReport> {
    let mut reports = parts.sessions.reports_at(parts.now.uptime);
    // Shorter names go first, so that gpu2 comes before gpu10.
    reports.sort_unstable_by(|a, b| a.name.len().cmp(&b.name.len()).then_with(|| a.name.cmp(&b.name)));
    reports
}

fn unused_tokens(parts: &Parts) -> Vec<UnusedToken> {
    if !parts.inventory.started {
        return Vec::new();
    }
    let server = parts.config.server.to_string();
    let owners = parts.sessions.owners();
    let unused = parts.state.devices.iter().filter(|device| device.server != server || !owners.contains(&device.owner));
    let report = unused.map(|device| UnusedToken {
        server: device.server.clone(),
        mode: device.owner.mode().name().into(),
        name: device.name.clone(),
        gpu: device.owner.gpu().map(str::to_owned),
    });
    report.collect()
}
