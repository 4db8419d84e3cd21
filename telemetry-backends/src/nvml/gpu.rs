//! One open NVML card.

use std::iter;
use std::path::Path;

use nvml_wrapper::enum_wrappers::device::{EccCounter, MemoryError, TemperatureSensor};
use nvml_wrapper::error::NvmlError;

use super::errors::{is_loss, is_refusal, of_query};
use crate::clock::{Clock, Recent};
use crate::ffi::nvml::{Handle, XidEvents};
use crate::nvidia::{MIG_HIDES_LOAD, SHARED_MEMORY, UNNAMED, VENDOR, throttles};
use crate::sysfs::power::PowerState;
use crate::{Card, Field, PciAddress, Reading};

/// A card in an XID storm must not hold up the read; the rest wait for the next.
const MAX_XIDS_PER_READ: usize = 64;

type Answer<T> = Result<T, NvmlError>;

pub struct Gpu {
    handle: Handle,
    power_state: PowerState,
    xids: Option<XidEvents>,
    /// The last reading that asked everything. Until it ages, only its load and memory are asked again.
    full: Recent<Reading>,
}

impl Gpu {
    pub fn new(handle: Handle, sysfs_root: &Path) -> Self {
        let power_state = address(&handle).map(|address| PowerState::at(sysfs_root, address)).unwrap_or_default();
        Self { xids: handle.watch_xids(), handle, power_state, full: Recent::default() }
    }

    pub fn describe(&self) -> Answer<Card> {
        let device = self.handle.device();
        let name = unless_lost(self.handle.name())?.unwrap_or_else(|_| UNNAMED.to_owned());
        let mut card = Card::new(name, VENDOR);
        card.uuid = unless_lost(device.uuid())?.ok();
        card.pci = address(&self.handle);
        card.driver = device.nvml().sys_driver_version().ok();
        card.device_files.extend(device.minor_number().map(|minor| format!("/dev/nvidia{minor}").into()));
        match self.handle.memory() {
            Ok(memory) => card.set_memory_total(Ok(memory.total)),
            Err(NvmlError::NotSupported) => card.shares_system_memory = true,
            Err(error) if is_refusal(&error) => card.set_memory_total(Err(of_query(&error))),
            Err(error) => return Err(error),
        }
        Ok(card)
    }

    pub fn read(&mut self, clock: Clock) -> Answer<Reading> {
        if self.power_state.is_asleep() {
            return Ok(Reading::asleep());
        }
        let quick = self.full.get(clock()).and_then(|full| self.read_quickly(full.clone()).ok());
        // A slow card may have taken so long that the reused values are now too old.
        if let Some(reading) = quick.filter(|_| self.full.get(clock()).is_some()) {
            return Ok(reading);
        }
        self.full = Recent::default();
        let reading = self.read_fully(clock);
        let xids = self.xids.iter().flat_map(|events| iter::from_fn(|| events.next()));
        let xids: Vec<u32> = xids.take(MAX_XIDS_PER_READ).collect();
        match reading {
            // An error can't carry the XID that tells why the card was lost, so the error waits for the next read.
            Err(error) if !xids.is_empty() => Ok(Reading { xids, ..Reading::unknown(&of_query(&error)) }),
            reading => reading.map(|reading| Reading { xids, ..reading }),
        }
    }

    fn compute(&self) -> Answer<f64> {
        Ok(self.handle.device().utilization_rates()?.gpu.into())
    }

    fn encoder(&self) -> Answer<f64> {
        Ok(self.handle.device().encoder_utilization()?.utilization.into())
    }

    fn decoder(&self) -> Answer<f64> {
        Ok(self.handle.device().decoder_utilization()?.utilization.into())
    }

    fn memory_used(&self) -> Answer<u64> {
        Ok(self.handle.memory()?.used)
    }

