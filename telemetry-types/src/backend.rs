//! The built-in backends, by name.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    Nvml,
    RocmSmi,
    NvidiaSmi,
    Sysfs,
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

    /// Whether it has a task for each GPU, so that slow GPUs need not wait for each other.
    pub fn works_at_once(self) -> bool {
        self == Self::Nvml
    }

    /// The vendor whose driver this backend holds open while it runs.
    pub fn vendor(self) -> Option<&'static str> {
        match self {
            Self::Nvml | Self::NvidiaSmi => Some("nvidia"),
            Self::RocmSmi => Some("amd"),
            Self::Sysfs => None,
        }
    }
}
