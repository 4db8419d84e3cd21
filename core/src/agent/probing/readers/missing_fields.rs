//! Notices a library that has started to fail a query for good, as after a suspend. A new process often works.

use telemetry_types::Reading;

/// Fewer in a row are a glitch.
const BAD_READINGS_TO_REPLACE: u32 = 5;

/// Watches one GPU's readings from one child.
#[derive(Default)]
pub struct MissingFields {
    /// Which of the main fields this child has ever given.
    ever_given: [bool; 4],
    bad_readings: u32,
}

impl MissingFields {
    pub fn record(&mut self, reading: &Reading) {
        if reading.asleep {
            return;
        }
        let given = [
            reading.compute_percent.is_some(),
            reading.memory_used_bytes.is_some(),
            reading.temperature_celsius.is_some(),
            reading.power_watts.is_some(),
        ];
        // A GPU can't be offered without its load, so that counts even if this child has never given it.
        let mut is_bad = reading.compute_percent.is_none() && !reading.load_unsupported;
        for (ever, now) in self.ever_given.iter_mut().zip(given) {
            is_bad |= *ever && !now;
            *ever |= now;
        }
        self.bad_readings = if is_bad { self.bad_readings + 1 } else { 0 };
    }

    pub fn calls_for_a_new_child(&self) -> bool {
        self.bad_readings >= BAD_READINGS_TO_REPLACE
    }
}
