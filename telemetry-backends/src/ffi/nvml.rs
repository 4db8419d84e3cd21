//! What nvml-wrapper lacks: handles that can be kept, the oldest and newest queries, and names that aren't UTF-8.

use std::ffi::CStr;
use std::mem::{self, ManuallyDrop};
use std::sync::Arc;

use nvml_wrapper::bitmasks::event::EventTypes;
use nvml_wrapper::enums::event::XidError;
use nvml_wrapper::error::{NvmlError, nvml_sym, nvml_try};
use nvml_wrapper::{Device, EventSet, Nvml};
use nvml_wrapper_sys::bindings::{self as sys, nvmlDevice_t, nvmlEventSet_t, nvmlFieldValue_t, nvmlProcessInfo_t};

use crate::GpuProcess;
use crate::nvidia::Fabric;

pub type Answer<T> = Result<T, NvmlError>;

pub struct Memory {
    pub total: u64,
    pub used: u64,
    /// `None` from the first version of the query, which counts the reserve as used.
    pub reserved: Option<u64>,
}

#[derive(Clone, Copy)]
pub struct RemappedRows {
    pub corrected: u64,
    pub uncorrected: u64,
    pub is_pending: bool,
    pub has_failed: bool,
}

/// The answer to one of NVML's numbered fields.
#[derive(Clone, Copy)]
pub struct FieldValue {
    pub value: u64,
    pub is_32_bits: bool,
}

type ListProcesses = unsafe extern "C" fn(nvmlDevice_t, *mut u32, *mut nvmlProcessInfo_t) -> sys::nvmlReturn_t;

/// One GPU, which keeps its library initialised.
#[derive(Clone)]
pub struct Handle {
    nvml: Arc<Nvml>,
    device: nvmlDevice_t,
}

// SAFETY: NVML is thread-safe, and a GPU's handle belongs to no thread.
unsafe impl Send for Handle {}

impl Handle {
    pub fn open(nvml: &Arc<Nvml>, index: u32) -> Answer<Self> {
        // SAFETY: the handle is used only while `nvml` lives.
        let device = unsafe { nvml.device_by_index(index)?.handle() };
        Ok(Self { nvml: Arc::clone(nvml), device })
    }

