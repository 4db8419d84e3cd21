//! The built-in back ends, by name.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::GpuProbe;
use crate::clock::since_boot;
use crate::nvidia_smi::NvidiaSmiProbe;
use crate::nvml::NvmlProbe;
use crate::rocm_smi::RocmSmiProbe;
use crate::sysfs::SysfsProbe;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Backend {
    Nvml,
    RocmSmi,
    NvidiaSmi,
    Sysfs,
}

/// Where the back ends look.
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

impl Backend {
    /// In the default order of preference.
    pub const ALL: &[Self] = &[Self::Nvml, Self::RocmSmi, Self::NvidiaSmi, Self::Sysfs];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|backend| backend.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Nvml => "nvml",
            Self::RocmSmi => "rocm-smi",
            Self::NvidiaSmi => "nvidia-smi",
            Self::Sysfs => "sysfs",
        }
    }

    /// Whether it has a [`GpuProbe::task`] for each card, so that slow cards need not wait for each other.
    pub fn works_at_once(self) -> bool {
        self == Self::Nvml
    }

    /// The vendor whose driver this back end holds open while it runs.
    pub fn vendor(self) -> Option<&'static str> {
        match self {
            Self::Nvml | Self::NvidiaSmi => Some("nvidia"),
            Self::RocmSmi => Some("amd"),
            Self::Sysfs => None,
        }
    }

    /// Loads nothing yet: the first `list` does, and reports what is missing.
    pub fn probe(self, settings: &Settings) -> Box<dyn GpuProbe> {
        match self {
            Self::Nvml => Box::new(NvmlProbe::new(settings, since_boot)),
            Self::RocmSmi => Box::new(RocmSmiProbe::new(settings, since_boot)),
            Self::NvidiaSmi => Box::new(NvidiaSmiProbe::new(settings, since_boot)),
            Self::Sysfs => Box::new(SysfsProbe::new(settings.sysfs_root.clone(), since_boot)),
        }
    }
}
