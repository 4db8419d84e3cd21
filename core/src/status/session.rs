//! A session as operators see it.

use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantArray};

use super::Tally;
use crate::protocol::close::Fatal;
use crate::protocol::messages::Status;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr, VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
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
    Withheld,
    DryRun,
    /// A state that only a newer agent knows.
    #[serde(other)]
    Unknown,
}

impl SessionState {
    /// Those that a session of this agent can be in.
    pub fn all() -> impl Iterator<Item = Self> {
        Self::VARIANTS.iter().copied().filter(|state| *state != Self::Unknown)
    }

    /// For programs and tables. A sentence takes [`Self::predicate`].
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// What follows the session's name in a sentence.
    pub fn predicate(self) -> &'static str {
        match self {
            Self::Unpaired => "is unpaired",
            Self::Foreign => "has a foreign token",
            Self::Connecting => "is connecting",
            Self::Connected => "is connected",
            Self::Backoff => "is waiting to reconnect",
            Self::NoGpu => "has no GPU to offer",
            Self::Released => "is released",
            Self::Removed => "was removed from the account",
            Self::Replaced => "was replaced by another connection",
            Self::Outdated => "was refused as outdated",
            Self::Withheld => "is withheld",
            Self::DryRun => "is in a dry run",
            Self::Unknown => "is in a state that this version doesn't know",
        }
    }

    pub fn is_stopped(self) -> bool {
        matches!(self, Self::Removed | Self::Replaced | Self::Outdated)
    }

    /// It won't recover by itself.
    pub fn needs_an_operator(self) -> bool {
        self.is_stopped() || matches!(self, Self::Unpaired | Self::Foreign)
    }

    /// Withholding and a dry run are the owner's wish and no fault, so they count.
    pub fn is_working(self) -> bool {
        matches!(self, Self::Connected | Self::Withheld | Self::DryRun)
    }
}

/// The sessions that keep the agent from being ready: those that need an operator, or all if none works.
pub fn sessions_at_fault(mut sessions: Vec<&SessionReport>) -> Vec<&SessionReport> {
    if sessions.iter().any(|session| session.state.is_working()) {
        sessions.retain(|session| session.state.needs_an_operator());
    }
    sessions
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

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SessionReport {
    pub name: String,
    pub state: SessionState,
    /// Why it isn't connected, and what to do.
    pub detail: String,
    /// Its GPUs, withheld ones included.
    pub gpus: Vec<String>,
    /// The GPUs of the connection that is open now.
    pub offered_gpus: Vec<String>,
    pub paused: Option<bool>,
    pub auto_yield: Option<bool>,
    pub allocation_percent: Option<f64>,
    pub lent_vram_mib: Option<f64>,
    pub last_status: Option<Status>,
    pub statuses_sent: u64,
    pub jobs_declined: u64,
    pub connected_seconds: f64,
    pub reconnects: Tally,
    pub closes: Tally,
    pub messages_received: Tally,
}

impl SessionReport {
    /// Its name and state, and why it is in that state.
    pub fn describe(&self) -> String {
        let state = format!("{} {}", self.name, self.state.predicate());
        if self.detail.is_empty() { state } else { format!("{state}: {}", self.detail) }
    }

    pub fn is_paused_by_server(&self) -> bool {
        self.state == SessionState::Connected && self.paused == Some(true)
    }

    /// Other codes share a label, so that a server can't make series without end.
    pub(crate) fn count_close(&mut self, code: u16) {
        let has_label = (1000..=1015).contains(&code) || Fatal::from_close_code(code).is_some();
        self.closes.count(if has_label { code.to_string() } else { "other".into() });
    }

    /// The owner's settings on the server, as far as it has sent them.
    pub(crate) fn describe_settings(&self) -> String {
        fn show(value: Option<impl ToString>) -> String {
            value.map_or("unknown".into(), |value| value.to_string())
        }
        format!(
            "paused={}, autoYield={}, allocation={}, lentVramMb={}",
            show(self.paused),
            show(self.auto_yield),
            show(self.allocation_percent),
            show(self.lent_vram_mib)
        )
    }
}
