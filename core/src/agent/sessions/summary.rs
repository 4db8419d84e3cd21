//! Several GPUs as the one GPU that the protocol knows.

use std::time::Duration;

use telemetry_types::Description;

use crate::agent::gpus::recent::{History, mean};
use crate::protocol::messages::{HelloGpu, Status};

/// Memory is summed; the name, vendor and driver are those of the first of the largest GPUs.
pub fn hello_gpu(gpus: &[&Description]) -> Option<HelloGpu> {
    let largest = gpus.iter().rev().max_by_key(|gpu| gpu.memory_total_bytes)?;
    Some(HelloGpu {
        name: largest.name.clone(),
        vendor: largest.vendor.clone(),
        vram_mb: gpus.iter().filter_map(|gpu| gpu.memory_total_bytes).map(|bytes| bytes >> 20).sum(),
        driver: largest.driver.clone(),
        count: gpus.len(),
    })
}

/// Each figure is over the GPUs where it is known. With no known load at all, the GPUs are busy.
pub fn status(now: Duration, gpus: &[&History], any_is_busy: bool) -> Status {
    let readings = || gpus.iter().filter_map(|gpu| gpu.reading(now));
    let used = readings().filter_map(|reading| reading.memory_used_bytes).reduce(u64::saturating_add);
    let hottest = readings().filter_map(|reading| reading.temperature_celsius).reduce(f64::max);
    let load = mean(gpus.iter().filter_map(|gpu| gpu.mean_compute_percent(now)));
    Status {
        gpu_util: load.map(|percent| percent.round() as u8),
        vram_used_mb: used.map(|bytes| bytes >> 20),
        temp_c: hottest.map(|celsius| celsius.round() as i16),
        busy: any_is_busy || load.is_none(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{at, gpu, reading};

    fn history(loads: &[f64], used_mib: u64, celsius: f64) -> History {
        let mut history = History::default();
        for (second, load) in loads.iter().enumerate() {
            let mut reading = reading(*load);
            reading.memory_used_bytes = Some(used_mib << 20);
            reading.temperature_celsius = Some(celsius);
            history.record(at(second as f64), reading);
        }
        history
    }

    #[test]
    fn hello_sums_memory_and_names_the_largest_gpu() {
        let small = gpu(1);
        let mut large = gpu(2);
        large.vendor = "amd".into();
        large.memory_total_bytes = Some(24 << 30);
        let gpu = hello_gpu(&[&small, &large]).unwrap();
        assert_eq!((gpu.vendor.as_str(), gpu.vram_mb, gpu.count), ("amd", 32 << 10, 2));
        assert_eq!(hello_gpu(&[]), None);
    }

    #[test]
    fn status_is_the_mean_load_since_the_last_one_summed_memory_and_the_highest_temperature() {
        let gpus = [history(&[30.0, 0.0, 0.0, 0.0, 0.0, 50.0], 100, 70.0), history(&[20.0; 6], 200, 50.0)];
        let expected = Status { gpu_util: Some(15), vram_used_mb: Some(300), temp_c: Some(70), busy: false };
        assert_eq!(status(at(5.0), &gpus.each_ref(), false), expected);
    }

    #[test]
    fn one_unreadable_gpu_leaves_the_figures_of_the_rest() {
        let gpus = [history(&[10.0], 100, 70.0), History::default()];
        let expected = Status { gpu_util: Some(10), vram_used_mb: Some(100), temp_c: Some(70), busy: true };
        assert_eq!(status(at(0.0), &gpus.each_ref(), true), expected);
    }

    #[test]
    fn no_gpu_at_all_is_unknown_and_busy() {
        let expected = Status { gpu_util: None, vram_used_mb: None, temp_c: None, busy: true };
        assert_eq!(status(at(0.0), &[], false), expected);
    }
}
