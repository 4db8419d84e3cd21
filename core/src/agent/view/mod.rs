//! How the agent stands at one moment, as plain data. `/status` serves it, and the metrics are drawn from it.

mod backends;
mod gpus;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::backends::BackendReport;
pub use self::gpus::GpuReport;
use super::event::Now;
use super::gpus::Inventory;
use super::lending::Lending;
use super::probing::Process;
use super::reload::Reloads;
use super::sessions::{SessionReport, SessionState, Sessions};
use super::tally::Tally;
use crate::config::{Config, Mode};
use crate::state::State;

/// The parts of the agent that a view is drawn from.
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
    pub warnings: Vec<String>,
}

/// A field with a default is one that an older agent doesn't send.
#[derive(Debug, Serialize, Deserialize)]
pub struct View {
    pub ready: bool,
    pub reasons: Vec<String>,
    pub version: String,
    pub pid: u32,
    pub server: String,
    pub mode: Mode,
    pub state_dir: Option<String>,
    pub time: Option<Timestamp>,
    #[serde(default)]
    pub uptime_seconds: u64,
    pub sessions: Vec<SessionReport>,
    pub gpus: Vec<GpuReport>,
    pub backends: Vec<BackendReport>,
    /// Whether `release` has taken out every GPU, also those that appear later.
    pub all_released: bool,
    pub unused_tokens: Vec<UnusedToken>,
    pub pairing_attempts: Tally,
    #[serde(default)]
    pub config_reloads: Tally,
    #[serde(default)]
    pub last_reload_refused: bool,
    /// `None` outside Kubernetes.
    pub kubelet_up: Option<bool>,
    pub warnings: Vec<String>,
}

/// A token that is kept for another server or mode, or for a GPU that isn't wanted or was replaced.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UnusedToken {
    pub server: String,
    pub mode: Mode,
    pub name: String,
    pub gpu: Option<String>,
}

impl View {
    pub(super) fn of(parts: &Parts) -> Self {
        let uptime = parts.now.uptime;
        let reasons = reasons_not_ready(parts.sessions, parts.inventory);
        let sessions = session_reports(parts);
        let kubelet_up = parts.lending.rules.kubernetes.kubelet_is_up(uptime);
        Self {
            ready: reasons.is_empty(),
            reasons,
            version: crate::VERSION.into(),
            pid: parts.pid,
            server: parts.config.server.to_string(),
            mode: parts.config.mode,
            state_dir: Some(parts.config.state_dir.display().to_string()),
            time: Some(parts.now.wall),
            uptime_seconds: uptime.as_secs(),
            gpus: GpuReport::of_agent(parts.now, parts.inventory, parts.lending, &parts.sessions.gpu_times, &sessions),
            sessions,
            backends: BackendReport::all(parts.inventory, &parts.processes),
            all_released: parts.inventory.released.all,
            unused_tokens: unused_tokens(parts),
            pairing_attempts: parts.pairing_attempts.clone(),
            config_reloads: parts.reloads.results.clone(),
            last_reload_refused: parts.reloads.last_was_refused,
            kubelet_up: parts.config.kubernetes.socket.as_ref().map(|_| kubelet_up),
            warnings: parts.warnings.clone(),
        }
    }
}

/// Empty if the agent is ready: some session is connected or withheld, and none needs an operator.
pub(super) fn reasons_not_ready(sessions: &Sessions, inventory: &Inventory) -> Vec<String> {
    if !inventory.started {
        return vec!["the GPUs are being read".into()];
    }
    if sessions.reports().next().is_none() {
        return vec![inventory.why_nothing_is_lent()];
    }
    let any_is_working = sessions.reports().any(|session| session.state.is_working());
    let at_fault = sessions.reports().filter(|session| !any_is_working || session.state.needs_an_operator());
    at_fault.map(SessionReport::describe).collect()
}

fn session_reports(parts: &Parts) -> Vec<SessionReport> {
    let mut reports = parts.sessions.reports_at(parts.now.uptime);
    for report in reports.iter_mut().filter(|report| report.state == SessionState::Withheld) {
        report.detail = report.gpus.iter().find_map(|id| parts.lending.why_withheld(id)).unwrap_or_default();
    }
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
        mode: device.owner.mode(),
        name: device.name.clone(),
        gpu: device.owner.gpu().map(str::to_owned),
    });
    report.collect()
}
