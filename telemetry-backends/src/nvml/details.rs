//! The readings that are only shown: clocks, energy, fan and links. Many GPUs lack some of them.

use nvml_wrapper::enum_wrappers::device::Clock;
use nvml_wrapper_sys::bindings::field_id::{
    NVML_FI_DEV_MEMORY_TEMP, NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX, NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX,
    NVML_FI_DEV_PCIE_COUNT_RX_BYTES, NVML_FI_DEV_PCIE_COUNT_TX_BYTES,
};

use crate::Reading;
use crate::ffi::nvml::{FieldValue, Handle};

const NO_SCOPE: u32 = 0;
const ALL_LINKS: u32 = u32::MAX;

pub struct Details {
    core_clock_mhz: Option<u32>,
    memory_clock_mhz: Option<u32>,
    memory_celsius: Option<FieldValue>,
    millijoules: Option<u64>,
    limit_milliwatts: Option<u32>,
    fan_percent: Option<u32>,
    pcie_generation: Option<u32>,
    pcie_width: Option<u32>,
    pcie_max_width: Option<u32>,
    pcie_replays: Option<u32>,
    /// These two wrap, so they go through a [`StepSum`].
    pub pcie_rx: Option<FieldValue>,
    pub pcie_tx: Option<FieldValue>,
    nvlink_rx_kib: Option<FieldValue>,
    nvlink_tx_kib: Option<FieldValue>,
}

impl Details {
    pub fn measure(handle: &Handle) -> Self {
        let device = handle.device();
        let [memory_celsius] = fields(handle, [NVML_FI_DEV_MEMORY_TEMP], NO_SCOPE);
        let [pcie_rx, pcie_tx] =
            fields(handle, [NVML_FI_DEV_PCIE_COUNT_RX_BYTES, NVML_FI_DEV_PCIE_COUNT_TX_BYTES], NO_SCOPE);
        let [nvlink_rx_kib, nvlink_tx_kib] =
            fields(handle, [NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX, NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX], ALL_LINKS);
        Self {
            core_clock_mhz: device.clock_info(Clock::SM).ok(),
            memory_clock_mhz: device.clock_info(Clock::Memory).ok(),
            // Some GPUs without the sensor answer 0.
            memory_celsius: memory_celsius.filter(|celsius| celsius.value != 0),
            millijoules: device.total_energy_consumption().ok(),
            limit_milliwatts: device.enforced_power_limit().ok(),
            fan_percent: device.fan_speed(0).ok(),
            pcie_generation: device.current_pcie_link_gen().ok(),
            pcie_width: device.current_pcie_link_width().ok(),
            pcie_max_width: device.max_pcie_link_width().ok(),
            pcie_replays: device.pcie_replay_counter().ok(),
            pcie_rx,
            pcie_tx,
            nvlink_rx_kib,
            nvlink_tx_kib,
        }
    }

    pub fn add_to(&self, reading: &mut Reading) {
        reading.core_clock_mhz = self.core_clock_mhz.map(f64::from);
        reading.memory_clock_mhz = self.memory_clock_mhz.map(f64::from);
        reading.memory_temperature_celsius = self.memory_celsius.map(|celsius| celsius.value as f64);
        reading.energy_joules = self.millijoules.map(|millijoules| millijoules as f64 / 1e3);
        reading.power_limit_watts = self.limit_milliwatts.map(|milliwatts| f64::from(milliwatts) / 1e3);
        reading.fan_percent = self.fan_percent.map(f64::from);
        reading.pcie_generation = self.pcie_generation.map(u64::from);
        reading.pcie_width = self.pcie_width.map(u64::from);
        reading.pcie_max_width = self.pcie_max_width.map(u64::from);
        reading.pcie_replays = self.pcie_replays.map(u64::from);
        reading.nvlink_rx_bytes = self.nvlink_rx_kib.and_then(|kib| kib.value.checked_mul(1024));
        reading.nvlink_tx_bytes = self.nvlink_tx_kib.and_then(|kib| kib.value.checked_mul(1024));
    }
}

fn fields<const N: usize>(handle: &Handle, ids: [u32; N], scope: u32) -> [Option<FieldValue>; N] {
    match handle.fields(ids, scope) {
        Ok(answers) => answers.map(Result::ok),
        Err(_) => [None; N],
    }
}

/// Turns a counter that wraps into one that only grows. It starts at the counter's first value.
#[derive(Default)]
pub struct StepSum {
    last: u64,
    total: u64,
}

impl StepSum {
    /// Returns the total so far. The same value again adds nothing.
    pub fn add(&mut self, counter: FieldValue) -> u64 {
        self.total = self.total.saturating_add(step(self.last, counter));
        self.last = counter.value;
        self.total
    }
}

fn step(last: u64, counter: FieldValue) -> u64 {
    const WRAP: u64 = 1 << 32;
    if counter.value >= last {
        return counter.value - last;
    }
    // A counter that falls may have been reset instead, so only a fall from near 2^32 counts as a wrap.
    let lowest_start = if counter.is_32_bits { WRAP / 2 } else { WRAP / 4 * 3 };
    let has_wrapped = (lowest_start..WRAP).contains(&last);
    if has_wrapped { WRAP - last + counter.value } else { counter.value }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn totals(values: [u64; 2]) -> [u64; 2] {
        let mut sum = StepSum::default();
        values.map(|value| sum.add(FieldValue { value, is_32_bits: false }))
    }

    #[test]
    fn a_wide_counter_that_is_reset_invents_no_jump() {
        assert_eq!(totals([9000, 100]), [9000, 9100]);
        assert_eq!(totals([1 << 40, 100]), [1 << 40, (1 << 40) + 100]);
    }

    #[test]
    fn a_narrow_counter_that_falls_from_low_down_was_reset() {
        assert_eq!(step(900_000, FieldValue { value: 100, is_32_bits: true }), 100);
    }

    #[test]
    fn a_narrow_counter_in_a_wide_field_still_wraps() {
        assert_eq!(totals([(1 << 32) - 50, 100]), [(1 << 32) - 50, (1 << 32) + 100]);
    }
}
