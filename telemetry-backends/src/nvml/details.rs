//! The readings that are only shown: clocks, energy, fan and links. Many GPUs lack some of them.

use nvml_wrapper::enum_wrappers::device::Clock;
use nvml_wrapper_sys::bindings::field_id::{
    NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX, NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX, NVML_FI_DEV_PCIE_COUNT_RX_BYTES,
    NVML_FI_DEV_PCIE_COUNT_TX_BYTES,
};

use crate::Reading;
use crate::ffi::nvml::{FieldValue, Handle};

const NO_SCOPE: u32 = 0;
const ALL_LINKS: u32 = u32::MAX;
const WRAP: u64 = 1 << 32;

pub struct Details {
    core_clock_mhz: Option<u32>,
    memory_clock_mhz: Option<u32>,
    millijoules: Option<u64>,
    limit_milliwatts: Option<u32>,
    fan_percent: Option<u32>,
    pcie_generation: Option<u32>,
    pcie_width: Option<u32>,
    pcie_max_width: Option<u32>,
    pcie_replays: Option<u32>,
    /// These two wrap, so they go through a [`Unwrapped`].
    pub pcie_rx: Option<FieldValue>,
    pub pcie_tx: Option<FieldValue>,
    nvlink_rx_kib: Option<FieldValue>,
    nvlink_tx_kib: Option<FieldValue>,
}

impl Details {
    pub fn measure(handle: &Handle) -> Self {
        let device = handle.device();
        let [pcie_rx, pcie_tx] =
            fields(handle, [NVML_FI_DEV_PCIE_COUNT_RX_BYTES, NVML_FI_DEV_PCIE_COUNT_TX_BYTES], NO_SCOPE);
        let [nvlink_rx_kib, nvlink_tx_kib] =
            fields(handle, [NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX, NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX], ALL_LINKS);
        Self {
            core_clock_mhz: device.clock_info(Clock::SM).ok(),
            memory_clock_mhz: device.clock_info(Clock::Memory).ok(),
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

/// Undoes a counter's wraps at 2^32. Any other fall is passed on, and the agent counts no traffic for it.
#[derive(Default)]
pub struct Unwrapped {
    last: u64,
    /// What the wraps so far have taken off.
    wrapped: u64,
}

impl Unwrapped {
    /// The same value again gives the same result.
    pub fn follow(&mut self, counter: FieldValue) -> u64 {
        // A driver may answer 0 once, and then go on where it was.
        if counter.value != 0 {
            if has_wrapped(self.last, counter) {
                self.wrapped += WRAP;
            }
            self.last = counter.value;
        }
        self.wrapped.saturating_add(self.last)
    }
}

/// A counter that falls may have been reset or have stepped back, so only a long fall from near 2^32 is a wrap.
fn has_wrapped(last: u64, counter: FieldValue) -> bool {
    let lowest_start = if counter.is_32_bits { WRAP / 2 } else { WRAP / 4 * 3 };
    (lowest_start..WRAP).contains(&last) && last.saturating_sub(counter.value) >= WRAP / 2
}

#[cfg(test)]
mod tests {
    use super::*;

    fn follow<const N: usize>(values: [u64; N], is_32_bits: bool) -> [u64; N] {
        let mut counter = Unwrapped::default();
        values.map(|value| counter.follow(FieldValue { value, is_32_bits }))
    }

    #[test]
    fn a_reset_or_a_step_back_is_no_wrap() {
        for values in [[900_000, 100], [WRAP - 50, WRAP - 4096], [1 << 40, (1 << 40) - 4096], [1 << 40, 100]] {
            assert_eq!((follow(values, true), follow(values, false)), (values, values));
        }
    }

    #[test]
    fn a_zero_between_two_values_is_left_out() {
        assert_eq!(follow([WRAP - 50, 0, WRAP - 40], true), [WRAP - 50, WRAP - 50, WRAP - 40]);
    }

    #[test]
    fn a_narrow_counter_in_a_wide_field_still_wraps() {
        assert_eq!(follow([WRAP - 50, 100], false), [WRAP - 50, WRAP + 100]);
    }
}
