//! The prober, the schedules and the inventory together, against scripted children and a made-up clock.

mod backends;
mod faults;
mod gpus;
mod naming;
mod random_faults;
mod slow_gpus;

use telemetry_types::{Description, Form, Reading};

use super::fake_backends::{Fault, Script};
use super::harness::Harness;
use crate::config::{Mode, Selector};
use crate::state::Change;
use crate::testing::{at, gpu, reading};

fn nvml(gpus: u8) -> Harness {
    host_with("nvml", gpus, |_| ())
}

fn host_with(backend: &str, gpus: u8, adjust: impl Fn(&mut Script)) -> Harness {
    let mut host = Harness::new(&[backend]);
    for bus in 1..=gpus {
        host.plug(backend, gpu(bus));
        adjust(host.script(backend, bus));
    }
    host
}

fn load(host: &Harness, id: &str) -> Option<f64> {
    host.inventory.gpus[id].history.compute_percent(host.now)
}

fn lent(host: &Harness) -> Vec<&str> {
    host.inventory.gpus.iter().filter(|(_, gpu)| gpu.is_lendable()).map(|(id, _)| id.as_str()).collect()
}

fn reader<'a>(host: &'a Harness, id: &str) -> &'a str {
    &host.inventory.sources[host.inventory.gpus[id].backend.unwrap()].name
}

/// Runs for `seconds`, and checks all along that these GPUs have a reading.
fn run_keeping(host: &mut Harness, seconds: u32, buses: impl Iterator<Item = u8> + Clone) {
    for _ in 0..seconds * 4 {
        host.run(0.25);
        for bus in buses.clone() {
            let history = &host.inventory.gpus[&format!("GPU-{bus}")].history;
            assert!(history.reading(host.now).is_some(), "GPU {bus} has no reading at {:?}", host.now);
        }
    }
}
