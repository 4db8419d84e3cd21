//! What the lending rules need besides load: temperatures, memory errors, and whether the GPU can work.

use nvml_wrapper::enum_wrappers::device::{
    ComputeMode, EccCounter, MemoryError, TemperatureSensor, TemperatureThreshold,
};
use nvml_wrapper::error::NvmlError;
use nvml_wrapper_sys::bindings::field_id::{NVML_FI_DEV_GET_GPU_RECOVERY_ACTION, NVML_FI_DEV_MEMORY_TEMP};

use super::errors::{of_query, or_older};
use crate::ffi::nvml::{Answer, Handle, RemappedRows};
use crate::nvidia::{self, ResetSigns};
use crate::{Field, Reading};

pub struct Health {
    celsius: Result<f64, String>,
    memory_celsius: Option<f64>,
    memory_critical_celsius: Option<f64>,
    watts: Result<f64, String>,
    clock_event_mask: Option<u64>,
    ecc_corrected: Option<u64>,
    ecc_uncorrected: Option<u64>,
    remapped_rows: Option<RemappedRows>,
    needs_reset: Option<String>,
    cannot_compute: Option<String>,
}

impl Health {
    pub fn measure(handle: &Handle) -> Self {
        let device = handle.device();
        let ecc_errors = |kind| device.total_ecc_errors(kind, EccCounter::Volatile).ok();
        let remapped_rows = handle.remapped_rows().ok();
        let recovery_action = recovery_action(handle);
        let signs = ResetSigns {
            recovery_action: recovery_action.as_deref(),
            is_remapping_pending: remapped_rows.map(|rows| rows.is_pending),
            has_remapping_failed: remapped_rows.map(|rows| rows.has_failed),
            is_retirement_pending: handle.is_retirement_pending().ok(),
        };
        let is_prohibited = device.compute_mode().ok().map(|mode| mode == ComputeMode::Prohibited);
        let fabric = or_older(handle.fabric_v2(), || handle.fabric_v1()).ok();
        let memory_celsius = memory_celsius(handle);
        Self {
            celsius: celsius(handle),
            memory_celsius,
            memory_critical_celsius: memory_celsius.and_then(|_| memory_critical_celsius(handle)),
            watts: watts(handle).map_err(|error| of_query(&error)),
            clock_event_mask: clock_event_mask(handle).ok(),
            ecc_corrected: ecc_errors(MemoryError::Corrected),
            ecc_uncorrected: ecc_errors(MemoryError::Uncorrected),
            remapped_rows,
            needs_reset: signs.needs_reset(),
            cannot_compute: nvidia::cannot_compute(is_prohibited, fabric),
        }
    }

    pub fn add_to(&self, reading: &mut Reading) {
        reading.temperature_celsius = reading.known(Field::Temperature, self.celsius.clone());
        reading.memory_temperature_celsius = self.memory_celsius;
        reading.memory_critical_celsius = self.memory_critical_celsius;
        reading.power_watts = reading.known(Field::Power, self.watts.clone());
        reading.throttled = self.clock_event_mask.map(nvidia::throttles);
        reading.ecc_corrected = self.ecc_corrected;
        reading.ecc_uncorrected = self.ecc_uncorrected;
        reading.remapped_rows_corrected = self.remapped_rows.map(|rows| rows.corrected);
        reading.remapped_rows_uncorrected = self.remapped_rows.map(|rows| rows.uncorrected);
        reading.needs_reset = self.needs_reset.clone();
        reading.cannot_compute = self.cannot_compute.clone();
    }
}

pub fn celsius(handle: &Handle) -> Result<f64, String> {
    let older = || handle.device().temperature(TemperatureSensor::Gpu).map(f64::from);
    or_older(handle.temperature_v1().map(f64::from), older).map_err(|error| of_query(&error))
}

fn memory_celsius(handle: &Handle) -> Option<f64> {
    let [answer] = handle.fields([NVML_FI_DEV_MEMORY_TEMP], 0).ok()?;
    // Some GPUs without the sensor answer 0.
    Some(answer.ok()?.value as f64).filter(|celsius| *celsius != 0.0)
}

fn memory_critical_celsius(handle: &Handle) -> Option<f64> {
    let celsius = handle.device().temperature_threshold(TemperatureThreshold::MemoryMax).ok()?;
    Some(f64::from(celsius)).filter(|celsius| *celsius != 0.0)
}

fn watts(handle: &Handle) -> Answer<f64> {
    let milliwatts = handle.device().power_usage()?;
    Ok(f64::from(milliwatts) / 1e3)
}

fn clock_event_mask(handle: &Handle) -> Answer<u64> {
    let older = || Ok(handle.device().current_throttle_reasons()?.bits());
    or_older(handle.clock_event_reasons(), older)
}

/// In nvidia-smi's words.
fn recovery_action(handle: &Handle) -> Option<String> {
    let answer = handle.fields([NVML_FI_DEV_GET_GPU_RECOVERY_ACTION], 0).and_then(|[action]| action);
    let action = match answer {
        Ok(action) => action.value,
        Err(NvmlError::ResetRequired) => return Some("Reset".to_owned()),
        Err(_) => return None,
    };
    let name = match action {
        0 => nvidia::NO_RECOVERY_ACTION,
        1 => "Reset",
        2 => "Reboot",
        3 => "Drain P2P",
        4 => "Drain and Reset",
        5 => "Recover IMEX Domain",
        _ => return Some(format!("number {action}")),
    };
    Some(name.to_owned())
}
