//! Opens a built-in backend.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::clock::since_boot;
use crate::nvidia_smi::NvidiaSmiProbe;
use crate::nvml::NvmlProbe;
use crate::rocm_smi::RocmSmiProbe;
use crate::sysfs::SysfsProbe;
use crate::{Backend, GpuProbe};

/// Where the backends look.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Settings {
    pub sysfs_root: PathBuf,
    pub nvml_library: Option<PathBuf>,
    pub rocm_library: Option<PathBuf>,
    pub nvidia_smi: Option<PathBuf>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { sysfs_root: "/sys".into(), nvml_library: None, rocm_library: None, nvidia_smi: None }
    }
}

/// Loads nothing yet: the first `list` does, and reports what is missing.
pub fn open(backend: Backend, settings: &Settings) -> Box<dyn GpuProbe> {
    match backend {
        Backend::Nvml => Box::new(NvmlProbe::new(settings, since_boot)),
        Backend::RocmSmi => Box::new(RocmSmiProbe::new(settings, since_boot)),
        Backend::NvidiaSmi => Box::new(NvidiaSmiProbe::new(settings, since_boot)),
        Backend::Sysfs => Box::new(SysfsProbe::new(settings.sysfs_root.clone(), since_boot)),
    }
}
