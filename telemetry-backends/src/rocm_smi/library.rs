//! Finds a librocm_smi64 that is safe to use, and explains its statuses.

use std::path::Path;

use crate::ProbeError;
use crate::ffi::rocm::{Rocm, Status};

/// The loader's own search first, then ROCm's folder.
const FOLDERS: &[&str] = &["", "/opt/rocm/lib"];
/// The soname differs between releases and packagers.
const SUFFIXES: &[&str] = &[".1", ".7", ".6", ".5", ""];
pub const SYSFS_REMEDY: &str = "the sysfs backend reads AMD GPUs without it";
/// ROCm 5.5.1, as AMD's file names spell it.
const FIRST_SAFE_RELEASE: u32 = 50501;

pub fn load(configured: Option<&Path>) -> Result<Rocm, ProbeError> {
    let Some(path) = configured else { return load_installed() };
    let rocm = Rocm::load(path).map_err(|error| cannot_load(&error.to_string()))?;
    if !survives_a_kill(&rocm) {
        return Err(too_old());
    }
    Ok(rocm)
}

/// The first that is safe: a host may have its distribution's old library and AMD's new one.
fn load_installed() -> Result<Rocm, ProbeError> {
    let mut error = cannot_load("no librocm_smi64 loads from the system's folders or /opt/rocm/lib");
    for folder in FOLDERS {
        for suffix in SUFFIXES {
            let Ok(rocm) = Rocm::load(&Path::new(folder).join(format!("librocm_smi64.so{suffix}"))) else { continue };
            if survives_a_kill(&rocm) {
                return Ok(rocm);
            }
            error = too_old();
        }
    }
    Err(error)
}

fn too_old() -> ProbeError {
    ProbeError::unsupported(format!(
        "ROCm-SMI is older than 5.5.1, where a query that is killed locks the library for every program on the host; \
        upgrade ROCm, though {SYSFS_REMEDY}"
    ))
}

fn cannot_load(cause: &str) -> ProbeError {
    ProbeError::absent(format!(
        "cannot load ROCm-SMI: {cause}; install it or set telemetry.rocm_library, though {SYSFS_REMEDY}"
    ))
}

/// Before 5.5.1, a process that dies in a query breaks a mutex that the whole host shares, and the agent kills a
/// backend that hangs.
///
/// The library's own version can't tell: Debian's 5.2.3 calls itself 1.0.0, and conda-forge's 5.7.1 says 5.0.0.
fn survives_a_kill(rocm: &Rocm) -> bool {
    match rocm.file().as_deref().and_then(release_in_name) {
        Some(release) => release >= FIRST_SAFE_RELEASE,
        // 5.2.3 lacks this function, and 5.7.1 has it.
        None => rocm.has_function(c"rsmi_dev_compute_partition_get"),
    }
}

/// AMD's packages end the file's name with the release, as in `librocm_smi64.so.5.0.50501`.
fn release_in_name(file: &Path) -> Option<u32> {
    let last_number: u32 = file.extension()?.to_str()?.parse().ok()?;
    if last_number >= 10_000 { Some(last_number) } else { None }
}

pub fn reason(status: Status) -> String {
    match status {
        Status::NOT_SUPPORTED => "the GPU or its driver doesn't support this query".to_owned(),
        Status::NOT_IMPLEMENTED => "ROCm-SMI doesn't implement this query for this device".to_owned(),
        Status::PERMISSION => "permission denied; add the agent's user to the render and video groups".to_owned(),
        Status::NO_SUCH_SYMBOL => "the library lacks this query; upgrade ROCm".to_owned(),
        Status(code) => format!("the library answered status {code}; see the kernel's log"),
    }
}
