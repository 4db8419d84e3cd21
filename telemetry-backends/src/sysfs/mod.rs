//! The sysfs backend: reads amdgpu GPUs, and lists every other with the reason that it can't.

pub mod amdgpu;
pub mod attribute;
mod details;
pub mod device;
mod health;
mod hwmon;
mod kfd;
mod names;
pub mod power;

use std::collections::BTreeMap;
use std::mem;
use std::path::PathBuf;

use self::amdgpu::Amdgpu;
use self::attribute::text;
use self::device::Device;
use self::kfd::Kfd;
use self::names::PciId;
use crate::clock::Clock;
use crate::{Description, Field, GpuProbe, ProbeError, Reading};

pub struct SysfsProbe {
    root: PathBuf,
    clock: Clock,
    devices: BTreeMap<String, Device>,
    open: BTreeMap<String, Amdgpu>,
    kfd: Kfd,
    /// Names found in `pci.ids`, which is slow to search.
    models: BTreeMap<PciId, String>,
}

impl SysfsProbe {
    pub fn new(root: PathBuf, clock: Clock) -> Self {
        Self {
            root,
            clock,
            devices: BTreeMap::new(),
            open: BTreeMap::new(),
            kfd: Kfd::default(),
            models: BTreeMap::new(),
        }
    }

    /// As of the last `list`.
    pub fn devices(&self) -> &BTreeMap<String, Device> {
        &self.devices
    }

    fn device(&self, key: &str) -> Result<&Device, ProbeError> {
        let gone = || ProbeError::lost(format!("{} no longer shows {key}; see the kernel's log", self.root.display()));
        self.devices.get(key).filter(|device| device.path.exists()).ok_or_else(gone)
    }

    /// Like `describe`, with the size of an amdgpu GPU's VRAM from `vram_total`.
    pub fn describe_with(
        &mut self,
        key: &str,
        vram_total: impl FnOnce(&Device) -> Result<u64, String>,
    ) -> Result<Description, ProbeError> {
        let device = self.device(key)?.clone();
        let mut gpu = Description::new(self.name(&device), device.vendor());
        gpu.pci = device.pci;
        gpu.form = device.form();
        gpu.device_files = device.device_files();
        if !device.is_amdgpu() {
            gpu.lacks_compute_driver = device.driver.as_deref() != Some("nvidia");
            gpu.unreadable = Some(device.why_unreadable());
            return Ok(gpu);
        }
        gpu.uuid = amdgpu::uuid(&device);
        gpu.driver = Some(amdgpu::driver_version(&self.root));
        let gtt_total = amdgpu::apu_gtt_total(&device).unwrap_or(0);
        gpu.set_memory_total(vram_total(&device).map(|vram_total| vram_total.saturating_add(gtt_total)));
        Ok(gpu)
    }

    /// Like `read`, with some readings from `add_basics`. See [`Amdgpu::read`].
    pub fn read_with(
        &mut self,
        key: &str,
        add_basics: impl FnOnce(&mut Amdgpu, &mut Reading) -> Result<(), ProbeError>,
    ) -> Result<Reading, ProbeError> {
        let clock = self.clock;
        let answer = self.amdgpu(key)?.read(clock, add_basics);
        if answer.is_err() {
            // The next read opens the GPU anew.
            self.open.remove(key);
        }
        let mut reading = answer?;
        if !reading.asleep {
            reading.processes = reading.known(Field::Processes, self.kfd.processes(key)).flatten();
        }
        Ok(reading)
    }

    /// Opens the GPU on first use.
    fn amdgpu(&mut self, key: &str) -> Result<&mut Amdgpu, ProbeError> {
        if !self.open.contains_key(key) {
            let device = self.device(key)?;
            if !device.is_amdgpu() {
                return Err(ProbeError::unsupported(device.why_unreadable()));
            }
            self.open.insert(key.to_owned(), Amdgpu::open(device)?);
        }
        Ok(self.open.get_mut(key).expect("the GPU was just opened"))
    }

    fn name(&mut self, device: &Device) -> String {
        if let Some(name) = text(device.path.join("product_name")) {
            return name;
        }
        match device.id {
            Some(id) => self.models.entry(id).or_insert_with(|| names::model(id)).clone(),
            None => format!("{} device", device.driver.as_deref().unwrap_or("Unknown")),
        }
    }
}

impl GpuProbe for SysfsProbe {
    fn list(&mut self) -> Result<Vec<String>, ProbeError> {
        let was_open = mem::take(&mut self.open);
        self.devices = device::scan(&self.root)?;
        self.kfd = Kfd::find(&self.root, &self.devices);
        for (key, mut gpu) in was_open {
            let Some(device) = self.devices.get(&key) else { continue };
            if device.is_amdgpu() && gpu.check_presence().is_ok() {
                gpu.find_files_again(device);
                self.open.insert(key, gpu);
            }
        }
        Ok(self.devices.keys().cloned().collect())
    }

    fn describe(&mut self, key: &str) -> Result<Description, ProbeError> {
        self.describe_with(key, amdgpu::vram_total)
    }

    fn read(&mut self, key: &str) -> Result<Reading, ProbeError> {
        self.read_with(key, |gpu, reading| {
            gpu.add_basics(reading);
            Ok(())
        })
    }
}
