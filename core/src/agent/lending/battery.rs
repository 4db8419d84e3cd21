//! Withholds every GPU while the machine runs on its battery.

use super::rule::{Answer, Situation};
use super::{Lending, Standing};
use crate::power::{Power, PowerSource};
use crate::status::Reason;

#[derive(Default)]
pub struct BatteryRule {
    /// `None` until the power supplies have been read.
    pub power: Option<Power>,
}

impl BatteryRule {
    pub fn answer(&self, situation: &Situation) -> Answer {
        if situation.config.lend.on_battery {
            return Answer::Off;
        }
        match self.power.map(|power| power.source) {
            None => Answer::NotYetKnown("waiting for the power supplies to be read"),
            Some(PowerSource::Battery) => Answer::withhold("the machine runs on its battery"),
            Some(PowerSource::FlatBattery) => {
                Answer::withhold("the battery is nearly flat and still drains, though a charger is said to be there")
            }
            Some(PowerSource::Mains) => Answer::Lend,
        }
    }
}

impl Lending {
    /// A GPU that is read can't power down, which costs a laptop several watts. These holds need no reading to end.
    pub fn may_rest(&self, id: &str) -> bool {
        let is_held_for_hours = |standing: &Standing| {
            standing.holds.contains_key(&Reason::Battery) || standing.holds.contains_key(&Reason::Schedule)
        };
        self.rules.battery.power.is_some_and(|power| power.is_laptop)
            && self.standing(id).is_some_and(is_held_for_hours)
    }
}
