//! How an agent stands at one moment, as plain data. The daemon serves it, and every command and metric is drawn from it.
//!
//! The agent at the other end may be older or newer. So a field that is missing takes its default, one that is unknown is
//! ignored, and a state or reason that is unknown keeps its name.
//!
//! To add a field: declare it here, fill it in `agent/view`, and say in `audience.rs` who may see it.

mod audience;
mod gpu;
mod hints;
mod named;
mod read;
mod session;
mod tally;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::audience::Audience;
pub use self::gpu::{GpuReport, GpuState, Pod, Reason, Withholding};
pub use self::named::Named;
pub use self::read::NotAStatus;
pub use self::session::{SessionReport, SessionState, sessions_at_fault};
pub use self::tally::Tally;
use crate::history::RecentSeconds;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    pub ready: bool,
    /// Why it isn't ready.
    pub reasons: Vec<String>,
    pub version: String,
    /// 0 where it is left out.
    #[serde(skip_serializing_if = "is_zero")]
    pub pid: u32,
    pub server: String,
    pub mode: String,
    pub state_dir: Option<String>,
    pub time: Option<Timestamp>,
    pub uptime_seconds: u64,
    /// Over all GPUs and across restarts. `None` where no history is kept.
    pub seconds_offered: Option<RecentSeconds>,
    /// The same for what a dry run would have offered.
    pub seconds_dry_run: Option<RecentSeconds>,
    pub sessions: Vec<SessionReport>,
    pub gpus: Vec<GpuReport>,
    pub backends: Vec<BackendReport>,
    /// Whether `release` has taken out every GPU, also those that appear later.
    pub all_released: bool,
    pub unused_tokens: Vec<UnusedToken>,
    pub pairing_attempts: Tally,
    pub config_reloads: Tally,
    pub last_reload_refused: bool,
    /// Of the settings in force.
    pub config_hash: String,
    /// `None` while the file is in force.
    pub config_pending: Option<PendingConfig>,
    /// `None` outside Kubernetes.
    pub kubelet_up: Option<bool>,
    /// The node waits for a name from the pool of tokens, and none is free. `None` if there is no pool.
    pub token_pool_exhausted: Option<bool>,
    /// `false` while `lend.check` can't be started, and `None` if there is no check.
    pub check_startable: Option<bool>,
    /// Why some of the host's processes can't be seen, so that games and programs among them are missed.
    pub processes_hidden: Option<String>,
    /// Every rule applies, and nothing is lent.
    pub dry_run: bool,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct BackendReport {
    pub name: String,
    /// `None` while it isn't run, or is still loading.
    pub up: Option<bool>,
    pub detail: String,
    /// By key, the GPUs that it lists and can't even describe.
    pub unidentified: BTreeMap<String, String>,
    pub errors: u64,
    pub restarts: u64,
    pub read_seconds: Option<f64>,
    pub pids: Vec<u32>,
    /// Killed and not yet ended.
    pub dying_pids: Vec<u32>,
}

/// How the config file differs from the settings in force.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PendingConfig {
    pub action: Named<ConfigAction>,
    /// Empty if the file doesn't load.
    pub keys: Vec<String>,
}

/// What puts the file in force.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ConfigAction {
    Reload,
    Restart,
    Mend,
}

/// A token that is kept for another server or mode, or for a GPU that isn't wanted or was replaced.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct UnusedToken {
    pub server: String,
    pub mode: String,
    pub name: String,
    pub gpu: Option<String>,
}

impl Status {
    pub fn session_of(&self, gpu: &GpuReport) -> Option<&SessionReport> {
        let name = gpu.session.as_ref()?;
        self.sessions.iter().find(|session| session.name == *name)
    }

    pub fn is_paused_by_server(&self) -> bool {
        self.sessions.iter().any(SessionReport::is_paused_by_server)
    }

    /// By the agent's clock, when it answered.
    pub fn time_since(&self, start: Option<Timestamp>) -> Option<Duration> {
        Some(between(start?, self.time?))
    }

    /// By the agent's clock, when it answered.
    pub fn time_until(&self, end: Option<Timestamp>) -> Option<Duration> {
        Some(between(self.time?, end?))
    }

    /// A withheld session gives the reasons of its first GPU that has any.
    pub(crate) fn explain_withheld_sessions(&mut self) {
        for session in self.sessions.iter_mut().filter(|session| session.state == SessionState::Withheld) {
            let mut own = self.gpus.iter().filter(|gpu| session.gpus.contains(&gpu.id));
            session.detail = own.find_map(GpuReport::why_withheld).unwrap_or_default();
        }
    }
}

/// Zero if `end` comes first.
fn between(start: Timestamp, end: Timestamp) -> Duration {
    Duration::try_from(end.duration_since(start)).unwrap_or_default()
}

fn is_zero(number: &u32) -> bool {
    *number == 0
}
