//! A session as operators see it.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::protocol::close::Fatal;
use crate::protocol::messages::{OwnerSettings, Status};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SessionState {
    Unpaired,
    Foreign,
    #[default]
    Connecting,
    Connected,
    Backoff,
    NoGpu,
    Released,
    Removed,
    Replaced,
    Outdated,
}

impl SessionState {
    pub const ALL: [Self; 10] = [
        Self::Unpaired,
        Self::Foreign,
        Self::Connecting,
        Self::Connected,
        Self::Backoff,
        Self::NoGpu,
        Self::Released,
        Self::Removed,
        Self::Replaced,
        Self::Outdated,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Unpaired => "unpaired",
            Self::Foreign => "foreign",
            Self::Connecting => "connecting",
            Self::Connected => "connected",
            Self::Backoff => "backoff",
            Self::NoGpu => "no_gpu",
            Self::Released => "released",
            Self::Removed => "removed",
            Self::Replaced => "replaced",
            Self::Outdated => "outdated",
        }
    }

    pub fn is_stopped(self) -> bool {
        matches!(self, Self::Removed | Self::Replaced | Self::Outdated)
    }

    /// It won't mend by itself.
    pub fn needs_an_operator(self) -> bool {
        self.is_stopped() || matches!(self, Self::Unpaired | Self::Foreign)
    }
}

impl From<Fatal> for SessionState {
    fn from(fatal: Fatal) -> Self {
        match fatal {
            Fatal::Removed => Self::Removed,
            Fatal::Replaced => Self::Replaced,
            Fatal::Outdated => Self::Outdated,
        }
    }
}

/// Events by label.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tally(pub BTreeMap<Cow<'static, str>, u64>);

impl Tally {
    pub fn count(&mut self, label: impl Into<Cow<'static, str>>) {
        *self.0.entry(label.into()).or_default() += 1;
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SessionReport {
    pub name: String,
    pub state: SessionState,
    /// Why it isn't connected, and what to do.
    pub detail: String,
    pub gpus: Vec<String>,
    /// The cards of the connection that is open now. They differ from `gpus` while it closes.
    pub offered_gpus: Vec<String>,
    pub paused: Option<bool>,
    pub allocation_percent: Option<f64>,
    pub lent_vram_mib: Option<f64>,
    pub last_status: Option<Status>,
    pub statuses_sent: u64,
    pub jobs_declined: u64,
    pub reconnects: Tally,
    pub closes: Tally,
    pub messages_received: Tally,
}

impl SessionReport {
    /// Logs one line for each change. In an outage that is each new cause, not each try.
    pub fn enter(&mut self, state: SessionState, detail: &str) {
        use SessionState::{Backoff, Connected, Connecting, Released};
        let (session, before) = (self.name.as_str(), std::mem::replace(&mut self.state, state));
        let retrying = |state| matches!(state, Connecting | Backoff);
        if state == Connecting && retrying(before) || self.detail == detail && (before == state || state == Backoff) {
            return;
        }
        detail.clone_into(&mut self.detail);
        match state {
            Connecting => {}
            Connected => tracing::info!(session, "connected"),
            Released => tracing::info!(session, "released"),
            _ if state.is_stopped() => tracing::error!(session, state = state.name(), "{detail}"),
            _ => tracing::warn!(session, state = state.name(), "{detail}"),
        }
    }

    /// Our reading: a field that an update leaves out keeps its value.
    pub fn take_settings(&mut self, update: OwnerSettings) {
        self.paused = update.paused.or(self.paused);
        self.allocation_percent = update.allocation.or(self.allocation_percent);
        self.lent_vram_mib = update.lent_vram_mb.or(self.lent_vram_mib);
    }

    /// Other codes share a label, so that a server can't make series without end.
    pub fn count_close(&mut self, code: u16) {
        let has_label = (1000..=1015).contains(&code) || Fatal::from_close_code(code).is_some();
        self.closes.count(if has_label { code.to_string() } else { "other".into() });
    }
}
