//! Turns a GPU's raw counters into totals that never jump and never fall.
//!
//! A total starts at the first raw value, and then grows by the raw counter's steps. A step counts only between two
//! values of the same count, so a wrap, a reset or a new reader loses one step at most.

use std::ops::Sub;
use std::time::Duration;

use telemetry_types::Reading;

use super::ChildId;

/// Power is summed between readings that are at most this far apart. What happened in a longer gap is unknown.
const LONGEST_POWER_STEP: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Counters {
    reader: Option<ChildId>,
    energy_joules: Total<f64>,
    pcie_replays: Total<u64>,
    pcie_rx_bytes: Total<u64>,
    pcie_tx_bytes: Total<u64>,
    nvlink_rx_bytes: Total<u64>,
    nvlink_tx_bytes: Total<u64>,
    /// The last reading's time and watts.
    last_power: Option<(Duration, f64)>,
}

impl Counters {
    /// Replaces the raw counters in `reading` with the totals.
    pub fn convert(&mut self, now: Duration, child: ChildId, reading: &mut Reading) {
        self.follow_reader(child);
        reading.energy_joules = self.energy(now, reading);
        reading.pcie_replays = self.pcie_replays.count(reading.pcie_replays);
        reading.pcie_rx_bytes = self.pcie_rx_bytes.count(reading.pcie_rx_bytes);
        reading.pcie_tx_bytes = self.pcie_tx_bytes.count(reading.pcie_tx_bytes);
        reading.nvlink_rx_bytes = self.nvlink_rx_bytes.count(reading.nvlink_rx_bytes);
        reading.nvlink_tx_bytes = self.nvlink_tx_bytes.count(reading.nvlink_tx_bytes);
    }

    /// The GPU went unread for a while, which the clock may not show.
    pub fn note_gap(&mut self) {
        self.last_power = None;
    }

    fn follow_reader(&mut self, child: ChildId) {
        let last = self.reader.replace(child);
        // Bytes may be summed by the child itself.
        if last != Some(child) {
            self.pcie_rx_bytes.forget_raw();
            self.pcie_tx_bytes.forget_raw();
            self.nvlink_rx_bytes.forget_raw();
            self.nvlink_tx_bytes.forget_raw();
        }
        // These are the driver's counts, which all children of one backend read alike.
        if last.is_none_or(|last| last.backend != child.backend) {
            self.energy_joules.forget_raw();
            self.pcie_replays.forget_raw();
        }
    }

    fn energy(&mut self, now: Duration, reading: &Reading) -> Option<f64> {
        let last_power = self.last_power;
        self.last_power = reading.power_watts.map(|watts| (now, watts));
        if reading.energy_joules.is_some() {
            return self.energy_joules.count(reading.energy_joules);
        }
        let watts = reading.power_watts?;
        if let Some((time, last_watts)) = last_power.filter(|(time, _)| now - *time <= LONGEST_POWER_STEP) {
            let mean_watts = (last_watts + watts) / 2.0;
            self.energy_joules.add_estimate(mean_watts * (now - time).as_secs_f64());
        }
        self.energy_joules.total
    }
}

trait Amount: Copy + Default + PartialOrd + Sub<Output = Self> {
    fn plus(self, step: Self) -> Self;
}

impl Amount for u64 {
    fn plus(self, step: Self) -> Self {
        self.saturating_add(step)
    }
}

impl Amount for f64 {
    fn plus(self, step: Self) -> Self {
        self + step
    }
}

#[derive(Default)]
struct Total<T> {
    total: Option<T>,
    last_raw: Option<T>,
    /// The raw value before a fall. Once the counter is back up there, only what is above it counts.
    before_fall: Option<T>,
}

impl<T: Amount> Total<T> {
    /// An unknown raw value gives an unknown total, and loses no step.
    fn count(&mut self, raw: Option<T>) -> Option<T> {
        let raw = raw?;
        let step = self.step_to(raw);
        self.total = Some(self.total.map_or(raw, |total| total.plus(step)));
        self.total
    }

