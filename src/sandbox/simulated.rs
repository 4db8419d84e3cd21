//! Two made-up cards, for the demo on a machine that has none. No setting names this back end.

use telemetry_backends::{Card, GpuProbe, ProbeError, Reading};

use crate::process::launch::OWN_BINARY;
use crate::settings::Plugin;

pub const COMMAND: &str = "__simulated";

pub fn plugin() -> Plugin {
    Plugin { name: "simulated".into(), command: vec![OWN_BINARY.into(), COMMAND.into()], env: Default::default() }
}

/// The first card idles. The second one's owner starts a heavy job after a few seconds, and again each minute.
#[derive(Default)]
pub struct SimulatedCards {
    seconds: u32,
}

impl GpuProbe for SimulatedCards {
    fn list(&mut self) -> Result<Vec<String>, ProbeError> {
        Ok(vec!["0".into(), "1".into()])
    }

    fn describe(&mut self, key: &str) -> Result<Card, ProbeError> {
        let mut card = Card::new("Simulated GPU", "simulated");
        card.memory_total_bytes = Some(if key == "0" { 24 << 30 } else { 16 << 30 });
        Ok(card)
    }

    fn read(&mut self, key: &str) -> Result<Reading, ProbeError> {
        self.seconds += u32::from(key == "1");
        let (load, used_mib, celsius) = match key == "1" && (5..20).contains(&(self.seconds % 60)) {
            true => (92.0, 12_800, 71.0),
            false => (1.0, 420, 38.0),
        };
        let mut reading = Reading::default();
        reading.compute_percent = Some(load + f64::from(fastrand::u8(..6)));
        (reading.memory_used_bytes, reading.temperature_celsius) = (Some(used_mib << 20), Some(celsius));
        Ok(reading)
    }
}
