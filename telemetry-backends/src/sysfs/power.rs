//! Whether the kernel has powered a GPU down. Asking doesn't wake it.

use std::path::Path;

use super::attribute::Attribute;
use crate::PciAddress;

#[derive(Default)]
pub struct PowerState(Option<Attribute>);

impl PowerState {
    pub fn of(device: &Path) -> Self {
        Self(Attribute::if_present(device.join("power/runtime_status")))
    }

    pub fn at(root: &Path, address: PciAddress) -> Self {
        Self::of(&root.join(format!("bus/pci/devices/{address}")))
    }

    pub fn is_asleep(&mut self) -> bool {
        let Some(file) = &mut self.0 else { return false };
        let is_asleep = file.parse(|status| Some(matches!(status, "suspended" | "suspending")));
        is_asleep.unwrap_or(false)
    }
}
