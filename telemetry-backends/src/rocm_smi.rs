//! The ROCm-SMI back end. The library measures; sysfs says what a card is, and whether it is there and awake.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::clock::{Clock, Recent};
use crate::ffi::rocm::{Rocm, Sensor, Status};
use crate::lines::MAX_CARDS;
use crate::sysfs::SysfsProbe;
use crate::sysfs::attribute::entries;
use crate::{Card, Field, GpuProbe, ProbeError, Reading, Settings};

/// The loader's own search first, then ROCm's folder.
const FOLDERS: &[&str] = &["", "/opt/rocm/lib"];
/// The soname differs between releases and packagers.
const SUFFIXES: &[&str] = &[".1", ".7", ".6", ".5", ""];
const REMEDY: &str = "the sysfs back end reads AMD cards without it";

pub struct RocmSmiProbe {
    settings: Settings,
    clock: Clock,
    sysfs: SysfsProbe,
    rocm: Option<Rocm>,
    /// The driver's cards and their sensor folders, which the library remembers from when it last looked.
    bound: Vec<(String, Option<PathBuf>)>,
    cards: BTreeMap<String, Gpu>,
}

struct Gpu {
    index: u32,
    /// Temperature and power.
    health: Recent<Reading>,
}

impl RocmSmiProbe {
    pub fn new(settings: &Settings, clock: Clock) -> Self {
        let sysfs = SysfsProbe::new(settings.sysfs_root.clone());
        Self { settings: settings.clone(), clock, sysfs, rocm: None, bound: Vec::new(), cards: BTreeMap::new() }
    }

    fn enumerate(&mut self) -> Result<BTreeMap<String, Gpu>, ProbeError> {
        // Loading is harmless. Initialising hangs some versions if there is no card, and crashes all without KFD.
        if self.bound.is_empty() {
            return Err(ProbeError::absent("sysfs shows no card of the amdgpu driver"));
        }
        let rocm = self.rocm.take().map_or_else(|| load(self.settings.rocm_library.as_deref()), Ok)?;
        let rocm = self.rocm.insert(rocm);
        let nodes = entries(self.settings.sysfs_root.join("class/kfd/kfd/topology/nodes"));
        if nodes.is_empty() || !nodes.iter().all(|node| node.join("io_links").is_dir()) {
            return Err(ProbeError::unsupported(format!(
                "ROCm-SMI needs the KFD topology, which sysfs lacks; {REMEDY}"
            )));
        }
        let count = rocm.initialise().and_then(|()| rocm.count());
        let count = count.map_err(|status| ProbeError::failed(format!("ROCm-SMI can't start: {}", reason(status))))?;
        let mut cards = BTreeMap::new();
        for index in (0..count).take(MAX_CARDS) {
            // Partitions follow their card, at its address or at one that the driver isn't bound to.
            let key = rocm.address(index).map(String::from).ok();
            if let Some(key) = key.filter(|key| self.bound.iter().any(|(bound, _)| bound == key)) {
                cards.entry(key).or_insert(Gpu { index, health: Recent::default() });
            }
        }
        Ok(cards)
    }
}

fn load(configured: Option<&Path>) -> Result<Rocm, ProbeError> {
    let in_folder = |folder| SUFFIXES.iter().map(move |end| Path::new(folder).join(format!("librocm_smi64.so{end}")));
    let loaded = match configured {
        Some(path) => Rocm::load(path).map_err(|error| error.to_string()),
        None => (FOLDERS.iter().flat_map(in_folder).find_map(|path| Rocm::load(&path).ok()))
            .ok_or_else(|| "no librocm_smi64 loads from the system's folders or /opt/rocm/lib".to_owned()),
    };
    loaded.map_err(|cause| {
        ProbeError::absent(format!(
            "cannot load ROCm-SMI: {cause}; install it or set telemetry.rocm_library, though {REMEDY}"
        ))
    })
}

fn reason(status: Status) -> String {
    match status {
        Status::NOT_SUPPORTED => "the card or its driver doesn't support this query".to_owned(),
        Status::PERMISSION => "permission denied; add the agent's user to the render and video groups".to_owned(),
        Status::NO_SUCH_SYMBOL => "the library lacks this query; upgrade ROCm".to_owned(),
        Status(code) => format!("the library answered status {code}; see the kernel's log"),
    }
}

fn unlisted(key: &str) -> ProbeError {
    ProbeError::lost(format!("ROCm-SMI lists no card {key:?}"))
}

impl Gpu {
    fn measure(&mut self, rocm: &Rocm, clock: Clock) -> Result<Reading, ProbeError> {
        let index = self.index;
        let (load, memory) = (rocm.busy_percent(index), rocm.memory_used(index));
        if let (Err(status), Err(_)) = (load, memory) {
            let reason = reason(status);
            return Err(ProbeError::failed(format!(
                "ROCm-SMI gives neither load nor memory for card {index}: {reason}"
            )));
        }
        let mut reading = self.health.get_or_take(clock(), || read_health(rocm, index));
        reading.load_unsupported = load == Err(Status::NOT_SUPPORTED);
        reading.compute_percent = reading.known(Field::Compute, load.map(f64::from).map_err(reason));
        reading.memory_used_bytes = reading.known(Field::MemoryUsed, memory.map_err(reason));
        Ok(reading)
    }
}

fn read_health(rocm: &Rocm, index: u32) -> Reading {
    let edge = rocm.millidegrees(index, Sensor::Edge);
    let temperature = edge.or_else(|status| rocm.millidegrees(index, Sensor::Junction).or(Err(status)));
    let power = rocm.average_microwatts(index).or_else(|status| rocm.socket_microwatts(index).or(Err(status)));
    let mut reading = Reading::default();
    reading.temperature_celsius =
        reading.known(Field::Temperature, temperature.map(|t| t as f64 / 1e3).map_err(reason));
    reading.power_watts = reading.known(Field::Power, power.map(|power| power as f64 / 1e6).map_err(reason));
    reading
}

impl GpuProbe for RocmSmiProbe {
    fn list(&mut self) -> Result<Vec<String>, ProbeError> {
        self.sysfs.list()?;
        let amd = self.sysfs.devices().iter().filter(|(_, device)| device.is_amdgpu());
        let bound: Vec<_> = amd.map(|(key, device)| (key.clone(), device.hwmon())).collect();
        if bound != self.bound || self.cards.is_empty() {
            self.bound = bound;
            self.cards.clear();
            self.cards = self.enumerate()?;
        }
        Ok(self.cards.keys().cloned().collect())
    }

    fn describe(&mut self, key: &str) -> Result<Card, ProbeError> {
        let (rocm, gpu) = self.rocm.as_ref().zip(self.cards.get(key)).ok_or_else(|| unlisted(key))?;
        let mut card = self.sysfs.describe(key)?;
        card.set_memory_total(rocm.memory_total(gpu.index).map_err(reason));
        Ok(card)
    }

    fn read(&mut self, key: &str) -> Result<Reading, ProbeError> {
        let (rocm, gpu) = self.rocm.as_ref().zip(self.cards.get_mut(key)).ok_or_else(|| unlisted(key))?;
        self.sysfs.read_with(key, |_| gpu.measure(rocm, self.clock))
    }
}
