//! A GPU as operators see it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantArray};
use telemetry_types::{PciAddress, Reading};

use super::Named;
use crate::config::Selector;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct GpuReport {
    pub index: usize,
    pub id: String,
    pub uuid: Option<String>,
    pub pci: Option<PciAddress>,
    pub name: String,
    pub vendor: String,
    pub driver: Option<String>,
    pub backend: Option<String>,
    pub memory_total_bytes: Option<u64>,
    /// It has a reading that is at most 10 s old.
    pub up: bool,
    pub lent: bool,
    pub not_lent_reason: Option<String>,
    pub passed_over: Option<String>,
    pub released: bool,
    /// A laptop's GPU that is withheld for the battery or the schedule, and is left unread so that it can power down.
    pub resting: bool,
    /// It could be lent, now or earlier, so it has metrics.
    pub monitored: bool,
    pub session: Option<String>,
    pub state: Named<GpuState>,
    pub state_since: Option<Timestamp>,
    pub seconds_by_state: BTreeMap<Named<GpuState>, f64>,
    /// How often its owner has taken it back since the agent started.
    pub arrivals: u64,
    /// The `gpus.rules` that apply to it, numbered from 1 as `check` shows them.
    pub rules: Vec<usize>,
    pub withheld: Vec<Withholding>,
    /// For a cause of its own. Its session may be busy for another GPU's sake.
    pub busy: Option<bool>,
    /// `job`, `game`, `program`, `memory`, `load`, `recent_use` or `load_unknown`: the first that fits.
    pub busy_cause: Option<String>,
    /// Any client may read it, so it names no process, program or user.
    pub busy_reason: Option<String>,
    /// The program that makes it busy, and that program's user.
    pub busy_who: Option<String>,
    /// `busy_reason` with those names in it.
    pub busy_detail: Option<String>,
    pub busy_since: Option<Timestamp>,
    /// When it will be free again, if it stays unused.
    pub busy_until: Option<Timestamp>,
    /// The pods that the kubelet has given it to.
    pub pods: Vec<Pod>,
    pub reading: Option<Reading>,
    /// How many processes the reading lists, also for a client that doesn't get the list.
    pub process_count: Option<u64>,
    /// By pid, the names of the reading's processes, as far as they are known.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub process_names: BTreeMap<u32, String>,
    pub xids: BTreeMap<u32, u64>,
    /// For each backend that sees it and can't read it, why not.
    pub problems: BTreeMap<String, String>,
    pub device_files: Vec<PathBuf>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Withholding {
    pub reason: Named<Reason>,
    /// It names no program or user.
    pub detail: String,
    /// The program or user behind it.
    pub who: Option<String>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Pod {
    pub namespace: String,
    pub name: String,
}

/// A GPU's state as the server sees it. The first that fits.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, IntoStaticStr, VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum GpuState {
    Released,
    Withheld,
    /// Left out by the settings, not readable, or on no welcomed connection.
    #[default]
    Offline,
    /// By the server.
    Paused,
    /// Its session says so, even if for another GPU's sake.
    Busy,
    Offered,
    /// It would be offered, were this not a dry run.
    DryRun,
}

impl GpuState {
    pub const ALL: &[Self] = Self::VARIANTS;

    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Of a verdict: whether the GPU belongs in its session's `hello`.
    pub fn is_in_session(self) -> bool {
        matches!(self, Self::Busy | Self::Offered)
    }
}

/// Why a GPU is withheld. Each has a rule in `agent/lending`, in the file of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, IntoStaticStr, VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Reason {
    Paused,
    Schedule,
    Heat,
    Battery,
    Check,
    Fault,
    Kubernetes,
    Busy,
}

impl Reason {
    pub const ALL: &[Self] = Self::VARIANTS;

    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl GpuReport {
    pub fn is(&self, selector: &Selector) -> bool {
        match selector.index() {
            Some(index) => index == self.index,
            None => selector.matches(&self.id, self.uuid.as_deref(), self.pci),
        }
    }

    /// It is seen and has no part in lending, like a server's display chip.
    pub fn is_left_out(&self) -> bool {
        !self.released && !self.monitored && !self.lent && self.state != GpuState::Withheld
    }

    /// It should have a reading, and has none.
    pub fn is_down(&self) -> bool {
        !self.up && !self.released && !self.resting && !self.is_left_out()
    }

    pub fn seconds_in(&self, state: GpuState) -> Option<f64> {
        self.seconds_by_state.get(&state.into()).copied()
    }

    pub fn memory_used_percent(&self) -> Option<f64> {
        let total = self.memory_total_bytes.filter(|total| *total > 0)?;
        let used = self.reading.as_ref()?.memory_used_bytes?;
        Some(100.0 * used as f64 / total as f64)
    }

    /// `paused: gaming; heat: 83 °C`
    pub fn why_withheld(&self) -> Option<String> {
        let reasons: Vec<String> = self.withheld.iter().map(Withholding::describe).collect();
        if reasons.is_empty() { None } else { Some(reasons.join("; ")) }
    }

    /// What `not_lent_reason` says while a rule withholds the GPU.
    pub(crate) fn not_lent_as_withheld(&self) -> Option<String> {
        self.why_withheld().map(|why| format!("it is withheld: {why}"))
    }
}

impl Withholding {
    fn describe(&self) -> String {
        let reason = self.reason.name();
        if self.detail.is_empty() { reason.into() } else { format!("{reason}: {}", self.detail) }
    }
}
