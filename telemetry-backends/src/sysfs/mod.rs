//! The sysfs back end: reads amdgpu cards, and lists every other with the reason that it can't.

pub mod amdgpu;
pub mod attribute;
pub mod device;
mod names;
pub mod power;

use std::collections::BTreeMap;
use std::path::PathBuf;

use self::amdgpu::Amdgpu;
use self::attribute::text;
use self::device::Device;
use self::names::PciId;
use crate::{Card, GpuProbe, ProbeError, Reading};

pub struct SysfsProbe {
    root: PathBuf,
    devices: BTreeMap<String, Device>,
    open: BTreeMap<String, Amdgpu>,
    models: BTreeMap<PciId, String>,
}

impl SysfsProbe {
    pub fn new(root: PathBuf) -> Self {
        Self { root, devices: BTreeMap::new(), open: BTreeMap::new(), models: BTreeMap::new() }
    }

    /// As of the last `list`.
    pub fn devices(&self) -> &BTreeMap<String, Device> {
        &self.devices
    }

    fn device(&self, key: &str) -> Result<&Device, ProbeError> {
        let gone = || ProbeError::lost(format!("{} no longer shows {key}; see the kernel's log", self.root.display()));
        self.devices.get(key).filter(|device| device.path.exists()).ok_or_else(gone)
    }

    /// See [`Amdgpu::read`].
    pub fn read_with(
        &mut self,
        key: &str,
        measure: impl FnOnce(&mut Amdgpu) -> Result<Reading, ProbeError>,
    ) -> Result<Reading, ProbeError> {
        let (key, mut card) = match self.open.remove_entry(key) {
            Some(open) => open,
            None => match self.device(key)? {
                device if device.is_amdgpu() => (key.to_owned(), Amdgpu::open(device)?),
                device => return Err(ProbeError::unsupported(device.why_unreadable())),
            },
        };
        let reading = card.read(measure)?;
        self.open.insert(key, card);
        Ok(reading)
    }

    fn name(&mut self, device: &Device) -> String {
        text(device.path.join("product_name")).unwrap_or_else(|| match device.id {
            Some(id) => self.models.entry(id).or_insert_with(|| names::model(id)).clone(),
            None => format!("{} device", device.driver.as_deref().unwrap_or("Unknown")),
        })
    }
}

impl GpuProbe for SysfsProbe {
    fn list(&mut self) -> Result<Vec<String>, ProbeError> {
        // A driver that is still starting adds sensors after its node appears, so they are looked for anew.
        self.open.clear();
        self.devices = device::scan(&self.root)?;
        Ok(self.devices.keys().cloned().collect())
    }

    fn describe(&mut self, key: &str) -> Result<Card, ProbeError> {
        let device = self.device(key)?.clone();
        let mut card = Card::new(self.name(&device), device.vendor());
        card.pci = device.pci;
        card.form = device.form();
        card.device_files = device.device_files();
        if device.is_amdgpu() {
            card.uuid = amdgpu::uuid(&device);
            card.driver = Some(amdgpu::driver_version(&self.root));
            card.set_memory_total(amdgpu::memory_total(&device));
        } else {
            card.unreadable = Some(device.why_unreadable());
        }
        Ok(card)
    }

    fn read(&mut self, key: &str) -> Result<Reading, ProbeError> {
        self.read_with(key, |card| Ok(card.measure()))
    }
}
