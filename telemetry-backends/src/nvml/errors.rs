//! What NVML's errors mean to an operator.

use std::path::Path;

use nvml_wrapper::error::NvmlError;

use crate::ProbeError;
use crate::nvidia::{self, ACCESS_REMEDY, LOST_REMEDY, MISMATCH_REMEDY};

pub fn of_library(library: &Path, error: &NvmlError) -> ProbeError {
    let library = library.display();
    match error {
        NvmlError::LibloadingError(cause) => ProbeError::absent(format!(
            "cannot load NVML: {cause}; on a host with NVIDIA cards, install the driver or set telemetry.nvml_library"
        )),
        NvmlError::DriverNotLoaded | NvmlError::LibraryNotFound => nvidia::not_loaded(),
        NvmlError::NoPermission | NvmlError::OperatingSystem => {
            ProbeError::absent(format!("NVML has no permission to reach the driver; {ACCESS_REMEDY}"))
        }
        NvmlError::LibRmVersionMismatch => ProbeError::failed(format!(
            "version mismatch between {library} and the loaded NVIDIA driver; {MISMATCH_REMEDY}"
        )),
        NvmlError::FailedToLoadSymbol(cause) => ProbeError::unsupported(format!(
            "{library} is too old or is not NVML: {cause}; upgrade the driver, or correct telemetry.nvml_library"
        )),
        _ => ProbeError::failed(format!("NVML failed to start: {error}; see the kernel's log, and {ACCESS_REMEDY}")),
    }
}

/// For an error that leaves nothing of a card to read.
pub fn of_card(index: u32, error: &NvmlError) -> ProbeError {
    match error {
        NvmlError::NoPermission | NvmlError::OperatingSystem => {
            ProbeError::unsupported(format!("NVML has no permission to open card {index}; {ACCESS_REMEDY}"))
        }
        NvmlError::InsufficientPower => {
            ProbeError::failed(format!("NVIDIA card {index} lacks power; check its power cables"))
        }
        NvmlError::InvalidArg => ProbeError::lost(format!("NVML no longer knows card {index}; {LOST_REMEDY}")),
        _ => ProbeError::lost(format!("NVIDIA card {index} doesn't answer: {error}; {LOST_REMEDY}")),
    }
}

/// Why one query has no answer.
pub fn of_query(error: &NvmlError) -> String {
    match error {
        NvmlError::NotSupported => nvidia::UNSUPPORTED.to_owned(),
        NvmlError::NoPermission | NvmlError::OperatingSystem => nvidia::DENIED.to_owned(),
        NvmlError::FailedToLoadSymbol(_) | NvmlError::FunctionNotFound => nvidia::TOO_OLD.to_owned(),
        _ => format!("the query failed: {error}; see the kernel's log"),
    }
}

/// The card has gone, rather than one query.
pub fn is_loss(error: &NvmlError) -> bool {
    use NvmlError::{DriverNotLoaded, GpuLost, LibRmVersionMismatch, ResetRequired, Uninitialized};
    matches!(error, GpuLost | ResetRequired | Uninitialized | DriverNotLoaded | LibRmVersionMismatch)
}

/// Asking again a second later would get the same answer.
pub fn is_refusal(error: &NvmlError) -> bool {
    use NvmlError::{FailedToLoadSymbol, FunctionNotFound, NoPermission, NotSupported, OperatingSystem};
    matches!(error, NotSupported | NoPermission | OperatingSystem | FailedToLoadSymbol(_) | FunctionNotFound)
}
