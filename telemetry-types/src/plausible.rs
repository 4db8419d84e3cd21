//! The values that a GPU can have. Dying GPUs answer with all bits set, or 511 °C.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{Debug, Display};
use std::ops::RangeInclusive;

use crate::{Field, Reading};

const PERCENT: RangeInclusive<f64> = 0.0..=100.0;
/// NVIDIA gives a fan's speed as a share of its quiet maximum, which a hot GPU may pass.
const FAN_PERCENT: RangeInclusive<f64> = 0.0..=200.0;
const CELSIUS: RangeInclusive<f64> = -60.0..=200.0;
/// Drivers give 0, or a margin, where they know no limit.
const CRITICAL_CELSIUS: RangeInclusive<f64> = 60.0..=200.0;
const WATTS: RangeInclusive<f64> = 0.0..=5000.0;
const MEGAHERTZ: RangeInclusive<f64> = 0.0..=50_000.0;
/// 5 kW for 60 years, which is still less than 64 set bits of microjoules.
const JOULES: RangeInclusive<f64> = 0.0..=1e13;
const PCIE_GENERATIONS: RangeInclusive<u64> = 1..=10;
const PCIE_LANES: RangeInclusive<u64> = 1..=32;
const EVENTS: RangeInclusive<u64> = 0..=u32::MAX as u64 - 1;
const COUNT: RangeInclusive<u64> = 0..=i64::MAX as u64 - 1;

const MAX_PROCESSES: usize = 1024;
const MAX_REASON_CHARS: usize = 200;

impl Reading {
    /// Makes each value that no GPU can have unknown, with the reason in `unknown`.
    /// Keeps each pid once, 1,024 processes at most, and 200 printable characters of each fault.
    pub fn drop_impossible(&mut self, memory_total_bytes: Option<u64>) {
        let memory_total_bytes = memory_total_bytes.unwrap_or(u64::MAX);
        self.drop_impossible_gauges();
        self.drop_impossible_counts();
        self.drop_impossible_memory(memory_total_bytes);
        self.limit_processes(memory_total_bytes);
        self.limit_reasons();
    }

    fn drop_impossible_gauges(&mut self) {
        let gauges = [
            (Field::Compute.name(), &mut self.compute_percent, PERCENT),
            (Field::Encoder.name(), &mut self.encoder_percent, PERCENT),
            (Field::Decoder.name(), &mut self.decoder_percent, PERCENT),
            (Field::Temperature.name(), &mut self.temperature_celsius, CELSIUS),
            (Field::Power.name(), &mut self.power_watts, WATTS),
            ("core_clock_mhz", &mut self.core_clock_mhz, MEGAHERTZ),
            ("memory_clock_mhz", &mut self.memory_clock_mhz, MEGAHERTZ),
            ("memory_temperature_celsius", &mut self.memory_temperature_celsius, CELSIUS),
            ("memory_critical_celsius", &mut self.memory_critical_celsius, CRITICAL_CELSIUS),
            ("hot_spot_temperature_celsius", &mut self.hot_spot_temperature_celsius, CELSIUS),
            ("hot_spot_critical_celsius", &mut self.hot_spot_critical_celsius, CRITICAL_CELSIUS),
            ("energy_joules", &mut self.energy_joules, JOULES),
            ("power_limit_watts", &mut self.power_limit_watts, WATTS),
            ("fan_percent", &mut self.fan_percent, FAN_PERCENT),
            ("memory_percent", &mut self.memory_percent, PERCENT),
        ];
        for (name, value, possible) in gauges {
            drop_outside(name, value, possible, &mut self.unknown);
        }
    }

    fn drop_impossible_counts(&mut self) {
        let counts = [
            ("ecc_corrected", &mut self.ecc_corrected, COUNT),
            ("ecc_uncorrected", &mut self.ecc_uncorrected, COUNT),
            ("pcie_generation", &mut self.pcie_generation, PCIE_GENERATIONS),
            ("pcie_width", &mut self.pcie_width, PCIE_LANES),
            ("pcie_max_width", &mut self.pcie_max_width, PCIE_LANES),
            ("pcie_replays", &mut self.pcie_replays, EVENTS),
            ("pcie_rx_bytes", &mut self.pcie_rx_bytes, COUNT),
            ("pcie_tx_bytes", &mut self.pcie_tx_bytes, COUNT),
            ("nvlink_rx_bytes", &mut self.nvlink_rx_bytes, COUNT),
            ("nvlink_tx_bytes", &mut self.nvlink_tx_bytes, COUNT),
            ("remapped_rows_corrected", &mut self.remapped_rows_corrected, EVENTS),
            ("remapped_rows_uncorrected", &mut self.remapped_rows_uncorrected, EVENTS),
        ];
        for (name, value, possible) in counts {
            drop_outside(name, value, possible, &mut self.unknown);
        }
    }

