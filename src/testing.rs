//! What the unit tests share.

use std::sync::LazyLock;
use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use telemetry_backends::{Card, PciAddress, Reading};

use crate::config::{self, Inputs};
use crate::protocol::Token;
use crate::settings::Config;
use crate::state::{Device, Owner};

pub fn at(seconds: f64) -> Duration {
    Duration::from_millis((seconds * 1000.0).round() as u64)
}

/// The real defaults, but for a server on loopback.
pub fn test_config() -> Config {
    static CONFIG: LazyLock<Config> = LazyLock::new(|| {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "server = 'https://127.0.0.1:9'").unwrap();
        let inputs =
            Inputs { file: Some(file.path().into()), host_name: "host".into(), is_root: true, ..Inputs::default() };
        config::load(&inputs).unwrap().config
    });
    CONFIG.clone()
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

/// A discrete NVIDIA card of 8 GiB, whose id is `GPU-{bus}`.
pub fn card(bus: u8) -> Card {
    let mut card = Card::new("Simulated card", "nvidia");
    card.uuid = Some(format!("GPU-{bus}"));
    card.pci = Some(PciAddress { domain: 0, bus, device: 0, function: 0 });
    card.memory_total_bytes = Some(8 << 30);
    card
}

pub fn reading(compute_percent: f64) -> Reading {
    let mut reading = Reading::default();
    reading.compute_percent = Some(compute_percent);
    reading
}

pub const SERVER: &str = "https://meris.test";

pub fn device(owner: Owner, token: &str) -> Device {
    let (name, token) = (format!("paired-{}", owner.gpu().unwrap_or("host")), Token::parse(token).unwrap());
    Device::new(SERVER.into(), owner, name, token, &[])
}
