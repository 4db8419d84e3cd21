//! What NVML's errors mean to an operator.

use std::path::Path;

use nvml_wrapper::error::NvmlError;
use nvml_wrapper_sys::bindings::nvmlReturn_enum_NVML_ERROR_DEPRECATED as DEPRECATED;

use crate::ProbeError;
use crate::ffi::nvml::Answer;
use crate::nvidia::{self, ACCESS_REMEDY, CONTAINER_REMEDY, LOST_REMEDY, MISMATCH_REMEDY};

pub fn of_library(library: &Path, error: &NvmlError) -> ProbeError {
    let library = library.display();
    match error {
        NvmlError::LibloadingError(cause) => ProbeError::absent(format!(
            "cannot load NVML: {cause}; on a host with NVIDIA GPUs, install the driver or set telemetry.nvml_library"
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
        _ => ProbeError::failed(format!(
            "NVML failed to start: {}; {CONTAINER_REMEDY}; otherwise see the kernel's log",
            in_words(error)
        )),
    }
}

/// For an error that leaves nothing of a GPU to read.
pub fn of_gpu(index: u32, error: &NvmlError) -> ProbeError {
    match error {
        NvmlError::NoPermission | NvmlError::OperatingSystem => ProbeError::unsupported(format!(
            "NVML has no permission to open GPU {index}; {ACCESS_REMEDY}; {CONTAINER_REMEDY}"
        )),
        NvmlError::InsufficientPower => {
            ProbeError::failed(format!("NVIDIA GPU {index} lacks power; check its power cables"))
        }
        NvmlError::InvalidArg => ProbeError::lost(format!("NVML no longer knows GPU {index}; {LOST_REMEDY}")),
        _ => ProbeError::lost(format!("NVIDIA GPU {index} doesn't answer: {}; {LOST_REMEDY}", in_words(error))),
    }
}

/// Why one query has no answer.
pub fn of_query(error: &NvmlError) -> String {
    match error {
        NvmlError::NotSupported => nvidia::UNSUPPORTED.to_owned(),
        NvmlError::NoPermission => nvidia::DENIED.to_owned(),
        NvmlError::OperatingSystem => format!("the operating system blocks this query; {ACCESS_REMEDY}"),
        NvmlError::FailedToLoadSymbol(_) | NvmlError::FunctionNotFound => nvidia::TOO_OLD.to_owned(),
        _ => format!("the query failed: {}; see the kernel's log", in_words(error)),
    }
}

/// nvml-wrapper has no names for NVML's newer errors.
fn in_words(error: &NvmlError) -> String {
    let NvmlError::UnexpectedVariant(code) = error else { return error.to_string() };
    let words = match code {
        23 => "the driver ran out of resources",
        24 => "the frequency is not supported",
        25 => "the driver doesn't know this version of the query",
        26 => "the query is deprecated",
        27 => "the driver is not ready",
        28 => "no GPU was found",
        29 => "the GPU is in the wrong state for this",
        30 => "this kind of reset is not supported",
        _ => "an error that this agent doesn't know",
    };
    format!("{words} (NVML error {code})")
}

/// The GPU has gone, rather than one query.
fn is_loss(error: &NvmlError) -> bool {
    use NvmlError::{DriverNotLoaded, GpuLost, LibRmVersionMismatch, ResetRequired, Uninitialized};
    matches!(error, GpuLost | ResetRequired | Uninitialized | DriverNotLoaded | LibRmVersionMismatch)
}

/// The GPU, the driver or the container doesn't offer the query, so a new process would get the same answer.
pub fn is_refusal(error: &NvmlError) -> bool {
    use NvmlError::{FailedToLoadSymbol, FunctionNotFound, NoPermission, NotSupported, UnexpectedVariant};
    matches!(
        error,
        NotSupported | NoPermission | FailedToLoadSymbol(_) | FunctionNotFound | UnexpectedVariant(DEPRECATED)
    )
}

/// The outer error is the loss of the GPU, which ends the read. The inner one is about this query alone.
pub fn unless_lost<T>(answer: Answer<T>) -> Answer<Answer<T>> {
    match answer {
        Err(error) if is_loss(&error) => Err(error),
        answer => Ok(answer),
    }
}

/// Tries the older version of a query if the newer one gave no answer.
pub fn or_older<T>(newer: Answer<T>, older: impl FnOnce() -> Answer<T>) -> Answer<T> {
    let newer_error = match unless_lost(newer)? {
        Ok(value) => return Ok(value),
        Err(error) => error,
    };
    match older() {
        // The driver has dropped the older version, so the newer one's error says more.
        Err(NvmlError::FailedToLoadSymbol(_) | NvmlError::FunctionNotFound) => Err(newer_error),
        Err(NvmlError::UnexpectedVariant(DEPRECATED)) => Err(newer_error),
        answer => answer,
    }
}
