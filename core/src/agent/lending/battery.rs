//! Withholds every GPU while the machine runs on its battery.

use super::rule::{Answer, Situation};

#[derive(Default)]
pub struct BatteryRule {
    /// `None` until the power supplies have been read.
    pub on_battery: Option<bool>,
}

impl BatteryRule {
    pub fn answer(&self, situation: &Situation) -> Answer {
        if situation.config.lend.on_battery {
            return Answer::Off;
        }
        match self.on_battery {
            None => Answer::NotYetKnown("waiting for the power supplies to be read"),
            Some(true) => Answer::withhold("the machine runs on its battery"),
            Some(false) => Answer::Lend,
        }
    }
}
