//! One GPU, as the agent knows it.

use std::path::PathBuf;
use std::time::Duration;

use telemetry_types::{Description, Reading};

use super::counters::Counters;
use super::xids::{XidCounts, XidReporters};
use super::{ChildId, History, PassedOver, ProcessList, clean};
use crate::config::Selector;
use crate::state::KnownGpu;

/// A health query that never answers must not keep a GPU from being lent for good.
const FIRST_HEALTH_PATIENCE: Duration = Duration::from_secs(6);

/// Whether a backend has said how hot and how healthy a GPU is, as far as it can tell that at all.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum FirstHealth {
    #[default]
    NotRead,
    Pending {
        since: Duration,
    },
    Answered,
}

#[derive(Default)]
pub struct Gpu {
    pub description: Description,
    /// The backend that reads it, or would if it could. `None` if no backend lists it.
    pub backend: Option<usize>,
    /// A backend that can read it has described it in this run, and still lists it.
    pub is_described: bool,
    /// From every backend that sees it. NVIDIA's GPUs have files under both `/dev` and `/dev/dri`.
    pub all_device_files: Vec<PathBuf>,
    pub history: History,
    pub processes: ProcessList,
    pub xids: XidCounts,
    /// Why no backend reads it.
    pub problem: Option<String>,
    /// Why the settings pass it over, whatever its health.
    pub unwanted: Option<PassedOver>,
    /// Its unsupported load would keep the whole host busy.
    pub left_out: bool,
    pub released: bool,
    /// It is left unread so that it can power down.
    pub resting: bool,
    /// It has been read within the last 30 s, or was when it began to rest.
    pub present: bool,
    /// It is stored, as it could be lent at least once or the settings leave it out by name.
    pub known: bool,
    /// It is absent, and another GPU has taken its PCI address.
    pub replaced: bool,
    /// It is stored, and the backend that would list it doesn't.
    pub is_gone: bool,
    /// The last backend that listed it.
    pub last_backend: Option<usize>,
    pub asleep: bool,
    pub load_unsupported: bool,
    pub first_health: FirstHealth,
    pub xid_reporters: XidReporters,
    pub counters: Counters,
}

impl Gpu {
    pub fn recalled(known: &KnownGpu) -> Self {
        let mut description = Description::new(&known.name, &known.vendor);
        description.uuid.clone_from(&known.uuid);
        description.pci = known.pci;
        description.form = known.form;
        Self { description, ..Self::default() }
    }

    /// Whether `selector` names this GPU, whose id is `id`.
    pub fn is(&self, id: &str, selector: &Selector) -> bool {
        let Description { uuid, pci, .. } = &self.description;
        selector.matches(id, uuid.as_deref(), *pci) || selector.is_one_of(&self.all_device_files)
    }

    /// Whether `reading` would change more than the figures.
    pub(super) fn is_changed_by(&self, reading: &Reading) -> bool {
        let changes_load_support = !reading.asleep && reading.load_unsupported != self.load_unsupported;
        !self.present || reading.asleep != self.asleep || changes_load_support
    }

    /// Returns the XIDs that are new.
    pub(super) fn record(&mut self, now: Duration, child: ChildId, reading: Reading) -> Vec<u32> {
        let mut reading = clean::reading(reading, self.description.memory_total_bytes);
        let reported = std::mem::take(&mut reading.xids);
        let new_xids = self.xid_reporters.count(now, child, &reported, &mut self.xids);
        self.counters.convert(now, child, &mut reading);
        self.asleep = reading.asleep;
        if !reading.asleep {
            self.load_unsupported = reading.load_unsupported;
        }
        if !reading.health_pending {
            self.first_health = FirstHealth::Answered;
        } else if self.first_health == FirstHealth::NotRead {
            self.first_health = FirstHealth::Pending { since: now };
        }
        self.processes.record(now, &reading);
        self.history.record(now, reading);
        new_xids
    }

    /// The agent lets go of it, so what it last read will soon be untrue.
    pub(super) fn forget_readings(&mut self) {
        self.history = History::default();
        self.processes = ProcessList::default();
        self.first_health = FirstHealth::NotRead;
        self.asleep = false;
    }

    /// No child may have it open.
    pub(super) fn is_let_go(&self) -> bool {
        self.released || self.resting
    }

    /// It has been read, and its temperature and faults are still on their way.
    pub fn awaits_first_health(&self, now: Duration) -> bool {
        matches!(self.first_health, FirstHealth::Pending { since } if now < since + FIRST_HEALTH_PATIENCE)
    }

    /// The settings allow lending it.
    pub fn is_wanted(&self) -> bool {
        self.unwanted.is_none()
    }

    pub fn is_lendable(&self) -> bool {
        self.present && self.is_wanted() && !self.left_out
    }

    /// It should have readings, and has none.
    pub fn is_unread(&self) -> bool {
        self.is_wanted() && !self.released && !self.present
    }

    pub(super) fn awaits_first_reading(&self) -> bool {
        self.is_unread() && self.backend.is_some() && self.problem.is_none()
    }

    /// `None` for a GPU that can be lent, is released, is gone, or hasn't been tried yet.
    pub fn passed_over(&self) -> Option<PassedOver> {
        if self.released {
            return None;
        }
        if self.unwanted.is_some() {
            return self.unwanted;
        }
        if self.left_out {
            return Some(PassedOver::LoadUnsupported);
        }
        if !self.present && self.backend.is_some() && self.problem.is_some() {
            return Some(PassedOver::Unreadable);
        }
        None
    }

    pub fn why_not_lendable(&self) -> Option<&str> {
        if self.is_lendable() {
            return None;
        }
        if self.released {
            return Some("it is released; run `meris-agent resume` to lend it again");
        }
        match self.passed_over() {
            None | Some(PassedOver::Unreadable) => Some(self.problem.as_deref().unwrap_or("it hasn't been read yet")),
            Some(reason) => Some(reason.message()),
        }
    }
}
