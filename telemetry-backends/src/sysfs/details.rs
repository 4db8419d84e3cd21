//! The amdgpu readings that are only shown. Their files are opened anew each time.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use super::attribute::text;
use super::hwmon::{Hwmon, sensor};
use crate::Reading;

#[derive(Clone)]
pub struct DetailFiles {
    device: PathBuf,
    core_hertz: Option<PathBuf>,
    memory_hertz: Option<PathBuf>,
    microjoules: Option<PathBuf>,
    limit_microwatts: Option<PathBuf>,
    fan_duty: Option<PathBuf>,
    fan_full_duty: Option<PathBuf>,
}

impl DetailFiles {
    pub fn find(device: &Path, hwmon: &Hwmon) -> Self {
        Self {
            device: device.to_owned(),
            core_hertz: hwmon.labelled("sclk"),
            memory_hertz: hwmon.labelled("mclk"),
            microjoules: hwmon.file("energy1_input"),
            limit_microwatts: hwmon.file("power1_cap"),
            fan_duty: hwmon.file("pwm1"),
            fan_full_duty: hwmon.file("pwm1_max"),
        }
    }

    pub fn read(&self) -> Reading {
        Reading {
            core_clock_mhz: sensor(&self.core_hertz).map(|hertz| hertz / 1e6),
            memory_clock_mhz: sensor(&self.memory_hertz).map(|hertz| hertz / 1e6),
            energy_joules: sensor(&self.microjoules).map(|microjoules| microjoules / 1e6),
            power_limit_watts: self.power_limit_watts(),
            fan_percent: self.fan_percent(),
            memory_percent: self.number::<u32>("mem_busy_percent").map(f64::from),
            pcie_generation: text(self.device.join("current_link_speed")).as_deref().and_then(pcie_generation),
            pcie_width: self.pcie_lanes("current_link_width"),
            pcie_max_width: self.pcie_lanes("max_link_width"),
            pcie_replays: self.number("pcie_replay_count"),
            ..Reading::default()
        }
    }

    fn number<T: FromStr>(&self, name: &str) -> Option<T> {
        text(self.device.join(name))?.parse().ok()
    }

    /// The driver gives 0 where it knows no limit.
    fn power_limit_watts(&self) -> Option<f64> {
        let microwatts = sensor(&self.limit_microwatts).filter(|microwatts| *microwatts > 0.0)?;
        Some(microwatts / 1e6)
    }

    fn fan_percent(&self) -> Option<f64> {
        /// The range of `pwm1` in the kernel's hwmon interface.
        const USUAL_FULL_DUTY: f64 = 255.0;
        let duty = sensor(&self.fan_duty)?;
        let full_duty = sensor(&self.fan_full_duty).filter(|duty| *duty > 0.0).unwrap_or(USUAL_FULL_DUTY);
        Some(100.0 * duty / full_duty)
    }

    /// The kernel gives 0 or 255 for a link that it doesn't know, as in a virtual machine.
    fn pcie_lanes(&self, name: &str) -> Option<u64> {
        self.number(name).filter(|lanes| !matches!(lanes, 0 | 255))
    }
}

/// From `8.0 GT/s PCIe`, or an older kernel's `8 GT/s`.
fn pcie_generation(speed: &str) -> Option<u64> {
    let (gigatransfers, _) = speed.split_once(" GT/s")?;
    match gigatransfers.trim_end_matches(".0") {
        "2.5" => Some(1),
        "5" => Some(2),
        "8" => Some(3),
        "16" => Some(4),
        "32" => Some(5),
        "64" => Some(6),
        "128" => Some(7),
        _ => None,
    }
}
