//! The backends on made-up hosts. These tests are inside the crate so that they can set its clock.

mod at_once;
mod host;
mod lines;
mod nvidia_smi;
mod nvml;
mod plugin;
mod real_rocm_smi;
mod rocm_smi;
mod sysfs;

use std::env;
use std::ffi::OsString;

use proptest::test_runner::{Config, RngSeed};

use crate::{ErrorKind, Field, ProbeError, Reading};

const MIB: u64 = 1 << 20;

pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(answer: Result<T, ProbeError>, kind: ErrorKind, words: &str) {
    let error = answer.unwrap_err();
    assert!(error.kind == kind && error.message.contains(words), "wanted {kind:?} with {words:?}, got {error:?}");
}

#[track_caller]
fn assert_explained(reading: &Reading, field: Field, words: &str) {
    let value = &serde_json::to_value(reading).unwrap()[field.name()];
    let reason = reading.unknown.get(field.name());
    assert!(value.is_null() && reason.is_some_and(|reason| reason.contains(words)), "no {words:?} in {reading:?}");
}

/// Load, memory in MiB, temperature and power.
#[track_caller]
fn basics(reading: &Reading) -> (f64, u64, f64, f64) {
    let all = || {
        let used = reading.memory_used_bytes? / MIB;
        Some((reading.compute_percent?, used, reading.temperature_celsius?, reading.power_watts?))
    };
    all().unwrap_or_else(|| panic!("a value is missing in {reading:?}"))
}

/// The command line that runs the calling test alone, in another process.
fn this_test() -> [OsString; 5] {
    let name = std::thread::current().name().unwrap().into();
    [env::current_exe().unwrap().into(), name, "--exact".into(), "--include-ignored".into(), "--nocapture".into()]
}
