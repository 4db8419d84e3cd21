//! Withholds a GPU from `lend.max_temperature`, or from the driver's own limit for its memory or hot spot, until that
//! is 5 °C cooler.

use std::collections::BTreeMap;

use super::rule::{Answer, Situation, Subject};
use crate::agent::gpus::Inventory;

const COOLING_MARGIN: f64 = 5.0;

#[derive(Default)]
pub struct HeatRule {
    gpus: BTreeMap<String, Sensors>,
}

#[derive(Default)]
struct Sensors {
    core: Sensor,
    memory: Sensor,
    hot_spot: Sensor,
}

#[derive(Default)]
struct Sensor {
    /// The limit that it was last judged by.
    limit: Option<f64>,
    /// Its latest known temperature, while it is too hot.
    too_hot_at: Option<f64>,
}

impl Sensor {
    /// What is unknown changes nothing.
    fn follow(&mut self, celsius: Option<f64>, limit: Option<f64>) {
        // What was too hot for the old limit is too hot for a lower one, and is judged afresh by a higher one.
        if limit > self.limit {
            self.too_hot_at = None;
        }
        self.limit = limit.or(self.limit);
        let (Some(celsius), Some(limit)) = (celsius, self.limit) else { return };
        if celsius <= limit - COOLING_MARGIN {
            self.too_hot_at = None;
        } else if celsius >= limit || self.too_hot_at.is_some() {
            self.too_hot_at = Some(celsius);
        }
    }

    fn objection(&self, place: &str, whose: &str) -> Option<String> {
        let celsius = self.too_hot_at?;
        let limit = self.limit?;
        let cool_enough = limit - COOLING_MARGIN;
        Some(format!(
            "{celsius:.0} °C{place}; it reached {whose} limit of {limit} °C and must cool to {cool_enough} °C"
        ))
    }
}

impl HeatRule {
    pub fn answer(&mut self, situation: &Situation, subject: Subject) -> Answer {
        let Some(limit) = subject.settings.lend.max_temperature else {
            self.gpus.remove(subject.id);
            return Answer::Off;
        };
        let sensors = self.gpus.entry(subject.id.to_owned()).or_default();
        sensors.core.follow(subject.reading.and_then(|reading| reading.temperature_celsius), Some(limit));
        if let Some(reading) = subject.reading {
            sensors.memory.follow(reading.memory_temperature_celsius, reading.memory_critical_celsius);
            sensors.hot_spot.follow(reading.hot_spot_temperature_celsius, reading.hot_spot_critical_celsius);
            if reading.asleep {
                *sensors = Sensors::default();
            }
        }

        let objections = [
            sensors.core.objection("", "the"),
            sensors.memory.objection(" in its memory", "the driver's"),
            sensors.hot_spot.objection(" at its hot spot", "the driver's"),
        ];
        match objections.into_iter().flatten().next() {
            Some(objection) => Answer::withhold(objection),
            None if subject.gpu.awaits_first_health(situation.now.uptime) => {
                Answer::NotYetKnown("waiting for its first temperature")
            }
            None => Answer::Lend,
        }
    }

    pub fn forget_missing_gpus(&mut self, inventory: &Inventory) {
        self.gpus.retain(|id, _| inventory.gpus.contains_key(id));
    }
}

/// Names the first GPU that the limit can't protect.
pub fn missing_sensor_warning(situation: &Situation) -> Option<String> {
    for (id, gpu) in situation.inventory.gpus.iter().filter(|(_, gpu)| gpu.is_lendable()) {
        if gpu.awaits_first_health(situation.now.uptime) {
            continue;
        }
        let reading = gpu.history.reading(situation.now.uptime);
        let has_no_sensor = reading.is_some_and(|reading| !reading.asleep && reading.temperature_celsius.is_none());
        if has_no_sensor && situation.settings_of(id, gpu).lend.max_temperature.is_some() {
            return Some(format!(
                "{id} has no temperature sensor that can be read, so lend.max_temperature can't protect it"
            ));
        }
    }
    None
}
