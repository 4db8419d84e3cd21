//! The NVML back end. Keys are NVML's indexes, which it gives without opening a card.

mod details;
mod errors;
mod gpu;
mod health;
mod load;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nvml_wrapper::Nvml;
use nvml_wrapper::error::NvmlError;

use self::gpu::Gpu;
use crate::clock::Clock;
use crate::ffi::nvml::Handle;
use crate::lines::MAX_CARDS;
use crate::nvidia::DriverState;
use crate::{Card, GpuProbe, ProbeError, Reading, Settings};

/// Containers get no bare `.so`.
const LIBRARY: &str = "libnvidia-ml.so.1";

pub struct NvmlProbe {
    library: PathBuf,
    sysfs_root: PathBuf,
    clock: Clock,
    session: Option<Session>,
}

struct Session {
    nvml: Arc<Nvml>,
    driver: DriverState,
    open: BTreeMap<u32, Gpu>,
}

impl Session {
    /// Opens the card on first use.
    fn gpu(&mut self, index: u32, sysfs_root: &Path) -> Result<&mut Gpu, NvmlError> {
        match self.open.entry(index) {
            Entry::Occupied(open) => Ok(open.into_mut()),
            Entry::Vacant(closed) => {
                let handle = Handle::open(&self.nvml, index)?;
                Ok(closed.insert(Gpu::new(handle, sysfs_root)))
            }
        }
    }
}

impl NvmlProbe {
    pub fn new(settings: &Settings, clock: Clock) -> Self {
        let library = settings.nvml_library.clone().unwrap_or_else(|| LIBRARY.into());
        Self { library, sysfs_root: settings.sysfs_root.clone(), clock, session: None }
    }

    fn count(&mut self) -> Result<u32, NvmlError> {
        let driver = DriverState::look(&self.sysfs_root);
        if self.session.as_ref().is_some_and(|session| session.driver != driver) {
            // NVML looks for cards again only once it has been shut down.
            self.session = None;
        }
        let session = match self.session.take() {
            Some(session) => session,
            None => {
                let nvml = Nvml::builder().lib_path(self.library.as_os_str()).init()?;
                Session { nvml: Arc::new(nvml), driver, open: BTreeMap::new() }
            }
        };
        let count = session.nvml.device_count()?;
        // Without a card the library is shut down, so that the next call looks again.
        if count > 0 {
            self.session = Some(session);
        }
        Ok(count)
    }

    fn ask<T>(&mut self, key: &str, ask: impl FnOnce(&mut Gpu) -> Result<T, NvmlError>) -> Result<T, ProbeError> {
        let (Some(session), Ok(index)) = (&mut self.session, key.parse()) else {
            return Err(ProbeError::lost(format!("NVML lists no card {key:?}")));
        };
        let answer = session.gpu(index, &self.sysfs_root).and_then(ask);
        if answer.is_err() {
            // The next request opens the card anew.
            session.open.remove(&index);
        }
        answer.map_err(|error| errors::of_card(index, &error))
    }
}

impl GpuProbe for NvmlProbe {
    fn list(&mut self) -> Result<Vec<String>, ProbeError> {
        let count = self.count().map_err(|error| errors::of_library(&self.library, &error))?;
        if count as usize > MAX_CARDS {
            return Err(ProbeError::failed(format!("NVML counts {count} cards, and the limit is {MAX_CARDS}")));
        }
        Ok((0..count).map(|index| index.to_string()).collect())
    }

    fn describe(&mut self, key: &str) -> Result<Card, ProbeError> {
        self.ask(key, |gpu| gpu.describe())
    }

    fn read(&mut self, key: &str) -> Result<Reading, ProbeError> {
        let clock = self.clock;
        self.ask(key, |gpu| gpu.read(clock))
    }
}