    fn read_quickly(&self, mut reading: Reading) -> Answer<Reading> {
        reading.compute_percent = reading.compute_percent.map(|_| self.compute()).transpose()?;
        reading.encoder_percent = reading.encoder_percent.map(|_| self.encoder()).transpose()?;
        reading.decoder_percent = reading.decoder_percent.map(|_| self.decoder()).transpose()?;
        reading.memory_used_bytes = reading.memory_used_bytes.map(|_| self.memory_used()).transpose()?;
        Ok(reading)
    }

    fn read_fully(&mut self, clock: Clock) -> Answer<Reading> {
        let mut reading = Reading::default();
        let is_settled = self.read_load(&mut reading)?;
        let taken = clock();
        self.read_health(&mut reading)?;
        if is_settled {
            self.full.set(taken, reading.clone());
        }
        Ok(reading)
    }

    /// False if a query failed in a way that the next read should try again.
    fn read_load(&self, reading: &mut Reading) -> Answer<bool> {
        let is_fault = |error: Option<&NvmlError>| error.is_some_and(|error| !is_refusal(error));
        let compute = unless_lost(self.compute())?;
        let memory = match unless_lost(self.memory_used())? {
            // Some drivers report a card that fell off the bus as an unknown error in every query.
            Err(error) if !is_refusal(&error) && is_fault(compute.as_ref().err()) => return Err(error),
            memory => memory,
        };
        let (encoder, decoder) = (unless_lost(self.encoder())?, unless_lost(self.decoder())?);
        let errors = [compute.as_ref().err(), memory.as_ref().err(), encoder.as_ref().err(), decoder.as_ref().err()];
        let is_settled = !errors.into_iter().any(is_fault);

        reading.load_unsupported = compute.as_ref().is_err_and(is_refusal);
        let is_mig = reading.load_unsupported && self.handle.device().mig_mode().is_ok_and(|mode| mode.current == 1);
        let compute = compute.map_err(|error| if is_mig { MIG_HIDES_LOAD.to_owned() } else { of_query(&error) });
        reading.compute_percent = reading.known(Field::Compute, compute);
        let memory = memory.map_err(|error| match error {
            NvmlError::NotSupported => SHARED_MEMORY.to_owned(),
            error => of_query(&error),
        });
        reading.memory_used_bytes = reading.known(Field::MemoryUsed, memory);
        let mut engine = |field, load: Answer<f64>| match load {
            Err(NvmlError::NotSupported) => None,
            load => reading.known(field, load.map_err(|error| of_query(&error))),
        };
        (reading.encoder_percent, reading.decoder_percent) =
            (engine(Field::Encoder, encoder), engine(Field::Decoder, decoder));
        Ok(is_settled)
    }

    fn read_health(&self, reading: &mut Reading) -> Answer<()> {
        let device = self.handle.device();
        let gauge = |answer: Answer<u32>| Answer::Ok(unless_lost(answer)?.map(f64::from).map_err(|e| of_query(&e)));
        let celsius = gauge(device.temperature(TemperatureSensor::Gpu))?;
        reading.temperature_celsius = reading.known(Field::Temperature, celsius);
        reading.power_watts = reading.known(Field::Power, gauge(device.power_usage())?).map(|milli| milli / 1e3);
        reading.throttled = device.current_throttle_reasons().ok().map(|reasons| throttles(reasons.bits()));
        let ecc = |kind| device.total_ecc_errors(kind, EccCounter::Volatile).ok();
        reading.ecc_corrected = ecc(MemoryError::Corrected);
        reading.ecc_uncorrected = reading.ecc_corrected.and_then(|_| ecc(MemoryError::Uncorrected));
        Ok(())
    }
}

fn address(handle: &Handle) -> Option<PciAddress> {
    handle.device().pci_info().ok()?.bus_id.parse().ok()
}

/// Parts the loss of the card, which ends the read, from the failure of one query.
fn unless_lost<T>(answer: Answer<T>) -> Answer<Answer<T>> {
    match answer {
        Err(error) if is_loss(&error) => Err(error),
        answer => Ok(answer),
    }
}
