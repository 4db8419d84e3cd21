//! The built-in backends, by name.

use strum::{EnumString, IntoStaticStr, VariantArray};

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Backend {
    Nvml,
    RocmSmi,
    NvidiaSmi,
    Sysfs,
}

impl Backend {
    /// In the default order of preference.
    pub const ALL: &[Self] = Self::VARIANTS;

    pub fn named(name: &str) -> Option<Self> {
        name.parse().ok()
    }

    pub fn name(self) -> &'static str {
        self.into()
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
