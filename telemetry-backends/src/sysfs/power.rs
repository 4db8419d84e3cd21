//! Whether the kernel has powered a card down. Asking doesn't wake it.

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
        let asleep = |status: &str| Some(matches!(status, "suspended" | "suspending"));
        self.0.as_mut().is_some_and(|status| status.parse(asleep) == Ok(true))
    }
}
