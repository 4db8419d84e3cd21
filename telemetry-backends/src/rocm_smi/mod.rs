//! The ROCm-SMI back end. The library gives load, memory, temperature and power, and sysfs gives the rest.

mod gpu;
mod library;

use std::collections::BTreeMap;
use std::path::PathBuf;

use self::gpu::Gpu;
use self::library::{SYSFS_REMEDY, reason};
use crate::clock::Clock;
use crate::ffi::rocm::Rocm;
use crate::lines::MAX_CARDS;
use crate::sysfs::SysfsProbe;
use crate::sysfs::attribute::entries;
use crate::{Card, GpuProbe, ProbeError, Reading, Settings};

pub struct RocmSmiProbe {
    settings: Settings,
    clock: Clock,
    sysfs: SysfsProbe,
    rocm: Option<Rocm>,
    /// The amdgpu cards and their sensor folders when the library last started. It doesn't notice when they change.
    amdgpu_cards: BTreeMap<String, Option<PathBuf>>,
    cards: BTreeMap<String, Gpu>,
}

impl RocmSmiProbe {
    pub fn new(settings: &Settings, clock: Clock) -> Self {
        Self {
            settings: settings.clone(),
            clock,
            sysfs: SysfsProbe::new(settings.sysfs_root.clone(), clock),
            rocm: None,
            amdgpu_cards: BTreeMap::new(),
            cards: BTreeMap::new(),
        }
    }

    /// Starts the library, or starts it again, and asks it for its cards.
    fn start(&mut self) -> Result<BTreeMap<String, Gpu>, ProbeError> {
        // Loading is harmless. Initialising hangs some versions if there is no card, and crashes all without KFD.
        if self.amdgpu_cards.is_empty() {
            return Err(ProbeError::absent("sysfs shows no card of the amdgpu driver"));
        }
        let rocm = match &mut self.rocm {
            Some(rocm) => rocm,
            unloaded => unloaded.insert(library::load(self.settings.rocm_library.as_deref())?),
        };
        let nodes = entries(self.settings.sysfs_root.join("class/kfd/kfd/topology/nodes"));
        if nodes.is_empty() || !nodes.iter().all(|node| node.join("io_links").is_dir()) {
            return Err(ProbeError::unsupported(format!(
                "ROCm-SMI needs the KFD topology, which sysfs lacks; {SYSFS_REMEDY}"
            )));
        }
        let cannot_start = |status| ProbeError::failed(format!("ROCm-SMI can't start: {}", reason(status)));
        rocm.initialise().map_err(cannot_start)?;
        let count = rocm.count().map_err(cannot_start)?;

        let mut cards = BTreeMap::new();
        for index in (0..count).take(MAX_CARDS) {
            let Ok(address) = rocm.address(index) else { continue };
            // A card's partitions come after it, at its own address or at one that sysfs doesn't show.
            let key = address.to_string();
            if self.amdgpu_cards.contains_key(&key) {
                cards.entry(key).or_insert_with(|| Gpu::new(index));
            }
        }
        Ok(cards)
    }
}

fn unlisted(key: &str) -> ProbeError {
    ProbeError::lost(format!("ROCm-SMI lists no card {key:?}"))
}

impl GpuProbe for RocmSmiProbe {
    fn list(&mut self) -> Result<Vec<String>, ProbeError> {
        self.sysfs.list()?;
        let amdgpu_devices = self.sysfs.devices().iter().filter(|(_, device)| device.is_amdgpu());
        let amdgpu_cards = amdgpu_devices.map(|(key, device)| (key.clone(), device.hwmon())).collect();
        if self.amdgpu_cards != amdgpu_cards || self.cards.is_empty() {
            self.amdgpu_cards = amdgpu_cards;
            // Cleared first, so that no old index is used if the start fails.
            self.cards.clear();
            self.cards = self.start()?;
        }
        Ok(self.cards.keys().cloned().collect())
    }

    fn describe(&mut self, key: &str) -> Result<Card, ProbeError> {
        let rocm = self.rocm.as_ref().ok_or_else(|| unlisted(key))?;
        let gpu = self.cards.get(key).ok_or_else(|| unlisted(key))?;
        self.sysfs.describe_with(key, |_| gpu.vram_total(rocm))
    }

    fn read(&mut self, key: &str) -> Result<Reading, ProbeError> {
        let rocm = self.rocm.as_ref().ok_or_else(|| unlisted(key))?;
        let gpu = self.cards.get_mut(key).ok_or_else(|| unlisted(key))?;
        self.sysfs.read_with(key, |_, reading| gpu.add_basics(rocm, self.clock, reading))
    }
}
