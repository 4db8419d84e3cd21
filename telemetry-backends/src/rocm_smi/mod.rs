//! The ROCm-SMI backend. The library gives load, memory, temperature and power, and sysfs gives the rest.

mod gpu;
mod library;

use std::collections::BTreeMap;
use std::path::PathBuf;

use self::gpu::RocmGpu;
use self::library::{SYSFS_REMEDY, reason};
use crate::clock::Clock;
use crate::ffi::rocm::Rocm;
use crate::lines::MAX_GPUS;
use crate::sysfs::SysfsProbe;
use crate::sysfs::attribute::entries;
use crate::{Description, GpuProbe, ProbeError, Reading, Settings};

pub struct RocmSmiProbe {
    settings: Settings,
    clock: Clock,
    sysfs: SysfsProbe,
    rocm: Option<Rocm>,
    /// The amdgpu GPUs and their sensor folders when the library last started. It doesn't notice when they change.
    amdgpu_gpus: BTreeMap<String, Option<PathBuf>>,
    gpus: BTreeMap<String, RocmGpu>,
}

impl RocmSmiProbe {
    pub fn new(settings: &Settings, clock: Clock) -> Self {
        Self {
            settings: settings.clone(),
            clock,
            sysfs: SysfsProbe::new(settings.sysfs_root.clone(), clock),
            rocm: None,
            amdgpu_gpus: BTreeMap::new(),
            gpus: BTreeMap::new(),
        }
    }

    /// Starts the library, or starts it again, and asks it for its GPUs.
    fn start(&mut self) -> Result<BTreeMap<String, RocmGpu>, ProbeError> {
        // Loading is harmless. Initialising hangs some versions if there is no GPU, and crashes all without KFD.
        if self.amdgpu_gpus.is_empty() {
            return Err(ProbeError::absent("sysfs shows no GPU of the amdgpu driver"));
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

        let mut gpus = BTreeMap::new();
        for index in (0..count).take(MAX_GPUS) {
            let Ok(address) = rocm.address(index) else { continue };
            // A GPU's partitions come after it, at its own address or at one that sysfs doesn't show.
            let key = address.to_string();
            if self.amdgpu_gpus.contains_key(&key) {
                gpus.entry(key).or_insert_with(|| RocmGpu::new(index));
            }
        }
        Ok(gpus)
    }
}

fn unlisted(key: &str) -> ProbeError {
    ProbeError::lost(format!("ROCm-SMI lists no GPU {key:?}"))
}

impl GpuProbe for RocmSmiProbe {
    fn list(&mut self) -> Result<Vec<String>, ProbeError> {
        self.sysfs.list()?;
        let amdgpu_devices = self.sysfs.devices().iter().filter(|(_, device)| device.is_amdgpu());
        let amdgpu_gpus = amdgpu_devices.map(|(key, device)| (key.clone(), device.hwmon())).collect();
        if self.amdgpu_gpus != amdgpu_gpus || self.gpus.is_empty() {
            self.amdgpu_gpus = amdgpu_gpus;
            // Cleared first, so that no old index is used if the start fails.
            self.gpus.clear();
            self.gpus = self.start()?;
        }
        Ok(self.gpus.keys().cloned().collect())
    }

    fn describe(&mut self, key: &str) -> Result<Description, ProbeError> {
        let rocm = self.rocm.as_ref().ok_or_else(|| unlisted(key))?;
        let gpu = self.gpus.get(key).ok_or_else(|| unlisted(key))?;
        self.sysfs.describe_with(key, |_| gpu.vram_total(rocm))
    }

    fn read(&mut self, key: &str) -> Result<Reading, ProbeError> {
        let rocm = self.rocm.as_ref().ok_or_else(|| unlisted(key))?;
        let gpu = self.gpus.get_mut(key).ok_or_else(|| unlisted(key))?;
        self.sysfs.read_with(key, |_, reading| gpu.add_basics(rocm, self.clock, reading))
    }
}
