//! The NVML backend. Keys are NVML's indexes, which it gives without opening a GPU.

mod details;
mod errors;
mod gpu;
mod health;
mod load;
mod processes;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use nvml_wrapper::Nvml;
use nvml_wrapper::error::NvmlError;

use self::gpu::NvmlGpu;
use crate::clock::Clock;
use crate::ffi::nvml::Handle;
use crate::lines::{Answer, MAX_GPUS, Op};
use crate::nvidia::DriverState;
use crate::{Description, GpuProbe, ProbeError, Reading, Settings, Task};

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
    slots: BTreeMap<u32, Arc<Slot>>,
}

/// One index, and its GPU once that has been opened.
struct Slot {
    nvml: Arc<Nvml>,
    index: u32,
    sysfs_root: PathBuf,
    gpu: Mutex<Option<NvmlGpu>>,
}

impl Slot {
    fn ask<T>(&self, ask: impl FnOnce(&mut NvmlGpu) -> Result<T, NvmlError>) -> Result<T, ProbeError> {
        let explain = |error| errors::of_gpu(self.index, &error);
        let mut open = self.gpu.lock().unwrap_or_else(PoisonError::into_inner);
        let mut gpu = match open.take() {
            Some(gpu) => gpu,
            None => NvmlGpu::new(Handle::open(&self.nvml, self.index).map_err(explain)?, &self.sysfs_root),
        };
        // After an error it stays closed, so that the next request opens it anew.
        let answer = ask(&mut gpu).map_err(explain)?;
        *open = Some(gpu);
        Ok(answer)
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
            // NVML looks for GPUs again only once it has been shut down.
            self.session = None;
        }
        let session = match self.session.take() {
            Some(session) => session,
            None => {
                let nvml = Nvml::builder().lib_path(self.library.as_os_str()).init()?;
                Session { nvml: Arc::new(nvml), driver, slots: BTreeMap::new() }
            }
        };
        let count = session.nvml.device_count()?;
        // Without a GPU the library is shut down, so that the next call looks again.
        if count > 0 {
            self.session = Some(session);
        }
        Ok(count)
    }

    fn slot(&mut self, key: &str) -> Result<Arc<Slot>, ProbeError> {
        let (Some(session), Ok(index)) = (&mut self.session, key.parse()) else {
            return Err(ProbeError::lost(format!("NVML lists no GPU {key:?}")));
        };
        let slot = session.slots.entry(index).or_insert_with(|| {
            let nvml = Arc::clone(&session.nvml);
            Arc::new(Slot { nvml, index, sysfs_root: self.sysfs_root.clone(), gpu: Mutex::new(None) })
        });
        Ok(Arc::clone(slot))
    }
}

impl GpuProbe for NvmlProbe {
    fn list(&mut self) -> Result<Vec<String>, ProbeError> {
        let count = self.count().map_err(|error| errors::of_library(&self.library, &error))?;
        if count as usize > MAX_GPUS {
            return Err(ProbeError::failed(format!("NVML counts {count} GPUs, and the limit is {MAX_GPUS}")));
        }
        Ok((0..count).map(|index| index.to_string()).collect())
    }

    fn describe(&mut self, key: &str) -> Result<Description, ProbeError> {
        self.slot(key)?.ask(|gpu| gpu.describe())
    }

    fn read(&mut self, key: &str) -> Result<Reading, ProbeError> {
        self.slot(key)?.ask(|gpu| gpu.read(self.clock))
    }

    fn task(&mut self, op: Op, key: &str) -> Option<Task> {
        let slot = self.slot(key).ok()?;
        let clock = self.clock;
        Some(Box::new(move || match op {
            Op::Describe => slot.ask(|gpu| gpu.describe()).map(Answer::Described),
            _ => slot.ask(|gpu| gpu.read(clock)).map(Answer::Read),
        }))
    }
}
