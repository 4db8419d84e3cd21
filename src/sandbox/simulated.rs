//! Two made-up GPUs, for the demo on a machine that has none. No setting names this backend.

use telemetry_backends::{Description, GpuProbe, GpuProcess, ProbeError, ProcessKind, Reading};

use crate::os::process::launch::OWN_BINARY;
use meris_core::config::Plugin;

pub const COMMAND: &str = "__simulated";
const DESKTOP_BYTES: u64 = 420 << 20;

pub fn plugin() -> Plugin {
    Plugin { name: "simulated".into(), command: vec![OWN_BINARY.into(), COMMAND.into()], env: Default::default() }
}

/// The first GPU idles. On the second, a small job starts after a few seconds and then grows, again each minute.
#[derive(Default)]
pub struct SimulatedGpus {
    seconds: u32,
}

impl GpuProbe for SimulatedGpus {
    fn list(&mut self) -> Result<Vec<String>, ProbeError> {
        // This process plays the job, so the agent finds its name and its user as it would any other's.
        let _ = rustix::thread::set_name(c"simulated-job");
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
        let second = if key == "1" { self.seconds % 60 } else { 0 };
        let jitter = f64::from(fastrand::u8(..6));
        Ok(match second {
            4..10 => with_a_job(idle(jitter), 600 << 20),
            10..20 => with_a_job(working(jitter), 12_380 << 20),
            _ => idle(jitter),
        })
    }
}

fn idle(jitter: f64) -> Reading {
    Reading {
        compute_percent: Some(1.0 + jitter),
        memory_used_bytes: Some(DESKTOP_BYTES),
        temperature_celsius: Some(38.0),
        power_watts: Some(18.0 + jitter),
        power_limit_watts: Some(320.0),
        fan_percent: Some(30.0),
        processes: Some(Vec::new()),
        ..Reading::default()
    }
}

fn working(jitter: f64) -> Reading {
    Reading {
        compute_percent: Some(92.0 + jitter),
        temperature_celsius: Some(71.0),
        power_watts: Some(270.0 + 4.0 * jitter),
        fan_percent: Some(64.0),
        ..idle(jitter)
    }
}

fn with_a_job(reading: Reading, bytes: u64) -> Reading {
    let job = GpuProcess::new(std::process::id(), Some(bytes)).of_kind(ProcessKind::Compute);
    Reading { memory_used_bytes: Some(DESKTOP_BYTES + bytes), processes: Some(vec![job]), ..reading }
}
