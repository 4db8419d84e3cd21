//! One GPU's state at one moment.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantArray};

use crate::GpuProcess;

/// Every field is optional: what a backend can't see stays unknown, and is never 0.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reading {
    /// The GPU is powered down and was left so. It has no other field.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub asleep: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compute_percent: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encoder_percent: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decoder_percent: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_used_bytes: Option<u64>,
    /// The edge sensor, else the junction.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub temperature_celsius: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub power_watts: Option<f64>,
    /// What holds the clocks down now; empty if nothing does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub throttled: Option<Vec<Throttle>>,
    /// Since the driver loaded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ecc_corrected: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ecc_uncorrected: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub core_clock_mhz: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_clock_mhz: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_temperature_celsius: Option<f64>,
    /// The driver's own limit for the memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_critical_celsius: Option<f64>,
    /// The hottest point of the chip, which AMD calls the junction.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hot_spot_temperature_celsius: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hot_spot_critical_celsius: Option<f64>,
    /// The GPU's own count, which starts again when the driver loads.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub energy_joules: Option<f64>,
    /// The limit that is enforced now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub power_limit_watts: Option<f64>,
    /// The first fan's speed. NVIDIA's may pass 100.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fan_percent: Option<f64>,
    /// How busy the memory controller is, not how full the memory is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_percent: Option<f64>,
    /// What the driver keeps for itself. It is no part of `memory_used_bytes`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_reserved_bytes: Option<u64>,
    /// The link as it is now. An idle GPU slows its link down.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pcie_generation: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pcie_width: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pcie_max_width: Option<u64>,
    /// This and the four byte counts are counters, which may start again from 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pcie_replays: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pcie_rx_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pcie_tx_bytes: Option<u64>,
    /// Over all links.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nvlink_rx_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nvlink_tx_bytes: Option<u64>,
    /// Memory rows replaced by spares after correctable errors, in the GPU's life.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remapped_rows_corrected: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remapped_rows_uncorrected: Option<u64>,
    /// Why the GPU needs a reset; empty if it is well.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub needs_reset: Option<String>,
    /// Why no job could start on the GPU, though it needs no reset; empty if nothing stands in the way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cannot_compute: Option<String>,
    /// Who holds the GPU, each pid once. If it is missing with no reason in `unknown`, the driver has no such list.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub processes: Option<Vec<GpuProcess>>,
    /// XID events since this process last read the GPU.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub xids: Vec<u32>,
    /// The GPU will never give its compute load, as under MIG, rather than having failed to this time.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub load_unsupported: bool,
    /// The driver has yet to answer the queries for temperatures, ECC counts, `needs_reset` and `cannot_compute`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub health_pending: bool,
    /// Why a field is missing, by [`Field::name`].
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub unknown: BTreeMap<String, String>,
}

/// The fields whose absence is explained to the operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
pub enum Field {
    #[strum(serialize = "compute_percent")]
    Compute,
    #[strum(serialize = "encoder_percent")]
    Encoder,
    #[strum(serialize = "decoder_percent")]
    Decoder,
    #[strum(serialize = "memory_used_bytes")]
    MemoryUsed,
    #[strum(serialize = "temperature_celsius")]
    Temperature,
    #[strum(serialize = "power_watts")]
    Power,
    #[strum(serialize = "processes")]
    Processes,
}

impl Field {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr, VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Throttle {
    PowerCap,
    Thermal,
    PowerBrake,
    HardwareSlowdown,
    #[serde(other)]
    Other,
}

impl Throttle {
    pub const ALL: &[Self] = Self::VARIANTS;

    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl Reading {
    pub fn asleep() -> Self {
        Self { asleep: true, ..Self::default() }
    }

    /// Nothing is known, for one reason.
    pub fn unknown(reason: &str) -> Self {
        let mut reading = Self::default();
        for field in [Field::Compute, Field::MemoryUsed, Field::Temperature, Field::Power] {
            reading.explain(field, reason);
        }
        reading
    }

    /// Records why `field` is missing.
    pub fn explain(&mut self, field: Field, reason: impl Into<String>) {
        self.unknown.insert(field.name().to_owned(), reason.into());
    }

    /// The value, or else its reason recorded against `field`.
    pub fn known<T>(&mut self, field: Field, value: Result<T, String>) -> Option<T> {
        match value {
            Ok(value) => Some(value),
            Err(reason) => {
                self.explain(field, reason);
                None
            }
        }
    }
}
