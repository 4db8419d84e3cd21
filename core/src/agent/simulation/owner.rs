//! What the owner has asked for, and a plain account of which GPUs that withholds. It shares no code with the rules.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::referee::GPUS;
use crate::agent::event::Event;
use crate::power::{Power, PowerSource};
use crate::state::{Pause, Pauses};

/// Closed for the first two minutes of every hour.
pub fn schedule() -> String {
    let windows: Vec<_> = (0..24).map(|hour| format!("{hour:02}:02-{:02}:00", hour + 1)).collect();
    windows.join("; ")
}

pub const MAX_TEMPERATURE: f64 = 80.0;

/// Only what the agent has been told, as it can't act on the rest.
#[derive(Default)]
pub struct Wishes {
    /// By GPU, when its pause ends.
    pub paused_until: BTreeMap<u8, Timestamp>,
    pub has_schedule: bool,
    pub on_battery: bool,
    pub check_failed: bool,
    pub given_to_pod: Option<u8>,
    pub hot: BTreeSet<u8>,
    pub needs_reset: BTreeSet<u8>,
    pub had_xid: BTreeSet<u8>,
}

impl Wishes {
    pub fn withheld(&self, wall: Timestamp) -> BTreeMap<u8, &'static str> {
        let mut withheld = BTreeMap::new();
        for bus in 1..=GPUS {
            let reasons = [
                ("paused", self.paused_until.get(&bus).is_some_and(|until| wall < *until)),
                ("schedule", self.has_schedule && wall.as_second() % 3600 < 120),
                ("heat", self.hot.contains(&bus)),
                ("battery", self.on_battery),
                ("check", self.check_failed),
                ("fault", self.needs_reset.contains(&bus) || self.had_xid.contains(&bus)),
                ("kubernetes", self.given_to_pod == Some(bus)),
            ];
            if let Some((why, _)) = reasons.into_iter().find(|(_, applies)| *applies) {
                withheld.insert(bus, why);
            }
        }
        withheld
    }

    /// Each scripted GPU gives its bus as its power. Gives the bus of a GPU that has just reported an XID.
    pub fn overhear(&mut self, backend_line: &[u8]) -> Option<u8> {
        let line: Value = serde_json::from_slice(backend_line).ok()?;
        let reading = &line["reading"];
        let bus = reading["power_watts"].as_f64()? as u8;
        if let Some(celsius) = reading["temperature_celsius"].as_f64() {
            set(&mut self.hot, bus, celsius >= MAX_TEMPERATURE);
        }
        set(&mut self.needs_reset, bus, reading["needs_reset"] != "");
        if reading["xids"].as_array()?.contains(&json!(79)) {
            self.had_xid.insert(bus);
        }
        Some(bus)
    }

    pub fn pauses(&self) -> Pauses {
        let pause = |(bus, until): (&u8, &Timestamp)| Pause {
            gpus: Some(vec![format!("GPU-{bus}")]),
            until: Some(*until),
            ..Pause::starting(Timestamp::UNIX_EPOCH)
        };
        Pauses { list: self.paused_until.iter().map(pause).collect(), unreadable: None }
    }

    pub fn kubernetes_line(&self) -> Vec<u8> {
        let device = |bus| json!({"resource": "nvidia.com/gpu", "id": format!("GPU-{bus}"), "pod": "lab/train"});
        json!({"v": 1, "devices": Vec::from_iter(self.given_to_pod.map(device))}).to_string().into_bytes()
    }
}

fn set(gpus: &mut BTreeSet<u8>, bus: u8, is_in: bool) {
    if is_in {
        gpus.insert(bus);
    } else {
        gpus.remove(&bus);
    }
}

/// The host is behind a UPS, so its GPUs are read whatever its power.
pub fn power_read(on_battery: bool) -> Event {
    let source = if on_battery { PowerSource::Battery } else { PowerSource::Mains };
    Event::PowerRead(Power { source, is_laptop: false })
}
