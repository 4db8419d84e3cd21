//! What the unit tests share.

use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use telemetry_types::{Description, PciAddress, Reading};

use crate::config::{Config, GpuRule, keys};
use crate::protocol::Token;
use crate::state::{Device, Owner};

pub fn at(seconds: f64) -> Duration {
    Duration::from_millis((seconds * 1000.0).round() as u64)
}

/// The defaults, but for a server on loopback.
pub fn test_config() -> Config {
    let mut settings = keys::defaults();
    settings["server"] = "https://127.0.0.1:9".into();
    settings["name"] = "host".into();
    settings["state_dir"] = "/var/lib/meris-agent".into();
    serde_json::from_value(settings).unwrap()
}

/// From JSON such as `{"model": "H100", "lend.schedule": "Sat"}`.
pub fn gpu_rule(rule: serde_json::Value) -> GpuRule {
    serde_json::from_value(rule).unwrap()
}

pub fn seeded() -> ProptestConfig {
    ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

/// `sample` with a few stretches overwritten. Rubbish that is nearly right gets further into a parser than noise.
pub fn damaged(sample: &'static str) -> impl Strategy<Value = Vec<u8>> {
    let byte = prop_oneof![any::<u8>(), proptest::sample::select(sample.as_bytes())];
    vec((any::<Index>(), 0..4usize, vec(byte, 0..4)), 1..4).prop_map(|edits| {
        let mut bytes = sample.as_bytes().to_vec();
        for (place, length, replacement) in edits {
            let start = place.index(bytes.len());
            bytes.splice(start..(start + length).min(bytes.len()), replacement);
        }
        bytes
    })
}

/// A discrete NVIDIA GPU of 8 GiB, whose id is `GPU-{bus}`.
pub fn gpu(bus: u8) -> Description {
    let mut gpu = Description::new("Simulated GPU", "nvidia");
    gpu.uuid = Some(format!("GPU-{bus}"));
    gpu.pci = Some(PciAddress { domain: 0, bus, device: 0, function: 0 });
    gpu.memory_total_bytes = Some(8 << 30);
    gpu
}

pub fn reading(compute_percent: f64) -> Reading {
    Reading { compute_percent: Some(compute_percent), ..Reading::default() }
}

pub const SERVER: &str = "https://meris.test";

pub fn device(owner: Owner, token: &str) -> Device {
    let (name, token) = (format!("paired-{}", owner.gpu().unwrap_or("host")), Token::parse(token).unwrap());
    Device::new(SERVER.into(), owner, name, token, &[])
}
