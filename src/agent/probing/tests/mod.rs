//! The prober, the schedules and the inventory together, against scripted children and a made-up clock.

mod backends;
mod cards;
mod faults;
mod random_faults;
mod slow_cards;

use telemetry_backends::{Card, Form, Reading};

use super::fake_backends::{Fault, Script};
use super::harness::Harness;
use crate::settings::{Mode, Selector};
use crate::state::Change;
use crate::testing::{at, card, reading};

fn nvml(cards: u8) -> Harness {
    host_with("nvml", cards, |_| ())
}

fn host_with(backend: &str, cards: u8, adjust: impl Fn(&mut Script)) -> Harness {
    let mut host = Harness::new(&[backend]);
    for bus in 1..=cards {
        host.plug(backend, card(bus));
        adjust(host.script(backend, bus));
    }
    host
}

fn load(host: &Harness, id: &str) -> Option<f64> {
    host.inventory.cards[id].history.compute_percent(host.now)
}

fn lent(host: &Harness) -> Vec<&str> {
    host.inventory.cards.iter().filter(|(_, state)| state.is_lendable()).map(|(id, _)| id.as_str()).collect()
}

fn reader<'a>(host: &'a Harness, id: &str) -> &'a str {
    &host.inventory.sources[host.inventory.cards[id].backend.unwrap()].name
}

/// Runs for `seconds`, and checks all along that these cards have a reading.
fn run_keeping(host: &mut Harness, seconds: u32, buses: impl Iterator<Item = u8> + Clone) {
    for _ in 0..seconds * 4 {
        host.run(0.25);
        for bus in buses.clone() {
            let history = &host.inventory.cards[&format!("GPU-{bus}")].history;
            assert!(history.reading(host.now).is_some(), "card {bus} has no reading at {:?}", host.now);
        }
    }
}
