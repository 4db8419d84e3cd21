//! What ROCm-SMI measures on one GPU.

use super::library::reason;
use crate::clock::{Clock, HEALTH_PERIOD, Timer};
use crate::ffi::rocm::{Rocm, Sensor, Status};
use crate::{Field, ProbeError, Reading};

pub struct RocmGpu {
    index: u32,
    has_given_load: bool,
    health_timer: Timer,
    millidegrees: Result<i64, Status>,
    microwatts: Result<u64, Status>,
}

impl RocmGpu {
    pub fn new(index: u32) -> Self {
        Self {
            index,
            has_given_load: false,
            health_timer: Timer::new(HEALTH_PERIOD),
            // The first read replaces both.
            millidegrees: Err(Status::NOT_SUPPORTED),
            microwatts: Err(Status::NOT_SUPPORTED),
        }
    }

    pub fn vram_total(&self, rocm: &Rocm) -> Result<u64, String> {
        rocm.memory_total(self.index).map_err(reason)
    }

    /// Load, VRAM use, temperature and power.
    pub fn add_basics(&mut self, rocm: &Rocm, clock: Clock, reading: &mut Reading) -> Result<(), ProbeError> {
        let load = rocm.busy_percent(self.index);
        let memory = rocm.memory_used(self.index);
        if let (Err(status), Err(_)) = (load, memory) {
            return Err(ProbeError::failed(format!(
                "ROCm-SMI gives neither load nor memory for GPU {}: {}",
                self.index,
                reason(status)
            )));
        }
        self.add_load(load, reading);
        reading.memory_used_bytes = reading.known(Field::MemoryUsed, memory.map_err(reason));

        let now = clock();
        if self.health_timer.is_due(now) {
            self.health_timer.restart(now);
            self.measure_health(rocm);
        }
        let celsius = self.millidegrees.map(|millidegrees| millidegrees as f64 / 1e3);
        reading.temperature_celsius = reading.known(Field::Temperature, celsius.map_err(reason));
        let watts = self.microwatts.map(|microwatts| microwatts as f64 / 1e6);
        reading.power_watts = reading.known(Field::Power, watts.map_err(reason));
        Ok(())
    }

    fn add_load(&mut self, load: Result<u32, Status>, reading: &mut Reading) {
        match load {
            Ok(percent) => {
                self.has_given_load = true;
                reading.compute_percent = Some(percent.into());
            }
            // The library gives the same status for amdgpu's EPERM as for a missing file.
            Err(Status::NOT_SUPPORTED) if self.has_given_load => {
                let reason = "the GPU may be resetting or suspended; if that lasts, see the kernel's log";
                reading.explain(Field::Compute, reason);
            }
            Err(status) => {
                reading.load_unsupported = matches!(status, Status::NOT_SUPPORTED | Status::NOT_IMPLEMENTED);
                reading.explain(Field::Compute, reason(status));
            }
        }
    }

    /// Where the second choice fails too, the first one's status is kept.
    fn measure_health(&mut self, rocm: &Rocm) {
        self.millidegrees = rocm.millidegrees(self.index, Sensor::Edge);
        if self.millidegrees.is_err() {
            self.millidegrees = rocm.millidegrees(self.index, Sensor::Junction).or(self.millidegrees);
        }
        self.microwatts = rocm.average_microwatts(self.index);
        if self.microwatts.is_err() {
            self.microwatts = rocm.socket_microwatts(self.index).or(self.microwatts);
        }
    }
}
