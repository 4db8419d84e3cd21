//! What the lending rules need of an amdgpu GPU besides load: its other temperatures, and its error counts.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::attribute::{entries, file_name, text};
use super::hwmon::{Hwmon, sensor};
use crate::Reading;

#[derive(Clone)]
pub struct HealthFiles {
    memory: Option<PathBuf>,
    memory_critical: Option<PathBuf>,
    junction: Option<PathBuf>,
    junction_critical: Option<PathBuf>,
    /// One for each block of the chip that counts errors: memory, graphics, copy engines, links and more.
    error_counts: Vec<PathBuf>,
}

pub struct Health {
    memory_celsius: Option<f64>,
    memory_critical_celsius: Option<f64>,
    junction_celsius: Option<f64>,
    junction_critical_celsius: Option<f64>,
    errors: ErrorsByBlock,
}

pub type ErrorsByBlock = BTreeMap<PathBuf, ErrorCounts>;

#[derive(Clone, Copy)]
pub struct ErrorCounts {
    corrected: u64,
    uncorrected: u64,
}

impl HealthFiles {
    pub fn find(device: &Path, hwmon: &Hwmon) -> Self {
        let mut error_counts = entries(device.join("ras"));
        // The newest GPUs have `aca_umc` where the others have `umc_err_count`.
        error_counts.retain(|file| file_name(file).ends_with("_err_count") || file_name(file).starts_with("aca_"));
        Self {
            memory: hwmon.labelled("mem"),
            memory_critical: hwmon.critical("mem"),
            junction: hwmon.labelled("junction"),
            junction_critical: hwmon.critical("junction"),
            error_counts,
        }
    }

    /// Each look at a block's counts makes the driver query the hardware.
    pub fn read(&self) -> Health {
        let celsius = |file| sensor(file).map(|millidegrees| millidegrees / 1e3);
        let critical = |file| celsius(file).filter(|celsius| *celsius > 0.0);
        Health {
            memory_celsius: celsius(&self.memory),
            memory_critical_celsius: critical(&self.memory_critical),
            junction_celsius: celsius(&self.junction),
            junction_critical_celsius: critical(&self.junction_critical),
            errors: self.error_counts.iter().filter_map(|file| Some((file.clone(), error_counts(file)?))).collect(),
        }
    }
}

impl Health {
    /// `known` keeps each block's latest counts, so that a block that fails to answer doesn't lower the sum.
    pub fn add_to(&self, reading: &mut Reading, known: &mut ErrorsByBlock) {
        reading.memory_temperature_celsius = self.memory_celsius;
        reading.memory_critical_celsius = self.memory_critical_celsius;
        reading.hot_spot_temperature_celsius = self.junction_celsius;
        reading.hot_spot_critical_celsius = self.junction_critical_celsius;
        if self.errors.is_empty() {
            return;
        }
        known.extend(self.errors.clone());
        reading.ecc_corrected = Some(known.values().map(|counts| counts.corrected).fold(0, u64::saturating_add));
        reading.ecc_uncorrected = Some(known.values().map(|counts| counts.uncorrected).fold(0, u64::saturating_add));
    }
}

/// The file has `ue: 0` and `ce: 2` on lines of their own.
fn error_counts(file: &Path) -> Option<ErrorCounts> {
    let text = text(file)?;
    let count = |kind: &str| text.lines().find_map(|line| line.strip_prefix(kind)?.trim().parse().ok());
    Some(ErrorCounts { corrected: count("ce:")?, uncorrected: count("ue:")? })
}
