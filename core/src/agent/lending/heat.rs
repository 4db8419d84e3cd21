//! Withholds a GPU from `lend.max_temperature`, until it is 5 °C cooler.

use std::collections::BTreeMap;

use super::rule::{Answer, Situation, Subject};
use crate::agent::gpus::Inventory;

const COOLING_MARGIN: f64 = 5.0;

#[derive(Default)]
pub struct HeatRule {
    /// The GPUs that are too hot, and the latest temperature known of each.
    hot: BTreeMap<String, f64>,
    /// By GPU, the limit that it was last judged by.
    limits: BTreeMap<String, Option<f64>>,
}

impl HeatRule {
    pub fn answer(&mut self, situation: &Situation, gpu: Subject) -> Answer {
        self.follow_limit(gpu.id, gpu.settings.lend.max_temperature);
        let Some(limit) = gpu.settings.lend.max_temperature else { return Answer::Off };
        let cool_enough = limit - COOLING_MARGIN;

        if gpu.reading.is_some_and(|reading| reading.asleep) {
            self.hot.remove(gpu.id);
        }
        // An unknown temperature changes nothing.
        if let Some(celsius) = gpu.reading.and_then(|reading| reading.temperature_celsius) {
            if celsius <= cool_enough {
                self.hot.remove(gpu.id);
            } else if celsius >= limit || self.hot.contains_key(gpu.id) {
                self.hot.insert(gpu.id.to_owned(), celsius);
            }
        }

        match self.hot.get(gpu.id) {
            Some(celsius) => Answer::withhold(format!(
                "{celsius:.0} °C; it reached the limit of {limit} °C and must cool to {cool_enough} °C"
            )),
            None if gpu.state.awaits_first_health(situation.now.uptime) => {
                Answer::NotYetKnown("waiting for its first temperature")
            }
            None => Answer::Lend,
        }
    }

    /// A GPU that was too hot for the old limit is too hot for a lower one, and is judged afresh by a higher one.
    fn follow_limit(&mut self, id: &str, new: Option<f64>) {
        let old = self.limits.insert(id.to_owned(), new).flatten();
        if new.is_none() || new > old {
            self.hot.remove(id);
        }
    }

    pub fn forget_missing_gpus(&mut self, inventory: &Inventory) {
        self.hot.retain(|id, _| inventory.gpus.contains_key(id));
        self.limits.retain(|id, _| inventory.gpus.contains_key(id));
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
