//! One card's state at one moment.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

/// Every field is optional: what a back end can't see stays unknown, and is never 0.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Reading {
    /// The card is powered down and was left so. It has no other field.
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
    /// XID events since this process last read the card.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub xids: Vec<u32>,
    /// The card will never give its compute load, as under MIG, rather than having failed to this time.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub load_unsupported: bool,
    /// Why a field is missing, by [`Field::name`].
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub unknown: BTreeMap<String, String>,
}

/// The fields whose absence is explained to the operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Field {
    Compute,
    Encoder,
    Decoder,
    MemoryUsed,
    Temperature,
    Power,
}

impl Field {
    pub fn name(self) -> &'static str {
        match self {
            Self::Compute => "compute_percent",
            Self::Encoder => "encoder_percent",
            Self::Decoder => "decoder_percent",
            Self::MemoryUsed => "memory_used_bytes",
            Self::Temperature => "temperature_celsius",
            Self::Power => "power_watts",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Throttle {
    PowerCap,
    Thermal,
    PowerBrake,
    HardwareSlowdown,
    #[serde(other)]
    Other,
}

impl Throttle {
    pub const ALL: &[Self] = &[Self::PowerCap, Self::Thermal, Self::PowerBrake, Self::HardwareSlowdown, Self::Other];

    pub fn name(self) -> &'static str {
        match self {
            Self::PowerCap => "power_cap",
            Self::Thermal => "thermal",
            Self::PowerBrake => "power_brake",
            Self::HardwareSlowdown => "hardware_slowdown",
            Self::Other => "other",
        }
    }
}

const PERCENT: RangeInclusive<f64> = 0.0..=100.0;
const CELSIUS: RangeInclusive<f64> = -60.0..=200.0;
const WATTS: RangeInclusive<f64> = 0.0..=5000.0;

impl Reading {
    pub fn asleep() -> Self {
        Self { asleep: true, ..Self::default() }
    }

    /// Nothing is known, for one reason.
    pub(crate) fn unknown(reason: &str) -> Self {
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
    pub(crate) fn known<T>(&mut self, field: Field, value: Result<T, String>) -> Option<T> {
        value.map_err(|reason| self.explain(field, reason)).ok()
    }

    /// Makes each value that no card can have unknown. Dying cards answer with all bits set, or 511 °C.
    pub fn drop_impossible(&mut self, memory_total_bytes: Option<u64>) {
        let gauges = [
            (Field::Compute, &mut self.compute_percent, PERCENT),
            (Field::Encoder, &mut self.encoder_percent, PERCENT),
            (Field::Decoder, &mut self.decoder_percent, PERCENT),
            (Field::Temperature, &mut self.temperature_celsius, CELSIUS),
            (Field::Power, &mut self.power_watts, WATTS),
        ];
        for (field, gauge, possible) in gauges {
            if let Some(value) = gauge.take_if(|value| !possible.contains(value)) {
                let reason = format!("{value:?} is outside {} to {}", possible.start(), possible.end());
                self.unknown.insert(field.name().to_owned(), reason);
            }
        }
        let total = memory_total_bytes.unwrap_or(u64::MAX);
        if let Some(used) = self.memory_used_bytes.take_if(|used| *used > total) {
            self.explain(Field::MemoryUsed, format!("{used} bytes is more than the card's {total}"));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn impossible_values_become_unknown_with_a_reason_and_the_rest_stay() {
        let mut reading = Reading {
            compute_percent: Some(65535.0),
            temperature_celsius: Some(511.0),
            memory_used_bytes: Some(101),
            power_watts: Some(80.0),
            ..Reading::default()
        };

        reading.drop_impossible(Some(100));

        assert_eq!((reading.compute_percent, reading.temperature_celsius), (None, None));
        assert_eq!((reading.memory_used_bytes, reading.power_watts), (None, Some(80.0)));
        assert_eq!(reading.unknown["compute_percent"], "65535.0 is outside 0 to 100");
        assert_eq!(reading.unknown.len(), 3);
    }
}
