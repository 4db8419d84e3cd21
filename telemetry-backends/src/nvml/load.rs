//! Utilization and memory use, which are asked for on every read.

use std::time::Duration;

use nvml_wrapper::error::NvmlError;

use super::errors::{is_refusal, of_query, or_older, unless_lost};
use crate::clock::{HEALTH_PERIOD, Timer};
use crate::ffi::nvml::{Answer, Handle, Memory};
use crate::nvidia::{self, MIG_HIDES_LOAD, SHARED_MEMORY};
use crate::{Field, Reading};

pub struct Load {
    /// When to ask again for what the GPU has refused.
    retry_timer: Timer,
    /// Why the GPU gives no utilization, while it refuses to.
    compute_refusal: Option<String>,
    has_given_compute: bool,
    memory_refusal: Option<String>,
    /// As the second memory query last gave it.
    reserved_bytes: Option<u64>,
    encoder: VideoEngine,
    decoder: VideoEngine,
}

pub fn memory(handle: &Handle) -> Answer<Memory> {
    or_older(handle.memory_v2(), || handle.memory_v1())
}

impl Load {
    pub fn new() -> Self {
        Self {
            retry_timer: Timer::new(HEALTH_PERIOD),
            compute_refusal: None,
            has_given_compute: false,
            memory_refusal: None,
            reserved_bytes: None,
            encoder: VideoEngine::new(Field::Encoder),
            decoder: VideoEngine::new(Field::Decoder),
        }
    }

    /// An error means that the GPU is lost. The failure of one query is explained in `reading` instead.
    pub fn read(&mut self, handle: &Handle, now: Duration, reading: &mut Reading) -> Answer<()> {
        if self.retry_timer.is_due(now) {
            self.retry_timer.restart(now);
            self.forget_refusals();
        }
        let compute_failure = self.read_compute(handle, reading)?;
        let memory_failure = self.read_memory(handle, reading)?;
        if let (Some(_), Some(error)) = (compute_failure, memory_failure) {
            // Some drivers report a GPU that fell off the bus as an unknown error in every query.
            return Err(error);
        }
        let device = handle.device();
        reading.encoder_percent = self.encoder.read(reading, || Ok(device.encoder_utilization()?.utilization))?;
        reading.decoder_percent = self.decoder.read(reading, || Ok(device.decoder_utilization()?.utilization))?;
        Ok(())
    }

    fn forget_refusals(&mut self) {
        self.compute_refusal = None;
        self.memory_refusal = None;
        self.encoder.refusal = None;
        self.decoder.refusal = None;
    }

    /// Returns the query's error, if it failed rather than being refused.
    fn read_compute(&mut self, handle: &Handle, reading: &mut Reading) -> Answer<Option<NvmlError>> {
        if self.compute_refusal.is_none() {
            match unless_lost(handle.device().utilization_rates())? {
                Ok(utilization) => {
                    self.has_given_compute = true;
                    reading.compute_percent = Some(utilization.gpu.into());
                    reading.memory_percent = Some(utilization.memory.into());
                }
                Err(error) if !is_refusal(&error) => {
                    reading.explain(Field::Compute, of_query(&error));
                    return Ok(Some(error));
                }
                Err(_) if is_mig_on(handle) => self.compute_refusal = Some(MIG_HIDES_LOAD.to_owned()),
                // The GPU can give its load, so it is the library that has gone wrong. A new process may do better.
                Err(error) if self.has_given_compute => {
                    reading.explain(Field::Compute, format!("the query worked before, and now {}", of_query(&error)));
                }
                Err(error) => self.compute_refusal = Some(of_query(&error)),
            }
        }
        if let Some(reason) = &self.compute_refusal {
            reading.load_unsupported = true;
            reading.explain(Field::Compute, reason);
        }
        Ok(None)
    }

    /// Returns the query's error, if it failed rather than being refused.
    fn read_memory(&mut self, handle: &Handle, reading: &mut Reading) -> Answer<Option<NvmlError>> {
        if self.memory_refusal.is_none() {
            match unless_lost(memory(handle))? {
                Ok(memory) => self.add_memory(&memory, reading),
                Err(error) if !is_refusal(&error) => {
                    reading.explain(Field::MemoryUsed, of_query(&error));
                    return Ok(Some(error));
                }
                Err(NvmlError::NotSupported) if shares_system_memory(handle) => {
                    self.memory_refusal = Some(SHARED_MEMORY.to_owned());
                }
                Err(error) => self.memory_refusal = Some(of_query(&error)),
            }
        }
        if let Some(reason) = &self.memory_refusal {
            reading.explain(Field::MemoryUsed, reason);
        }
        Ok(None)
    }

    fn add_memory(&mut self, memory: &Memory, reading: &mut Reading) {
        if memory.reserved.is_some() {
            self.reserved_bytes = memory.reserved;
            reading.memory_used_bytes = Some(memory.used);
        } else {
            // The first query counts the reserve as used, so falling back to it would look like a job starting.
            reading.memory_used_bytes = Some(memory.used.saturating_sub(self.reserved_bytes.unwrap_or(0)));
        }
        reading.memory_reserved_bytes = self.reserved_bytes;
    }
}

fn is_mig_on(handle: &Handle) -> bool {
    handle.device().mig_mode().is_ok_and(|mode| mode.current == 1)
}

fn shares_system_memory(handle: &Handle) -> bool {
    handle.name().is_ok_and(|name| nvidia::shares_system_memory(&name))
}

/// The encoder or the decoder.
struct VideoEngine {
    field: Field,
    refusal: Option<NvmlError>,
}

impl VideoEngine {
    fn new(field: Field) -> Self {
        Self { field, refusal: None }
    }

    fn read(&mut self, reading: &mut Reading, query: impl FnOnce() -> Answer<u32>) -> Answer<Option<f64>> {
        let answer = match self.refusal.take() {
            Some(refusal) => Err(refusal),
            None => unless_lost(query())?,
        };
        let error = match answer {
            Ok(percent) => return Ok(Some(percent.into())),
            Err(error) => error,
        };
        // Many GPUs have no such engine, which needs no explanation.
        if !matches!(error, NvmlError::NotSupported) {
            reading.explain(self.field, of_query(&error));
        }
        if is_refusal(&error) {
            self.refusal = Some(error);
        }
        Ok(None)
    }
}