    pub fn device(&self) -> Device<'_> {
        // SAFETY: this library gave the handle, and hasn't been shut down.
        unsafe { Device::new(self.device, &self.nvml) }
    }

    pub fn name(&self) -> Answer<String> {
        const SIZE: u32 = sys::NVML_DEVICE_NAME_V2_BUFFER_SIZE;
        let get = nvml_sym(self.nvml.lib().nvmlDeviceGetName.as_ref())?;
        let mut name = [0_u8; SIZE as usize + 1];
        // SAFETY: the handle is valid, and the buffer is longer than the length given.
        nvml_try(unsafe { get(self.device, name.as_mut_ptr().cast(), SIZE) })?;
        Ok(CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned())
    }

    /// Since driver 510.
    pub fn memory_v2(&self) -> Answer<Memory> {
        symbol(&self.nvml.lib().nvmlDeviceGetMemoryInfo_v2)?;
        let memory = self.device().memory_info()?;
        Ok(Memory { total: memory.total, used: memory.used, reserved: Some(memory.reserved) })
    }

    pub fn memory_v1(&self) -> Answer<Memory> {
        let get = symbol(&self.nvml.lib().nvmlDeviceGetMemoryInfo)?;
        let mut memory = sys::nvmlMemory_t { total: 0, free: 0, used: 0 };
        // SAFETY: the handle is valid, and the struct is the one that this version fills.
        nvml_try(unsafe { get(self.device, &mut memory) })?;
        Ok(Memory { total: memory.total, used: memory.used, reserved: None })
    }

    /// The query that replaces `Device::temperature`.
    pub fn temperature_v1(&self) -> Answer<i32> {
        let get = symbol(&self.nvml.lib().nvmlDeviceGetTemperatureV)?;
        let mut answer = sys::nvmlTemperature_t {
            // NVML's struct versions are the struct's size, with the version's number in the top byte.
            version: size_of::<sys::nvmlTemperature_t>() as u32 | 1 << 24,
            sensorType: sys::nvmlTemperatureSensors_enum_NVML_TEMPERATURE_GPU,
            temperature: 0,
        };
        // SAFETY: the handle is valid, and the struct states its own size.
        nvml_try(unsafe { get(self.device, &mut answer) })?;
        Ok(answer.temperature)
    }

    /// The query that replaces `Device::current_throttle_reasons`, since driver 535. Its bits are the same.
    pub fn clock_event_reasons(&self) -> Answer<u64> {
        let get = symbol(&self.nvml.lib().nvmlDeviceGetCurrentClocksEventReasons)?;
        let mut mask = 0;
        // SAFETY: the handle and the pointer are valid.
        nvml_try(unsafe { get(self.device, &mut mask) })?;
        Ok(mask)
    }

    pub fn remapped_rows(&self) -> Answer<RemappedRows> {
        let get = symbol(&self.nvml.lib().nvmlDeviceGetRemappedRows)?;
        let [mut corrected, mut uncorrected, mut pending, mut failed] = [0; 4];
        // SAFETY: the handle and the pointers are valid.
        nvml_try(unsafe { get(self.device, &mut corrected, &mut uncorrected, &mut pending, &mut failed) })?;
        Ok(RemappedRows {
            corrected: corrected.into(),
            uncorrected: uncorrected.into(),
            is_pending: pending != 0,
            has_failed: failed != 0,
        })
    }

    pub fn is_retirement_pending(&self) -> Answer<bool> {
        let get = symbol(&self.nvml.lib().nvmlDeviceGetRetiredPagesPendingStatus)?;
        let mut pending = 0;
        // SAFETY: the handle and the pointer are valid.
        nvml_try(unsafe { get(self.device, &mut pending) })?;
        Ok(pending != 0)
    }

    /// The query that replaces [`Self::fabric_v1`]. Its second version is the oldest that it takes.
    pub fn fabric_v2(&self) -> Answer<Fabric> {
        let get = symbol(&self.nvml.lib().nvmlDeviceGetGpuFabricInfoV)?;
        // SAFETY: the struct holds only integers.
        let mut info: sys::nvmlGpuFabricInfoV_t = unsafe { mem::zeroed() };
        info.version = size_of::<sys::nvmlGpuFabricInfo_v2_t>() as u32 | 2 << 24;
        // SAFETY: the handle is valid, and the struct starts with the fields of the version that it states.
        nvml_try(unsafe { get(self.device, &mut info) })?;
        fabric(info.state, info.status)
    }

    pub fn fabric_v1(&self) -> Answer<Fabric> {
        let get = symbol(&self.nvml.lib().nvmlDeviceGetGpuFabricInfo)?;
        // SAFETY: the struct holds only integers.
        let mut info: sys::nvmlGpuFabricInfo_t = unsafe { mem::zeroed() };
        // SAFETY: the handle and the pointer are valid.
        nvml_try(unsafe { get(self.device, &mut info) })?;
        fabric(info.state, info.status)
    }

    /// Asks for several fields in one call. What `scope` means depends on the field, and most ignore it.
    pub fn fields<const N: usize>(&self, ids: [u32; N], scope: u32) -> Answer<[Answer<FieldValue>; N]> {
        let get = symbol(&self.nvml.lib().nvmlDeviceGetFieldValues)?;
        let mut fields = ids.map(|id| nvmlFieldValue_t {
            fieldId: id,
            scopeId: scope,
            timestamp: 0,
            latencyUsec: 0,
            valueType: 0,
            // So that a field which the driver leaves untouched isn't taken for 0.
            nvmlReturn: sys::nvmlReturn_enum_NVML_ERROR_NOT_SUPPORTED,
            value: sys::nvmlValue_t { ullVal: 0 },
        });
        // SAFETY: the handle is valid, and the array has the length given.
        nvml_try(unsafe { get(self.device, N as i32, fields.as_mut_ptr()) })?;
        Ok(fields.each_ref().map(field_value))
    }

    pub fn compute_processes(&self) -> Answer<Vec<GpuProcess>> {
        let library = self.nvml.lib();
        let newest = symbol(&library.nvmlDeviceGetComputeRunningProcesses_v3);
        self.processes(newest.or_else(|_| symbol(&library.nvmlDeviceGetComputeRunningProcesses_v2))?)
    }

    pub fn graphics_processes(&self) -> Answer<Vec<GpuProcess>> {
        let library = self.nvml.lib();
        let newest = symbol(&library.nvmlDeviceGetGraphicsRunningProcesses_v3);
        self.processes(newest.or_else(|_| symbol(&library.nvmlDeviceGetGraphicsRunningProcesses_v2))?)
    }

    pub fn mps_processes(&self) -> Answer<Vec<GpuProcess>> {
        let library = self.nvml.lib();
        let newest = symbol(&library.nvmlDeviceGetMPSComputeRunningProcesses_v3);
        self.processes(newest.or_else(|_| symbol(&library.nvmlDeviceGetMPSComputeRunningProcesses_v2))?)
    }

    fn processes(&self, list: ListProcesses) -> Answer<Vec<GpuProcess>> {
        const USUAL_ROOM: u32 = 32;
        const MOST_ROOM: u32 = 4096;
        match self.processes_within(list, USUAL_ROOM) {
            Err(NvmlError::InsufficientSize(_)) => self.processes_within(list, MOST_ROOM),
            answer => answer,
        }
    }

    fn processes_within(&self, list: ListProcesses, room: u32) -> Answer<Vec<GpuProcess>> {
        // SAFETY: the struct holds only integers.
        let blank: nvmlProcessInfo_t = unsafe { mem::zeroed() };
        // Twice the room, as early 535 drivers write entries that are a third longer than their successors'.
        let mut entries = vec![blank; 2 * room as usize];
        let mut count = room;
        // SAFETY: the handle is valid, and the buffer is longer than the count given.
        nvml_try(unsafe { list(self.device, &mut count, entries.as_mut_ptr()) })?;
        Ok(entries.iter().take(count.min(room) as usize).filter_map(process).collect())
    }

    /// Each GPU gets a set of its own, as a GPU that refuses to register frees the set it was offered.
    pub fn watch_xids(&self) -> Option<XidEvents> {
        let set = self.nvml.create_event_set().ok()?;
        let set = ManuallyDrop::new(self.device().register_events(EventTypes::CRITICAL_XID_ERROR, set).ok()?);
        // SAFETY: the set is not dropped here, so `XidEvents` becomes its one owner.
        Some(XidEvents { nvml: Arc::clone(&self.nvml), set: unsafe { set.handle() } })
    }
}

