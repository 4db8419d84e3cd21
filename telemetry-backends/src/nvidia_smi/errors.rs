//! What nvidia-smi's failures mean to an operator.

use std::io;
use std::path::Path;

use crate::ProbeError;
use crate::nvidia::{ACCESS_REMEDY, CONTAINER_REMEDY, MISMATCH_REMEDY, not_loaded};

pub fn of_start(program: &Path, error: &io::Error) -> ProbeError {
    let message = format!(
        "cannot run {}: {error}; on a host with NVIDIA GPUs, install the driver's tools or set telemetry.nvidia_smi",
        program.display()
    );
    if error.kind() == io::ErrorKind::NotFound { ProbeError::absent(message) } else { ProbeError::failed(message) }
}

/// For a run that ended without the rows that were asked for.
pub fn of_exit(remarks: &str) -> ProbeError {
    let says = |words| remarks.contains(words);
    if says("couldn't communicate") || says("Driver Not Loaded") {
        not_loaded()
    } else if says("Insufficient Permissions") || says("blocked by the operating system") {
        ProbeError::absent(format!("nvidia-smi has no permission to reach the driver; {ACCESS_REMEDY}"))
    } else if says("mismatch") {
        ProbeError::failed(format!("nvidia-smi says {remarks:?}; {MISMATCH_REMEDY}"))
    } else if says("Failed to initialize NVML: Unknown Error") {
        ProbeError::failed(format!("nvidia-smi says {remarks:?}; {CONTAINER_REMEDY}; otherwise see the kernel's log"))
    } else {
        ProbeError::failed(format!("nvidia-smi ended early, saying {remarks:?}; run it by hand to see why"))
    }
}

pub fn of_silence(about: &str) -> ProbeError {
    ProbeError::failed(format!("nvidia-smi gave no row for {about} in time; run it by hand, and see the kernel's log"))
}
