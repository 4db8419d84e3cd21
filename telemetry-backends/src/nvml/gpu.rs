//! One open NVML GPU. It shares no state with the others, so it can be read on any thread.

use std::iter;
use std::path::Path;
use std::time::Duration;

use nvml_wrapper::error::NvmlError;

use super::details::{Details, Unwrapped};
use super::errors::{is_refusal, of_query, unless_lost};
use super::health::{self, Health};
use super::load::{self, Load};
use super::processes::{self, Processes};
use crate::background::Background;
use crate::clock::{Clock, DETAILS_PERIOD, HEALTH_PERIOD};
use crate::ffi::nvml::{Answer, Handle, XidEvents};
use crate::nvidia::{self, UNNAMED, VENDOR};
use crate::sysfs::power::PowerState;
use crate::{Description, Field, PciAddress, Reading};

/// A GPU in an XID storm must not hold up the read; the rest wait for the next.
const MAX_XIDS_PER_READ: usize = 64;
/// While a newer list is on its way for longer than this, the last one no longer counts as current.
const PROCESSES_PATIENCE: Duration = Duration::from_millis(2500);
const QUERY_IS_LATE: &str = "the driver is slow to answer this query; if that lasts, see the kernel's log";

pub struct NvmlGpu {
    handle: Handle,
    power_state: PowerState,
    load: Load,
    processes: Background<Processes>,
    health: Background<Health>,
    /// Used only while `health` is held up by one of its other queries.
    temperature: Background<Result<f64, String>>,
    details: Background<Details>,
    pcie_rx: Unwrapped,
    pcie_tx: Unwrapped,
    xids: Option<XidEvents>,
}

impl NvmlGpu {
    pub fn new(handle: Handle, sysfs_root: &Path) -> Self {
        Self {
            power_state: address(&handle).map(|address| PowerState::at(sysfs_root, address)).unwrap_or_default(),
            load: Load::new(),
            processes: Background::new(Duration::ZERO),
            health: Background::new(HEALTH_PERIOD),
            temperature: Background::new(HEALTH_PERIOD),
            details: Background::new(DETAILS_PERIOD),
            pcie_rx: Unwrapped::default(),
            pcie_tx: Unwrapped::default(),
            xids: handle.watch_xids(),
            handle,
        }
    }

    pub fn describe(&self) -> Answer<Description> {
        let device = self.handle.device();
        let name = unless_lost(self.handle.name())?.unwrap_or_else(|_| UNNAMED.to_owned());
        let mut gpu = Description::new(name, VENDOR);
        gpu.uuid = unless_lost(device.uuid())?.ok();
        gpu.pci = address(&self.handle);
        gpu.driver = device.nvml().sys_driver_version().ok();
        if let Ok(minor) = device.minor_number() {
            gpu.device_files.push(format!("/dev/nvidia{minor}").into());
        }
        match load::memory(&self.handle) {
            Ok(memory) => gpu.set_memory_total(Ok(memory.total)),
            Err(NvmlError::NotSupported) if nvidia::shares_system_memory(&gpu.name) => {
                gpu.shares_system_memory = true;
            }
            Err(error) if is_refusal(&error) => gpu.set_memory_total(Err(of_query(&error))),
            Err(error) => return Err(error),
        }
        Ok(gpu)
    }

    /// Only the load and memory queries can delay this, and each runs once at most.
    pub fn read(&mut self, clock: Clock) -> Answer<Reading> {
        if self.power_state.is_asleep() {
            return Ok(Reading::asleep());
        }
        let mut reading = Reading::default();
        if let Err(error) = self.load.read(&self.handle, clock(), &mut reading) {
            return self.fault_reading_or_error(error);
        }
        self.add_processes(clock, &mut reading);
        self.add_health(clock, &mut reading);
        self.add_details(clock, &mut reading);
        // On every read, as the XIDs that are still queued end with this process.
        reading.xids = self.take_xids();
        Ok(reading)
    }

    fn add_processes(&mut self, clock: Clock, reading: &mut Reading) {
        let latest = self.processes.get(clock, &self.handle, processes::list).cloned();
        let is_late = self.processes.has_run_for(clock(), PROCESSES_PATIENCE);
        match latest {
            Some(listed) if !is_late => reading.processes = reading.known(Field::Processes, listed).flatten(),
            _ => reading.explain(Field::Processes, QUERY_IS_LATE),
        }
    }

    fn add_health(&mut self, clock: Clock, reading: &mut Reading) {
        match self.health.get(clock, &self.handle, Health::measure) {
            Some(health) => health.add_to(reading),
            None => {
                reading.health_pending = true;
                reading.explain(Field::Temperature, QUERY_IS_LATE);
                reading.explain(Field::Power, QUERY_IS_LATE);
            }
        }
        if self.health.has_run_for(clock(), HEALTH_PERIOD) {
            self.add_temperature_alone(clock, reading);
        }
    }

    /// Keeps the temperature limit working while a query such as the remapped rows hangs.
    fn add_temperature_alone(&mut self, clock: Clock, reading: &mut Reading) {
        if let Some(Ok(celsius)) = self.temperature.get(clock, &self.handle, health::celsius) {
            reading.temperature_celsius = Some(*celsius);
            reading.unknown.remove(Field::Temperature.name());
        }
    }

    fn add_details(&mut self, clock: Clock, reading: &mut Reading) {
        let Some(details) = self.details.get(clock, &self.handle, Details::measure) else { return };
        details.add_to(reading);
        reading.pcie_rx_bytes = details.pcie_rx.map(|counter| self.pcie_rx.follow(counter));
        reading.pcie_tx_bytes = details.pcie_tx.map(|counter| self.pcie_tx.follow(counter));
    }

    /// What to report when the load query fails. Only a reading can carry XIDs or the need for a reset,
    /// so the error is passed on only if there is neither.
    fn fault_reading_or_error(&self, error: NvmlError) -> Answer<Reading> {
        let xids = self.take_xids();
        if matches!(error, NvmlError::ResetRequired) {
            return Ok(Reading { xids, ..nvidia::reset_required_reading() });
        }
        if xids.is_empty() {
            return Err(error);
        }
        Ok(Reading { xids, ..Reading::unknown(&of_query(&error)) })
    }

    fn take_xids(&self) -> Vec<u32> {
        let Some(events) = &self.xids else { return Vec::new() };
        iter::from_fn(|| events.next()).take(MAX_XIDS_PER_READ).collect()
    }
}

fn address(handle: &Handle) -> Option<PciAddress> {
    handle.device().pci_info().ok()?.bus_id.parse().ok()
}

const _: () = {
    const fn assert_send<T: Send>() {}
    assert_send::<NvmlGpu>();
};
