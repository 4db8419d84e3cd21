//! Two made-up GPUs, for the demo on a machine that has none. No setting names this backend.

use telemetry_backends::{Description, GpuProbe, ProbeError, Reading};

use crate::os::process::launch::OWN_BINARY;
use meris_core::config::Plugin;

pub const COMMAND: &str = "__simulated";

pub fn plugin() -> Plugin {
    Plugin { name: "simulated".into(), command: vec![OWN_BINARY.into(), COMMAND.into()], env: Default::default() }
}

/// The first GPU idles. The second one's owner starts a heavy job after a few seconds, and again each minute.
#[derive(Default)]
pub struct SimulatedGpus {
    seconds: u32,
}

impl GpuProbe for SimulatedGpus {
    fn list(&mut self) -> Result<Vec<String>, ProbeError> {
        Ok(vec!["0".into(), "1".into()])
    }

    fn describe(&mut self, key: &str) -> Result<Description, ProbeError> {
        let mut gpu = Description::new("Simulated GPU", "simulated");
        gpu.memory_total_bytes = Some(if key == "0" { 24 << 30 } else { 16 << 30 });
        Ok(gpu)
    }

    fn read(&mut self, key: &str) -> Result<Reading, ProbeError> {
        // The agent reads each GPU once a second.
        if key == "1" {
            self.seconds += 1;
        }
        let is_owner_working = key == "1" && (5..20).contains(&(self.seconds % 60));
        let jitter = f64::from(fastrand::u8(..6));

        let mut reading = Reading { power_limit_watts: Some(320.0), ..Reading::default() };
        if is_owner_working {
            reading.compute_percent = Some(92.0 + jitter);
            reading.memory_used_bytes = Some(12_800 << 20);
            reading.temperature_celsius = Some(71.0);
            reading.power_watts = Some(270.0 + 4.0 * jitter);
            reading.fan_percent = Some(64.0);
        } else {
            reading.compute_percent = Some(1.0 + jitter);
            reading.memory_used_bytes = Some(420 << 20);
            reading.temperature_celsius = Some(38.0);
            reading.power_watts = Some(18.0 + jitter);
            reading.fan_percent = Some(30.0);
        }
        Ok(reading)
    }
}
