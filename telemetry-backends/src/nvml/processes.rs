//! Who has the GPU open, from NVML's three lists: compute, graphics and MPS clients.

use std::collections::BTreeMap;

use nvml_wrapper::error::NvmlError;

use super::errors::{is_refusal, of_query};
use crate::ffi::nvml::{Answer, Handle};
use crate::{GpuProcess, ProcessKind};

/// Each pid once. `None` if the driver has none of the lists, and the reason if one of them failed.
pub type Processes = Result<Option<Vec<GpuProcess>>, String>;

pub fn list(handle: &Handle) -> Processes {
    // One failure fails all: without the graphics list, a desktop's programs would pass for jobs.
    let compute = if_supported(handle.compute_processes())?;
    let graphics = if_supported(handle.graphics_processes())?;
    let mps_clients = if_supported(handle.mps_processes())?;
    if compute.is_none() && graphics.is_none() && mps_clients.is_none() {
        return Ok(None);
    }

    let mut by_pid = BTreeMap::new();
    for process in compute.into_iter().flatten() {
        by_pid.insert(process.pid, process.of_kind(ProcessKind::Compute));
    }
    for process in graphics.into_iter().flatten() {
        let merged = by_pid.entry(process.pid).or_insert(process.of_kind(ProcessKind::Graphics));
        if merged.kind == Some(ProcessKind::Compute) {
            merged.kind = Some(ProcessKind::Both);
        }
        // A process that is in two lists has all of its memory in each.
        merged.memory_bytes = merged.memory_bytes.max(process.memory_bytes);
    }
    for process in mps_clients.into_iter().flatten() {
        let merged = by_pid.entry(process.pid).or_insert(process);
        merged.kind = Some(ProcessKind::Compute);
        merged.memory_bytes = merged.memory_bytes.max(process.memory_bytes);
    }
    Ok(Some(by_pid.into_values().collect()))
}

/// A list that is denied is there all the same, and may have someone on it.
fn if_supported(answer: Answer<Vec<GpuProcess>>) -> Processes {
    match answer {
        Ok(processes) => Ok(Some(processes)),
        Err(error) if is_refusal(&error) && !matches!(error, NvmlError::NoPermission) => Ok(None),
        Err(error) => Err(of_query(&error)),
    }
}
