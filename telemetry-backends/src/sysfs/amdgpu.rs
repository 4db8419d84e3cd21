//! One GPU of the amdgpu driver.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::attribute::{Attribute, text};
use super::details::DetailFiles;
use super::device::Device;
use super::health::{ErrorsByBlock, Health, HealthFiles};
use super::hwmon::Hwmon;
use super::power::PowerState;
use crate::background::Background;
use crate::clock::{Clock, DETAILS_PERIOD, HEALTH_PERIOD};
use crate::{Field, ProbeError, Reading};

pub struct Amdgpu {
    path: PathBuf,
    /// Held open so that a GPU plugged in at the same address can't get the same inode.
    _folder: File,
    inode: u64,
    files: Files,
    health: Background<Health>,
    errors: ErrorsByBlock,
    details: Background<Reading>,
}

/// Which of the driver's files this GPU has.
struct Files {
    power_state: PowerState,
    load: Attribute,
    has_load: bool,
    vram_used: Attribute,
    /// Only for an APU.
    gtt_used: Option<Attribute>,
    /// In order of preference, like `power`.
    temperature: Vec<Attribute>,
    power: Vec<Attribute>,
    video: Option<Attribute>,
    health: HealthFiles,
    details: DetailFiles,
}

/// The driver gives 0 for a GPU that has none.
pub fn uuid(device: &Device) -> Option<String> {
    let digits = text(device.path.join("unique_id"))?;
    match u64::from_str_radix(digits.trim_start_matches("0x"), 16) {
        Ok(0) | Err(_) => None,
        Ok(id) => Some(format!("{id:016x}")),
    }
}

pub fn vram_total(device: &Device) -> Result<u64, String> {
    Attribute::new(device.path.join("mem_info_vram_total")).number()
}

/// An APU's VRAM is a small part of the host's RAM. Most of what it can use is GTT: RAM that the driver maps for it.
pub fn apu_gtt_total(device: &Device) -> Option<u64> {
    if !device.is_amd_apu() {
        return None;
    }
    Attribute::new(device.path.join("mem_info_gtt_total")).number().ok()
}

/// Only the packaged driver has a version of its own; the kernel's goes by the kernel's.
pub fn driver_version(root: &Path) -> String {
    text(root.join("module/amdgpu/version"))
        .unwrap_or_else(|| rustix::system::uname().release().to_string_lossy().into_owned())
}

impl Files {
    fn find(device: &Device) -> Self {
        let path = &device.path;
        let hwmon = Hwmon::of(device);
        let load = path.join("gpu_busy_percent");
        Self {
            power_state: PowerState::of(path),
            has_load: load.exists(),
            load: Attribute::new(load),
            vram_used: Attribute::new(path.join("mem_info_vram_used")),
            gtt_used: apu_gtt_total(device).map(|_| Attribute::new(path.join("mem_info_gtt_used"))),
            temperature: attributes([hwmon.edge_temperature(), hwmon.labelled("junction")]),
            power: attributes([hwmon.file("power1_average"), hwmon.file("power1_input")]),
            video: Attribute::if_present(path.join("vcn_busy_percent")),
            health: HealthFiles::find(path, &hwmon),
            details: DetailFiles::find(path, &hwmon),
        }
    }
}

impl Amdgpu {
    pub fn open(device: &Device) -> Result<Self, ProbeError> {
        let path = device.path.clone();
        let folder = File::open(&path).map_err(|error| gone(&path, &error))?;
        Ok(Self {
            inode: folder.metadata().map_err(|error| gone(&path, &error))?.ino(),
            _folder: folder,
            files: Files::find(device),
            health: Background::new(HEALTH_PERIOD),
            errors: ErrorsByBlock::new(),
            details: Background::new(DETAILS_PERIOD),
            path,
        })
    }

    /// A driver that is still starting adds files after the GPU appears.
    pub fn find_files_again(&mut self, device: &Device) {
        self.files = Files::find(device);
    }

    pub fn check_presence(&self) -> Result<(), ProbeError> {
        let metadata = fs::metadata(&self.path).map_err(|error| gone(&self.path, &error))?;
        if metadata.ino() != self.inode {
            return Err(gone(&self.path, &io::Error::other("another device took its place")));
        }
        Ok(())
    }

    /// `add_basics` supplies load, VRAM use, temperature and power. It runs only if the GPU is there and awake.
    pub fn read(
        &mut self,
        clock: Clock,
        add_basics: impl FnOnce(&mut Self, &mut Reading) -> Result<(), ProbeError>,
    ) -> Result<Reading, ProbeError> {
        self.check_presence()?;
        if self.files.power_state.is_asleep() {
            return Ok(Reading::asleep());
        }
        let details = self.details.get(clock, &self.files.details, DetailFiles::read);
        let mut reading = details.cloned().unwrap_or_default();
        add_basics(self, &mut reading)?;
        self.add_gtt_use(&mut reading);
        if let Some(video) = &mut self.files.video {
            // One engine both encodes and decodes.
            reading.encoder_percent = video.number::<u32>().ok().map(f64::from);
        }
        match self.health.get(clock, &self.files.health, HealthFiles::read) {
            Some(health) => health.add_to(&mut reading, &mut self.errors),
            None => reading.health_pending = true,
        }
        Ok(reading)
    }

    /// Load, VRAM use, temperature and power, from sysfs.
    pub fn add_basics(&mut self, reading: &mut Reading) {
        let files = &mut self.files;
        reading.load_unsupported = !files.has_load;
        reading.compute_percent = reading.known(Field::Compute, files.load.number::<u32>().map(f64::from));
        reading.memory_used_bytes = reading.known(Field::MemoryUsed, files.vram_used.number());
        let millidegrees = first_that_works(&mut files.temperature, "edge or junction temperature");
        reading.temperature_celsius = reading.known(Field::Temperature, millidegrees).map(|value| value / 1e3);
        let microwatts = first_that_works(&mut files.power, "power");
        reading.power_watts = reading.known(Field::Power, microwatts).map(|value| value / 1e6);
    }

    fn add_gtt_use(&mut self, reading: &mut Reading) {
        let Some(gtt_used) = &mut self.files.gtt_used else { return };
        let Some(vram_used) = reading.memory_used_bytes else { return };
        let sum = gtt_used.number().map(|gtt_used| vram_used.saturating_add(gtt_used));
        reading.memory_used_bytes = reading.known(Field::MemoryUsed, sum);
    }
}

fn attributes(paths: [Option<PathBuf>; 2]) -> Vec<Attribute> {
    paths.into_iter().flatten().map(Attribute::new).collect()
}

fn gone(path: &Path, error: &io::Error) -> ProbeError {
    let path = path.display();
    ProbeError::lost(format!("the GPU at {path} was unplugged or lost its driver: {error}; see the kernel's log"))
}

fn first_that_works(sensors: &mut [Attribute], quantity: &str) -> Result<f64, String> {
    let mut first_failure = None;
    for sensor in sensors {
        match sensor.number::<i64>() {
            Ok(value) => return Ok(value as f64),
            Err(reason) => first_failure = first_failure.or(Some(reason)),
        }
    }
    Err(first_failure.unwrap_or_else(|| format!("the driver shows no {quantity} sensor for this GPU")))
}