    fn step_to(&mut self, raw: T) -> T {
        // As a first value after a change of reader, a glitch of 0 would make the whole count one step.
        if raw == T::default() && self.total.is_some() {
            return T::default();
        }
        let Some(last) = self.last_raw.replace(raw) else { return T::default() };
        if raw < last {
            self.before_fall.get_or_insert(last);
        }
        if raw <= last {
            return T::default();
        }
        match self.before_fall.take_if(|before| raw >= *before) {
            Some(before) => raw - before,
            None => raw - last,
        }
    }

    fn add_estimate(&mut self, step: T) {
        self.total = Some(self.total.unwrap_or_default().plus(step));
        // The next raw step would cover the same time again.
        self.forget_raw();
    }

    fn forget_raw(&mut self) {
        self.last_raw = None;
        self.before_fall = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::at;

    const CHILD: ChildId = ChildId { backend: 0, number: 1 };

    /// The totals of replays and of received bytes after each child's raw value.
    fn totals(raws: &[(ChildId, u64)]) -> Vec<[u64; 2]> {
        let mut counters = Counters::default();
        let mut totals = Vec::new();
        for &(child, raw) in raws {
            let mut reading = Reading { pcie_replays: Some(raw), pcie_rx_bytes: Some(raw), ..Reading::default() };
            counters.convert(Duration::ZERO, child, &mut reading);
            totals.push([reading.pcie_replays.unwrap(), reading.pcie_rx_bytes.unwrap()]);
        }
        totals
    }

    /// The energy after each reading of a time, joules and watts.
    fn energies(readings: &[(f64, Option<f64>, f64)]) -> Vec<Option<f64>> {
        let mut counters = Counters::default();
        let mut energies = Vec::new();
        for &(time, joules, watts) in readings {
            let mut reading = Reading { energy_joules: joules, power_watts: Some(watts), ..Reading::default() };
            counters.convert(at(time), CHILD, &mut reading);
            energies.push(reading.energy_joules);
        }
        energies
    }

    #[test]
    fn a_wrap_or_a_reset_adds_nothing_and_counting_goes_on() {
        let raws = [1000, 1010, 3, 8].map(|raw| (CHILD, raw));
        assert_eq!(totals(&raws), [1000, 1010, 1010, 1015].map(|total| [total; 2]));
    }

    #[test]
    fn a_value_that_drops_out_and_comes_back_is_no_jump() {
        let raws = [1000, 0, 0, 1005].map(|raw| (CHILD, raw));
        assert_eq!(totals(&raws), [1000, 1000, 1000, 1005].map(|total| [total; 2]));
    }

    #[test]
    fn a_counter_that_steps_back_or_starts_with_a_glitch_adds_only_what_is_new() {
        const TB: u64 = 1 << 40;
        let new_child = ChildId { backend: 0, number: 2 };
        let grown = |raws: &[(ChildId, u64)]| totals(raws).last().unwrap()[1] - TB;
        assert_eq!(grown(&[TB, TB - 4096, TB + 10].map(|raw| (CHILD, raw))), 10);
        assert_eq!(grown(&[TB, 3, 7, TB + 10].map(|raw| (CHILD, raw))), 14);
        assert_eq!(grown(&[(CHILD, TB), (new_child, 0), (new_child, TB + 10), (new_child, TB + 15)]), 5);
    }

    #[test]
    fn a_new_child_continues_the_drivers_counts_and_a_new_backend_none() {
        let new_child = ChildId { backend: 0, number: 2 };
        let new_backend = ChildId { backend: 1, number: 1 };
        let raws = [(CHILD, 100), (new_child, 150), (new_backend, 9000), (new_backend, 9001)];
        assert_eq!(totals(&raws), [[100, 100], [150, 100], [150, 100], [151, 101]]);
    }

    #[test]
    fn power_is_summed_but_not_across_a_gap() {
        let readings = [(0.0, None, 100.0), (1.0, None, 200.0), (60.0, None, 200.0), (62.0, None, 200.0)];
        assert_eq!(energies(&readings), [None, Some(150.0), Some(150.0), Some(550.0)]);
    }

    #[test]
    fn energy_that_was_summed_from_power_is_not_counted_again() {
        let readings =
            [(0.0, Some(5e3), 10.0), (1.0, None, 10.0), (2.0, Some(5020.0), 10.0), (3.0, Some(5030.0), 10.0)];
        assert_eq!(energies(&readings), [5000.0, 5010.0, 5010.0, 5020.0].map(Some));
    }
}
