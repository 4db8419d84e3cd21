//! librocm_smi64, loaded at run time. These calls have the same signatures in ROCm 5, 6 and 7.

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, ptr};

use libloading::Library;

use crate::PciAddress;

const VRAM: u32 = 0;
const CURRENT: u32 = 0;

/// An `rsmi_status_t` other than success.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status(pub u32);

impl Status {
    pub const NOT_SUPPORTED: Self = Self(2);
    pub const PERMISSION: Self = Self(4);
    pub const NOT_IMPLEMENTED: Self = Self(9);
    /// Ours, for a function that the library lacks.
    pub const NO_SUCH_SYMBOL: Self = Self(u32::MAX - 1);
}

#[derive(Clone, Copy)]
pub enum Sensor {
    Edge = 0,
    Junction = 1,
}

/// Calls a function by name. Its last argument is where it writes the value.
macro_rules! query {
    ($rocm:expr, $name:literal $(, $argument:expr)*) => {{
        let mut value = 0;
        // SAFETY: each function takes 32-bit integers, then a pointer to the type that the calling method returns.
        let status = unsafe {
            $rocm.symbol::<unsafe extern "C" fn($(query!(@u32 $argument),)* *mut _) -> u32>($name)?(
                $($argument,)* &raw mut value,
            )
        };
        check(status).map(|()| value)
    }};
    (@u32 $argument:expr) => { u32 };
}

fn check(status: u32) -> Result<(), Status> {
    if status == 0 { Ok(()) } else { Err(Status(status)) }
}

#[repr(C)]
struct DlInfo {
    file_name: *const c_char,
    _rest: [*const c_void; 3],
}

unsafe extern "C" {
    fn dladdr(address: *const c_void, info: *mut DlInfo) -> c_int;
}

pub struct Rocm {
    library: Library,
    is_initialised: bool,
}

impl Rocm {
    pub fn load(path: &Path) -> Result<Self, libloading::Error> {
        // SAFETY: loading runs the library's initialisers. It is the vendor's, or the one that the operator named.
        Ok(Self { library: unsafe { Library::new(path) }?, is_initialised: false })
    }

    /// # Safety
    /// `F` must be the function's type, and must not outlive `self`.
    unsafe fn symbol<F: Copy>(&self, name: &CStr) -> Result<F, Status> {
        // SAFETY: the caller vouches for the type.
        let symbol = unsafe { self.library.get::<F>(name.to_bytes_with_nul()) };
        symbol.map(|symbol| *symbol).map_err(|_| Status::NO_SUCH_SYMBOL)
    }

    pub fn has_function(&self, name: &CStr) -> bool {
        // SAFETY: only the address is taken.
        unsafe { self.symbol::<*const c_void>(name) }.is_ok()
    }

    /// The file that the loader chose, with its links followed.
    pub fn file(&self) -> Option<PathBuf> {
        // SAFETY: only the address is taken.
        let address = unsafe { self.symbol::<*const c_void>(c"rsmi_init") }.ok()?;
        let mut info = DlInfo { file_name: ptr::null(), _rest: [ptr::null(); 3] };
        // SAFETY: the struct has the layout of `Dl_info`.
        let found = unsafe { dladdr(address, &mut info) };
        if found == 0 || info.file_name.is_null() {
            return None;
        }
        // SAFETY: the loader's string lives as long as the library is loaded.
        let file_name = unsafe { CStr::from_ptr(info.file_name) };
        fs::canonicalize(OsStr::from_bytes(file_name.to_bytes())).ok()
    }

    /// Finds the GPUs anew.
    pub fn initialise(&mut self) -> Result<(), Status> {
        self.shut_down();
        // SAFETY: rsmi_init takes 64 bits of flags.
        check(unsafe { self.symbol::<unsafe extern "C" fn(u64) -> u32>(c"rsmi_init")?(0) })?;
        self.is_initialised = true;
        Ok(())
    }

    fn shut_down(&mut self) {
        if !self.is_initialised {
            return;
        }
        self.is_initialised = false;
        // SAFETY: rsmi_shut_down takes nothing.
        unsafe {
            if let Ok(shut_down) = self.symbol::<unsafe extern "C" fn() -> u32>(c"rsmi_shut_down") {
                shut_down();
            }
        }
    }

    pub fn count(&self) -> Result<u32, Status> {
        query!(self, c"rsmi_num_monitor_devices")
    }

    pub fn address(&self, index: u32) -> Result<PciAddress, Status> {
        let id: u64 = query!(self, c"rsmi_dev_pci_id_get", index)?;
        // Bits 28 to 31 number a partition, which is no GPU.
        Ok(PciAddress::from_location((id >> 32) as u32, id as u32))
    }

    pub fn memory_total(&self, index: u32) -> Result<u64, Status> {
        query!(self, c"rsmi_dev_memory_total_get", index, VRAM)
    }

    pub fn memory_used(&self, index: u32) -> Result<u64, Status> {
        query!(self, c"rsmi_dev_memory_usage_get", index, VRAM)
    }

    pub fn busy_percent(&self, index: u32) -> Result<u32, Status> {
        query!(self, c"rsmi_dev_busy_percent_get", index)
    }

    pub fn millidegrees(&self, index: u32, sensor: Sensor) -> Result<i64, Status> {
        query!(self, c"rsmi_dev_temp_metric_get", index, sensor as u32, CURRENT)
    }

    pub fn average_microwatts(&self, index: u32) -> Result<u64, Status> {
        query!(self, c"rsmi_dev_power_ave_get", index, 0)
    }

    /// Since ROCm 6, for the GPUs that have no average.
    pub fn socket_microwatts(&self, index: u32) -> Result<u64, Status> {
        query!(self, c"rsmi_dev_current_socket_power_get", index)
    }
}

impl Drop for Rocm {
    fn drop(&mut self) {
        self.shut_down();
    }
}
