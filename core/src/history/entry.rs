//! What the record holds.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use telemetry_types::PciAddress;

use super::Millis;
use crate::config::Selector;
use crate::status::GpuState;

/// Enough of a GPU to name it, and to find it by `--gpu`, with no agent and no driver.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RecordedGpu {
    pub id: String,
    pub index: usize,
    pub name: String,
    pub uuid: Option<String>,
    pub pci: Option<PciAddress>,
    pub device_files: Vec<PathBuf>,
}

impl RecordedGpu {
    pub fn is(&self, selector: &Selector) -> bool {
        match selector.index() {
            Some(index) => index == self.index,
            None => {
                selector.matches(&self.id, self.uuid.as_deref(), self.pci) || selector.is_one_of(&self.device_files)
            }
        }
    }
}

/// A stretch of one GPU's time, in one state and for one reason. It never crosses a full hour of UTC.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Entry {
    pub from: Millis,
    pub to: Millis,
    pub state: GpuState,
    pub reason: Option<String>,
    pub detail: Option<String>,
    /// Who has the GPU, such as `python3 (alice)`.
    pub who: Option<String>,
    /// How often the GPU was taken back at `from`.
    pub arrivals: u32,
    pub usage: Usage,
}

/// What the readings said over some time. What none gave stays unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub peak_utilization_percent: Option<u8>,
    pub peak_memory_bytes: Option<u64>,
    pub joules: Option<f64>,
}

impl Usage {
    pub fn add(&mut self, other: Self) {
        self.peak_utilization_percent = self.peak_utilization_percent.max(other.peak_utilization_percent);
        self.peak_memory_bytes = self.peak_memory_bytes.max(other.peak_memory_bytes);
        if let Some(joules) = other.joules {
            *self.joules.get_or_insert(0.0) += joules;
        }
    }
}

impl Entry {
    pub fn length(&self) -> Millis {
        self.to - self.from
    }

    /// The part between `from` and `to`, if there is any. It keeps the peaks, and its share of the energy.
    pub fn cut(mut self, from: Millis, to: Millis) -> Option<Self> {
        let whole_length = self.length();
        if from > self.from {
            self.from = from;
            self.arrivals = 0;
        }
        self.to = self.to.min(to);
        if self.length() <= 0 {
            return None;
        }
        let share = self.length() as f64 / whole_length as f64;
        self.usage.joules = self.usage.joules.map(|joules| joules * share);
        Some(self)
    }
}
