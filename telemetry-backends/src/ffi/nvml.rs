//! What nvml-wrapper lacks: handles that can be kept, the old memory query, and names that aren't UTF-8.

use std::ffi::CStr;
use std::mem::ManuallyDrop;
use std::rc::Rc;

use nvml_wrapper::bitmasks::event::EventTypes;
use nvml_wrapper::enums::event::XidError;
use nvml_wrapper::error::{NvmlError, nvml_sym, nvml_try};
use nvml_wrapper::{Device, EventSet, Nvml};
use nvml_wrapper_sys::bindings::{
    NVML_DEVICE_NAME_V2_BUFFER_SIZE, nvmlDevice_t, nvmlEventSet_t, nvmlMemory_t,
    nvmlReturn_enum_NVML_ERROR_ARGUMENT_VERSION_MISMATCH as VERSION_MISMATCH,
};

pub struct Memory {
    pub total: u64,
    pub used: u64,
}

/// One card, which keeps its library initialised.
pub struct Handle {
    nvml: Rc<Nvml>,
    device: nvmlDevice_t,
}

impl Handle {
    pub fn open(nvml: &Rc<Nvml>, index: u32) -> Result<Self, NvmlError> {
        // SAFETY: the handle is used only while `nvml` lives.
        let device = unsafe { nvml.device_by_index(index)?.handle() };
        Ok(Self { nvml: Rc::clone(nvml), device })
    }

    pub fn device(&self) -> Device<'_> {
        // SAFETY: this library gave the handle, and hasn't been shut down.
        unsafe { Device::new(self.device, &self.nvml) }
    }

    pub fn name(&self) -> Result<String, NvmlError> {
        let get = nvml_sym(self.nvml.lib().nvmlDeviceGetName.as_ref())?;
        let mut name = [0_u8; NVML_DEVICE_NAME_V2_BUFFER_SIZE as usize + 1];
        // SAFETY: the handle is valid, and the buffer is longer than the length given.
        nvml_try(unsafe { get(self.device, name.as_mut_ptr().cast(), NVML_DEVICE_NAME_V2_BUFFER_SIZE) })?;
        Ok(CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned())
    }

    /// Drivers before 510 have only the first version of the query, which counts their own reserve as used.
    pub fn memory(&self) -> Result<Memory, NvmlError> {
        let library = self.nvml.lib();
        if library.nvmlDeviceGetMemoryInfo_v2.is_ok() {
            match self.device().memory_info() {
                Err(NvmlError::FunctionNotFound | NvmlError::UnexpectedVariant(VERSION_MISMATCH)) => {}
                answer => return answer.map(|memory| Memory { total: memory.total, used: memory.used }),
            }
        }
        let get = nvml_sym(library.nvmlDeviceGetMemoryInfo.as_ref())?;
        let mut memory = nvmlMemory_t { total: 0, free: 0, used: 0 };
        // SAFETY: the handle is valid, and the struct is the one that this version fills.
        nvml_try(unsafe { get(self.device, &mut memory) })?;
        Ok(Memory { total: memory.total, used: memory.used })
    }

    /// Each card gets a set of its own, as a card that refuses to register frees the set it was offered.
    pub fn watch_xids(&self) -> Option<XidEvents> {
        let set = self.nvml.create_event_set().ok()?;
        let set = ManuallyDrop::new(self.device().register_events(EventTypes::CRITICAL_XID_ERROR, set).ok()?);
        // SAFETY: the set is not dropped here, so `XidEvents` becomes its one owner.
        Some(XidEvents { nvml: Rc::clone(&self.nvml), set: unsafe { set.handle() } })
    }
}

pub struct XidEvents {
    nvml: Rc<Nvml>,
    set: nvmlEventSet_t,
}

impl XidEvents {
    fn set(&self) -> ManuallyDrop<EventSet<'_>> {
        // SAFETY: this library gave the set, and only `drop` frees it.
        ManuallyDrop::new(unsafe { EventSet::new(self.set, &self.nvml) })
    }

    /// The next waiting XID, without blocking.
    pub fn next(&self) -> Option<u32> {
        /// NVML's own number for an XID that it can't name.
        const UNKNOWN: u32 = 999;
        match self.set().wait(0).ok()?.event_data? {
            XidError::Value(xid) => Some(xid.try_into().unwrap_or(UNKNOWN)),
            XidError::Unknown => Some(UNKNOWN),
        }
    }
}

impl Drop for XidEvents {
    fn drop(&mut self) {
        drop(ManuallyDrop::into_inner(self.set()));
    }
}
