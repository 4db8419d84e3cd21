//! The readings that the amdgpu driver puts in sysfs.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::attribute::{Attribute, entries, file_name, text};
use super::device::Device;
use super::power::PowerState;
use crate::clock::{Recent, since_boot};
use crate::{Field, ProbeError, Reading};

pub struct Amdgpu {
    path: PathBuf,
    /// Held open so that a card plugged in at the same address can't get the same inode.
    _folder: File,
    inode: u64,
    power_state: PowerState,
    load: Attribute,
    has_load: bool,
    memory_used: Attribute,
    /// In order of preference, like `power`.
    temperature: Vec<Attribute>,
    power: Vec<Attribute>,
    video: Option<Attribute>,
    ecc: Option<Attribute>,
    ecc_counts: Recent<Option<(u64, u64)>>,
}

/// The driver gives 0 for a card that has none.
pub fn uuid(device: &Device) -> Option<String> {
    let id = u64::from_str_radix(text(device.path.join("unique_id"))?.trim_start_matches("0x"), 16).ok()?;
    (id != 0).then(|| format!("{id:016x}"))
}

pub fn memory_total(device: &Device) -> Result<u64, String> {
    Attribute::new(device.path.join("mem_info_vram_total")).number()
}

/// Only the packaged driver has a version of its own; the kernel's goes by the kernel's.
pub fn driver_version(root: &Path) -> String {
    text(root.join("module/amdgpu/version"))
        .unwrap_or_else(|| rustix::system::uname().release().to_string_lossy().into_owned())
}

impl Amdgpu {
    pub fn open(device: &Device) -> Result<Self, ProbeError> {
        let path = device.path.clone();
        let folder = File::open(&path).map_err(|error| gone(&path, &error))?;
        let sensors = device.hwmon().map(entries).unwrap_or_default();
        let named = |name: &str| sensors.iter().find(|path| file_name(path) == name).cloned();
        let labelled = |wanted: &str| {
            let has_label =
                |path: &&PathBuf| file_name(path).ends_with("_label") && text(path).as_deref() == Some(wanted);
            named(&file_name(sensors.iter().find(has_label)?).replace("_label", "_input"))
        };
        // Older kernels have one sensor, the edge, and no labels.
        let unlabelled = named("temp1_input").filter(|_| named("temp1_label").is_none());
        let attributes = |paths: [Option<PathBuf>; 2]| paths.into_iter().flatten().map(Attribute::new).collect();
        let load = path.join("gpu_busy_percent");
        Ok(Self {
            inode: folder.metadata().map_err(|error| gone(&path, &error))?.ino(),
            _folder: folder,
            power_state: PowerState::of(&path),
            has_load: load.exists(),
            load: Attribute::new(load),
            memory_used: Attribute::new(path.join("mem_info_vram_used")),
            temperature: attributes([labelled("edge").or(unlabelled), labelled("junction")]),
            power: attributes([named("power1_average"), named("power1_input")]),
            video: Attribute::if_present(path.join("vcn_busy_percent")),
            ecc: Attribute::if_present(path.join("ras/umc_err_count")),
            ecc_counts: Recent::default(),
            path,
        })
    }

    /// A reading whose load, memory, temperature and power come from `measure`, which runs only if the card is awake.
    pub fn read(
        &mut self,
        measure: impl FnOnce(&mut Self) -> Result<Reading, ProbeError>,
    ) -> Result<Reading, ProbeError> {
        if fs::metadata(&self.path).map_err(|error| gone(&self.path, &error))?.ino() != self.inode {
            return Err(gone(&self.path, &io::Error::other("another device took its place")));
        }
        if self.power_state.is_asleep() {
            return Ok(Reading::asleep());
        }
        let mut reading = measure(self)?;
        // One engine both encodes and decodes.
        reading.encoder_percent = self.video.as_mut().and_then(|video| video.number::<u32>().ok()).map(f64::from);
        // Each look at the counters makes the driver query the hardware.
        let counts = self.ecc_counts.get_or_take(since_boot(), || self.ecc.as_mut()?.parse(ecc_counts).ok());
        (reading.ecc_corrected, reading.ecc_uncorrected) = counts.unzip();
        Ok(reading)
    }

    pub fn measure(&mut self) -> Reading {
        let mut reading = Reading { load_unsupported: !self.has_load, ..Reading::default() };
        reading.compute_percent = reading.known(Field::Compute, self.load.number::<u32>().map(f64::from));
        reading.memory_used_bytes = reading.known(Field::MemoryUsed, self.memory_used.number());
        let millidegrees = first_that_works(&mut self.temperature, "edge or junction temperature");
        reading.temperature_celsius = reading.known(Field::Temperature, millidegrees).map(|value| value / 1e3);
        let microwatts = first_that_works(&mut self.power, "power");
        reading.power_watts = reading.known(Field::Power, microwatts).map(|value| value / 1e6);
        reading
    }
}

fn gone(path: &Path, error: &io::Error) -> ProbeError {
    let path = path.display();
    ProbeError::lost(format!("the card at {path} was unplugged or lost its driver: {error}; see the kernel's log"))
}

fn first_that_works(sensors: &mut [Attribute], quantity: &str) -> Result<f64, String> {
    let mut first_failure = None;
    for sensor in sensors {
        match sensor.number::<i64>() {
            Ok(value) => return Ok(value as f64),
            Err(reason) => first_failure.get_or_insert(reason),
        };
    }
    Err(first_failure.unwrap_or_else(|| format!("the driver shows no {quantity} sensor for this card")))
}

/// Corrected and uncorrected, from `ue: 0` and `ce: 2` on lines of their own.
fn ecc_counts(text: &str) -> Option<(u64, u64)> {
    let count = |kind: &str| text.lines().find_map(|line| line.strip_prefix(kind)?.trim().parse().ok());
    count("ce:").zip(count("ue:"))
}