/// Like `nvml_sym`, but doesn't format a message each time that an old driver lacks the function.
fn symbol<F: Copy, E>(loaded: &Result<F, E>) -> Answer<F> {
    loaded.as_ref().copied().map_err(|_| NvmlError::FunctionNotFound)
}

/// `status` counts only once the state is "completed".
fn fabric(state: sys::nvmlGpuFabricState_t, status: sys::nvmlReturn_t) -> Answer<Fabric> {
    match u32::from(state) {
        sys::NVML_GPU_FABRIC_STATE_NOT_STARTED | sys::NVML_GPU_FABRIC_STATE_IN_PROGRESS => Ok(Fabric::NotJoined),
        sys::NVML_GPU_FABRIC_STATE_COMPLETED => match nvml_try(status) {
            Ok(()) | Err(NvmlError::NotSupported) => Ok(Fabric::Joined),
            Err(_) => Ok(Fabric::Failed),
        },
        _ => Err(NvmlError::NotSupported),
    }
}

fn field_value(field: &nvmlFieldValue_t) -> Answer<FieldValue> {
    nvml_try(field.nvmlReturn)?;
    // SAFETY: every member of the union is a number, and all of its bytes were set.
    let (narrow, wide) = unsafe { (field.value.uiVal, field.value.ullVal) };
    match field.valueType {
        sys::nvmlValueType_enum_NVML_VALUE_TYPE_UNSIGNED_INT | sys::nvmlValueType_enum_NVML_VALUE_TYPE_SIGNED_INT => {
            Ok(FieldValue { value: narrow.into(), is_32_bits: true })
        }
        sys::nvmlValueType_enum_NVML_VALUE_TYPE_UNSIGNED_LONG
        | sys::nvmlValueType_enum_NVML_VALUE_TYPE_UNSIGNED_LONG_LONG
        | sys::nvmlValueType_enum_NVML_VALUE_TYPE_SIGNED_LONG_LONG => Ok(FieldValue { value: wide, is_32_bits: false }),
        _ => Err(NvmlError::NotSupported),
    }
}

/// `None` for an entry that holds no pid, as when a driver's entries have another length.
fn process(entry: &nvmlProcessInfo_t) -> Option<GpuProcess> {
    const HIGHEST_PID: u32 = 1 << 22;
    const NOT_AVAILABLE: u64 = u64::MAX;
    if !(1..=HIGHEST_PID).contains(&entry.pid) {
        return None;
    }
    let memory_bytes = if entry.usedGpuMemory == NOT_AVAILABLE { None } else { Some(entry.usedGpuMemory) };
    Some(GpuProcess::new(entry.pid, memory_bytes))
}

pub struct XidEvents {
    nvml: Arc<Nvml>,
    set: nvmlEventSet_t,
}

// SAFETY: NVML is thread-safe, and an event set belongs to no thread.
unsafe impl Send for XidEvents {}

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