    fn drop_impossible_memory(&mut self, total: u64) {
        let amounts = [
            (Field::MemoryUsed.name(), &mut self.memory_used_bytes),
            ("memory_reserved_bytes", &mut self.memory_reserved_bytes),
        ];
        for (name, amount) in amounts {
            let Some(bytes) = *amount else { continue };
            if bytes > total {
                *amount = None;
                self.unknown.insert(name.to_owned(), format!("{bytes} bytes is more than the GPU's {total}"));
            }
        }
    }

    fn limit_processes(&mut self, memory_total_bytes: u64) {
        let Some(processes) = &mut self.processes else { return };
        let mut seen = BTreeSet::new();
        processes.retain(|process| seen.insert(process.pid));
        processes.truncate(MAX_PROCESSES);
        processes.shrink_to_fit();
        for process in processes {
            process.memory_bytes = process.memory_bytes.filter(|bytes| *bytes <= memory_total_bytes);
        }
    }

    fn limit_reasons(&mut self) {
        // Replaced, not removed: an empty reason would mean that the GPU is well.
        let printable = |character: char| if character.is_control() { '?' } else { character };
        for reason in [&mut self.needs_reset, &mut self.cannot_compute].into_iter().flatten() {
            *reason = reason.trim().chars().take(MAX_REASON_CHARS).map(printable).collect();
        }
    }
}

fn drop_outside<T: Copy + PartialOrd + Debug + Display>(
    name: &str,
    slot: &mut Option<T>,
    possible: RangeInclusive<T>,
    unknown: &mut BTreeMap<String, String>,
) {
    let Some(value) = *slot else { return };
    if !possible.contains(&value) {
        *slot = None;
        unknown.insert(name.to_owned(), format!("{value:?} is outside {} to {}", possible.start(), possible.end()));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn checked(fields: Value) -> Reading {
        let mut reading: Reading = serde_json::from_value(fields).unwrap();
        reading.drop_impossible(Some(100));
        reading
    }

    #[test]
    fn impossible_values_become_unknown_with_a_reason_and_the_rest_stay() {
        let reading = checked(json!({
            "compute_percent": 65535, "temperature_celsius": 511, "memory_used_bytes": 101, "power_watts": 80,
        }));

        assert_eq!((reading.compute_percent, reading.temperature_celsius), (None, None));
        assert_eq!((reading.memory_used_bytes, reading.power_watts), (None, Some(80.0)));
        assert_eq!(reading.unknown["compute_percent"], "65535.0 is outside 0 to 100");
        assert_eq!(reading.unknown.len(), 3);
    }

    #[test]
    fn no_number_survives_with_all_its_bits_set() {
        let names = "core_clock_mhz memory_clock_mhz memory_temperature_celsius energy_joules power_limit_watts \
            fan_percent memory_percent memory_reserved_bytes pcie_generation pcie_width pcie_max_width pcie_replays \
            pcie_rx_bytes pcie_tx_bytes nvlink_rx_bytes nvlink_tx_bytes remapped_rows_corrected \
            remapped_rows_uncorrected ecc_corrected ecc_uncorrected";
        for name in names.split(' ') {
            let kept = serde_json::to_value(checked(json!({ name: 4 }))).unwrap();
            let dropped = serde_json::to_value(checked(json!({ name: u64::MAX }))).unwrap();

            assert_eq!(kept[name].as_f64(), Some(4.0), "{name}");
            assert!(dropped[name].is_null(), "{name}");
            assert!(dropped["unknown"][name].is_string(), "{name}");
        }
    }

    #[test]
    fn each_process_is_kept_once_up_to_the_limit() {
        let listed: Vec<Value> = (0..5000).map(|n| json!({"pid": n / 2, "memory_bytes": n})).collect();

        let processes = checked(json!({ "processes": listed })).processes.unwrap();

        assert_eq!(processes.len(), 1024);
        assert_eq!(processes[50], crate::GpuProcess::new(50, Some(100)));
        assert_eq!(processes[51], crate::GpuProcess::new(51, None));
    }

    #[test]
    fn a_reason_for_a_reset_is_cut_and_made_printable() {
        let reason = checked(json!({ "needs_reset": format!("\u{1b}[2J{}", "é".repeat(500)) })).needs_reset.unwrap();

        assert_eq!(reason, format!("?[2J{}", "é".repeat(196)));
    }
}
